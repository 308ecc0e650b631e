//! The recorder's own signals. They are blocked and read from a descriptor, so that none acts unasked.

use std::ffi::c_int;
use std::fs::File;
use std::io::{self, Read};
use std::mem::{offset_of, zeroed};
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr;

use libc::{SIGCHLD, SIGCONT, SIGPIPE, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH, SIGXFSZ, signalfd_siginfo};
use serde::{Deserialize, Serialize};

use super::new_descriptor;
use crate::ids::Pid;

/// glibc takes this signal over when we start our first thread, and hides it from `sigaction`.
const SIGSETXID: c_int = 33;

/// A set of signals as the kernel keeps it: signal 1 is the lowest bit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SignalSet(pub u64);

impl SignalSet {
    pub fn contains(self, signal: c_int) -> bool {
        self.0 >> (signal - 1) & 1 != 0
    }
}

/// A signal that has arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arrival {
    pub signal: c_int,
    /// The process that sent it. This is 0 for the kernel, and so for a terminal.
    pub sender: i32,
    /// The value that `sigqueue` has sent with it.
    pub value: Option<u64>,
}

/// What a signal asks of a process that has no handler for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    End,
    Suspend,
    Resume,
    Nothing,
}

impl Arrival {
    pub fn request(self) -> Request {
        match self.signal {
            SIGTSTP | SIGTTIN | SIGTTOU => Request::Suspend,
            SIGCONT => Request::Resume,
            SIGURG | SIGWINCH => Request::Nothing,
            _ => Request::End,
        }
    }

    /// Sends the same signal to another process.
    pub fn pass_to(self, process: Pid) {
        let Some(value) = self.value else { return send(self.signal, process) };
        let value = libc::sigval { sival_ptr: ptr::without_provenance_mut(value as usize) };
        // SAFETY: the value is only copied.
        unsafe { libc::sigqueue(process.0, self.signal, value) };
    }
}

/// The signal state that we found, which a program that we start must inherit.
#[derive(Clone, Copy)]
pub struct Inherited {
    mask: libc::sigset_t,
    child_action: libc::sigaction,
    /// This is in the kernel's own layout.
    setxid_action: [u64; 4],
}

impl Inherited {
    /// This is for a child between `fork` and `exec`.
    pub fn restore_in_child(&self) {
        // SAFETY: the call is async-signal-safe, and the action came from the same call.
        unsafe {
            libc::syscall(libc::SYS_rt_sigaction, SIGSETXID, &self.setxid_action, 0_usize, size_of::<SignalSet>())
        };
        self.restore();
    }

    fn restore(&self) {
        // SAFETY: both calls are async-signal-safe, and both values came from the same calls.
        unsafe {
            libc::sigaction(SIGCHLD, &self.child_action, ptr::null_mut());
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.mask, ptr::null_mut());
        }
    }
}

/// Keeps the signals blocked in the calling thread, and in threads and forks that it starts, until it is dropped.
pub struct Signals {
    /// A signalfd(2). A forked process reads its own signals from it.
    arrivals: File,
    pub inherited: Inherited,
}

impl Signals {
    /// Takes all signals, but those that are ignored, as under `nohup`, only if they are `also_ignored`.
    pub fn take(also_ignored: bool) -> io::Result<Self> {
        // The numbers between the classic signals and the real-time ones are the C library's.
        let all = (1..=libc::SIGSYS).chain(libc::SIGRTMIN()..=libc::SIGRTMAX());
        // An ignored SIGCHLD would discard exit statuses.
        let taken = set_of(all.filter(|&signal| also_ignored || signal == SIGCHLD || !is_ignored(signal)));
        // SAFETY: all zeroes is a valid action and set, every pointer is to a live value, and `signalfd` makes a
        // new descriptor.
        unsafe {
            let arrivals = new_descriptor(libc::signalfd(-1, &taken, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?.into();
            let mut inherited: Inherited = zeroed();
            let mut child_action: libc::sigaction = zeroed();
            // The threads that trace wait for their own stops, which need not wake this one.
            child_action.sa_flags = libc::SA_NOCLDSTOP;
            libc::sigaction(SIGCHLD, &child_action, &mut inherited.child_action);
            libc::pthread_sigmask(libc::SIG_BLOCK, &taken, &mut inherited.mask);
            libc::syscall(
                libc::SYS_rt_sigaction,
                SIGSETXID,
                0_usize,
                &mut inherited.setxid_action,
                size_of::<SignalSet>(),
            );
            Ok(Self { arrivals, inherited })
        }
    }

    /// Takes a signal that was sent to us, if there is one. Those that tell of our own children, timers and failed
    /// writes are passed over.
    pub fn receive(&self) -> Option<Arrival> {
        loop {
            let mut info = [0; size_of::<signalfd_siginfo>()];
            (&self.arrivals).read_exact(&mut info).ok()?;
            let field = |offset: usize| info[offset..].first_chunk().copied().map(c_int::from_ne_bytes);
            let signal = field(offset_of!(signalfd_siginfo, ssi_signo))?;
            let code = field(offset_of!(signalfd_siginfo, ssi_code))?;
            let sender = field(offset_of!(signalfd_siginfo, ssi_pid))?;
            let value = u64::from_ne_bytes(*info[offset_of!(signalfd_siginfo, ssi_ptr)..].first_chunk()?);
            let is_failed_write = matches!(signal, SIGPIPE | SIGXFSZ) && sender == std::process::id() as i32;
            if signal != SIGCHLD && code != libc::SI_TIMER && !is_failed_write {
                return Some(Arrival { signal, sender, value: (code == libc::SI_QUEUE).then_some(value) });
            }
        }
    }

    /// Lets a suspending signal have its effect. Returns when this process is continued.
    pub fn suspend(&self, signal: c_int) {
        // SAFETY: the call takes no pointer.
        unsafe { libc::raise(signal) };
        change_mask(libc::SIG_UNBLOCK, signal);
        change_mask(libc::SIG_BLOCK, signal);
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.arrivals.as_fd()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        // A second Ctrl-C that came while the file was being finished has nothing left to end.
        while self.receive().is_some() {}
        self.inherited.restore();
    }
}

pub fn send(signal: c_int, process: Pid) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::kill(process.0, signal) };
}

fn change_mask(how: c_int, signal: c_int) {
    // SAFETY: the set is initialized.
    unsafe { libc::pthread_sigmask(how, &set_of([signal]), ptr::null_mut()) };
}

fn set_of(signals: impl IntoIterator<Item = c_int>) -> libc::sigset_t {
    // SAFETY: `sigemptyset` initializes the set before anything reads it.
    unsafe {
        let mut set = zeroed();
        libc::sigemptyset(&mut set);
        for signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and a null new action changes nothing.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
