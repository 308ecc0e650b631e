//! Spaces the ticks so that recording stays within its share of the time.
//!
//! The share is of elapsed time, not of each thread's: in a program whose threads wait for each other, holding one
//! holds all. The interval follows the *average* cost of a tick. Following each tick's own cost would take more
//! samples from code that is cheap to look ahead in.

use std::time::{Duration, Instant};

use super::average::Average;
use crate::process::clock;

/// The part of the allowance that we plan to use. The rest is a margin for what cannot be timed from outside.
const PLANNED: f64 = 0.88;
/// A thread finds the caches cold after a stop, the more so the longer it was held. This is its loss for each second held.
const LOSS_PER_HELD: f64 = 1.2;
/// What it takes to wake the recorder for a stop and the thread after it, where an idle processor is a virtual one.
const WAKE_UP: Duration = Duration::from_micros(250);
/// Time saved up by cheap ticks can be spent while the program stays busy, but only what accrues in this many seconds.
const SAVING_SECONDS: f64 = 1.0;
/// A tick is taken to cost this until one has been measured.
const FIRST_GUESS: Duration = Duration::from_millis(1);
const LONGEST_INTERVAL_SECONDS: f64 = 3600.0;

/// What the stops since the last tick took from the program.
#[derive(Default)]
pub struct Usage {
    /// Whether any thread was running at that tick.
    pub was_busy: bool,
    pub stops: u32,
    pub held: Duration,
}

pub struct Pace {
    budget: Budget,
    last_tick: Instant,
    next_tick: Instant,
    cpu_time_at_last_tick: Duration,
    spent: Duration,
}

impl Pace {
    /// `share` is the overhead allowed, as a fraction.
    pub fn new(share: f64) -> Self {
        let now = Instant::now();
        let budget = Budget::new(share * PLANNED);
        let next_tick = now + budget.interval().mul_f64(fastrand::f64());
        Self { budget, last_tick: now, next_tick, cpu_time_at_last_tick: clock::own_cpu_time(), spent: Duration::ZERO }
    }

    pub fn next_tick(&self) -> Instant {
        self.next_tick
    }

    pub fn is_due(&self) -> bool {
        Instant::now() >= self.next_tick
    }

    pub fn spent(&self) -> Duration {
        self.spent
    }

    /// Time in which the whole job is suspended earns no allowance, and brings no tick nearer.
    pub fn stand_still_during(&mut self, suspension: impl FnOnce()) {
        let start = Instant::now();
        suspension();
        let lost = start.elapsed();
        (self.last_tick, self.next_tick) = (self.last_tick + lost, self.next_tick + lost);
    }

    /// Accounts for the time since the last tick and sets the next one.
    pub fn tick(&mut self, usage: Usage) {
        let (now, cpu_time) = (Instant::now(), clock::own_cpu_time());
        // With no processor to spare, all of the recorder's work is at the program's expense.
        let cost = (cpu_time - self.cpu_time_at_last_tick).max(usage.held.mul_f64(LOSS_PER_HELD) + WAKE_UP * usage.stops);
        self.budget.charge(cost, now - self.last_tick, usage.was_busy);
        self.spent += cost;
        // Jitter keeps the ticks from falling in step with a periodic program.
        self.next_tick = now + self.budget.interval().mul_f64(0.5 + fastrand::f64());
        (self.last_tick, self.cpu_time_at_last_tick) = (now, cpu_time);
    }
}

/// The arithmetic of [`Pace`], in seconds and without clocks.
struct Budget {
    share: f64,
    /// The first tick decodes all that it meets, so it stands for the others only until there is one.
    first_cost: Option<f64>,
    cost: Average,
    /// Allowance earned and not spent; negative after overspending.
    balance: f64,
}

impl Budget {
    fn new(share: f64) -> Self {
        Self { share, first_cost: None, cost: Average::default(), balance: 0.0 }
    }

    /// Only busy ticks set the rate, so that it is right when an idle program gets busy.
    fn charge(&mut self, cost: Duration, elapsed: Duration, was_busy: bool) {
        let cost = cost.as_secs_f64();
        let most_saved = if was_busy { self.share * SAVING_SECONDS } else { 0.0 };
        self.balance = (self.balance + self.share * elapsed.as_secs_f64() - cost).min(most_saved);
        match self.first_cost {
            _ if !was_busy => {}
            None => self.first_cost = Some(cost),
            Some(_) => self.cost.add(cost),
        }
    }

    fn interval(&self) -> Duration {
        let cost = self.cost.mean().or(self.first_cost).unwrap_or(FIRST_GUESS.as_secs_f64());
        // A debt is repaid, and savings are spent, over several ticks.
        let repayment = (-self.balance / 4.0).max(-cost / 2.0);
        Duration::from_secs_f64(((cost + repayment) / self.share).min(LONGEST_INTERVAL_SECONDS))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of `seconds` that ticks of the given cost take.
    fn simulate(budget: &mut Budget, seconds: f64, cost: Duration, was_busy: bool) -> f64 {
        let (mut elapsed, mut spent) = (0.0, 0.0);
        while elapsed < seconds {
            let interval = budget.interval();
            budget.charge(cost, interval, was_busy);
            (elapsed, spent) = (elapsed + interval.as_secs_f64(), spent + cost.as_secs_f64());
        }
        spent / elapsed
    }

    #[test]
    fn the_share_is_kept_when_costs_jump() {
        let mut budget = Budget::new(0.04);
        for micros in [200, 6000, 6000] {
            let share = simulate(&mut budget, 20.0, Duration::from_micros(micros), true);
            assert!((0.035..0.046).contains(&share), "{share} at {micros} µs a tick");
        }
    }

    #[test]
    fn a_dear_first_tick_is_paid_for_only_once() {
        let mut budget = Budget::new(0.04);
        budget.charge(Duration::from_millis(30), Duration::ZERO, true);
        // Of the 120 ms that three seconds allow, 90 are left.
        let share = simulate(&mut budget, 3.0, Duration::from_millis(2), true);
        assert!((0.028..0.032).contains(&share), "{share}");
    }

    #[test]
    fn a_long_idle_time_buys_no_expensive_stretch() {
        let mut budget = Budget::new(0.04);
        simulate(&mut budget, 5.0, Duration::from_micros(200), true);
        simulate(&mut budget, 1000.0, Duration::from_micros(10), false);
        assert!(simulate(&mut budget, 1.0, Duration::from_micros(200), true) < 0.041);
    }
}
