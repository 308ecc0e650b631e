//! Measures what perf events cost a thread on this machine. Setting a timer and taking its interrupt are ten times
//! dearer in some virtual machines than on bare metal, so no fixed rate would do.

use std::io;
use std::time::{Duration, Instant};

use profgen_perf_format::attribute::flag;

use crate::ids::Tid;
use crate::linux::perf_event::{self, PerfEvent};

/// These are in seconds of the thread's processor time.
#[derive(Clone, Copy, Debug)]
pub struct Prices {
    /// A clock's interrupt.
    pub tick: f64,
    /// A context switch of a thread whose clock is on, and so has its timer set and cancelled.
    pub switch_with_clock_on: f64,
    /// One of a thread whose clock is off.
    pub switch_with_clock_off: f64,
}

impl Prices {
    /// These are of a virtual machine.
    const GUESS: Self = Self { tick: 6e-6, switch_with_clock_on: 3e-6, switch_with_clock_off: 0.3e-6 };

    /// This takes about a millisecond. Where perf events are forbidden, it gives a guess.
    pub fn measure() -> Self {
        Self::try_measuring().unwrap_or(Self::GUESS)
    }

    fn try_measuring() -> io::Result<Self> {
        const PERIOD: Duration = Duration::from_micros(50);
        // A clock without a period only counts, and has no timer.
        let bookkeeping = switching_time(&own_clock(Duration::ZERO)?)?;
        let clock = own_clock(PERIOD)?;
        let timer = (switching_time(&clock)? - bookkeeping).max(0.0);
        // About half of the bookkeeping is that of the two system calls.
        let switch_with_clock_off = bookkeeping / 2.0;
        clock.enable()?;
        let tick = interruption_time(PERIOD);
        Ok(Self { tick, switch_with_clock_on: timer + switch_with_clock_off, switch_with_clock_off })
    }
}

fn own_clock(period: Duration) -> io::Result<PerfEvent> {
    let mut attribute = perf_event::user_mode_clock(period);
    attribute.flags |= flag::DISABLED;
    PerfEvent::open(&attribute, Tid::CALLER, None)
}

/// Switching one's own clock on and off does to it what a context switch does.
fn switching_time(clock: &PerfEvent) -> io::Result<f64> {
    let mut times = [Duration::ZERO; 25];
    for time in &mut times {
        let start = Instant::now();
        clock.enable()?;
        clock.disable()?;
        *time = start.elapsed();
    }
    times.sort_unstable();
    Ok(times[times.len() / 2].as_secs_f64())
}

/// A loop that reads the time finds a gap at each interrupt. This is the middle one of the longest gaps.
fn interruption_time(period: Duration) -> f64 {
    const TICKS: usize = 15;
    let mut longest_gaps = [Duration::ZERO; TICKS];
    let mut last = Instant::now();
    for longest in &mut longest_gaps {
        let end = last + period;
        while last < end {
            let now = Instant::now();
            *longest = (now - std::mem::replace(&mut last, now)).max(*longest);
        }
    }
    longest_gaps.sort_unstable();
    longest_gaps[TICKS / 2].as_secs_f64()
}
