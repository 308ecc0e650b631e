//! The recorder is two processes. This is the one that the user has started, and it traces nothing.
//!
//! ```text
//! the supervisor ─forks─► the tracing process ─starts─► the command
//!      └──── signals ────►       │
//!      ◄── warnings, summary ────┘
//! ```
//!
//! So a recorder that is killed or suspended leaves no burst half done: the tracing process lets go of its threads in
//! good order. That one is the command's parent, since Yama may allow only an ancestor to trace.

use std::io::{self, PipeReader};
use std::os::fd::AsFd;
use std::thread;
use std::time::{Duration, Instant};

use crate::channel::{self, Report, ToTracingProcess};
use crate::ids::Pid;
use crate::linux::procfs::{self, State};
use crate::linux::signals::{self, Arrival, Request, Signals};
use crate::linux::{permission, poll, process, resources};
use crate::session::{self, Start};
use crate::sink::{Destination, PerfData};
use crate::stop::{LONGEST_STANDSTILL, Method};
use crate::{Error, ErrorKind, Settings, Summary, Target};

/// Running out of memory would abort the recorder, so it does not start with less room than this.
const LEAST_ADDRESS_SPACE: usize = 128 << 20;
const LONGEST_SLEEP: Duration = Duration::from_millis(100);
/// No signal tells us that the command has been suspended, so we look this often while it is about to be.
const SUSPENSION_CHECK: Duration = Duration::from_millis(1);
/// Without a command to wait for, the tracing process gets this long to end once it is told to.
const TIME_TO_END: Duration = Duration::from_secs(10);

pub fn check(settings: &Settings) -> Result<(), Error> {
    choose_method(settings).map(drop)
}

/// The recording goes to `read` if there is one, and otherwise to the output of the settings.
pub fn run(settings: &Settings, read: Option<impl FnOnce(PipeReader) + Send>) -> Result<Summary, Error> {
    resources::check_address_space(LEAST_ADDRESS_SPACE).map_err(Error::out_of_resources)?;
    // A command can have a handler for a signal that it has inherited as ignored.
    let has_command = matches!(settings.target, Target::Command(_));
    let signals = Signals::take(has_command).map_err(Error::out_of_resources)?;
    let method = choose_method(settings)?;
    let roots = running_processes(settings)?;
    let (reader, destination) = if read.is_some() {
        let (reader, writer) = io::pipe().map_err(Error::out_of_resources)?;
        (Some(reader), Destination::pipe(writer))
    } else {
        (None, Destination::open(&settings.output)?)
    };
    let sink = Box::new(PerfData::create(settings, destination)?);
    let (ours, theirs) = channel::pair().map_err(Error::out_of_resources)?;

    let Some(tracing_process) = process::fork().map_err(Error::out_of_resources)? else {
        drop((ours, reader));
        session::run(Start { settings, method, roots, sink, signals, supervisor: theirs })
    };
    drop(theirs);
    let supervisor = Supervisor {
        settings,
        signals: &signals,
        tracing_process,
        channel: ours,
        command: None,
        suspension: None,
        deadline: None,
    };
    thread::scope(|scope| {
        let reading =
            read.zip(reader).map(|(read, reader)| thread::Builder::new().spawn_scoped(scope, || read(reader)));
        let outcome = supervisor.run();
        // This ends the pipe, or removes a file that the tracing process was killed before completing.
        drop(sink);
        reading.transpose().map_err(Error::out_of_resources).and(outcome)
    })
}

fn choose_method(settings: &Settings) -> Result<Method, Error> {
    permission::check_tracing()?;
    let Err(remedy) = permission::check_perf_events() else { return Ok(Method::Traps) };
    if settings.allow_interrupts {
        return Ok(Method::Interrupt);
    }
    let message = format!(
        "perf events are forbidden here, and without them a system call of the program can fail with EINTR or \
         transfer less than it was asked to. To allow them: {remedy}"
    );
    Err(Error::of_kind(ErrorKind::PerfEventsForbidden, message))
}

fn running_processes(settings: &Settings) -> Result<Vec<Pid>, Error> {
    let mut ids = match &settings.target {
        Target::Command(_) => return Ok(Vec::new()),
        Target::Processes(ids) if ids.is_empty() => return Err(Error::new("there is no process to record")),
        Target::Processes(ids) => ids.clone(),
    };
    ids.sort_unstable();
    ids.dedup();
    let checked: Vec<_> = ids.into_iter().map(permission::check_process).collect();
    if !settings.keep_going || checked.iter().all(Result::is_err) {
        return checked.into_iter().collect();
    }
    let pass_over = |error: &Error| (settings.warn)(&format!("{error}; the others are recorded"));
    Ok(checked.into_iter().filter_map(|outcome| outcome.inspect_err(pass_over).ok()).collect())
}

struct Supervisor<'a> {
    settings: &'a Settings,
    signals: &'a Signals,
    tracing_process: Pid,
    channel: ToTracingProcess,
    /// This is the command that was started, until it has ended.
    command: Option<Pid>,
    /// This suspending signal has yet to take effect.
    suspension: Option<i32>,
    /// The tracing process is killed then.
    deadline: Option<Instant>,
}

impl Supervisor<'_> {
    fn run(mut self) -> Result<Summary, Error> {
        let mut outcome = None;
        while self.channel.is_open() {
            let timeout = if self.suspension.is_some() { SUSPENSION_CHECK } else { LONGEST_SLEEP };
            poll::until_readable(&[self.signals.as_fd(), self.channel.as_fd()], timeout);
            for report in self.channel.receive() {
                match report {
                    Report::Command(command) => self.command = command.map(Pid),
                    Report::Warning(text) => (self.settings.warn)(&text),
                    Report::Finished(summary) => outcome = Some(Ok(summary)),
                    Report::Failed(kind, message) => outcome = Some(Err(Error::of_kind(kind, message))),
                }
            }
            self.relay_signals();
            self.suspend_if_due();
            if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                signals::send(libc::SIGKILL, self.tracing_process);
            }
        }
        let status = process::wait_for(self.tracing_process);
        outcome.unwrap_or_else(|| {
            let status = status.map_or_else(|error| error.to_string(), |status| status.to_string());
            Err(self.outlive_tracing_process(&status))
        })
    }

    fn relay_signals(&mut self) {
        while let Some(arrival) = self.signals.receive() {
            self.channel.send(&arrival);
            self.note(arrival);
        }
    }

    fn note(&mut self, arrival: Arrival) {
        match arrival.request() {
            Request::Suspend => self.suspension = Some(arrival.signal),
            Request::Resume => self.suspension = None,
            Request::End if !matches!(self.settings.target, Target::Command(_)) => {
                signals::send(libc::SIGCONT, self.tracing_process);
                self.deadline.get_or_insert_with(|| Instant::now() + TIME_TO_END);
            }
            Request::End | Request::Nothing => {}
        }
    }

    /// To a shell, the recorder should look as the command alone would. That may ignore Ctrl-Z, or tidy the terminal
    /// first, so we stop only once it has.
    fn suspend_if_due(&mut self) {
        let is_suspended = |task| procfs::stat(task).is_some_and(|stat| stat.state == State::Suspended);
        if self.suspension.is_none() || self.command.is_some_and(|pid| !procfs::threads(pid).any(is_suspended)) {
            return;
        }
        // The job may have been continued while we looked.
        self.relay_signals();
        if let Some(signal) = self.suspension.take() {
            self.signals.suspend(signal);
        }
    }

    /// Stands in for the tracing process until the command has ended, and says why there is no recording.
    fn outlive_tracing_process(&self, status: &str) -> Error {
        let error = Error::new(format!(
            "the recorder's tracing process has ended early ({status}). The kernel kills it if it stands still for \
             {} s while it traces a thread; give it processor time and memory, and do not freeze or debug it",
            LONGEST_STANDSTILL.as_secs()
        ));
        let Some(command) = self.command else { return error };
        (self.settings.warn)(&session::runs_on_without_recording(&error));
        while procfs::living_thread(command).is_some() {
            poll::until_readable(&[self.signals.as_fd()], LONGEST_SLEEP);
            std::iter::from_fn(|| self.signals.receive()).for_each(|arrival| arrival.pass_to(command));
        }
        error
    }
}
