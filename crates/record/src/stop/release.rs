//! Lets go of a traced thread, and leaves none of the traps' signals behind.
//!
//! A signal can be on its way when we give up waiting, two traps can spring together, and the thread can block the
//! signal just before it is sent. In each case the signal is pending, and only a stop for it removes it.

use std::ffi::c_int;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::traps::Traps;
use super::{Cause, Effects, Hold, Traced, random_period};
use crate::linux::procfs::{self, State};
use crate::linux::ptrace::{Progress, Stop};
use crate::linux::signals::SignalSet;

const CHECK_INTERVAL: Duration = Duration::from_millis(1);
/// When the recording ends, a thread gets this long to stop for a pending signal.
const LAST_WAIT: Duration = Duration::from_secs(2);

impl Traced<'_> {
    /// The calling thread must end after this, in case the traced one could not be detached.
    pub fn release(mut self) -> Effects {
        if self.hold.is_none() {
            self.await_pending_signal();
        }
        let is_clear = self.take_back_signal();
        if let Some(Hold { cause, .. }) = self.hold {
            self.end_pause();
            // This fails only if the thread has been killed.
            let _ = self.tracee.detach(cause.signal());
        }
        if is_clear {
            self.traps.into_iter().for_each(Traps::close);
        }
        self.effects
    }

    /// Disarms the traps of a running thread. If a signal is pending or has just stopped it, takes that stop.
    fn await_pending_signal(&mut self) {
        let task = self.tracee.task();
        if let Some(traps) = &mut self.traps {
            traps.disarm();
        }
        let start = Instant::now();
        loop {
            // A signal leaves the pending set and stops the thread in one step, so the order of these looks matters.
            let status = self.traps.as_ref().filter(|traps| traps.has_sprung()).and_then(|_| procfs::status(task));
            if let Progress::Stopped(stop) = self.tracee.check() {
                self.take_stop(stop);
                return;
            }
            let (Some(status), Some(signal)) = (status, self.traps.as_ref().map(Traps::signal)) else { return };
            if !status.pending_for_thread.contains(signal) || status.state == State::Dead || self.is_out_of_time(start)
            {
                return;
            }
            if status.blocked.contains(signal) {
                self.effects.blocked = self.effects.blocked.union(status.blocked);
                return self.stop_by_force();
            }
            self.alarm.limit(CHECK_INTERVAL, || self.tracee.wait());
        }
    }

    /// Stops a thread that blocks the traps' signal, with a second clock that sends `SIGSTOP`.
    fn stop_by_force(&mut self) {
        let Ok(forceful) = Traps::new(self.tracee.task().tid, libc::SIGSTOP) else { return };
        if forceful.arm_clock(random_period(60)).is_err() {
            return forceful.close();
        }
        let Some(blocked_traps) = self.traps.replace(forceful) else { return };
        let start = Instant::now();
        while self.hold.is_none() && !self.is_out_of_time(start) {
            match self.alarm.limit(start.elapsed().clamp(CHECK_INTERVAL, LAST_WAIT), || self.tracee.wait()) {
                // The thread may have unblocked the first signal meanwhile.
                Progress::Stopped(stop) => {
                    let is_first_signal = self.tracee.signal_info().is_ok_and(|info| blocked_traps.have_sent(&info));
                    self.take_stop(stop);
                    if is_first_signal && let Some(hold) = &mut self.hold {
                        hold.cause = Cause::Ours;
                    }
                }
                Progress::Gone => break,
                Progress::Running => {}
            }
        }
        if self.hold.is_none() {
            self.await_pending_signal();
        }
        let is_clear = self.take_back_signal();
        self.traps.replace(blocked_traps).filter(|_| is_clear).into_iter().for_each(Traps::close);
    }

    /// Removes the traps' signal if it is pending. Returns false if it may still be.
    fn take_back_signal(&mut self) -> bool {
        let Some(traps) = self.traps.as_ref().filter(|traps| traps.has_sprung()) else { return true };
        let signal = traps.signal();
        while let Some(hold) = self.hold {
            let is_ours = |info| self.traps.as_ref().is_some_and(|traps| traps.have_sent(&info));
            if !self.tracee.pending_signals().is_ok_and(|pending| pending.into_iter().any(is_ours)) {
                return true;
            }
            self.run_into(signal, hold.cause);
        }
        procfs::status(self.tracee.task()).is_none_or(|status| !status.pending_for_thread.contains(signal))
    }

    /// Resumes a thread for which `signal` is pending. It stops again before it runs an instruction of its own.
    fn run_into(&mut self, signal: c_int, cause: Cause) -> Option<()> {
        self.end_pause();
        if cause.signal().is_some() {
            // The program's signal goes first. Its handler may block ours, and will restore the mask that it found.
            self.tracee.resume(cause.signal()).ok()?;
            self.await_pending_signal();
            return Some(());
        }
        let blocked = self.tracee.blocked_signals().ok()?;
        if blocked.contains(signal) {
            self.tracee.set_blocked_signals(blocked.without(SignalSet::of(&[signal]))).ok()?;
        }
        self.tracee.resume(None).ok()?;
        let stop = self.wait_without_limit()?;
        if blocked.contains(signal) {
            self.tracee.set_blocked_signals(blocked).ok()?;
        }
        self.take_stop(stop).map(drop)
    }

    fn wait_without_limit(&self) -> Option<Stop> {
        loop {
            match self.tracee.wait() {
                Progress::Stopped(stop) => return Some(stop),
                Progress::Gone => return None,
                Progress::Running => {}
            }
        }
    }

    fn is_out_of_time(&self, start: Instant) -> bool {
        self.is_ending.load(Ordering::Relaxed) && start.elapsed() > LAST_WAIT
    }
}

impl Cause {
    /// The signal that the thread is due to receive.
    fn signal(self) -> Option<c_int> {
        match self {
            Self::Signal(signal) => Some(signal),
            Self::Ours | Self::JobControl => None,
        }
    }
}
