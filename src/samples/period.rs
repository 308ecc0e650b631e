//! When, and for how long, samples were recorded.

use std::ops::RangeInclusive;

/// Times are in nanoseconds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Period {
    /// From the first sample to the last, counted from 1970 in UTC. Recordings that do not say are left out.
    pub dates: Option<RangeInclusive<u64>>,
    /// The sum of the recordings' lengths, each from its first sample to its last.
    pub duration: u64,
}

impl Period {
    pub(super) fn of_samples(times: Option<RangeInclusive<u64>>, date_of_time_zero: Option<u64>) -> Self {
        let Some((first, last)) = times.map(RangeInclusive::into_inner) else { return Self::default() };
        let dates = date_of_time_zero.map(|zero| zero.wrapping_add(first)..=zero.wrapping_add(last));
        Self { dates, duration: last - first }
    }

    pub fn add(&mut self, other: &Self) {
        self.duration = self.duration.saturating_add(other.duration);
        self.dates = match (&self.dates, &other.dates) {
            (Some(ours), Some(theirs)) => Some(*ours.start().min(theirs.start())..=*ours.end().max(theirs.end())),
            (ours, theirs) => ours.clone().or(theirs.clone()),
        };
    }
}
