//! The waist of the converter: all that the samples say about one binary, in its link-time addresses.
//!
//! Counts saturate: a sum that is too large for them stays at the largest.

use std::collections::BTreeSet;

use super::tally::RangeTally;
use crate::base::Address;
use crate::base::trie::PathId;

#[derive(Debug, Default)]
pub(crate) struct Counters {
    /// Each distinct step with how often it was seen, in all contexts together. They are sorted by target, then by
    /// next source, then by source, so the steps that share a run of code are neighbours.
    pub steps: Vec<(Step, u64)>,
    /// The same counts, split up by calling context. This is present if call stacks were unwound.
    pub contexts: Option<Contexts>,
    /// Whether any step was counted without a context. If there are contexts too, they are incomplete.
    pub has_flat_samples: bool,
    /// How often each instruction was sampled, by the samples that have no branches. They are sorted.
    pub addresses: Vec<(Address, u64)>,
    /// The places in the binary's code that have no known instruction, such as those in its PLT, with how often a
    /// branch led there. If no branches were recorded, they are the places that were sampled. They are sorted.
    pub strays: Vec<(Address, u64)>,
    /// Whether any sample of the recordings has branches, in this binary or elsewhere. If none has, the
    /// `addresses` are all that there is to go by.
    pub recorded_branches: bool,
    /// Whether any steps were made of Arm SPE's single branches.
    pub has_single_branches: bool,
    pub stacks: StackStatistics,
}

impl Counters {
    /// Each distinct run of code between two branches with how often it was seen, in order.
    pub fn runs(&self) -> impl Iterator<Item = (Run, u64)> {
        let same_run = self.steps.chunk_by(|(one, _), (next, _)| one.run() == next.run());
        same_run.filter_map(|steps| {
            let (step, _) = steps[0];
            let count = steps.iter().map(|&(_, count)| count).fold(0, u64::saturating_add);
            Some((step.run()?, count))
        })
    }

    pub fn range_tally(&self) -> RangeTally {
        let mut tally = RangeTally::default();
        for (run, count) in self.runs() {
            let total = match run.kind {
                RunKind::Range => &mut tally.counted,
                RunKind::Outside => &mut tally.outside,
                RunKind::OneEndOutside => &mut tally.one_end_outside,
                RunKind::Bogus => &mut tally.bogus,
            };
            *total = total.saturating_add(count);
        }
        tally
    }

    /// How many branches the samples hold that have an end in the binary.
    pub fn branches_taken(&self) -> u64 {
        self.steps.iter().map(|&(_, count)| count).fold(0, u64::saturating_add)
    }
}

/// A taken branch, and the run of code from its target to the next taken branch.
///
/// Each address is that of an instruction, or else [`Address::EXTERNAL`]. Source and target are never both external.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Step {
    pub source: Address,
    pub target: Address,
    /// A sample's newest branch has no next one.
    pub next_source: Option<Address>,
    /// Whether execution cannot get from the target to the next source without another taken branch.
    pub is_impossible: bool,
    pub parts: StepParts,
}

/// A call through a stub takes two steps, which share out the parts of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StepParts {
    Both,
    /// The branch led into a stub, and its target is what that reached. This may be a PLT entry that leads outside.
    BranchOnly,
    /// The branch led out of a stub.
    RunOnly,
    /// Arm SPE sampled the branch as it was not taken, so its target is the next instruction.
    NotTaken,
}

impl Step {
    /// The run of code after the branch, if its end is known.
    pub fn run(self) -> Option<Run> {
        let last = self.next_source?;
        let kind = match (self.target == Address::EXTERNAL, last == Address::EXTERNAL) {
            (true, true) => RunKind::Outside,
            (true, false) | (false, true) => RunKind::OneEndOutside,
            (false, false) if self.is_impossible => RunKind::Bogus,
            (false, false) => RunKind::Range,
        };
        Some(Run { first: self.target, last, kind })
    }
}

/// The code between two taken branches. Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Run {
    pub first: Address,
    pub last: Address,
    pub kind: RunKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RunKind {
    /// Its instructions ran one after another. Only this kind counts towards a profile.
    Range,
    /// Both ends are outside the binary.
    Outside,
    OneEndOutside,
    /// It runs backwards, or through a call, a return or an unconditional jump.
    Bogus,
}

#[derive(Debug, Default)]
pub(crate) struct Contexts {
    pub paths: CallPaths,
    /// They are sorted by the callers during the run, and then by step.
    pub steps: Vec<(StepInContext, u64)>,
}

/// A step under particular callers. A call or a return changes the callers, so its branch and its run differ in them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct StepInContext {
    pub callers_in_run: PathId,
    /// Its index in [`Counters::steps`].
    pub step: u32,
    pub callers_at_branch: PathId,
}

impl StepInContext {
    /// `steps` and `paths` have the new numbers by the old ones.
    #[inline]
    pub(super) fn renumbered(self, steps: &[u32], paths: &[PathId]) -> Self {
        Self {
            callers_in_run: paths[self.callers_in_run.index()],
            step: steps[self.step as usize],
            callers_at_branch: paths[self.callers_at_branch.index()],
        }
    }
}

/// One frame of a call stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Caller {
    /// The call instruction at this address.
    Call(Address),
    /// Any number of frames outside the binary.
    External,
    /// A frame that was returned to at an address with no call before it.
    Unknown,
}

/// Call stacks as a tree, in which each path is a shorter one with one more caller.
#[derive(Debug, Default)]
pub(crate) struct CallPaths {
    /// For each path but the empty one, in the order of their ids: the outer callers and the innermost one.
    pub(super) links: Vec<(PathId, Caller)>,
}

impl CallPaths {
    /// Adds a path that is not there yet.
    pub(super) fn push(&mut self, outer: PathId, caller: Caller) -> PathId {
        self.links.push((outer, caller));
        PathId::from_index(self.links.len())
    }

    /// The callers of `path`, innermost first.
    pub fn outwards(&self, path: PathId) -> impl Iterator<Item = Caller> {
        let link = |path: PathId| self.links.get(path.index().checked_sub(1)?).copied();
        std::iter::successors(link(path), move |&(outer, _)| link(outer)).map(|(_, caller)| caller)
    }

    /// The address of every call that is on a path, some more than once.
    pub fn all_calls(&self) -> impl Iterator<Item = Address> {
        self.links.iter().filter_map(|&(_, caller)| match caller {
            Caller::Call(address) => Some(address),
            Caller::External | Caller::Unknown => None,
        })
    }
}

/// How sound the call stacks were. The numbers count samples, unless they say otherwise.
#[derive(Debug, Default)]
pub(crate) struct StackStatistics {
    pub with_stack: u64,
    /// The sampled address is outside the binary.
    pub external_leaf: u64,
    /// The stack was cut off at a return address that has no call before it.
    pub truncated: u64,
    /// The return addresses at which stacks were cut off.
    pub bad_returns: BTreeSet<Address>,
    /// The frames were offsets into files that the recording does not name.
    pub given_as_offsets: u64,
    /// The branches were counted in their contexts.
    pub unwound: u64,
    /// The unwinding came to a run that cannot have executed, and went on without callers.
    pub broken: u64,
    /// How many calls from within the binary were not the innermost caller's.
    pub mismatched_calls: u64,
    /// How many calls from outside the binary were not the innermost caller's.
    pub mismatched_external_calls: u64,
}

impl StackStatistics {
    pub(super) fn add(&mut self, mut other: Self) {
        self.with_stack = self.with_stack.saturating_add(other.with_stack);
        self.external_leaf = self.external_leaf.saturating_add(other.external_leaf);
        self.truncated = self.truncated.saturating_add(other.truncated);
        self.bad_returns.append(&mut other.bad_returns);
        self.given_as_offsets = self.given_as_offsets.saturating_add(other.given_as_offsets);
        self.unwound = self.unwound.saturating_add(other.unwound);
        self.broken = self.broken.saturating_add(other.broken);
        self.mismatched_calls = self.mismatched_calls.saturating_add(other.mismatched_calls);
        self.mismatched_external_calls = self.mismatched_external_calls.saturating_add(other.mismatched_external_calls);
    }
}
