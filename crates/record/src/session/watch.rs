//! Runs the family's clocks by the plan of [`windows`](super::windows), surveys its load, and charges for both.

use std::time::{Duration, Instant};

use super::average::Average;
use super::load::{Gauge, Load};
use super::overhead::Overhead;
use super::prices::Prices;
use super::windows::{Plan, Planner, Scheme};
use crate::family::{Family, Survey};
use crate::linux::{clock, resources};

const FIRST_SURVEY: Duration = Duration::from_millis(5);
const SHORTEST_SURVEY_INTERVAL: Duration = Duration::from_millis(25);
/// Surveys may take this part of the allowance.
const FOR_SURVEYS: f64 = 0.15;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The clocks have been on since then, if they ever go off.
    Window(Instant),
    /// They are off or closed until then.
    Rest(Instant),
}

pub struct Watch {
    share: f64,
    prices: Prices,
    planner: Planner,
    plan: Plan,
    phase: Phase,
    gauge: Gauge,
    /// This is the recorder's processor time for the last windows, and for the current one so far.
    switching: Average,
    switching_this_window: Duration,
    last_survey: Instant,
    next_survey: Instant,
    /// These are the seconds since the last survey with the clocks on, and with the clocks open but off.
    time_on: f64,
    time_off: f64,
    timed_until: Instant,
    ticked_since_survey: Duration,
    /// The program has used this much, as of the last survey.
    pub processor_time: Duration,
}

impl Watch {
    /// The family's clocks are on, and tick after each `tick_period`.
    pub fn new(share: f64, prices: Prices, tick_period: Duration, history: &Survey) -> Self {
        let planner = Planner::new(share, prices, tick_period);
        let now = Instant::now();
        Self {
            share,
            prices,
            plan: planner.always_on(),
            planner,
            phase: Phase::Window(now),
            gauge: Gauge::new(history),
            switching: Average::default(),
            switching_this_window: Duration::ZERO,
            last_survey: now,
            next_survey: now + FIRST_SURVEY,
            time_on: 0.0,
            time_off: 0.0,
            timed_until: now,
            ticked_since_survey: Duration::ZERO,
            processor_time: Duration::ZERO,
        }
    }

    pub fn load(&self) -> Load {
        self.gauge.load
    }

    pub fn has_rests(&self) -> bool {
        self.plan.scheme != Scheme::Always
    }

    /// The share of the time in which ticks come.
    pub fn duty(&self) -> f64 {
        self.plan.duty
    }

    pub fn tick_period(&self) -> Duration {
        self.plan.period
    }

    /// Whether the clocks are on, and the program was running at the last survey.
    pub fn expects_ticks(&self) -> bool {
        matches!(self.phase, Phase::Window(_)) && self.gauge.load.activity() >= 1.0
    }

    /// The time in user mode that these ticks stand for.
    pub fn add_ticks(&mut self, ticks: u32) -> Duration {
        self.ticked_since_survey += self.plan.period * ticks;
        (self.plan.period * ticks).div_f64(self.plan.duty)
    }

    /// When [`Self::advance`] has something to do.
    pub fn next_step(&self) -> Instant {
        self.end_of_phase().map_or(self.next_survey, |end| {
            // A survey would hold up the end of a window.
            if matches!(self.phase, Phase::Window(_)) { end } else { end.min(self.next_survey) }
        })
    }

    fn end_of_phase(&self) -> Option<Instant> {
        match self.phase {
            Phase::Window(start) => start.checked_add(self.plan.window),
            Phase::Rest(end) => Some(end),
        }
    }

    /// No window is opened while the pace `is_in_debt`, since its ticks could get no burst.
    pub fn advance(&mut self, family: &mut Family, overhead: &mut Overhead, is_in_debt: bool) {
        let now = Instant::now();
        if now < self.next_step() {
            return;
        }
        let is_in_short_window = self.has_rests() && matches!(self.phase, Phase::Window(_));
        if now >= self.next_survey && !is_in_short_window {
            self.survey(family, overhead);
        }
        if family.is_polled() {
            return;
        }
        let switching = Duration::from_secs_f64(self.switching.mean().unwrap_or_default());
        let plan = self.planner.plan(self.plan.scheme, &self.gauge.usual, switching);
        match self.phase {
            Phase::Window(_) if !self.has_rests() && plan.scheme == Scheme::Always => {}
            Phase::Window(start) => self.begin_rest(start, plan, family, overhead),
            Phase::Rest(end) if now >= end && is_in_debt => self.phase = Phase::Rest(now + SHORTEST_SURVEY_INTERVAL),
            Phase::Rest(end) if now >= end => self.begin_window(plan, family, overhead),
            Phase::Rest(_) => {}
        }
    }

    fn begin_rest(&mut self, window_start: Instant, next: Plan, family: &mut Family, overhead: &mut Overhead) {
        let stays_open = (self.plan.scheme, next.scheme) == (Scheme::Switched, Scheme::Switched);
        self.change_clocks(family, overhead, |family| {
            if stays_open { family.switch_clocks(false) } else { family.close_clocks() }
        });
        // A window that we were late to end is followed by a longer rest.
        let window = if self.has_rests() { window_start.elapsed() } else { Duration::ZERO };
        let rest = window.mul_f64((1.0 / self.plan.duty - 1.0) * (0.5 + fastrand::f64()));
        self.phase = Phase::Rest(Instant::now() + rest);
        self.switching.add(std::mem::take(&mut self.switching_this_window).as_secs_f64());
    }

    fn begin_window(&mut self, plan: Plan, family: &mut Family, overhead: &mut Overhead) {
        let is_open = family.clock_count() > 0 && plan.period == self.plan.period;
        self.change_clocks(family, overhead, |family| {
            if is_open { family.switch_clocks(true) } else { family.open_clocks(plan.period) }
        });
        self.plan = plan;
        self.phase = Phase::Window(Instant::now());
    }

    fn change_clocks(&mut self, family: &mut Family, overhead: &mut Overhead, change: impl FnOnce(&mut Family)) {
        let clocks_before = family.clock_count();
        self.time_clocks(family);
        let work_before = clock::own_processor_time();
        change(family);
        self.switching_this_window += clock::own_processor_time() - work_before;
        // The clocks change one after another, so they are on for half of that time.
        self.time_on += std::mem::replace(&mut self.timed_until, Instant::now()).elapsed().as_secs_f64() / 2.0;
        // Each change interrupts the processor that the clock's thread was last on, where the program may be running.
        let Load { processors, .. } = self.gauge.load;
        let share_of_machine = (processors / f64::from(resources::processor_count())).min(1.0);
        let interrupts = clocks_before.max(family.clock_count()) as f64 * share_of_machine;
        overhead.add_watching(interrupts * self.prices.tick / 2.0, processors);
    }

    fn time_clocks(&mut self, family: &Family) {
        let seconds = std::mem::replace(&mut self.timed_until, Instant::now()).elapsed().as_secs_f64();
        match self.phase {
            _ if family.clock_count() == 0 => {}
            Phase::Window(_) => self.time_on += seconds,
            Phase::Rest(_) => self.time_off += seconds,
        }
    }

    /// Charges for the clocks since the last survey, by how much the threads have run and slept since.
    pub fn survey(&mut self, family: &mut Family, overhead: &mut Overhead) {
        self.time_clocks(family);
        let work_before = clock::own_processor_time();
        let mut survey = family.survey();
        let affordable = (clock::own_processor_time() - work_before).div_f64(self.share * FOR_SURVEYS);
        let now = Instant::now();
        let elapsed = now - std::mem::replace(&mut self.last_survey, now);
        self.next_survey = now + affordable.max(SHORTEST_SURVEY_INTERVAL);

        // Threads that have come and gone since the last survey show only in their ticks.
        let ticked = std::mem::take(&mut self.ticked_since_survey);
        if survey.has_missed_threads {
            survey.processor_time = survey.processor_time.max(ticked.div_f64(self.plan.duty));
        }
        self.processor_time += survey.processor_time;
        self.gauge.add(&survey, elapsed);

        let load = self.gauge.load;
        let while_on = std::mem::take(&mut self.time_on) * self.planner.cost_while_on(&load, self.plan.period);
        let while_off = std::mem::take(&mut self.time_off) * load.switch_rate * self.prices.switch_with_clock_off;
        overhead.add_watching((while_on + while_off) * load.processors, load.processors);
    }
}
