//! Chooses the ticks that get a burst, so that recording stays within its two budgets.
//!
//! One is a share of elapsed time, not of each thread's: in a program whose threads wait for each other, holding one
//! holds all. The other is the same share of the program's processor time, which a service that is mostly idle has
//! little of.
//!
//! Bursts are spaced by the *ticked time* between them, so that they follow processor time. That spacing changes only
//! slowly, with the average cost of a burst. Following each burst's own cost would take more samples from code that is
//! cheap to look ahead in.

use std::time::Duration;

use super::average::Average;
use super::load::Load;
use super::overhead::Cost;
use super::weights::Weights;

/// The parts of the allowance that we plan to use. The rest is a margin for what cannot be timed from outside, which
/// is all of the processor time.
const PLANNED: Cost = Cost { lost_time: 0.9, processor_time: 0.75 };
/// A debt is repaid, and savings are spent, over about this many seconds.
const HORIZON: f64 = 2.0;
/// No burst is taken while the debt is more than this many seconds' allowance, as when an idle program gets busy.
const MOST_DEBT: f64 = 0.25;
/// Rates are averaged over about this many seconds.
const RATE_MEMORY: f64 = 4.0;
const LONGEST_NAP: f64 = 0.025;
/// A burst is taken to cost this until one has been measured.
const FIRST_GUESS: Cost = Cost { lost_time: 1e-3, processor_time: 0.3e-3 };

/// A share of one kind of time. All its times are in seconds.
struct Budget {
    share: f64,
    first_guess: f64,
    burst_cost: Average,
    cost_since_last_burst: f64,
    /// This is the allowance that was earned and not spent. It is negative after overspending.
    balance: f64,
    /// This much of its kind of time has passed lately.
    recent_time: f64,
}

impl Budget {
    fn new(share: f64, first_guess: f64, recent_time: f64) -> Self {
        Self {
            share,
            first_guess,
            burst_cost: Average::default(),
            cost_since_last_burst: 0.0,
            balance: 0.0,
            recent_time,
        }
    }

    fn burst_cost(&self) -> f64 {
        self.burst_cost.mean().unwrap_or(self.first_guess)
    }

    /// What is earned in a second, if the recent time has taken so many.
    fn income(&self, recent_seconds: f64) -> f64 {
        self.share * self.recent_time / recent_seconds
    }

    fn bursts_a_second(&self, recent_seconds: f64) -> f64 {
        let income = self.income(recent_seconds);
        (income + self.balance / HORIZON).max(income / 2.0) / self.burst_cost()
    }

    /// A program that is nearly idle may owe for one burst, however long it takes to earn that.
    fn is_deep_in_debt(&self, recent_seconds: f64) -> bool {
        self.balance < -(self.income(recent_seconds) * MOST_DEBT).max(self.burst_cost())
    }
}

/// All its times are in seconds, and it reads no clock.
pub struct Pace {
    /// The first is of the time in which the program runs, and the second of its processor time.
    budgets: [Budget; 2],
    /// The first burst decodes all that it meets, so it is paid for, but says nothing of the others.
    has_paid_first_burst: bool,
    recent_ticked_time: f64,
    ticked_time_until_burst: f64,
    /// The ticked time from the last burst to the next, before the jitter.
    planned_spacing: f64,
    weights: Weights,
    random: fastrand::Rng,
}

impl Pace {
    /// `share` is the overhead allowed, as a fraction. One busy thread ticks after each `tick_period`.
    pub fn new(share: f64, tick_period: Duration, random: fastrand::Rng) -> Self {
        let tick_period = tick_period.as_secs_f64();
        let mut pace = Self {
            budgets: [
                Budget::new(share * PLANNED.lost_time, FIRST_GUESS.lost_time, tick_period),
                Budget::new(share * PLANNED.processor_time, FIRST_GUESS.processor_time, tick_period),
            ],
            has_paid_first_burst: false,
            recent_ticked_time: tick_period,
            ticked_time_until_burst: 0.0,
            planned_spacing: 0.0,
            weights: Weights::default(),
            random,
        };
        pace.planned_spacing = pace.spacing();
        pace.ticked_time_until_burst = pace.planned_spacing * pace.random.f64();
        pace
    }

    /// Accounts for some time, with the time that its ticks stand for and what it has cost the program.
    pub fn advance(&mut self, elapsed: Duration, load: &Load, ticked: Duration, cost: Cost) {
        let elapsed = elapsed.as_secs_f64();
        let active = elapsed * load.activity();
        let fading = (-active / RATE_MEMORY).exp();
        self.recent_ticked_time = self.recent_ticked_time * fading + ticked.as_secs_f64();
        self.ticked_time_until_burst -= ticked.as_secs_f64();

        // An idle program saves nothing up, but the recorder's own work meanwhile leaves it no debt either.
        let repaid = (-self.budgets[0].balance).clamp(0.0, self.budgets[0].share * (elapsed - active));
        let recent_seconds = self.recent_seconds();
        let changes = [(active, cost.lost_time - repaid), (elapsed * load.processors, cost.processor_time)];
        for (budget, (time, cost)) in self.budgets.iter_mut().zip(changes) {
            let most_savings = (budget.income(recent_seconds) * HORIZON / 2.0).max(budget.burst_cost());
            budget.balance = (budget.balance + budget.share * time - cost).min(most_savings);
            budget.recent_time = budget.recent_time * fading + time;
            budget.cost_since_last_burst += cost;
        }
    }

    /// Notes that a turn is over, and its cost has been accounted for. That of any retries counts toward the next one.
    pub fn note_turn(&mut self) {
        for budget in &mut self.budgets {
            let cost = std::mem::take(&mut budget.cost_since_last_burst);
            if self.has_paid_first_burst {
                budget.burst_cost.add(cost.max(1e-6));
            }
        }
        self.has_paid_first_burst = true;
    }

    /// If the latest tick gets a burst, this is its weight.
    pub fn take_turn(&mut self) -> Option<f64> {
        if self.ticked_time_until_burst > 0.0 || self.is_deep_in_debt() {
            return None;
        }
        let overdue = -self.ticked_time_until_burst;
        let weight = self.weights.weigh(self.planned_spacing + overdue);
        self.planned_spacing = self.spacing();
        // Jitter keeps the bursts from falling in step with a periodic program.
        self.ticked_time_until_burst = self.planned_spacing * (0.5 + self.random.f64());
        Some(weight)
    }

    /// How long the recorder can sleep through ticks without missing its turn, if they come at their usual rate.
    pub fn nap(&self) -> Duration {
        let until_turn = self.ticked_time_until_burst * self.recent_seconds() / self.recent_ticked_time;
        let seconds = if self.is_deep_in_debt() { LONGEST_NAP } else { 0.75 * until_turn };
        Duration::try_from_secs_f64(seconds.min(LONGEST_NAP)).unwrap_or_default()
    }

    pub fn is_deep_in_debt(&self) -> bool {
        self.budgets.iter().any(|budget| budget.is_deep_in_debt(self.recent_seconds()))
    }

    fn recent_seconds(&self) -> f64 {
        self.budgets[0].recent_time
    }

    fn spacing(&self) -> f64 {
        let [one, other] = self.budgets.each_ref().map(|budget| budget.bursts_a_second(self.recent_seconds()));
        self.recent_ticked_time / self.recent_seconds() / one.min(other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND: Duration = Duration::from_millis(1);

    fn pace() -> Pace {
        Pace::new(0.04 / PLANNED.lost_time, MILLISECOND, fastrand::Rng::with_seed(3))
    }

    fn load(processors: f64) -> Load {
        Load { processors, switch_rate: 0.0, threads: 1.0 }
    }

    fn pause(milliseconds: f64) -> Cost {
        Cost { lost_time: milliseconds / 1e3, processor_time: 0.0 }
    }

    fn pay_for_burst(pace: &mut Pace, cost: Cost) {
        pace.advance(Duration::ZERO, &load(1.0), Duration::ZERO, cost);
        pace.note_turn();
    }

    /// Returns the weights of the bursts, while the program keeps so many processors busy.
    fn simulate(pace: &mut Pace, milliseconds: u32, processors: f64, burst_cost: Cost) -> Vec<f64> {
        let mut weights = Vec::new();
        for _ in 0..milliseconds {
            pace.advance(MILLISECOND, &load(processors), MILLISECOND.mul_f64(processors), Cost::default());
            if let Some(weight) = pace.take_turn() {
                pay_for_burst(pace, burst_cost);
                weights.push(weight);
            }
        }
        weights
    }

    #[test]
    fn the_share_is_kept_when_costs_jump() {
        let mut pace = pace();
        for milliseconds in [0.2, 6.0, 6.0] {
            let bursts = simulate(&mut pace, 20_000, 1.0, pause(milliseconds)).len();
            let share = bursts as f64 * milliseconds / 20e3;
            assert!((0.035..0.046).contains(&share), "{share} at {milliseconds} ms a burst");
        }
    }

    #[test]
    fn a_service_that_is_mostly_idle_pays_a_share_of_its_processor_time() {
        // A tenth of 100 s is 10 s, and the 3⅓% that are planned of that pay for 333 bursts.
        // The elapsed time would pay for 4,000.
        let bursts = simulate(&mut pace(), 100_000, 0.1, Cost { lost_time: 1e-3, processor_time: 1e-3 }).len();
        assert!((315..350).contains(&bursts), "{bursts}");
    }

    #[test]
    fn a_dear_first_burst_is_paid_for_only_once() {
        let mut pace = pace();
        pay_for_burst(&mut pace, pause(30.0));
        // Of the 400 ms that ten seconds allow, 370 are left.
        let bursts = simulate(&mut pace, 10_000, 1.0, pause(2.0)).len();
        assert!((178..192).contains(&bursts), "{bursts}");
    }

    #[test]
    fn a_long_idle_time_buys_no_expensive_stretch() {
        let mut pace = pace();
        simulate(&mut pace, 5000, 1.0, pause(1.0));
        simulate(&mut pace, 1_000_000, 0.0, pause(1.0));
        assert!(simulate(&mut pace, 1000, 1.0, pause(1.0)).len() <= 44);
    }

    #[test]
    fn long_phases_weigh_in_proportion_to_their_threads() {
        let mut pace = pace();
        let [serial, parallel] =
            [1.0, 3.0].map(|threads| simulate(&mut pace, 10_000, threads, pause(2.0)).iter().sum::<f64>());
        assert!((2.6..3.3).contains(&(parallel / serial)), "{parallel} to {serial}");
    }

    #[test]
    fn phases_are_sampled_in_proportion_to_their_threads() {
        let mut pace = pace();
        let mut serial = 0;
        let mut parallel = 0;
        for _ in 0..2000 {
            serial += simulate(&mut pace, 100, 1.0, pause(1.0)).len();
            parallel += simulate(&mut pace, 100, 8.0, pause(1.0)).len();
        }
        assert!((7.0..9.0).contains(&(parallel as f64 / serial as f64)), "{parallel} to {serial}");
        // Four percent of 400 s pay for 16,000 bursts.
        assert!((15_500..16_500).contains(&(serial + parallel)), "{parallel} and {serial}");
    }
}
