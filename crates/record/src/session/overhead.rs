//! Reckons what the recorder costs the program: the time that it loses, and the processor time that it adds.
//!
//! Pauses are measured. What surrounds them cannot be timed from outside, so it is counted, and charged at the
//! machine's [`Prices`]. The factors here are set so that the sums match what real services and the corpus's programs
//! pay: see `corpus/measure-services`.

use std::ops::Sub;
use std::time::Duration;

use super::prices::Prices;
use crate::burst::Attempt;

/// A thread finds the caches cold after a pause, the more so the longer that was. This is its work for each second.
const COOLING: f64 = 0.25;
/// A trap, the stop and the start after it cost the thread as much as this many ticks.
const TICKS_PER_STOP: f64 = 4.0;
/// A processor that has gone idle takes about as long as this many ticks to wake.
const TICKS_PER_WAKING: f64 = 4.0;
/// This covers the interrupts that set and remove a burst's traps, and those of its clock while it is in the kernel.
const TICKS_PER_ATTEMPT: f64 = 10.0;

/// Both are in seconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub lost_time: f64,
    pub processor_time: f64,
}

impl Sub for Cost {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { lost_time: self.lost_time - other.lost_time, processor_time: self.processor_time - other.processor_time }
    }
}

pub struct Overhead {
    prices: Prices,
    /// The program pays this even if the recorder has a processor to itself.
    direct: Cost,
    /// The recorder's own work may cost the program this many seconds instead.
    crowding: f64,
    available_processors: f64,
    reported: Cost,
}

impl Overhead {
    pub fn new(prices: Prices) -> Self {
        let available_processors = std::thread::available_parallelism().map_or(1, usize::from) as f64;
        Self { prices, direct: Cost::default(), crowding: 0.0, available_processors, reported: Cost::default() }
    }

    pub fn add_attempt(&mut self, attempt: &Attempt, processors: f64) {
        let pauses = &attempt.effects.pauses;
        let paused = pauses.iter().sum::<Duration>().as_secs_f64();
        let stops = pauses.len() as f64;
        let ticks = stops * TICKS_PER_STOP + if attempt.refusal.is_none() { TICKS_PER_ATTEMPT } else { 0.0 };
        let work = paused * COOLING + ticks * self.prices.tick;
        self.direct.processor_time += work;
        self.direct.lost_time += work + paused + stops * TICKS_PER_WAKING * self.prices.tick;
        self.add_work(attempt.processor_time, processors);
    }

    /// Adds work that all threads share, while they keep so many processors busy.
    pub fn add_watching(&mut self, seconds: f64, processors: f64) {
        self.direct.processor_time += seconds;
        self.direct.lost_time += seconds / processors.max(1.0);
    }

    /// A program that needs every processor loses all of the recorder's work. Where it leaves one free, that one may
    /// have other work, which then shares the loss.
    pub fn add_work(&mut self, processor_time: Duration, processors: f64) {
        let leaves_one_free = processors.round().max(1.0) < self.available_processors;
        self.crowding += processor_time.as_secs_f64() * if leaves_one_free { 0.5 } else { 1.0 };
    }

    pub fn total(&self) -> Cost {
        Cost { lost_time: self.direct.lost_time.max(self.crowding), ..self.direct }
    }

    /// How much the total has grown since the last call.
    pub fn take_growth(&mut self) -> Cost {
        let total = self.total();
        total - std::mem::replace(&mut self.reported, total)
    }
}
