//! Tracing one thread with ptrace. Nothing here can write to its memory.

use std::ffi::{c_int, c_uint};
use std::io;
use std::marker::PhantomData;
use std::mem::zeroed;
use std::os::fd::RawFd;

use super::checked;
use crate::ids::{Task, Tid};

/// This is in ptrace(2), but not in the `libc` crate for every C library.
const PTRACE_PEEKSIGINFO: c_uint = 0x4209;
/// A wait leaves its report with the kernel, so that neither a signal nor an exit status is lost if we are killed.
const PEEK: c_int = libc::WEXITED | libc::WNOWAIT;
/// With `PTRACE_O_TRACESYSGOOD`, this marks a stop at a system call.
const SYSTEM_CALL_STOP: c_int = libc::SIGTRAP | 0x80;

/// Why a traced thread stands still.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It is about to receive this signal.
    Signal(c_int),
    /// It is about to enter or to leave a system call.
    SystemCall,
    /// We have interrupted it, or its process has received `SIGCONT`.
    Interrupt,
    /// Job control has stopped its whole process.
    JobControl,
    /// It has begun a new program, and has the main thread's id.
    Exec,
}

impl Stop {
    pub fn signal(self) -> Option<c_int> {
        if let Self::Signal(signal) = self { Some(signal) } else { None }
    }
}

/// Where signals wait: for one thread, or for any of its process. The numbers are `PTRACE_PEEKSIGINFO`'s flags.
#[derive(Clone, Copy)]
pub enum Queue {
    Thread = 0,
    Process = 1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Running,
    Stopped(Stop),
    /// It has ended, or `exec` has given it another id.
    Gone,
}

/// A `siginfo_t`, with the fields that a signal from a descriptor has.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct SignalInfo {
    pub signal: c_int,
    errno: c_int,
    code: c_int,
    band: i64,
    descriptor: RawFd,
    rest: [u64; 12],
}

const _: () = assert!(size_of::<SignalInfo>() == size_of::<libc::siginfo_t>());

impl SignalInfo {
    /// The descriptor that caused the signal, if one did.
    pub fn descriptor(&self) -> Option<RawFd> {
        const POLL_IN: c_int = 1;
        const POLL_HUP: c_int = 6;
        (POLL_IN..=POLL_HUP).contains(&self.code).then_some(self.descriptor)
    }
}

/// A thread that the calling thread traces. Dropping this does not end the tracing: a thread can be detached only
/// while it stands still. Otherwise the kernel lets go of it when the calling thread ends.
pub struct Tracee {
    task: Task,
    /// Only the thread that attached may make requests.
    not_send: PhantomData<*const ()>,
}

impl Tracee {
    /// Attaches to a thread, which runs on.
    pub fn seize(task: Task, stops_at_exec: bool) -> io::Result<Self> {
        let tracee = Self { task, not_send: PhantomData };
        let options = libc::PTRACE_O_TRACESYSGOOD | if stops_at_exec { libc::PTRACE_O_TRACEEXEC } else { 0 };
        tracee.command(libc::PTRACE_SEIZE as _, options as usize)?;
        Ok(tracee)
    }

    /// The thread that stands in [`Stop::Exec`], whichever it was before.
    pub fn after_exec(task: Task) -> Self {
        let tracee = Self { task, not_send: PhantomData };
        // The kernel refuses requests for a thread whose id has changed until the report is taken.
        tracee.discard_signal();
        tracee
    }

    pub fn task(&self) -> Task {
        self.task
    }

    /// Asks the thread to stop wherever it is. To a system call, that looks like a signal.
    pub fn interrupt(&self) -> io::Result<()> {
        self.command(libc::PTRACE_INTERRUPT as _, 0)
    }

    /// Sleeps until the thread stops or ends, or a signal handler runs here.
    pub fn wait(&self) -> Progress {
        self.progress(0)
    }

    pub fn check(&self) -> Progress {
        self.progress(libc::WNOHANG)
    }

    fn progress(&self, options: c_int) -> Progress {
        match wait_id(self.task.tid, options | PEEK) {
            Ok(None) => Progress::Running,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => Progress::Running,
            Ok(Some(report)) => report.progress(),
            Err(_) => Progress::Gone,
        }
    }

    /// Takes the report of a thread's end. That of a main thread is left for the process's parent.
    pub fn collect_unless_main_thread(&self) {
        if !self.task.is_main_thread() {
            let _ = wait_id(self.task.tid, libc::WEXITED | libc::WNOHANG);
        }
    }

    /// Makes sure that the signal which stopped the thread is not delivered, even if we are killed.
    pub fn discard_signal(&self) {
        // Taking the report takes the signal with it. If that fails, the thread has been killed.
        let _ = wait_id(self.task.tid, libc::WSTOPPED | libc::WNOHANG);
    }

    /// Lets the thread run, to receive `signal` if there is one.
    pub fn resume(&self, signal: Option<c_int>) -> io::Result<()> {
        self.command(libc::PTRACE_CONT as _, signal.unwrap_or(0) as usize)
    }

    /// Lets the thread run until it enters or leaves a system call. Such a stop does nothing to the call.
    pub fn resume_until_system_call(&self) -> io::Result<()> {
        self.command(libc::PTRACE_SYSCALL as _, 0)
    }

    /// Lets the thread run one instruction, or one round of a repeated one.
    #[cfg(all(test, target_arch = "x86_64"))]
    pub fn resume_for_one_step(&self) -> io::Result<()> {
        self.command(libc::PTRACE_SINGLESTEP as _, 0)
    }

    /// Lets the thread go on untraced, to receive `signal` if there is one.
    pub fn detach(&self, signal: Option<c_int>) -> io::Result<()> {
        self.command(libc::PTRACE_DETACH as _, signal.unwrap_or(0) as usize)
    }

    /// Describes the signal that has stopped the thread.
    pub fn signal_info(&self) -> io::Result<SignalInfo> {
        let mut info = SignalInfo::default();
        // SAFETY: the request fills one `siginfo_t`.
        unsafe { self.request(libc::PTRACE_GETSIGINFO as _, 0, (&raw mut info).expose_provenance()) }?;
        Ok(info)
    }

    /// The first few signals that wait in a queue.
    pub fn pending_signals(&self, queue: Queue) -> io::Result<Vec<SignalInfo>> {
        #[repr(C)]
        struct Arguments {
            first: u64,
            flags: u32,
            most: i32,
        }
        let mut infos = [SignalInfo::default(); 32];
        let arguments = Arguments { first: 0, flags: queue as u32, most: infos.len() as i32 };
        // SAFETY: the request reads the arguments, and fills at most as many entries as they say.
        let count = unsafe {
            let arguments = (&raw const arguments).expose_provenance();
            self.request(PTRACE_PEEKSIGINFO, arguments, infos.as_mut_ptr().expose_provenance())
        }?;
        Ok(infos[..count].to_vec())
    }

    /// Copies one of the register sets that core files have, or as much of it as fits.
    pub fn read_registers(&self, set: c_int, image: &mut [u8]) -> io::Result<()> {
        self.transfer_registers(libc::PTRACE_GETREGSET as _, set, image)
    }

    pub fn write_registers(&self, set: c_int, image: &mut [u8]) -> io::Result<()> {
        self.transfer_registers(libc::PTRACE_SETREGSET as _, set, image)
    }

    fn transfer_registers(&self, request: c_uint, set: c_int, image: &mut [u8]) -> io::Result<()> {
        let mut vector = libc::iovec { iov_base: image.as_mut_ptr().cast(), iov_len: image.len() };
        // SAFETY: the kernel touches at most `iov_len` bytes of the image, and writes the length to the vector.
        unsafe { self.request(request, set as usize, (&raw mut vector).expose_provenance()) }.map(drop)
    }

    /// Makes a request whose argument is a plain number.
    fn command(&self, request: c_uint, argument: usize) -> io::Result<()> {
        // SAFETY: this module passes no request here that reads or writes our memory.
        unsafe { self.request(request, 0, argument) }.map(drop)
    }

    /// # Safety
    ///
    /// If `request` treats `address` or `data` as an address in this process, it must be valid for that use.
    unsafe fn request(&self, request: c_uint, address: usize, data: usize) -> io::Result<usize> {
        // SAFETY: this is left to the caller. The cast is for musl, where requests are signed.
        let result = unsafe { libc::ptrace(request as _, self.task.tid.0, address, data) };
        checked(result).map(|()| result as usize)
    }
}

/// Sleeps until any thread that the calling thread traces stops or ends. Returns `None` if a signal handler runs here
/// first, or if there is no such thread.
pub fn wait_for_any() -> Option<(Tid, Progress)> {
    let report = wait_among(libc::P_ALL, Tid::CALLER, PEEK | libc::__WNOTHREAD).ok()??;
    Some((report.thread, report.progress()))
}

/// What `waitid` says of a change of state.
pub(super) struct Report {
    thread: Tid,
    pub code: c_int,
    status: c_int,
}

impl Report {
    fn progress(&self) -> Progress {
        if self.code != libc::CLD_TRAPPED {
            return Progress::Gone;
        }
        Progress::Stopped(match (self.status >> 8, self.status & 0xff) {
            (0, SYSTEM_CALL_STOP) => Stop::SystemCall,
            (0, signal) => Stop::Signal(signal),
            (libc::PTRACE_EVENT_EXEC, _) => Stop::Exec,
            (_, libc::SIGTRAP) => Stop::Interrupt,
            _ => Stop::JobControl,
        })
    }
}

pub(super) fn wait_id(thread: Tid, options: c_int) -> io::Result<Option<Report>> {
    wait_among(libc::P_PID, thread, options)
}

fn wait_among(kind: libc::idtype_t, thread: Tid, options: c_int) -> io::Result<Option<Report>> {
    // SAFETY: all zeroes is a valid `siginfo_t`, and `waitid` leaves it so or fills in the fields read here.
    unsafe {
        let mut info: libc::siginfo_t = zeroed();
        checked(libc::waitid(kind, thread.0 as libc::id_t, &mut info, options | libc::__WALL))?;
        let thread = Tid(info.si_pid());
        Ok((thread.0 != 0).then(|| Report { thread, code: info.si_code, status: info.si_status() }))
    }
}
