//! Lets go of a traced thread, and leaves no signal of a trap behind.
//!
//! A signal can be on its way when we give up waiting, two traps can spring together, and a signal of the program's
//! can stop the thread first. In each case ours is pending, and only a stop for it removes it.

use std::time::{Duration, Instant};

use super::traps::{self, Traps};
use super::{Effects, Traced, patience};
use crate::linux::procfs::{self, State};
use crate::linux::ptrace::{Progress, Queue};

const CHECK_INTERVAL: Duration = Duration::from_millis(1);

impl Traced<'_> {
    /// The calling thread must end after this, in case the traced one could not be detached.
    pub fn release(mut self) -> Effects {
        if self.hold.is_none() {
            self.await_pending_signal();
        }
        let is_clear = self.take_back_signal();
        if let Some(hold) = self.hold {
            self.end_pause();
            // This fails only if the thread has been killed.
            let _ = self.tracee.detach(hold.signal);
        }
        if is_clear {
            self.traps.take().into_iter().for_each(Traps::close);
        }
        self.siblings.serve_stopped(self.method, &mut self.effects);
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
            let is_due = status
                .is_some_and(|status| status.pending_for_thread.contains(traps::SIGNAL) && status.state != State::Dead);
            if !is_due || start.elapsed() > patience::LONGEST_WAIT {
                return;
            }
            self.wait(CHECK_INTERVAL);
        }
    }

    /// Removes the traps' signal if it is pending. Returns false if it may still be.
    fn take_back_signal(&mut self) -> bool {
        if !self.traps.as_ref().is_some_and(Traps::has_sprung) {
            return true;
        }
        while let Some(hold) = self.hold {
            let is_ours = |info| self.traps.as_ref().is_some_and(|traps| traps.have_sent(&info));
            if !self.tracee.pending_signals(Queue::Thread).is_ok_and(|pending| pending.into_iter().any(is_ours)) {
                return true;
            }
            // The thread stops again before it runs an instruction of its own.
            self.end_pause();
            if self.tracee.resume(hold.signal).is_ok() {
                self.await_pending_signal();
            }
        }
        procfs::status(self.tracee.task()).is_none_or(|status| !status.pending_for_thread.contains(traps::SIGNAL))
    }
}
