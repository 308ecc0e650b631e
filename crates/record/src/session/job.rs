//! The recorder's part in job control: to a shell or a service manager, it should look as the command alone would.

use std::os::fd::{AsFd, BorrowedFd};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use crate::ids::{Pid, Task};
use crate::linux::procfs::{self, State};
use crate::linux::resources::Subreaper;
use crate::linux::signals::{self, Request, Signals};
use crate::linux::{launch, poll};

/// How long a command has to end after the recorder was told to quit, as the signal may have gone to both.
const GRACE: Duration = Duration::from_secs(1);
const LONGEST_SLEEP: Duration = Duration::from_millis(100);
/// No signal tells us that the command has been suspended, so we look this often while it is about to be.
const SUSPENSION_CHECK: Duration = Duration::from_millis(1);

pub struct Job {
    signals: Signals,
    /// This is the command that we started, until it has ended.
    command: Option<Pid>,
    pub exit_status: Option<ExitStatus>,
    orphanage: Option<Orphanage>,
    /// Whether we were told to stop recording.
    pub is_told_to_quit: bool,
    /// Whether we were told so by a signal that does not ask the command to end.
    may_leave_command: bool,
    /// This suspending signal has yet to take effect.
    suspension: Option<i32>,
}

/// Keeps track of descendants whose parents have ended, where no perf event does.
pub struct Orphanage {
    _subreaper: Subreaper,
    /// These children of ours are not orphans.
    others: Vec<Pid>,
}

impl Orphanage {
    /// This must come before the command is started.
    pub fn open() -> Option<Self> {
        Some(Self { _subreaper: Subreaper::start()?, others: procfs::children(Task::ours())? })
    }
}

impl Job {
    pub fn new(signals: Signals, command: Option<Pid>, orphanage: Option<Orphanage>) -> Self {
        Self {
            signals,
            command,
            exit_status: None,
            orphanage,
            is_told_to_quit: false,
            may_leave_command: false,
            suspension: None,
        }
    }

    pub fn has_running_command(&self) -> bool {
        self.command.is_some()
    }

    /// Sleeps until a signal comes, one of `others` is readable, or `timeout` is over. Then acts on the signals.
    pub fn sleep(&mut self, others: &[BorrowedFd], timeout: Duration) {
        let longest = if self.suspension.is_some() { SUSPENSION_CHECK } else { LONGEST_SLEEP };
        poll::until_readable(&[&[self.signals.as_fd()], others].concat(), timeout.min(longest));
        while let Some(request) = self.signals.receive() {
            self.act_on(request);
        }
        if let Some(command) = self.command {
            match launch::reap(command) {
                Ok(None) => {}
                // An error means that other code in this process has collected the status.
                ended => {
                    self.exit_status = ended.ok().flatten();
                    self.command = None;
                }
            }
        }
    }

    fn act_on(&mut self, request: Request) {
        match request {
            Request::Terminate => {
                self.is_told_to_quit = true;
                self.command.into_iter().for_each(|command| signals::send(libc::SIGTERM, command));
            }
            // The command got this one too, and decides what it means.
            Request::QuitFromKeyboard if self.command.is_some() => {}
            Request::QuitFromKeyboard | Request::Quit => {
                self.is_told_to_quit = true;
                self.may_leave_command = true;
            }
            Request::Suspend(signal) => self.suspension = Some(signal),
            Request::Resume => self.suspension = None,
            Request::Nothing => {}
        }
    }

    /// Collects the orphans that have ended, as `init` would, and returns the others.
    pub fn orphans(&self) -> Vec<Pid> {
        let Some(orphanage) = &self.orphanage else { return Vec::new() };
        let mut children = procfs::children(Task::ours()).unwrap_or_default();
        children.retain(|&child| Some(child) != self.command && !orphanage.others.contains(&child));
        children.retain(|&orphan| matches!(launch::reap(orphan), Ok(None)));
        children
    }

    /// The command may ignore Ctrl-Z, or tidy the terminal first, so we stop only once it has.
    pub fn is_suspension_due(&self) -> bool {
        let is_suspended = |task| procfs::stat(task).is_some_and(|stat| stat.state == State::Suspended);
        self.suspension.is_some() && self.command.is_none_or(|command| procfs::threads(command).any(is_suspended))
    }

    /// Returns when this process is continued.
    pub fn suspend(&mut self) {
        // The job may have been continued while we got ready.
        self.sleep(&[], Duration::ZERO);
        if let Some(signal) = self.suspension.take() {
            self.signals.suspend(signal);
        }
    }

    pub fn wait_for_command(&mut self) {
        let mut give_up = None;
        while self.command.is_some() {
            let now = Instant::now();
            if self.may_leave_command && now >= *give_up.get_or_insert(now + GRACE) {
                return;
            }
            if self.is_suspension_due() {
                self.suspend();
            }
            self.sleep(&[], LONGEST_SLEEP);
            self.orphans();
        }
    }
}
