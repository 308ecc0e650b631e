//! Records branch samples into a perf.data file on machines without branch hardware.
//!
//! As often as the allowed overhead permits, the recorder stops a running thread in user mode, copies its registers
//! and interprets its next instructions on a private copy of the memory that they touch: a *burst*. The branches met
//! on the way are the ones that the thread is about to take. It is traced only for that moment. Where perf events are
//! forbidden, it can only be interrupted wherever it is, which takes [`Settings::allow_interrupts`].
//!
//! ```no_run
//! use profgen_record::{Settings, Target, record};
//!
//! let mut settings = Settings::new(Target::Command(vec!["./app".into()]), "perf.data");
//! settings.call_stacks = true;
//! println!("{} samples", record(&settings)?.samples);
//! # Ok::<(), profgen_record::Error>(())
//! ```
//!
//! # The way through the code
//!
//! | Folder | Job |
//! |---|---|
//! | `supervisor`, `channel` | The caller's process, which forks the *tracing process*; start reading there |
//! | `session` | The tracing process: its main loop, the pace of the bursts, the command's signals and the summary |
//! | `family` | Follows threads and processes, and gives a *tick* for each slice of processor time that one uses |
//! | `burst` | Takes one burst of the thread that had the chosen tick |
//! | `stop` | Stops that thread, and lets it go |
//! | `space` | Its process's memory: what may be read, which files its code is from, and `.eh_frame` |
//! | `lookahead` | The private copy of memory, branches and call stacks |
//! | `arch` | What is particular to a processor, above all the interpreter |
//! | `sink` | Where samples go; perf.data is one destination |
//! | `linux` | Safe wrappers of system calls and `/proc` |

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod arch;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod burst;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod channel;
mod error;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod family;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod ids;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod linux;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod lookahead;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod session;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod sink;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod space;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod stop;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod supervisor;

use std::ffi::OsString;
use std::io::PipeReader;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

pub use error::{Error, ErrorKind};

/// The name of the process that does a recorder's tracing. No recorder traces a thread of this name: two that held
/// each other would hold their programs' threads too.
pub const TRACING_PROCESS_NAME: &str = "branch-recorder";

const LEAST_MAX_SIZE: u64 = 64 << 10;

/// What to record. Its threads and descendants are recorded too.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Target {
    /// A program to start, followed by its arguments. It inherits the environment and the standard streams.
    Command(Vec<OsString>),
    /// The ids of running processes.
    Processes(Vec<u32>),
}

/// How a thread's callers are found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum CallGraph {
    /// By frame pointers, which the program must have been built with.
    #[default]
    FramePointers,
    /// By the tables in `.eh_frame`, which compilers write by default.
    Dwarf,
}

/// How to record.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// What to record.
    pub target: Target,
    /// The perf.data file. It appears, or is replaced, only when it is complete. `-` is standard output, in
    /// perf's pipe mode, and a command's own output then goes to standard error.
    pub output: PathBuf,
    /// The share of its time that the program may lose, and the share by which its processor time may grow. It is
    /// above 0 and at most 50, and the default is 5.
    pub overhead_percent: f64,
    /// Ends the recording after this long. A command that still runs is then waited for.
    pub duration: Option<Duration>,
    /// Adds a call stack to each sample.
    pub call_stacks: bool,
    /// How those call stacks are found.
    pub call_graph: CallGraph,
    /// Compresses the records with zstd, as `perf record -z` does.
    pub compress: bool,
    /// Ends the recording before it grows beyond this many bytes. The least is 65,536.
    pub max_size: Option<u64>,
    /// Ends the recording once more samples no longer change the shares of the counts: see [`Summary::stability`].
    pub until_stable: bool,
    /// Passes over those of several running processes that have ended or cannot be recorded, with a warning.
    pub keep_going: bool,
    /// Records also where perf events are forbidden. Threads are then interrupted wherever they are, so that a system
    /// call can fail with `EINTR` or transfer less than it was asked to, as after `SIGSTOP` and `SIGCONT`.
    pub allow_interrupts: bool,
    /// Is called with what the user should know before the recording is over. The default does nothing.
    pub warn: fn(&str),
}

impl Settings {
    /// The default settings for recording `target` into `output`.
    pub fn new(target: Target, output: impl Into<PathBuf>) -> Self {
        Self {
            target,
            output: output.into(),
            overhead_percent: 5.0,
            duration: None,
            call_stacks: false,
            call_graph: CallGraph::default(),
            compress: false,
            max_size: None,
            until_stable: false,
            keep_going: false,
            allow_interrupts: false,
            warn: |_| {},
        }
    }
}

/// What a recording gathered and cost.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// Samples written, each of up to 32 branches.
    pub samples: u64,
    /// Taken branches in those samples.
    pub branches: u64,
    /// How long the recording lasted.
    pub elapsed: Duration,
    /// The time that the program is reckoned to have lost to the recorder.
    pub overhead: Duration,
    /// The processor time that the program used while it was recorded.
    pub processor_time: Duration,
    /// The part of that processor time which the recorder is reckoned to have caused.
    pub added_processor_time: Duration,
    /// How long threads stood still.
    pub pauses: Pauses,
    /// With [`Settings::until_stable`], how much the shares of the branches' counts overlap with those of half as many
    /// bursts, from 0 to 1. The recording is stable from 0.97 up. It is `None` if there were too few bursts to tell.
    pub stability: Option<f64>,
    /// Why bursts ended and how many did so, most frequent first. The wording is for people and may change.
    pub burst_ends: Vec<(String, u64)>,
    /// What the user should know about this recording or machine, a sentence each.
    pub notes: Vec<String>,
    /// How the command ended. It is `None` for running processes.
    pub exit_status: Option<ExitStatus>,
}

/// The times for which a thread of the program stood still.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Pauses {
    /// How many there were.
    pub count: u64,
    /// 99 in 100 were no longer than this.
    pub percentile_99: Duration,
    /// The longest of them.
    pub longest: Duration,
    /// How many began with an interruption inside a system call, as they can where perf events are forbidden.
    pub in_system_calls: u64,
}

/// Records until the target ends, a limit of the settings is reached, or this process is told to stop.
///
/// The tracing is done by a process that this function forks, so call it before starting threads if you can. While it
/// runs, it takes all signals by blocking them in the calling thread. A caller with other threads should block them
/// there too, and make one recording at a time. A command gets those signals, and `SIGTERM` also ends its recording.
/// Without a command, every signal that would have ended this process ends the recording instead.
///
/// # Errors
///
/// If the machine is not x86-64 or AArch64 Linux, tracing or perf events are forbidden, the target cannot be started
/// or found, or the output cannot be written. A command that fails is no error: see [`Summary::exit_status`].
pub fn record(settings: &Settings) -> Result<Summary, Error> {
    check_limits(settings)?;
    supervisor::run(settings, None::<fn(PipeReader)>)
}

/// Like [`record`], but the recording is not written to [`Settings::output`]. `read` runs on another thread, and gets
/// it through a pipe, in perf's pipe mode.
///
/// # Errors
///
/// As for [`record`], and with [`ErrorKind::ReaderGone`] if `read` returns before the recording is over.
pub fn stream(settings: &Settings, read: impl FnOnce(PipeReader) + Send) -> Result<Summary, Error> {
    check_limits(settings)?;
    supervisor::run(settings, Some(read))
}

/// Finds out whether this machine allows a recording with these settings, whatever their target and output.
///
/// # Errors
///
/// With the error that [`record`] would give.
pub fn check(settings: &Settings) -> Result<(), Error> {
    check_limits(settings)?;
    supervisor::check(settings)
}

fn check_limits(settings: &Settings) -> Result<(), Error> {
    let percent = settings.overhead_percent;
    if !(percent > 0.0 && percent <= 50.0) {
        return Err(Error::new(format!("the overhead must be above 0 and at most 50 percent, not {percent}")));
    }
    if let Some(size) = settings.max_size.filter(|&size| size < LEAST_MAX_SIZE) {
        return Err(Error::new(format!("the size limit must be at least {LEAST_MAX_SIZE} bytes, not {size}")));
    }
    Ok(())
}

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
mod supervisor {
    use crate::{Error, Settings, Summary};

    pub fn check(_: &Settings) -> Result<(), Error> {
        Err(Error::new(
            "branches can be recorded in software only on x86-64 and AArch64 Linux; where the processor has branch \
             hardware, use `perf record -j any,u -- PROGRAM`, or else record a build for one of those: a profile names \
             source lines, so it serves every architecture",
        ))
    }

    pub fn run(settings: &Settings, _: Option<impl Send>) -> Result<Summary, Error> {
        check(settings).map(|()| Summary::default())
    }
}
