//! Makes steps of branches that were sampled one at a time, as Arm's SPE does.
//!
//! Such a sample does not show how far the code ran after it. But SPE samples the branches that are not taken as well, so
//! each run has to reach only to the next branch instruction, and that one's own samples carry it on:
//!
//! ```text
//! 10: add            5 samples of a branch to 10      the run 10-14, 5 times
//! 14: cbz 40         3 samples of it, not taken       the run 18-1c, 3 times
//! 18: add
//! 1c: bl  f          3 samples of f's return to 20    the run from 20 on, 3 times
//! ```
//!
//! As in AutoFDO's own tools, a branch that was not taken starts a run only if some run has led to it.

use std::collections::{BTreeMap, BTreeSet};

use super::raw::{RawCounters, RawStep, RecordedBranch, SingleBranch};
use crate::base::Address;
use crate::binary::{Code, Flow};

const INSTRUCTION_BYTES: u64 = 4;
/// No run goes further than this beyond the last target.
const LAST_REACH: u64 = 4096;
/// A run that is said to be longer than this is not believed.
const LONGEST_RUN: u64 = 16 << 10;

#[derive(Default)]
struct Edges {
    taken: BTreeMap<RecordedBranch, u64>,
    not_taken: BTreeMap<Address, u64>,
}

fn add(sum: &mut u64, count: u64) {
    *sum = sum.saturating_add(count);
}

impl Edges {
    /// The start of its run makes a taken branch a second sample: of itself, and of all that were not taken before it.
    /// Those that were not taken show the same starts once more, which would overrate runs with many of them.
    fn add(&mut self, SingleBranch { branch, run_start }: SingleBranch, count: u64, code: &Code) {
        if branch.source != Address::EXTERNAL && branch.target == branch.source.plus(INSTRUCTION_BYTES) {
            return add(self.not_taken.entry(branch.source).or_default(), count);
        }
        let taken = self.taken.entry(branch).or_default();
        add(taken, count);
        let Some(start) = run_start else { return };
        add(taken, count);
        if branch.source.0.checked_sub(start.0).is_some_and(|length| length <= LONGEST_RUN) {
            let passed: Vec<_> = code.branches_within(start..branch.source).collect();
            if passed.iter().all(|&(_, flow)| flow == Flow::ConditionalJump) {
                passed.into_iter().for_each(|(address, _)| add(self.not_taken.entry(address).or_default(), count));
            }
        }
    }

    /// The last instruction of each run, by its first. A sampled address counts as a branch, whatever the code has there.
    fn runs(&self, code: &Code) -> BTreeMap<Address, Address> {
        let sources = self.taken.keys().map(|branch| branch.source);
        let sampled: BTreeSet<_> = sources.chain(self.not_taken.keys().copied()).collect();
        let targets = self.taken.keys().map(|branch| branch.target);
        let mut starts: BTreeSet<_> = targets.filter(|&target| target != Address::EXTERNAL).collect();
        let limit = starts.last().map_or(Address(0), |last| last.plus(LAST_REACH));

        let mut runs = BTreeMap::new();
        while let Some(start) = starts.pop_first() {
            let end = match runs.last_key_value() {
                Some((_, &end)) if start <= end => end,
                _ => {
                    let latest = sampled.range(start..).next().map_or(limit, |&next| next.min(limit));
                    code.branches_within(start..latest).next().map_or(latest, |(address, _)| address)
                }
            };
            runs.insert(start, end);
            if self.not_taken.contains_key(&end) && end.plus(INSTRUCTION_BYTES) <= limit && start <= end {
                starts.insert(end.plus(INSTRUCTION_BYTES));
            }
        }
        runs
    }
}

impl RawCounters {
    /// Replaces the single branches with steps. One that was not taken leads to the next instruction.
    pub fn resolve_single_branches(&mut self, code: &Code) {
        let mut edges = Edges::default();
        for (single, count) in std::mem::take(&mut self.single_branches) {
            edges.add(single, count, code);
        }
        let runs = edges.runs(code);
        let ends: BTreeSet<_> = runs.values().collect();
        let step =
            |RecordedBranch { source, target }, next_source| RawStep { source, target, next_source, origin: None };
        for (&branch, &count) in &edges.taken {
            self.steps.push((step(branch, runs.get(&branch.target).copied()), count));
        }
        for (&source, &count) in &edges.not_taken {
            let target = source.plus(INSTRUCTION_BYTES);
            let end = runs.get(&target).copied().filter(|_| ends.contains(&source));
            self.steps.push((step(RecordedBranch { source, target }, end), count));
        }
    }
}
