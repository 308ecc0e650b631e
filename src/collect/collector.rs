//! Runs rounds as processes of their own, holds each to its deadline, and leaves none behind.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::prctl;
use nix::sys::signal::Signal::{SIGCHLD, SIGCONT, SIGINT, SIGKILL, SIGTERM};
use nix::sys::signal::{SigHandler, kill, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use super::processes;
use super::schedule::Schedule;

/// A round is told to stop when it has lasted this much longer than its recording should.
const OVERTIME: Duration = Duration::from_secs(10);
/// A round that is told to stop has this long to write what it has counted, and is then killed.
const TIME_TO_END: Duration = Duration::from_secs(3);
const CHECK_INTERVAL: Duration = Duration::from_millis(200);

/// How a round has ended.
#[derive(Debug)]
pub(crate) enum Ending {
    /// It says for itself why it has failed, if it has.
    Exited(u8),
    Killed(ExitStatus),
    /// We have killed it, since it did not end when told to.
    Stuck,
    NotStarted(io::Error),
}

pub(crate) struct Collector {
    round: Command,
    schedule: Schedule,
    /// These are the signals that end the collector, and that of a round's end. They stay blocked for good.
    signals: SignalFd,
    is_told_to_stop: bool,
}

impl Collector {
    pub fn new(mut round: Command, schedule: Schedule) -> io::Result<Self> {
        // SAFETY: the default action runs no code of ours, and `prctl` is async-signal-safe.
        unsafe {
            // An ignored `SIGCHLD` would discard the rounds' statuses.
            signal(SIGCHLD, SigHandler::SigDfl)?;
            round.pre_exec(|| Ok(prctl::set_pdeathsig(SIGKILL)?));
        }
        // The tracing process of a round that is killed becomes our child.
        prctl::set_child_subreaper(true)?;
        let awaited = SIGINT | SIGTERM | SIGCHLD;
        awaited.thread_block()?;
        let signals = SignalFd::with_flags(&awaited, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
        Ok(Self { round, schedule, signals, is_told_to_stop: false })
    }

    /// Runs a round in each period until a signal says to stop, and tells `ended` how each went.
    pub fn keep_running(&mut self, mut ended: impl FnMut(Ending)) {
        let start = Instant::now();
        let mut random = fastrand::Rng::new();
        let mut last_period_end = Duration::ZERO;
        loop {
            let (moment, period_end) = self.schedule.next_round(start.elapsed().max(last_period_end), &mut random);
            last_period_end = period_end;
            self.wait(Duration::ZERO);
            while !self.is_told_to_stop && start.elapsed() < moment {
                self.wait(moment.saturating_sub(start.elapsed()));
            }
            if self.is_told_to_stop {
                return;
            }
            ended(self.run_round());
        }
    }

    /// A round that is cut short by a signal still writes what it has counted.
    pub fn run_round(&mut self) -> Ending {
        let ending = self.round.spawn().and_then(|round| self.see_out(round)).unwrap_or_else(Ending::NotStarted);
        for orphan in children().into_iter().filter(|&child| processes::is_recorder(child.as_raw() as u32)) {
            self.see_out_orphan(orphan);
        }
        ending
    }

    fn see_out(&mut self, mut round: Child) -> io::Result<Ending> {
        let overdue = Instant::now() + self.schedule.duration + OVERTIME;
        let mut last_moment = None;
        loop {
            if let Some(status) = round.try_wait()? {
                return Ok(status.code().map_or(Ending::Killed(status), |code| Ending::Exited(code as u8)));
            }
            let now = Instant::now();
            if last_moment.is_none() && (self.is_told_to_stop || now >= overdue) {
                let _ = [SIGTERM, SIGCONT].map(|signal| kill(Pid::from_raw(round.id() as i32), signal));
                last_moment = Some(now + TIME_TO_END);
            }
            if last_moment.is_some_and(|last_moment| now >= last_moment) {
                return round.kill().and_then(|()| round.wait()).map(|_| Ending::Stuck);
            }
            self.wait(CHECK_INTERVAL);
        }
    }

    /// A tracing process lets go of its threads and ends by itself once its round is gone.
    fn see_out_orphan(&mut self, orphan: Pid) {
        let last_moment = Instant::now() + TIME_TO_END;
        while waitpid(orphan, Some(WaitPidFlag::WNOHANG)) == Ok(WaitStatus::StillAlive) {
            if Instant::now() >= last_moment {
                let _ = kill(orphan, SIGKILL);
            }
            self.wait(CHECK_INTERVAL);
        }
    }

    /// Returns after a signal, or after `timeout`.
    fn wait(&mut self, timeout: Duration) {
        let _ = ppoll(&mut [PollFd::new(self.signals.as_fd(), PollFlags::POLLIN)], Some(timeout.into()), None);
        while let Ok(Some(arrival)) = self.signals.read_signal() {
            self.is_told_to_stop |= arrival.ssi_signo != SIGCHLD as u32;
        }
    }
}

/// Orphans become children of the main thread.
fn children() -> Vec<Pid> {
    let list = std::fs::read_to_string(format!("/proc/self/task/{}/children", std::process::id())).unwrap_or_default();
    list.split_ascii_whitespace().filter_map(|word| word.parse().ok().map(Pid::from_raw)).collect()
}
