//! Counters as they were recorded: every address that lies in the binary's code, whether or not it makes sense there.
//!
//! This is what a counters file holds and what BOLT takes. It adds up without the binary, and `interpret` makes
//! [`Counters`](super::Counters) of it.

use super::counters::{CallPaths, Caller, Contexts, StackStatistics, StepInContext};
use crate::base::trie::PathId;
use crate::base::{Address, HashMap};

/// A taken branch, and where the next one started. An address outside the binary's code is [`Address::EXTERNAL`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct RawStep {
    pub target: Address,
    /// A sample's newest branch has no next one.
    pub next_source: Option<Address>,
    pub source: Address,
    /// For a branch out of a shared thunk, the source of the branch that led into that.
    pub origin: Option<Address>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct RecordedBranch {
    pub source: Address,
    pub target: Address,
}

/// A branch that Arm's SPE sampled by itself. If it was not taken, its target is the next instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SingleBranch {
    pub branch: RecordedBranch,
    /// Where the last taken branch before it led, if the processor says so.
    pub run_start: Option<Address>,
}

/// Each list has each of its keys once. The addresses are sorted, and so are the contexts by their callers in the run.
#[derive(Debug, Default)]
pub(crate) struct RawCounters {
    pub steps: Vec<(RawStep, u64)>,
    /// The counts of the steps by calling context, as far as their samples had call stacks.
    pub contexts: Contexts,
    /// How often each address was sampled, by the samples that have no branches.
    pub addresses: Vec<(Address, u64)>,
    pub mispredictions: Vec<(RecordedBranch, u64)>,
    pub single_branches: Vec<(SingleBranch, u64)>,
    pub stacks: StackStatistics,
}

impl RawCounters {
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty() && self.addresses.is_empty() && self.single_branches.is_empty()
    }

    /// Leaves what the samples would have given without their call stacks.
    pub fn forget_stacks(&mut self) {
        self.contexts = Contexts::default();
        self.stacks = StackStatistics::default();
    }
}

/// Adds up counters. Its memory follows the distinct steps and contexts, and not the number of parts.
#[derive(Default)]
pub(crate) struct RawSum {
    /// Steps and paths are numbered in the order of their arrival, until the sum is finished.
    steps: Vec<(RawStep, u64)>,
    step_numbers: HashMap<RawStep, u32>,
    paths: CallPaths,
    path_ids: HashMap<(PathId, Caller), PathId>,
    in_context: HashMap<StepInContext, u64>,
    addresses: HashMap<Address, u64>,
    mispredictions: HashMap<RecordedBranch, u64>,
    single_branches: HashMap<SingleBranch, u64>,
    stacks: StackStatistics,
}

fn add_each<Key: Eq + std::hash::Hash>(sums: &mut HashMap<Key, u64>, counts: impl IntoIterator<Item = (Key, u64)>) {
    for (key, count) in counts {
        let sum = sums.entry(key).or_default();
        *sum = sum.saturating_add(count);
    }
}

fn sorted<Key: Ord>(sums: impl IntoIterator<Item = (Key, u64)>) -> Vec<(Key, u64)> {
    let mut counts: Vec<_> = sums.into_iter().collect();
    counts.sort_unstable();
    counts
}

impl RawSum {
    pub fn add(&mut self, counters: RawCounters) {
        let step_numbers: Vec<u32> = counters.steps.iter().map(|&(step, count)| self.add_step(step, count)).collect();
        let mut path_ids = vec![PathId::EMPTY];
        for (outer, caller) in counters.contexts.paths.links {
            path_ids.push(self.path(path_ids[outer.index()], caller));
        }
        let in_context = counters.contexts.steps.into_iter();
        add_each(
            &mut self.in_context,
            in_context.map(|(key, count)| (key.renumbered(&step_numbers, &path_ids), count)),
        );
        add_each(&mut self.addresses, counters.addresses);
        add_each(&mut self.mispredictions, counters.mispredictions);
        add_each(&mut self.single_branches, counters.single_branches);
        self.stacks.add(counters.stacks);
    }

    fn add_step(&mut self, step: RawStep, count: u64) -> u32 {
        let number = *self.step_numbers.entry(step).or_insert_with(|| {
            self.steps.push((step, 0));
            self.steps.len() as u32 - 1
        });
        let (_, sum) = &mut self.steps[number as usize];
        *sum = sum.saturating_add(count);
        number
    }

    fn path(&mut self, outer: PathId, caller: Caller) -> PathId {
        *self.path_ids.entry((outer, caller)).or_insert_with(|| self.paths.push(outer, caller))
    }

    /// The result is the same, to the numbers of its paths, in whatever parts and order the counts were added.
    pub fn finish(self) -> RawCounters {
        let steps = sorted(self.steps);
        let mut step_numbers = vec![0; steps.len()];
        for (new_number, (step, _)) in steps.iter().enumerate() {
            step_numbers[self.step_numbers[step] as usize] = new_number as u32;
        }
        let (paths, path_ids) = in_order(&self.paths, self.in_context.keys());
        let in_context = self.in_context.into_iter();
        let in_context = sorted(in_context.map(|(key, count)| (key.renumbered(&step_numbers, &path_ids), count)));
        RawCounters {
            steps,
            contexts: Contexts { paths, steps: in_context },
            addresses: sorted(self.addresses),
            mispredictions: sorted(self.mispredictions),
            single_branches: sorted(self.single_branches),
            stacks: self.stacks,
        }
    }
}

/// Keeps the paths that have counts at or beneath them, and numbers them breadth first, siblings by their callers. Also
/// gives the new ids by the old ones.
fn in_order<'a>(paths: &CallPaths, counted: impl Iterator<Item = &'a StepInContext>) -> (CallPaths, Vec<PathId>) {
    let mut is_needed = vec![false; paths.links.len() + 1];
    for in_context in counted {
        is_needed[in_context.callers_in_run.index()] = true;
        is_needed[in_context.callers_at_branch.index()] = true;
    }
    // A path comes after its outer one, so going backwards reaches all that are needed.
    let mut children = Vec::new();
    for (index, &(outer, caller)) in paths.links.iter().enumerate().rev() {
        if is_needed[index + 1] {
            is_needed[outer.index()] = true;
            children.push((outer, caller, PathId::from_index(index + 1)));
        }
    }
    children.sort_unstable();

    let mut ordered = CallPaths::default();
    let mut new_ids = vec![PathId::EMPTY; is_needed.len()];
    let mut pending = std::collections::VecDeque::from([PathId::EMPTY]);
    while let Some(parent) = pending.pop_front() {
        let first = children.partition_point(|&(outer, ..)| outer < parent);
        for &(_, caller, child) in children[first..].iter().take_while(|&&(outer, ..)| outer == parent) {
            new_ids[child.index()] = ordered.push(new_ids[parent.index()], caller);
            pending.push_back(child);
        }
    }
    (ordered, new_ids)
}
