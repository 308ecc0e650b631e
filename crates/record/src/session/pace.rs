//! Chooses the ticks that get a burst, so that recording stays within its share of the time.
//!
//! The share is of elapsed time, not of each thread's: in a program whose threads wait for each other, holding one
//! holds all. Bursts are spaced by a number of *ticks*, so that they follow processor time. That number changes only
//! slowly, with the average cost of a burst. Following each burst's own cost would take more samples from code that is
//! cheap to look ahead in.

use std::time::Duration;

use super::average::Average;
use super::weights::Weights;

/// The part of the allowance that we plan to use. The rest is a margin for what cannot be timed from outside.
const PLANNED: f64 = 0.8;
/// A debt is repaid, and savings are spent, over about this many seconds.
const HORIZON: f64 = 2.0;
/// No burst is taken while the debt is more than this many seconds' allowance, as when an idle program gets busy.
const MOST_DEBT: f64 = 0.25;
/// The rate of ticks is averaged over about this many seconds.
const RATE_MEMORY: f64 = 4.0;
/// After this many seconds without a tick, the program counts as idle, and earns no allowance.
const IDLE: f64 = 0.05;
/// A burst is taken to cost this many seconds until one has been measured.
const FIRST_GUESS: f64 = 0.001;

/// All its times are in seconds, and it reads no clock.
pub struct Pace {
    share: f64,
    burst_cost: Average,
    /// The first burst decodes all that it meets, so it is paid for, but says nothing of the others.
    has_paid_first_burst: bool,
    cost_since_last_burst: f64,
    /// This is the allowance that was earned and not spent. It is negative after overspending.
    balance: f64,
    recent_ticks: f64,
    recent_time: f64,
    time_since_tick: f64,
    ticks_until_burst: f64,
    /// The ticks from the last burst to the next, before the jitter.
    planned_spacing: f64,
    weights: Weights,
    random: fastrand::Rng,
}

impl Pace {
    /// `share` is the overhead allowed, as a fraction. One busy thread ticks after each `tick_period`.
    pub fn new(share: f64, tick_period: Duration, random: fastrand::Rng) -> Self {
        let mut pace = Self {
            share: share * PLANNED,
            burst_cost: Average::default(),
            has_paid_first_burst: false,
            cost_since_last_burst: 0.0,
            balance: 0.0,
            recent_ticks: 1.0,
            recent_time: tick_period.as_secs_f64(),
            time_since_tick: 0.0,
            ticks_until_burst: 0.0,
            planned_spacing: 0.0,
            weights: Weights::default(),
            random,
        };
        pace.planned_spacing = pace.ticks_per_burst();
        pace.ticks_until_burst = pace.planned_spacing * pace.random.f64();
        pace
    }

    /// Accounts for some time in which the job was not suspended, with the ticks in it and what it cost the program.
    pub fn advance(&mut self, elapsed: Duration, ticks: u32, cost: Duration) {
        let elapsed = elapsed.as_secs_f64();
        let active = elapsed.min(IDLE * f64::from(ticks.max(1)) - self.time_since_tick).max(0.0);
        self.time_since_tick = if ticks > 0 { 0.0 } else { (self.time_since_tick + elapsed).min(IDLE) };
        let fading = (-active / RATE_MEMORY).exp();
        self.recent_ticks = self.recent_ticks * fading + f64::from(ticks);
        self.recent_time = self.recent_time * fading + active;
        self.ticks_until_burst -= f64::from(ticks);

        let earned = self.share * if self.balance < 0.0 { elapsed } else { active };
        self.balance = (self.balance + earned - cost.as_secs_f64()).min(self.share * HORIZON / 2.0);
        if active > 0.0 {
            self.cost_since_last_burst += cost.as_secs_f64();
        }
    }

    /// Notes that a turn is over, and its cost has been accounted for. That of any retries counts toward the next one.
    pub fn note_turn(&mut self) {
        let cost = std::mem::take(&mut self.cost_since_last_burst);
        if std::mem::replace(&mut self.has_paid_first_burst, true) {
            self.burst_cost.add(cost);
        }
    }

    /// If the latest tick gets a burst, this is its weight.
    pub fn take_turn(&mut self) -> Option<f64> {
        if self.ticks_until_burst > 0.0 || self.is_deep_in_debt() {
            return None;
        }
        let ticks_overdue = -self.ticks_until_burst;
        let weight = self.weights.weigh(self.planned_spacing + ticks_overdue);
        self.planned_spacing = self.ticks_per_burst();
        // Jitter keeps the bursts from falling in step with a periodic program.
        self.ticks_until_burst = self.planned_spacing * (0.5 + self.random.f64());
        Some(weight)
    }

    /// How long the recorder can sleep through ticks without missing its turn, unless it should wake at the next one.
    pub fn nap(&self) -> Option<Duration> {
        let seconds = if self.is_deep_in_debt() {
            -self.balance / self.share - MOST_DEBT
        } else {
            0.75 * (self.ticks_until_burst - 1.0) / self.tick_rate()
        };
        let is_worth_it = seconds * self.tick_rate() > 1.0 && self.time_since_tick < IDLE;
        is_worth_it.then(|| Duration::from_secs_f64(seconds.min(IDLE / 2.0)))
    }

    pub fn is_deep_in_debt(&self) -> bool {
        self.balance < -self.share * MOST_DEBT
    }

    fn tick_rate(&self) -> f64 {
        self.recent_ticks / self.recent_time
    }

    fn ticks_per_burst(&self) -> f64 {
        let spending = (self.share + self.balance / HORIZON).max(self.share / 2.0);
        self.burst_cost.mean().unwrap_or(FIRST_GUESS) / spending * self.tick_rate()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND: Duration = Duration::from_millis(1);

    fn pace() -> Pace {
        Pace::new(0.04 / PLANNED, MILLISECOND, fastrand::Rng::with_seed(3))
    }

    /// Returns the number of bursts. Each busy thread ticks once a millisecond.
    fn simulate(pace: &mut Pace, milliseconds: u32, busy_threads: u32, burst_cost: Duration) -> u32 {
        let mut bursts = 0;
        for _ in 0..milliseconds {
            pace.advance(MILLISECOND, busy_threads, Duration::ZERO);
            if busy_threads > 0 && pace.take_turn().is_some() {
                pace.advance(Duration::from_nanos(1), 0, burst_cost);
                pace.note_turn();
                bursts += 1;
            }
        }
        bursts
    }

    #[test]
    fn the_share_is_kept_when_costs_jump() {
        let mut pace = pace();
        for microseconds in [200, 6000, 6000] {
            let bursts = simulate(&mut pace, 20_000, 1, Duration::from_micros(microseconds));
            let share = f64::from(bursts) * microseconds as f64 / 20e6;
            assert!((0.035..0.046).contains(&share), "{share} at {microseconds} µs a burst");
        }
    }

    #[test]
    fn a_dear_first_burst_is_paid_for_only_once() {
        let mut pace = pace();
        pace.advance(Duration::from_nanos(1), 0, MILLISECOND * 30);
        pace.note_turn();
        // Of the 400 ms that ten seconds allow, 370 are left.
        let bursts = simulate(&mut pace, 10_000, 1, MILLISECOND * 2);
        assert!((178..192).contains(&bursts), "{bursts}");
    }

    #[test]
    fn a_long_idle_time_buys_no_expensive_stretch() {
        let mut pace = pace();
        simulate(&mut pace, 5000, 1, MILLISECOND);
        simulate(&mut pace, 1_000_000, 0, MILLISECOND);
        assert!(simulate(&mut pace, 1000, 1, MILLISECOND) <= 44);
    }

    #[test]
    fn long_phases_weigh_in_proportion_to_their_threads() {
        let mut pace = pace();
        let [serial, parallel] = [1, 3].map(|busy_threads| {
            let mut weight = 0.0;
            for _ in 0..10_000 {
                pace.advance(MILLISECOND, busy_threads, Duration::ZERO);
                if let Some(turn) = pace.take_turn() {
                    weight += turn;
                    pace.advance(Duration::from_nanos(1), 0, MILLISECOND * 2);
                    pace.note_turn();
                }
            }
            weight
        });
        assert!((2.6..3.3).contains(&(parallel / serial)), "{parallel} to {serial}");
    }

    #[test]
    fn phases_are_sampled_in_proportion_to_their_threads() {
        let mut pace = pace();
        let mut serial = 0;
        let mut parallel = 0;
        for _ in 0..2000 {
            serial += simulate(&mut pace, 100, 1, MILLISECOND);
            parallel += simulate(&mut pace, 100, 8, MILLISECOND);
        }
        assert!((7.0..9.0).contains(&(f64::from(parallel) / f64::from(serial))), "{parallel} to {serial}");
        // Four percent of 400 s pay for 16,000 bursts.
        assert!((15_500..16_500).contains(&(serial + parallel)), "{parallel} and {serial}");
    }
}
