//! What `/proc` says about threads. A thread can vanish at any moment, so absence is never an error.
//!
//! The crate `procfs` cannot do this job. It refuses the whole `status` or `maps` of a process in which one name or path is
//! not UTF-8, and the kernel cuts a thread's name after 15 bytes, even within a character.

use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;
use std::time::Duration;

use super::signals::SignalSet;
use super::system_call::SystemCall;
use crate::TRACING_PROCESS_NAME;
use crate::ids::{Address, Pid, Task, Tid};

/// These are bits of a thread's flags in the kernel.
const PF_EXITING: u64 = 4;
const PF_FORKNOEXEC: u64 = 0x40;
const PF_KTHREAD: u64 = 0x20_0000;

/// A thread's `stat` file.
#[derive(Clone, Debug, PartialEq)]
pub struct Stat {
    pub name: Vec<u8>,
    pub state: State,
    pub parent: Pid,
    pub forked_without_exec: bool,
    pub is_kernel_thread: bool,
    pub is_ending: bool,
    pub threads_in_process: usize,
    /// With the id, this identifies a thread.
    pub start_time: u64,
    /// This is `None` if we may not trace the thread, or if it is between two programs or ending.
    pub image: Option<Image>,
}

impl Stat {
    /// Whether the thread does the tracing for a recorder.
    pub fn is_recorders(&self) -> bool {
        self.name == TRACING_PROCESS_NAME.as_bytes()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// The thread is on a processor, or waiting for one.
    Runnable,
    /// Job control has stopped it.
    Suspended,
    Dead,
    Asleep,
}

impl State {
    fn parse(text: &str) -> Self {
        match text.bytes().next() {
            Some(b'R') => Self::Runnable,
            Some(b'T') => Self::Suspended,
            Some(b'Z' | b'X') => Self::Dead,
            _ => Self::Asleep,
        }
    }
}

/// Where a process's code and stack start. This changes when it calls `exec`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image {
    code: Address,
    stack: Address,
}

impl Image {
    pub fn is_64_bit(self) -> bool {
        self.stack.0 > u32::MAX.into()
    }
}

fn path(task: Task, file: &str) -> String {
    format!("/proc/{}/task/{}/{file}", task.pid.0, task.tid.0)
}

/// Reads a small file with one system call, which also makes its contents one snapshot.
fn read(task: Task, file: &str) -> Option<Vec<u8>> {
    let mut buffer = [0; 16 << 10];
    let length = File::open(path(task, file)).ok()?.read(&mut buffer).ok()?;
    Some(buffer[..length].to_vec())
}

pub fn stat(task: Task) -> Option<Stat> {
    parse_stat(&read(task, "stat")?)
}

fn parse_stat(text: &[u8]) -> Option<Stat> {
    let open = text.iter().position(|&byte| byte == b'(')?;
    let close = text.iter().rposition(|&byte| byte == b')')?;
    let fields: Vec<&str> = str::from_utf8(&text[close + 1..]).ok()?.split_ascii_whitespace().collect();
    // The fields are numbered as in proc_pid_stat(5).
    let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
    let image = Image { code: Address(number(26)?), stack: Address(number(28)?) };
    Some(Stat {
        name: text.get(open + 1..close)?.to_vec(),
        state: State::parse(fields.first()?),
        parent: Pid(number(4)? as i32),
        forked_without_exec: number(9)? & PF_FORKNOEXEC != 0,
        is_kernel_thread: number(9)? & PF_KTHREAD != 0,
        is_ending: number(9)? & PF_EXITING != 0,
        threads_in_process: number(20)? as usize,
        start_time: number(22)?,
        image: (image.code.0 != 0 && image.stack.0 != 0).then_some(image),
    })
}

/// Where this process's command line lies.
pub fn own_arguments() -> Option<Range<Address>> {
    let text = read(Task::ours(), "stat")?;
    let after_name = str::from_utf8(text.rsplit(|&byte| byte == b')').next()?).ok()?;
    let mut fields = after_name.split_ascii_whitespace().skip(48 - 3).map(|field| field.parse().ok().map(Address));
    Some(fields.next()??..fields.next()??)
}

/// A thread's `status` file.
pub struct Status {
    pub state: State,
    pub tracer: Option<Tid>,
    /// These signals wait for this very thread.
    pub pending_for_thread: SignalSet,
    /// These signals wait for any thread of the process.
    pending_for_process: SignalSet,
    pub blocked: SignalSet,
    /// These signals have handlers.
    pub caught: SignalSet,
    /// These signals were set to be ignored.
    pub ignored: SignalSet,
    pub threads_in_process: u64,
    /// Kernels before 5.9 only say whether there is any filter, which counts as one.
    seccomp_filters: u64,
    pub may_trace_any_process: bool,
}

impl Status {
    pub fn pending(&self) -> SignalSet {
        SignalSet(self.pending_for_thread.0 | self.pending_for_process.0)
    }

    /// Whether the signal does nothing, by the program's choice or by default.
    pub fn ignores(&self, signal: libc::c_int) -> bool {
        let does_by_default = matches!(signal, libc::SIGCHLD | libc::SIGCONT | libc::SIGURG | libc::SIGWINCH);
        self.ignored.contains(signal) || does_by_default && !self.caught.contains(signal)
    }

    /// Whether it has a filter beyond those that the recorder runs under.
    pub fn has_own_seccomp_filter(&self) -> bool {
        own_status().is_some_and(|own| self.seccomp_filters > own.seccomp_filters)
    }
}

pub fn status(task: Task) -> Option<Status> {
    const CAP_SYS_PTRACE: u64 = 1 << 19;
    let fields = Fields::read(task, "status")?;
    let signals = |name| fields.number(name, 16).map(SignalSet);
    let has_filter = || fields.number("Seccomp", 10).map(|mode| mode.min(1));
    Some(Status {
        state: State::parse(fields.text("State")?),
        tracer: fields.number("TracerPid", 10).filter(|&id| id != 0).map(|id| Tid(id as i32)),
        pending_for_thread: signals("SigPnd")?,
        pending_for_process: signals("ShdPnd")?,
        blocked: signals("SigBlk")?,
        caught: signals("SigCgt")?,
        ignored: signals("SigIgn")?,
        threads_in_process: fields.number("Threads", 10)?,
        seccomp_filters: fields.number("Seccomp_filters", 10).or_else(has_filter).unwrap_or(0),
        may_trace_any_process: fields.number("CapEff", 16)? & CAP_SYS_PTRACE != 0,
    })
}

/// The recorder's own status, as of the first call.
pub fn own_status() -> Option<&'static Status> {
    static OWN: LazyLock<Option<Status>> = LazyLock::new(|| status(Task::ours()));
    OWN.as_ref()
}

/// What the scheduler has given a thread, as of its last turn or the scheduler's last tick.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub processor_time: Duration,
    /// How often it was put on a processor.
    pub switches: u64,
}

pub fn usage(task: Task) -> Option<Usage> {
    let text = read(task, "schedstat")?;
    let mut numbers = str::from_utf8(&text).ok()?.split_ascii_whitespace().map(|word| word.parse().ok());
    Some(Usage { processor_time: Duration::from_nanos(numbers.next()??), switches: numbers.nth(1)?? })
}

/// A system call in which a thread sleeps or stands still.
#[derive(Clone, Copy, Debug)]
pub struct Sleep {
    pub call: SystemCall,
    pub stack_pointer: Address,
    pub return_address: Address,
}

pub fn sleep(task: Task) -> Option<Sleep> {
    let line = String::from_utf8(read(task, "syscall")?).ok()?;
    let (number, rest) = line.split_once(' ')?;
    let hex = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
    let words: Vec<u64> = rest.split_ascii_whitespace().map(hex).collect::<Option<_>>()?;
    let [first, second, third, fourth, _, _, stack_pointer, return_address] = words[..] else { return None };
    let call = SystemCall { number: number.parse().ok()?, arguments: [first, second, third, fourth] };
    Some(Sleep { call, stack_pointer: Address(stack_pointer), return_address: Address(return_address) })
}

/// A value that the kernel has given the program at its start. See getauxval(3).
pub fn auxiliary_value(task: Task, key: u64) -> Option<u64> {
    let bytes = read(task, "auxv")?;
    let words: Vec<u64> = bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect();
    words.as_chunks().0.iter().find_map(|&[found, value]| (found == key).then_some(value))
}

/// The device and inode of a thread's program.
pub fn program(task: Task) -> Option<(u64, u64)> {
    fs::metadata(path(task, "exe")).ok().map(|file| (file.dev(), file.ino()))
}

/// This goes by thread, since a main thread that has ended shows no memory.
pub fn open_memory(thread: Tid) -> io::Result<File> {
    File::open(format!("/proc/{}/mem", thread.0))
}

pub fn threads(pid: Pid) -> impl Iterator<Item = Task> {
    let entries = fs::read_dir(format!("/proc/{}/task", pid.0)).into_iter().flatten();
    entries.filter_map(move |entry| Some(Task { pid, tid: Tid(entry.ok()?.file_name().to_str()?.parse().ok()?) }))
}

/// A process lives as long as any of its threads, which need not be the main one.
pub fn living_thread(pid: Pid) -> Option<(Task, Stat)> {
    threads(pid).find_map(|task| Some((task, stat(task).filter(|stat| stat.state != State::Dead && !stat.is_ending)?)))
}

/// Whether a recorder is what traces a thread, or was until a moment ago.
pub fn is_recorder(tracer: Tid) -> bool {
    stat(Task { pid: Pid(tracer.0), tid: tracer }).is_none_or(|stat| stat.is_recorders())
}

/// The processes that this thread started or inherited. Returns `None` also if the kernel lacks `CONFIG_PROC_CHILDREN`.
pub fn children(task: Task) -> Option<Vec<Pid>> {
    let text = fs::read_to_string(path(task, "children")).ok()?;
    Some(text.split_ascii_whitespace().filter_map(|word| word.parse().ok().map(Pid)).collect())
}

/// The id that was last given to a thread. While it stays the same, no thread has been started.
pub fn newest_thread() -> Option<Tid> {
    fs::read_to_string("/proc/loadavg").ok()?.split_ascii_whitespace().nth(4)?.parse().ok().map(Tid)
}

/// A thread's file of `Name: value` lines, such as `status` or `fdinfo/1`.
pub struct Fields(String);

impl Fields {
    pub fn read(task: Task, file: &str) -> Option<Self> {
        Some(Self(String::from_utf8_lossy(&read(task, file)?).into_owned()))
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::trim)
    }

    pub fn number(&self, name: &str, radix: u32) -> Option<u64> {
        u64::from_str_radix(self.text(name)?, radix).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_look_like_other_fields() {
        // Every field from the fourth on holds its own number.
        let numbers: String = (4..=52).map(|field| format!(" {field}")).collect();
        let expected = Stat {
            name: b"a) S 1 (b".to_vec(),
            state: State::Runnable,
            parent: Pid(4),
            forked_without_exec: false,
            is_kernel_thread: false,
            is_ending: false,
            threads_in_process: 20,
            start_time: 22,
            image: Some(Image { code: Address(26), stack: Address(28) }),
        };
        assert_eq!(parse_stat(format!("7 (a) S 1 (b) R{numbers}\n").as_bytes()), Some(expected));
        assert_eq!(parse_stat(b"7 (cut) R 1 2"), None);
    }
}
