//! Which process each processor ran at which time. A record of a buffer that is kept for each processor says only when
//! it was written, unless root has recorded it.

use crate::base::bytes::Cursor;
use crate::base::{HashMap, Pid};
use crate::samples::history::Time;

/// Turns a record's count of timer ticks into the time that perf's other records have.
#[derive(Clone, Copy, Debug)]
pub(super) struct Clock {
    shift: u32,
    multiplier: u64,
    zero: u64,
    /// A counter of fewer than 64 bits is known by a recent count, and the mask of its bits.
    short_counter: Option<[u64; 2]>,
}

impl Clock {
    /// Reads the body of a `TIME_CONV` record. Gives `None` if that says that the times cannot be compared.
    pub fn read(body: &[u8]) -> Option<Self> {
        let mut cursor = Cursor::new(body);
        let shift = u32::try_from(cursor.u64()?).ok().filter(|&shift| shift < u64::BITS)?;
        let mut clock = Self { shift, multiplier: cursor.u64()?, zero: cursor.u64()?, short_counter: None };
        if !cursor.is_empty() {
            let counter = [cursor.u64()?, cursor.u64()?];
            cursor.u8().filter(|&zero_is_valid| zero_is_valid != 0)?;
            clock.short_counter = (cursor.u8()? != 0).then_some(counter);
        }
        Some(clock)
    }

    #[inline]
    pub fn time_of(&self, mut count: u64) -> Time {
        if let Some([recent, mask]) = self.short_counter {
            count = recent.wrapping_add(count.wrapping_sub(recent) & mask);
        }
        Time(self.zero.wrapping_add(((u128::from(count) * u128::from(self.multiplier)) >> self.shift) as u64))
    }
}

/// One processor's switches, in the order of their times: each is a time and the process that ran from then on.
#[derive(Clone, Default)]
pub(super) struct Switches(Vec<(Time, Pid)>);

impl Switches {
    #[inline]
    pub fn process_at(&self, time: Time) -> Option<Pid> {
        self.0[..self.0.partition_point(|&(since, _)| since <= time)].last().map(|&(_, process)| process)
    }
}

#[derive(Default)]
pub(super) struct Schedule(HashMap<u32, Switches>);

impl Schedule {
    pub fn add(&mut self, processor: u32, time: Time, process: Pid) {
        let Switches(switches) = self.0.entry(processor).or_default();
        // A switch between the threads of one process changes no address space.
        if switches.last().is_none_or(|&(since, running)| since <= time && running != process) {
            switches.push((time, process));
        }
    }

    /// The switches that matter from `time` on. A processor's buffers come in order, so the earlier ones are forgotten.
    pub fn take_since(&mut self, processor: u32, time: Time) -> Switches {
        let Some(switches) = self.0.get_mut(&processor) else { return Switches::default() };
        let past = switches.0.partition_point(|&(since, _)| since <= time);
        switches.0.drain(..past.saturating_sub(1));
        switches.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_counter_wraps_round_to_later_times() {
        let words = |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
        // Each tick is 2.5 ns, and the counter has 8 bits.
        assert_eq!(Clock::read(&words(&[1, 5, 1000])).unwrap().time_of(4), Time(1010));
        let short = Clock::read(&words(&[1, 5, 1000, 0x1f0, 0xff, 0x0101])).unwrap();
        assert_eq!(short.time_of(4), Time(1000 + 0x204 * 5 / 2));
        assert!(Clock::read(&words(&[1, 5, 1000, 0, 0, 0])).is_none());
    }

    #[test]
    fn the_process_that_was_running_is_kept_when_the_past_is_forgotten() {
        let mut schedule = Schedule::default();
        for (time, process) in [(10, 1), (20, 2), (30, 3)] {
            schedule.add(0, Time(time), Pid(process));
        }
        let switches = schedule.take_since(0, Time(25));
        assert_eq!([19, 25, 30].map(|time| switches.process_at(Time(time))), [None, Some(Pid(2)), Some(Pid(3))]);
        assert_eq!(schedule.take_since(1, Time(25)).process_at(Time(25)), None);
    }
}
