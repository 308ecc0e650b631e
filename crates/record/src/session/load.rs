//! How busy the program is, and how often its threads sleep.

use std::time::Duration;

use crate::family::Survey;

/// The rate of switches is averaged over about this many seconds in which the program is busy.
const MEMORY: f64 = 0.5;
/// The time before the recording counts as no more than this many seconds.
const HEEDED_PAST: f64 = 0.02;
/// A program that keeps less of a processor busy counts as idle for a part of the time.
const BUSY: f64 = 0.02;

#[derive(Clone, Copy, Debug)]
pub struct Load {
    /// The program keeps this many processors busy. It is above zero.
    pub processors: f64,
    /// These are the context switches in a second of processor time.
    pub switch_rate: f64,
    /// This many threads have run.
    pub threads: f64,
}

impl Load {
    /// The share of the time in which the program counts as running.
    pub fn activity(&self) -> f64 {
        (self.processors / BUSY).min(1.0)
    }
}

/// Makes a [`Load`] of surveys.
pub struct Gauge {
    /// This is as of the last survey.
    pub load: Load,
    /// This is like `load`, but over the last time in which the program was busy.
    pub usual: Load,
    recent_time: f64,
    recent_processor_time: f64,
    recent_switches: f64,
    recent_thread_time: f64,
}

impl Gauge {
    /// A service that is idle just now will sleep as often as it has so far, once it has work again.
    pub fn new(history: &Survey) -> Self {
        let load = Load { processors: 1.0, switch_rate: 0.0, threads: 1.0 };
        let past = history.processor_time.as_secs_f64();
        let heeded = past.min(HEEDED_PAST);
        Self {
            load,
            usual: load,
            recent_time: heeded,
            recent_processor_time: heeded,
            recent_switches: history.switches as f64 * heeded / past.max(f64::MIN_POSITIVE),
            recent_thread_time: heeded,
        }
    }

    pub fn add(&mut self, survey: &Survey, elapsed: Duration) {
        let elapsed = elapsed.as_secs_f64();
        let processor_time = survey.processor_time.as_secs_f64().max(elapsed * 1e-6);
        self.load = Load {
            processors: processor_time / elapsed,
            switch_rate: survey.switches as f64 / processor_time,
            threads: survey.threads.into(),
        };
        let active = elapsed * self.load.activity();
        let fading = (-active / MEMORY).exp();
        self.recent_time = self.recent_time * fading + active;
        self.recent_processor_time = self.recent_processor_time * fading + processor_time;
        self.recent_switches = self.recent_switches * fading + survey.switches as f64;
        self.recent_thread_time = self.recent_thread_time * fading + self.load.threads * active;
        self.usual = Load {
            processors: self.recent_processor_time / self.recent_time,
            switch_rate: self.recent_switches / self.recent_processor_time,
            threads: self.recent_thread_time / self.recent_time,
        };
    }
}
