//! Splits each step into a branch and a range.
//!
//! ```text
//! the step     source 40, target 10, next source 28      seen 7 times
//! gives        the branch 40->10 and the range 10-28     7 times each
//! ```
//!
//! A branch that leaves the binary is left out, and so is a run that is no [`RunKind::Range`].

use rayon::prelude::*;

use crate::attribute::ranges::{AddressRange, RangesAndBranches, TakenBranch};
use crate::base::Address;
use crate::base::parallel::{add_neighbours, add_up, sort_by_key};
use crate::base::trie::PathId;
use crate::count::{CallPaths, Caller, RunKind, Step, StepInContext, StepParts};

fn range_of(step: Step) -> Option<AddressRange> {
    let run = step.run()?;
    (run.kind == RunKind::Range).then_some(AddressRange { first: run.first, last: run.last })
}

fn branch_of(step: Step) -> Option<TakenBranch> {
    let is_branch_to_binary =
        step.target != Address::EXTERNAL && matches!(step.parts, StepParts::Both | StepParts::BranchOnly);
    is_branch_to_binary.then_some(TakenBranch { source: step.source, target: step.target })
}

/// The ranges of `steps`, which must be in the counters' order. Equal ranges are neighbours then.
fn ranges_of(steps: impl ExactSizeIterator<Item = (Step, u64)>) -> Vec<(AddressRange, u64)> {
    let mut ranges = Vec::with_capacity(steps.len());
    ranges.extend(steps.filter_map(|(step, count)| Some((range_of(step)?, count))));
    add_neighbours(&mut ranges);
    ranges
}

fn branches_of(steps: impl Iterator<Item = (Step, u64)> + Clone) -> Vec<(TakenBranch, u64)> {
    let mut branches = Vec::with_capacity(steps.clone().count());
    branches.extend(steps.filter_map(|(step, count)| Some((branch_of(step)?, count))));
    add_up(&mut branches);
    branches
}

pub(super) fn flat(steps: &[(Step, u64)]) -> RangesAndBranches {
    let (ranges, branches) = rayon::join(|| ranges_of(steps.iter().copied()), || branches_of(steps.iter().copied()));
    RangesAndBranches { ranges, branches }
}

/// Cuts ranges of AArch64 instructions wherever one begins within another, as AutoFDO's tools do for SPE. No
/// instruction's count changes.
pub(super) fn cut_overlaps(counts: &mut RangesAndBranches) {
    let pieces = counts.coverage(std::iter::empty()).into_iter().filter_map(|(addresses, count)| {
        let first = Address(addresses.start.0.checked_next_multiple_of(4)?);
        let last = Address((addresses.end.0 - 1) / 4 * 4);
        (first <= last).then_some((AddressRange { first, last }, count))
    });
    counts.ranges = pieces.collect();
}

/// Puts each range under the callers in its run, and each branch under the callers at it. The paths come sorted, and
/// none is without counts, unless it had only branches that are not `wanted`. That has a flag for each step.
pub(super) fn by_path(
    steps: &[(Step, u64)],
    wanted: &[bool],
    mut in_contexts: Vec<(StepInContext, u64)>,
) -> Vec<(PathId, RangesAndBranches)> {
    let step_of = |&(in_context, count): &(StepInContext, u64)| (steps[in_context.step as usize].0, count);
    let ranges: Vec<_> = in_contexts
        .par_chunk_by(|(one, _), (next, _)| one.callers_in_run == next.callers_in_run)
        .map(|in_path| (in_path[0].0.callers_in_run, ranges_of(in_path.iter().map(step_of))))
        .filter(|(_, ranges)| !ranges.is_empty())
        .collect();

    let is_wanted = |(in_context, _): &&(StepInContext, u64)| wanted[in_context.step as usize];
    let needed = in_contexts.par_iter().filter_map(|entry @ &(mut in_context, count)| {
        let (step, _) = step_of(entry);
        branch_of(step)?;
        // As in llvm-profgen, a branch from outside the binary has no callers.
        if step.source == Address::EXTERNAL {
            in_context.callers_at_branch = PathId::EMPTY;
        }
        // A branch that is not wanted is still needed if nothing else would list its path.
        let path_has_range = in_context.callers_at_branch == in_context.callers_in_run && range_of(step).is_some();
        (is_wanted(&entry) || !path_has_range).then_some((in_context, count))
    });
    in_contexts = needed.collect();
    sort_by_key(&mut in_contexts, |(in_context, _)| in_context.callers_at_branch);
    let branches: Vec<_> = in_contexts
        .par_chunk_by(|(one, _), (next, _)| one.callers_at_branch == next.callers_at_branch)
        .map(|in_path| (in_path[0].0.callers_at_branch, branches_of(in_path.iter().filter(is_wanted).map(step_of))))
        .collect();

    drop(in_contexts);

    // Both lists are sorted by path, so they are paired up in one pass.
    let mut paths = Vec::with_capacity(ranges.len().max(branches.len()));
    let mut ranges = ranges.into_iter().peekable();
    let mut branches = branches.into_iter().peekable();
    while let Some(path) =
        [ranges.peek().map(|next| next.0), branches.peek().map(|next| next.0)].into_iter().flatten().min()
    {
        let (_, ranges) = ranges.next_if(|&(next, _)| next == path).unwrap_or_default();
        let (_, branches) = branches.next_if(|&(next, _)| next == path).unwrap_or_default();
        paths.push((path, RangesAndBranches { ranges, branches }));
    }
    paths
}

/// The calls of `path`, outermost first. As in llvm-profgen, a context ends at the innermost external frame, and passes
/// over an unknown one.
pub(super) fn calls_of(paths: &CallPaths, path: PathId) -> Vec<Address> {
    // Growing a list takes longer than filling it, and few stacks are deeper than this.
    let mut calls = Vec::with_capacity(32);
    for caller in paths.outwards(path) {
        match caller {
            Caller::Call(call) => calls.push(call),
            Caller::External => break,
            Caller::Unknown => {}
        }
    }
    calls.reverse();
    calls
}

#[cfg(test)]
mod tests {
    use super::*;

    fn step(source: u64, target: u64, next_source: u64) -> Step {
        let next_source = Some(Address(next_source));
        Step {
            source: Address(source),
            target: Address(target),
            next_source,
            is_impossible: false,
            parts: StepParts::Both,
        }
    }

    #[test]
    fn only_sound_runs_and_branches_into_the_binary_count() {
        let outside = Address::EXTERNAL.0;
        let counts = flat(&[
            (step(28, outside, outside), 1),
            (step(outside, 10, 28), 2),
            (step(40, 10, 28), 7),
            (Step { is_impossible: true, ..step(40, 10, 90) }, 100),
            (Step { next_source: None, ..step(40, 10, 0) }, 1000),
        ]);
        let branch = |source, target| TakenBranch { source: Address(source), target: Address(target) };
        assert_eq!(counts.ranges, [(AddressRange { first: Address(10), last: Address(28) }, 9)]);
        assert_eq!(counts.branches, [(branch(outside, 10), 2), (branch(40, 10), 1107)]);
    }
}
