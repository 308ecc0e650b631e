//! Reckons the time that the program loses to the recorder.
//!
//! Pauses are measured. What surrounds them cannot be timed from outside, so it is charged at fixed rates. They are set
//! so that the sum matches what Redis and the corpus's programs lose in a virtual machine, where all of it is dearest.

use std::time::Duration;

use crate::burst::Attempt;

/// A thread finds the caches cold after a pause, the more so the longer that was. This is its loss for each second.
const LOSS_PER_PAUSED: f64 = 1.2;
/// This covers the trap, and waking the thread and whatever waits for it on a processor that has gone idle.
const LOSS_PER_PAUSE: Duration = Duration::from_micros(130);
/// This covers the interrupts that set and remove a burst's traps, and those of its clock while it is in the kernel.
const LOSS_PER_ATTEMPT: Duration = Duration::from_micros(60);
const LOSS_PER_TICK: Duration = Duration::from_micros(6);

#[derive(Default)]
pub struct Overhead {
    /// The program has lost this much even if the recorder had a processor to itself.
    direct_loss: Duration,
    /// With no processor to spare, all of the recorder's work is at the program's expense instead.
    recorders_work: Duration,
    reported: Duration,
}

impl Overhead {
    pub fn add_attempt(&mut self, attempt: &Attempt) {
        let pauses = &attempt.effects.pauses;
        let paused: Duration = pauses.iter().sum();
        self.direct_loss += paused.mul_f64(LOSS_PER_PAUSED) + LOSS_PER_PAUSE * pauses.len() as u32 + LOSS_PER_ATTEMPT;
        self.recorders_work += attempt.processor_time;
    }

    /// Only the ticks of perf events cost the program anything.
    pub fn add_ticks(&mut self, ticks: u32) {
        self.direct_loss += LOSS_PER_TICK * ticks;
    }

    pub fn add_work(&mut self, processor_time: Duration) {
        self.recorders_work += processor_time;
    }

    pub fn total(&self) -> Duration {
        self.direct_loss.max(self.recorders_work)
    }

    /// How much the total has grown since the last call.
    pub fn take_growth(&mut self) -> Duration {
        let total = self.total();
        total - std::mem::replace(&mut self.reported, total)
    }
}
