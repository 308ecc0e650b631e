//! Decides when the threads' clocks run, so that they take only a part of the allowed overhead.
//!
//! A clock costs its thread a timer at each context switch, whether or not it ticks. For a thread that sleeps after
//! every request, that can be half of its time. So such a program's clocks run only in short *windows*, with rests in
//! between, and tick faster there. Even a clock that is off costs a little; where that is too much, a rest has none.
//!
//! ```text
//! Always     ########################################    on; they also report starts, ends and mappings
//! Switched   #...........#.........#..............#..    on or off; new threads still inherit them
//! Reopened   ##                      ##                  on or closed
//! ```
//!
//! Windows fall at random times, whatever the program does, so ticks still follow processor time.

use std::time::Duration;

use super::load::Load;
use super::prices::Prices;

/// Clocks that are always on may take this part of the allowance.
const MOST_IF_ALWAYS_ON: f64 = 0.4;
/// Clocks that are off may take this part.
const MOST_IF_OFF: f64 = 0.2;
/// A scheme is taken up again only at this part of its limit, since a change is dear.
const MARGIN: f64 = 0.7;
/// Windows are planned to take this part.
const FOR_WINDOWS: f64 = 0.25;
/// The recorder's own work of opening and closing them may take this part.
const FOR_SWITCHING: f64 = 0.3;
const SHORTEST_CYCLE: f64 = 0.04;
const FAST_PERIOD: Duration = Duration::from_micros(100);
/// A new clock first ticks after a whole period. So that this takes little from any thread, a window of new clocks
/// lasts until the average thread has run for this many periods.
const PERIODS_PER_NEW_CLOCK: f64 = 5.0;
const LONGEST_WINDOW: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scheme {
    Always,
    Switched,
    Reopened,
}

/// How the clocks are to run for now.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub scheme: Scheme,
    pub period: Duration,
    /// The clocks are on for this share of the time.
    pub duty: f64,
    pub window: Duration,
}

pub struct Planner {
    /// This is the overhead allowed, as a fraction.
    share: f64,
    prices: Prices,
    /// This is the period of clocks that are always on.
    slow_period: Duration,
}

impl Planner {
    pub fn new(share: f64, prices: Prices, slow_period: Duration) -> Self {
        Self { share, prices, slow_period }
    }

    pub fn always_on(&self) -> Plan {
        Plan { scheme: Scheme::Always, period: self.slow_period, duty: 1.0, window: Duration::MAX }
    }

    /// `switching` is what the recorder has lately needed to open and close a window.
    pub fn plan(&self, current: Scheme, load: &Load, switching: Duration) -> Plan {
        let is_affordable =
            |scheme, cost: f64, part: f64| cost <= self.share * part * if scheme < current { MARGIN } else { 1.0 };
        if is_affordable(Scheme::Always, self.cost_while_on(load, self.slow_period), MOST_IF_ALWAYS_ON) {
            return self.always_on();
        }
        let cost_while_off = load.switch_rate * self.prices.switch_with_clock_off;
        let may_stay_open = is_affordable(Scheme::Switched, cost_while_off, MOST_IF_OFF);
        let duty = (self.share * FOR_WINDOWS / self.cost_while_on(load, FAST_PERIOD)).min(0.5);
        let cycle = SHORTEST_CYCLE.max(switching.as_secs_f64() / (self.share * FOR_SWITCHING));
        let for_new_clocks = PERIODS_PER_NEW_CLOCK * FAST_PERIOD.as_secs_f64() * load.threads / load.processors;
        let window = if may_stay_open { cycle * duty } else { (cycle * duty).max(for_new_clocks.min(LONGEST_WINDOW)) };
        Plan {
            scheme: if may_stay_open { Scheme::Switched } else { Scheme::Reopened },
            period: FAST_PERIOD,
            duty,
            window: Duration::from_secs_f64(window),
        }
    }

    /// The share by which running clocks add to the processor time.
    pub fn cost_while_on(&self, load: &Load, period: Duration) -> f64 {
        load.switch_rate * self.prices.switch_with_clock_on + self.prices.tick / period.as_secs_f64()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRICES: Prices = Prices { tick: 5e-6, switch_with_clock_on: 3e-6, switch_with_clock_off: 0.5e-6 };

    fn plan(current: Scheme, switch_rate: f64) -> Plan {
        let load = Load { processors: 1.0, switch_rate, threads: 1.0 };
        Planner::new(0.05, PRICES, Duration::from_millis(1)).plan(current, &load, Duration::ZERO)
    }

    #[test]
    fn the_more_often_threads_sleep_the_less_the_clocks_run() {
        // Always on, they may take 2%. The ticks take 0.5%, which leaves 5,000 switches a second.
        assert_eq!(plan(Scheme::Always, 4900.0).scheme, Scheme::Always);
        assert_eq!(plan(Scheme::Always, 5100.0).scheme, Scheme::Switched);
        assert_eq!(plan(Scheme::Switched, 4900.0).scheme, Scheme::Switched);
        // Off, they may take 1%, which is 20,000 switches.
        assert_eq!(plan(Scheme::Switched, 19_000.0).scheme, Scheme::Switched);
        assert_eq!(plan(Scheme::Switched, 21_000.0).scheme, Scheme::Reopened);
        // With 15% for switches and 5% for ticks, 1.25% pay for a sixteenth of the time.
        assert!((plan(Scheme::Reopened, 50_000.0).duty - 0.0625).abs() < 1e-9);
    }
}
