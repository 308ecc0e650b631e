//! The tracing process's part in the job: it hears of signals, passes them on to the command, and waits for that.

use std::os::fd::{AsFd, BorrowedFd};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use super::forwarding::Forwarding;
use crate::channel::{Report, ToSupervisor};
use crate::ids::{Pid, Task};
use crate::linux::signals::{Arrival, Request, Signals};
use crate::linux::{launch, poll, process, procfs, resources};

const LONGEST_SLEEP: Duration = Duration::from_millis(100);

pub struct Job {
    pub signals: Signals,
    pub supervisor: ToSupervisor,
    forwarding: Forwarding,
    /// This is the command that we started, until it has ended.
    command: Option<Pid>,
    pub exit_status: Option<ExitStatus>,
    adopts_orphans: bool,
    /// Whether we were told to stop recording.
    pub is_told_to_quit: bool,
    /// Whether a recorder that has no command is suspended.
    pub is_suspended: bool,
}

impl Job {
    pub fn new(signals: Signals, supervisor: ToSupervisor) -> Self {
        Self {
            signals,
            supervisor,
            forwarding: Forwarding::default(),
            command: None,
            exit_status: None,
            adopts_orphans: false,
            is_told_to_quit: false,
            is_suspended: false,
        }
    }

    pub fn set_command(&mut self, command: Option<Pid>) {
        self.command = command;
        self.supervisor.send(&Report::Command(command.map(|pid| pid.0)));
    }

    pub fn has_running_command(&self) -> bool {
        self.command.is_some()
    }

    /// Whether the supervisor has been killed.
    pub fn is_abandoned(&self) -> bool {
        !self.supervisor.is_open()
    }

    /// Sleeps until a signal comes, one of `others` is readable, or it is time to `wake`. Then acts on the signals.
    pub fn sleep(&mut self, others: &[BorrowedFd], wake: Option<Instant>) {
        let wake = wake.into_iter().chain(self.forwarding.next_due()).min();
        let timeout = wake.map_or(LONGEST_SLEEP, |wake| wake.saturating_duration_since(Instant::now()));
        let own = [self.signals.as_fd(), self.supervisor.as_fd()];
        poll::until_readable(&[&own, others].concat(), timeout.min(LONGEST_SLEEP));

        let now = Instant::now();
        for arrival in self.supervisor.receive() {
            self.forwarding.add_relayed(arrival, now);
            self.act_on(arrival);
        }
        while let Some(arrival) = self.signals.receive() {
            self.forwarding.add_witnessed(arrival, now);
            self.act_on(arrival);
        }
        while let Some(due) = self.forwarding.take_due(now) {
            let lacks_it = |command: &Pid| !(due.was_for_whole_job && process::is_in_our_group(*command));
            if let Some(command) = self.command.filter(lacks_it) {
                due.arrival.pass_to(command);
            }
        }
        if let Some(status) = self.command.and_then(launch::reap) {
            self.exit_status = Some(status);
            self.set_command(None);
        }
    }

    fn act_on(&mut self, arrival: Arrival) {
        match arrival.request() {
            // `SIGKILL` often follows, so the file is completed at once.
            _ if arrival.signal == libc::SIGTERM => self.is_told_to_quit = true,
            // The command decides what any other signal means.
            _ if self.command.is_some() => {}
            Request::End => self.is_told_to_quit = true,
            Request::Suspend => self.is_suspended = true,
            Request::Resume => self.is_suspended = false,
            Request::Nothing => {}
        }
    }

    /// From now on, descendants of the command whose parents end become our children. That keeps track of them where
    /// no perf event does.
    pub fn adopt_orphans(&mut self) {
        if !std::mem::replace(&mut self.adopts_orphans, true) {
            resources::become_subreaper();
        }
    }

    /// Collects the orphans that have ended, as `init` would, and returns the others.
    pub fn orphans(&self) -> Vec<Pid> {
        let mut children = self.adopts_orphans.then(|| procfs::children(Task::ours())).flatten().unwrap_or_default();
        children.retain(|&child| Some(child) != self.command && launch::reap(child).is_none());
        children
    }

    pub fn wait_for_command(&mut self) {
        while self.command.is_some() && !self.is_abandoned() {
            self.sleep(&[], None);
            self.orphans();
        }
    }
}
