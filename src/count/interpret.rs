//! Holds recorded counters against the binary's instructions, and sees through its stubs.
//!
//! A call through a stub becomes one branch, from the caller to the function that it reached:
//!
//! ```text
//! recorded                               interpreted
//! main → PLT entry                       main → leaf        the branch, without a run
//! PLT entry → leaf, and a run in leaf    the run in leaf    without a branch
//!
//! main → retpoline                       nothing
//! retpoline → leaf (origin: main), run   main → leaf, and the run in leaf
//! ```
//!
//! If a PLT entry leads out of the binary, the branch keeps the entry as its target. That has the callee's name.

use rayon::prelude::*;

use super::counters::{Contexts, Counters, Step, StepInContext, StepParts};
use super::effect::run_is_possible;
use super::raw::{RawCounters, RawStep};
use crate::account::{Balance, Loss};
use crate::base::parallel::add_up;
use crate::base::trie::PathId;
use crate::base::{Address, HashMap, HashSet};
use crate::binary::{Flow, Image, Stub};

/// A thunk may lead to a PLT entry, and that to a function. No real chain is longer than this.
const MAX_STUBS_IN_A_ROW: usize = 4;

impl RawCounters {
    /// `recorded_branches` says whether any sample of the recordings has branches, in this binary or elsewhere.
    pub fn interpret(mut self, image: &Image, recorded_branches: bool) -> Counters {
        let has_single_branches = !self.single_branches.is_empty();
        self.resolve_single_branches(&image.code);
        let destinations = Destinations::of(&self.steps, image);
        let interpreted: Vec<_> =
            self.steps.par_iter().map(|&(step, _)| interpret_step(step, image, &destinations)).collect();

        let is_stray = |address: Address| address != Address::EXTERNAL && !has_source(address, image);
        let (stray_addresses, addresses) = self.addresses.into_iter().partition(|&(address, _)| is_stray(address));
        let targets = self.steps.par_iter().map(|&(step, count)| (step.target, count));
        let mut stray_targets = targets.filter(|&(target, _)| is_stray(target)).collect();
        add_up(&mut stray_targets);

        let mut order: Vec<usize> = (0..interpreted.len()).filter(|&index| interpreted[index].is_some()).collect();
        order.par_sort_by_key(|&index| interpreted[index].map(|step| (step.target, step.next_source, step.source)));
        let steps: Vec<_> =
            order.iter().filter_map(|&index| Some((interpreted[index]?, self.steps[index].1))).collect();

        let has_contexts = !self.contexts.steps.is_empty();
        let contexts = has_contexts.then(|| renumber_contexts(self.contexts, &order, &steps, interpreted.len()));
        Counters {
            steps,
            has_flat_samples: !has_contexts,
            contexts,
            addresses,
            strays: if recorded_branches { stray_targets } else { stray_addresses },
            recorded_branches,
            has_single_branches,
            stacks: self.stacks,
        }
    }

    /// How much of the work can have run in this binary, for the products that pass addresses on as they are. Code without
    /// symbols cannot be decoded, and is given the benefit of the doubt.
    pub fn held_against(&self, image: &Image) -> Balance {
        let is_decoded = |address: Address| image.code.symbol_range_at(address).is_some();
        let is_off = |address: Address| is_decoded(address) && image.branch_target(address).is_external();
        let loss_of = |step: RawStep| {
            let has_decoded_run = is_decoded(step.target) && step.next_source.is_some_and(is_decoded);
            match () {
                () if is_off(step.target) => Some(Loss::OffInstruction),
                () if has_decoded_run && !run_is_possible(step, image) => Some(Loss::BogusRange),
                () => None,
            }
        };
        let mut balance = Balance::default();
        for &(step, count) in self.steps.iter().filter(|(step, _)| step.target != Address::EXTERNAL) {
            balance.book(loss_of(step), count);
        }
        let singles = self.single_branches.iter().map(|&(single, count)| (single.branch.target, count));
        for (address, count) in self.addresses.iter().copied().chain(singles) {
            balance.book(is_off(address).then_some(Loss::OffInstruction), count);
        }
        balance
    }

    /// The share of the branches that has no calling context, if others have one.
    pub fn percent_without_context(&self) -> Option<f64> {
        let singles = self.single_branches.iter().map(|&(_, count)| count);
        let all = self.steps.iter().map(|&(_, count)| count).chain(singles).fold(0, u64::saturating_add);
        let in_context = self.contexts.steps.iter().map(|&(_, count)| count).fold(0, u64::saturating_add);
        (in_context != 0 && in_context < all).then(|| crate::base::percent(all - in_context, all))
    }
}

/// Whether code that was compiled from source can run from `address`.
fn has_source(address: Address, image: &Image) -> bool {
    image.stub_at(address).is_none() && !image.branch_target(address).is_external()
}

/// Gives `None` for a step that says nothing of the binary's own code.
fn interpret_step(step: RawStep, image: &Image, destinations: &Destinations) -> Option<Step> {
    let source = match step.origin {
        None if image.stub_at(step.source).is_some() => Address::EXTERNAL,
        origin => image.code.address(image.branch_source(origin.unwrap_or(step.source))),
    };
    let leaves_a_plain_stub = image.stub_at(step.source) == Some(Stub::Plain);
    if let Some(stub) = image.stub_at(step.target) {
        if stub == Stub::SharedThunk || leaves_a_plain_stub {
            return None;
        }
        let target = destinations.reached_through(step.target, image)?;
        return Some(Step { source, target, next_source: None, is_impossible: false, parts: StepParts::BranchOnly });
    }

    let target = image.code.address(image.branch_target(step.target));
    if source == Address::EXTERNAL && target == Address::EXTERNAL {
        return None;
    }
    // A run may end in a retpoline that was inlined, so its end is not taken for a stub.
    let next_source = step.next_source.map(|address| image.code.address(image.branch_source(address)));
    let parts = if leaves_a_plain_stub {
        StepParts::RunOnly
    } else if image.code.is_aarch64()
        && target == source.plus(4)
        && image.code.flow(image.code.locate(source)) != Flow::Call
    {
        StepParts::NotTaken
    } else {
        StepParts::Both
    };
    Some(Step { source, target, next_source, is_impossible: !run_is_possible(step, image), parts })
}

/// Where the stubs with one destination were seen to lead.
struct Destinations {
    /// Lazy binding sends a few calls elsewhere, so the commonest way from each entry counts.
    by_entry: HashMap<Address, Address>,
    all: HashSet<Address>,
}

impl Destinations {
    fn of(steps: &[(RawStep, u64)], image: &Image) -> Self {
        let is_plain_stub = |address| image.stub_at(address) == Some(Stub::Plain);
        let jumps_out = steps.iter().filter(|(step, _)| {
            is_plain_stub(step.source) && image.code.flow(image.code.locate(step.source)) != Flow::Return
        });
        let target_of_jump = commonest(jumps_out.clone().map(|&(step, count)| ((step.source, step.target), count)));
        let entries = steps.iter().filter(|(step, _)| is_plain_stub(step.target));
        let jump_of_entry =
            commonest(entries.filter_map(|&(step, count)| Some(((step.target, step.next_source?), count))));
        let destination = |(entry, jump)| Some((entry, *target_of_jump.get(&jump)?));
        Self {
            by_entry: jump_of_entry.into_iter().filter_map(destination).collect(),
            all: jumps_out.map(|(step, _)| step.target).collect(),
        }
    }

    /// The code that a branch to the stub at `entry` comes to, or else the PLT entry by which it leaves the binary.
    fn reached_through(&self, entry: Address, image: &Image) -> Option<Address> {
        let mut address = entry;
        for _ in 0..MAX_STUBS_IN_A_ROW {
            let next = self.by_entry.get(&address).copied();
            if let Some(code) = next.filter(|&next| has_source(next, image)) {
                return Some(code);
            }
            // A PLT's entries may share their last jump, so the way on does not tell this entry's function.
            if let Some(import) = image.import_at(address) {
                return Some(import.definition.filter(|own| self.all.contains(own)).unwrap_or(address));
            }
            address = next?;
        }
        None
    }
}

/// For each first address, the second one that has the greatest count with it.
fn commonest(pairs: impl Iterator<Item = ((Address, Address), u64)>) -> HashMap<Address, Address> {
    let mut pairs: Vec<_> = pairs.collect();
    add_up(&mut pairs);
    pairs.sort_by_key(|&(_, count)| count);
    pairs.into_iter().map(|(pair, _)| pair).collect()
}

/// Makes the contexts refer to the interpreted `steps`, which were the recorded ones at the indexes in `order`. What
/// was counted without a call stack goes under no callers.
fn renumber_contexts(contexts: Contexts, order: &[usize], steps: &[(Step, u64)], recorded_steps: usize) -> Contexts {
    let mut new_numbers = vec![None; recorded_steps];
    for (new_number, &old_number) in order.iter().enumerate() {
        new_numbers[old_number] = Some(new_number as u32);
    }
    let mut without_stack: Vec<u64> = steps.iter().map(|&(_, count)| count).collect();
    let mut in_contexts = contexts.steps;
    in_contexts.retain_mut(|(in_context, count)| {
        let Some(step) = new_numbers[in_context.step as usize] else { return false };
        in_context.step = step;
        without_stack[step as usize] = without_stack[step as usize].saturating_sub(*count);
        true
    });
    let without_stack = (0..).zip(without_stack).filter(|&(_, count)| count != 0).map(|(step, count)| {
        (StepInContext { callers_in_run: PathId::EMPTY, step, callers_at_branch: PathId::EMPTY }, count)
    });
    in_contexts.splice(..0, without_stack);
    let by_callers = in_contexts.par_chunk_by_mut(|(one, _), (next, _)| one.callers_in_run == next.callers_in_run);
    by_callers.for_each(|same_callers| same_callers.sort_unstable());
    Contexts { paths: contexts.paths, steps: in_contexts }
}
