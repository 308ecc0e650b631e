//! Runs other programs within limits, and keeps their output in a log.
//!
//! Each command runs in a process group of its own, which is killed when the command is over. The group's leader is a
//! *guard*: a shell that waits for a pipe from us to close, and then kills the group. So nothing goes on writing to the
//! user's files, even after we have been killed.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant, SystemTime};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{Signal, killpg};
use nix::sys::time::TimeValLike;
use nix::unistd::Pid;

use super::signals::Signals;
use crate::base::{InFile, Result};
use crate::optimize::shell::command_line;

/// A failure is shown with this many of the last lines of its output.
const LINES_SHOWN: usize = 15;
const BYTES_SEARCHED: u64 = 8 << 10;
/// The log keeps this much of a command that has passed its limit on output.
const BYTES_KEPT_OF_A_FLOOD: u64 = 64 << 10;
const POLL: Duration = Duration::from_millis(50);
/// A command that is told to end has this long to do so.
const GRACE: Duration = Duration::from_secs(2);
const GUARD: &str = "trap '' TERM; read _; kill -TERM 0; sleep 1; kill -KILL 0";

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub time: Duration,
    /// What it may print, in bytes.
    pub output: u64,
}

impl Limits {
    /// For a tool that is asked a question.
    const QUESTION: Self = Self { time: Duration::from_secs(60), output: 16 << 20 };
    /// For a tool that works on a binary or a profile.
    pub const TOOL: Self = Self { time: Duration::from_secs(3600), output: 16 << 20 };
}

/// A command that succeeded.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Finished {
    pub elapsed: Duration,
    /// The processor time of all its processes that were waited for.
    pub busy: Duration,
    pub printed: u64,
}

impl Finished {
    /// The limits for a command that is like this one, and may take `factor` times as long, and `slack` more.
    pub fn limits_for_another(&self, factor: u32, slack: Duration) -> Limits {
        Limits { time: self.elapsed * factor + slack, output: self.printed * 4 + (16 << 20) }
    }
}

/// A program that could not be started, or that did not succeed.
#[derive(Debug)]
pub(crate) struct Failure {
    pub why: String,
    pub passed_its_time: bool,
    last_lines: String,
    log: Option<PathBuf>,
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.last_lines.as_str(), &self.log) {
            ("", _) => write!(f, "{}", self.why),
            (lines, Some(log)) => write!(f, "{}. Its output is in {}, and ends:\n{lines}", self.why, log.display()),
            (lines, None) => write!(f, "{}. Its output ends:\n{lines}", self.why),
        }
    }
}

enum Ending {
    Status(ExitStatus, Instant),
    OutOfTime,
    Flood,
    Interrupted,
}

pub(crate) struct Runner {
    log: File,
    shown: Option<PathBuf>,
    /// The folder's lock. Each guard holds it too, and its date shows until when the run was alive.
    lock: Option<File>,
    pub signals: Signals,
}

impl Runner {
    /// The log starts empty.
    pub fn with_log(path: &Path, shown: PathBuf, lock: File, signals: Signals) -> Result<Self> {
        let log = File::options().create(true).read(true).append(true).open(path);
        let log = log.and_then(|log| log.set_len(0).map(|()| log)).in_file(&shown)?;
        Ok(Self { log, shown: Some(shown), lock: Some(lock), signals })
    }

    /// For questions that are asked outside any run.
    pub fn without_log() -> Result<Self> {
        let log = tempfile::tempfile().in_file(&std::env::temp_dir())?;
        Ok(Self { log, shown: None, lock: None, signals: Signals::default() })
    }

    pub fn note(&self, text: &str) {
        // A full disk shows in what the programs do.
        let _ = writeln!(&self.log, "{text}");
    }

    /// Runs `command` with no input, and with its output in the log.
    pub fn run(&self, command: &mut Command, limits: Limits) -> Result<Finished, Failure> {
        self.run_into(command, limits, [&self.log, &self.log])
    }

    /// Also gives what it printed on standard output and on standard error.
    pub fn capture(&self, command: &mut Command, limits: Limits) -> Result<(Finished, [Vec<u8>; 2]), Failure> {
        let unkept =
            |error: io::Error| self.failure(format!("its output could not be kept ({error})"), &self.log, u64::MAX);
        let folder = self.shown.as_deref().and_then(Path::parent).map_or_else(std::env::temp_dir, Path::to_owned);
        let [mut output, mut errors] =
            [tempfile::tempfile_in(&folder).map_err(unkept)?, tempfile::tempfile_in(&folder).map_err(unkept)?];
        let finished = self.run_into(command, limits, [&output, &errors]).inspect_err(|_| {
            self.note(&String::from_utf8_lossy(&tail(&errors, 0, BYTES_KEPT_OF_A_FLOOD)));
        })?;
        let read = |file: &mut File| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map(|_| bytes).map_err(unkept)
        };
        Ok((finished, [read(&mut output)?, read(&mut errors)?]))
    }

    /// What a tool prints on standard output.
    pub fn ask(&self, command: &mut Command) -> Result<String, Failure> {
        let (_, [output, _]) = self.capture(command, Limits::QUESTION)?;
        Ok(String::from_utf8_lossy(&output).into_owned())
    }

    fn run_into(&self, command: &mut Command, limits: Limits, streams: [&File; 2]) -> Result<Finished, Failure> {
        self.note(&format!("$ {}", command_line([command.get_program()].into_iter().chain(command.get_args()))));
        let starts = streams.map(length);
        let shares_one_file = std::ptr::eq(streams[0], streams[1]);
        let printed = || {
            let each = streams.into_iter().zip(starts).map(|(file, start)| length(file).saturating_sub(start));
            each.take(if shares_one_file { 1 } else { 2 }).sum()
        };
        let busy_before = time_of_children();
        let failure = |why| self.failure(why, streams[1], starts[1]);
        match self.start_and_wait(command, limits, streams, printed) {
            Ok((start, Ending::Status(status, end))) if status.success() && printed() <= limits.output => {
                let busy = time_of_children().saturating_sub(busy_before);
                Ok(Finished { elapsed: end - start, busy, printed: printed() })
            }
            Ok((_, Ending::Status(status, _))) if !status.success() => Err(failure(format!("it ended with {status}"))),
            Ok((_, Ending::Status(..) | Ending::Flood)) => {
                let failure = failure(format!("it printed more than {} MB, and was stopped", limits.output >> 20));
                let _ = streams[1].set_len(length(streams[1]).min(starts[1] + BYTES_KEPT_OF_A_FLOOD));
                Err(failure)
            }
            Ok((_, Ending::OutOfTime)) => {
                let why = format!("it had not ended after {:.0} s, and was stopped", limits.time.as_secs_f64());
                Err(Failure { passed_its_time: true, ..failure(why) })
            }
            Ok((_, Ending::Interrupted)) => Err(failure("it was interrupted".to_owned())),
            Err(error) => Err(failure(format!("{} could not be started ({error})", command.get_program().display()))),
        }
    }

    fn start_and_wait(
        &self,
        command: &mut Command,
        limits: Limits,
        [output, errors]: [&File; 2],
        printed: impl Fn() -> u64,
    ) -> io::Result<(Instant, Ending)> {
        let group = Group::new(self.lock.as_ref())?;
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(errors.try_clone()?);
        let start = Instant::now();
        let mut child = command.process_group(group.0.id() as i32).spawn()?;
        // A thread of its own does the waiting, so that the time of the end is exact.
        let (sender, end) = mpsc::channel();
        std::thread::Builder::new().spawn(move || sender.send((child.wait(), Instant::now())))?;
        let ending = loop {
            if let Some(lock) = &self.lock {
                let _ = lock.set_modified(SystemTime::now());
            }
            match end.recv_timeout(POLL) {
                Ok((status, at)) => return Ok((start, Ending::Status(status?, at))),
                Err(_) if self.signals.check().is_err() => break Ending::Interrupted,
                Err(_) if start.elapsed() > limits.time => break Ending::OutOfTime,
                Err(_) if printed() > limits.output => break Ending::Flood,
                Err(_) => {}
            }
        };
        group.signal(if matches!(ending, Ending::Flood) { Signal::SIGKILL } else { Signal::SIGTERM });
        let _ = end.recv_timeout(GRACE);
        Ok((start, ending))
    }

    fn failure(&self, why: String, errors: &File, start: u64) -> Failure {
        let bytes = tail(errors, start, BYTES_SEARCHED);
        let lines: Vec<_> = String::from_utf8_lossy(&bytes).lines().map(|line| format!("  | {line}")).collect();
        let last_lines = lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n");
        Failure { why, passed_its_time: false, last_lines, log: self.shown.clone() }
    }
}

/// A process group, by its guard. Dropping it kills the group.
struct Group(Child);

impl Group {
    fn new(lock: Option<&File>) -> io::Result<Self> {
        let held = lock.map(File::try_clone).transpose()?.map_or(Stdio::null(), Stdio::from);
        let mut guard = Command::new("/bin/sh");
        guard.args(["-c", GUARD]).stdin(Stdio::piped()).stdout(held).stderr(Stdio::null());
        guard.process_group(0).spawn().map(Self)
    }

    fn signal(&self, signal: Signal) {
        let _ = killpg(Pid::from_raw(self.0.id() as i32), signal);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
        let _ = self.0.wait();
    }
}

fn length(file: &File) -> u64 {
    file.metadata().map_or(0, |metadata| metadata.len())
}

/// The end of what follows `start` in a file.
fn tail(file: &File, start: u64, most: u64) -> Vec<u8> {
    let end = length(file);
    let start = start.max(end.saturating_sub(most));
    let mut bytes = vec![0; end.saturating_sub(start) as usize];
    file.read_exact_at(&mut bytes, start).map(|()| bytes).unwrap_or_default()
}

fn time_of_children() -> Duration {
    let time = getrusage(UsageWho::RUSAGE_CHILDREN).map(|usage| usage.user_time() + usage.system_time());
    Duration::from_micros(time.map_or(0, |time| time.num_microseconds() as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(script: &str, limits: Limits) -> Result<Finished, Failure> {
        Runner::without_log().unwrap().run(Command::new("sh").args(["-c", script]), limits)
    }

    #[test]
    fn a_command_that_never_ends_is_stopped() {
        let limits = Limits { time: Duration::from_millis(100), ..Limits::QUESTION };
        assert!(run("trap '' TERM; sleep 1000", limits).unwrap_err().passed_its_time);
    }

    #[test]
    fn a_command_that_floods_its_log_is_stopped() {
        let failure = run("yes", Limits { output: 1 << 20, ..Limits::QUESTION }).unwrap_err();
        assert_eq!(failure.why, "it printed more than 1 MB, and was stopped");
    }
}
