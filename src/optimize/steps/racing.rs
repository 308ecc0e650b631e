//! Times builds in turns: candidates against each other, and the best against the plain build.

use std::time::{Duration, Instant};

use super::Optimizer;
use super::building::Candidate;
use super::outcome::Standing;
use super::running::Bench;
use crate::base::{Error, Result};
use crate::optimize::problems::OptimizeProblem;
use crate::optimize::process::Finished;
use crate::optimize::timing::{Comparison, Verdict};

/// No verdict is reached in fewer turns, unless the user sets their number.
const FEWEST_TURNS: usize = 6;
const MOST_TURNS: usize = 1000;
/// The last timing goes on for this share of its budget after the verdict is clear, so that the gain is worth reporting.
const LEAST_SHARE_OF_THE_BUDGET: f64 = 0.2;

struct Entrant {
    candidate: Candidate,
    runs: Vec<Finished>,
    /// It takes no more turns, since another has clearly beaten it.
    is_beaten: bool,
}

impl Optimizer<'_> {
    pub(super) fn set_standing(&self, title: &str, standing: Standing) {
        let mut standings = self.standings.borrow_mut();
        match standings.iter_mut().find(|(known, _)| known == title) {
            Some((_, known)) => *known = standing,
            None => standings.push((title.to_owned(), standing)),
        }
    }

    /// Drops a candidate if `result` is its failure. A failure of the whole run is passed on.
    pub(super) fn unless_dropped<T>(&self, title: &str, result: Result<T>) -> Result<Option<T>> {
        self.runner.signals.check()?;
        let ends_the_run = |error: &Error| {
            matches!(
                error.message().cause(),
                Some(OptimizeProblem::FolderRemoved { .. } | OptimizeProblem::WorkloadFailed { is_plain: true, .. })
            )
        };
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error) if ends_the_run(&error) => Err(error),
            Err(error) => {
                let reason = error.message().clone();
                self.observer.warn_of(reason.prefixed(format_args!("dropped the candidate \"{title}\": ")));
                self.set_standing(title, Standing::Dropped);
                Ok(None)
            }
        }
    }

    /// Whether the timing ends after this many turns, whatever they have shown.
    fn is_out_of_turns(&self, turns: usize, spent: Duration) -> bool {
        let timing = self.settings.timing;
        timing
            .turns
            .map_or(turns >= MOST_TURNS || (turns >= FEWEST_TURNS && spent >= timing.budget), |asked| turns >= asked)
    }

    /// Gives the candidates that are left, the best first. Within the noise an earlier one goes before a later one, unless
    /// the last `is_wanted`: then that has to be clearly slower to lose.
    pub(super) fn heat(&self, bench: &Bench, field: Vec<Candidate>, is_wanted: bool) -> Result<Vec<Candidate>> {
        if field.len() < 2 {
            return Ok(field);
        }
        self.step(&format!("Timing {} candidates in turns", field.len()))?;
        let mut entrants: Vec<_> =
            field.into_iter().map(|candidate| Entrant { candidate, runs: Vec::new(), is_beaten: false }).collect();
        let mut plain_runs = Vec::new();
        let start = Instant::now();
        loop {
            self.take_a_turn(bench, &mut entrants, &mut plain_runs)?;
            let turns = plain_runs.len();
            let is_decided = turns >= FEWEST_TURNS && retire_the_beaten(&mut entrants);
            if entrants.is_empty() || is_decided || self.is_out_of_turns(turns, start.elapsed()) {
                break;
            }
        }
        for Entrant { candidate, runs, .. } in &entrants {
            let comparison = Comparison::of(&plain_runs, runs);
            self.observer.detail(&format!("{}: {}", candidate.title, comparison.gain()));
            self.set_standing(&candidate.title, Standing::Timed(comparison));
        }
        Ok(ranked(entrants, is_wanted))
    }

    /// The order within a turn rotates, so that no build always follows the same one.
    fn take_a_turn(&self, bench: &Bench, entrants: &mut Vec<Entrant>, plain_runs: &mut Vec<Finished>) -> Result<()> {
        let (turn, places) = (plain_runs.len(), entrants.len() + 1);
        let mut dropped = Vec::new();
        for index in (0..places).map(|place| (turn + place) % places) {
            match entrants.get_mut(index) {
                None => plain_runs.push(self.run_plain(bench)?),
                Some(entrant) if entrant.is_beaten => {}
                Some(Entrant { candidate, runs, .. }) => {
                    match self.unless_dropped(&candidate.title, self.run_checked(bench, &candidate.build))? {
                        Some(run) => runs.push(run),
                        None => dropped.push(candidate.kept.clone()),
                    }
                }
            }
        }
        entrants.retain(|entrant| !dropped.contains(&entrant.candidate.kept));
        Ok(())
    }

    /// Times until the verdict is clear, or the budget is spent. The runs that chose the best would flatter it.
    pub(super) fn time_afresh(&self, bench: &Bench, best: &Candidate) -> Result<Comparison> {
        self.step(&format!("Timing the best against the plain build: {}", best.title))?;
        let (mut plain_runs, mut runs) = (Vec::new(), Vec::new());
        let timing = self.settings.timing;
        let start = Instant::now();
        loop {
            if runs.len() % 2 == 0 {
                plain_runs.push(self.run_plain(bench)?);
                runs.push(self.run_checked(bench, &best.build)?);
            } else {
                runs.push(self.run_checked(bench, &best.build)?);
                plain_runs.push(self.run_plain(bench)?);
            }
            if runs.len() < 2 {
                continue;
            }
            let comparison = Comparison::of(&plain_runs, &runs);
            let is_clear = timing.turns.is_none()
                && runs.len() >= FEWEST_TURNS
                && comparison.early_verdict() != Verdict::Unclear
                && (comparison.is_precise() || start.elapsed() >= timing.budget.mul_f64(LEAST_SHARE_OF_THE_BUDGET));
            if is_clear || self.is_out_of_turns(runs.len(), start.elapsed()) {
                return Ok(comparison);
            }
        }
    }
}

/// Gives whether more turns could not change the choice: one is left, or those that are left are known to be alike.
fn retire_the_beaten(entrants: &mut [Entrant]) -> bool {
    let against_rivals = |entrants: &[Entrant], index: usize| -> Vec<Comparison> {
        let rivals = entrants.iter().enumerate().filter(|&(other, rival)| other != index && !rival.is_beaten);
        rivals.map(|(_, rival)| Comparison::of(&entrants[index].runs, &rival.runs)).collect()
    };
    for index in 0..entrants.len() {
        entrants[index].is_beaten |= against_rivals(entrants, index).iter().any(|it| it.early_verdict().is_gain());
    }
    let mut left = (0..entrants.len()).filter(|&index| !entrants[index].is_beaten);
    left.all(|index| against_rivals(entrants, index).iter().all(Comparison::is_precise))
}

fn ranked(mut entrants: Vec<Entrant>, last_is_wanted: bool) -> Vec<Candidate> {
    let mut ranking = Vec::new();
    while !entrants.is_empty() {
        let mut best = 0;
        for (index, entrant) in entrants.iter().enumerate().skip(1) {
            let holder = &entrants[best];
            let wins = match (holder.is_beaten, entrant.is_beaten) {
                (true, false) => true,
                (false, true) => false,
                _ if last_is_wanted => !Comparison::of(&entrant.runs, &holder.runs).verdict().is_gain(),
                _ => Comparison::of(&holder.runs, &entrant.runs).favours_new(),
            };
            best = if wins { index } else { best };
        }
        ranking.push(entrants.remove(best).candidate);
    }
    ranking
}
