//! The balances of this phase: which counts find a place in the profile, and why the others do not.

use rayon::prelude::*;

use super::ranges::RangesAndBranches;
use super::unsymbolized::{LineContext, Unsymbolized};
use crate::account::{Balance, Loss};
use crate::base::parallel::in_runs;
use crate::base::{Address, HashSet};
use crate::binary::{Binary, Code, Flow, FunctionId, InlineStacks, Probes};
use crate::count::{Counters, RunKind, Step, StepParts};
use crate::profile_tools::NodeId;

/// What becomes of the counters when they are split into ranges.
pub(crate) fn of_splitting(binary: &Binary, counters: &Counters) -> Balance {
    let mut balance = Balance::default();
    for &(address, count) in &counters.strays {
        balance.lose(binary.why_undescribed(address), count);
    }
    if !counters.recorded_branches {
        counters.addresses.iter().for_each(|&(_, count)| balance.keep(count));
        return balance;
    }

    // A sample's newest branch has no run of known length. It is taken to fare as the others do.
    let mut runs = Balance::default();
    let leads_to_code = |step: &Step| step.target != Address::EXTERNAL && step.parts != StepParts::BranchOnly;
    for (step, count) in counters.steps.iter().filter(|(step, _)| leads_to_code(step)) {
        balance.keep(*count);
        if let Some(run) = step.run() {
            runs.book((run.kind != RunKind::Range).then_some(Loss::BogusRange), *count);
        }
    }
    if runs.total() == 0 {
        runs.lose(Loss::NoRange, 1);
    }
    balance.pass_through(runs);
    balance
}

/// Says which code a profile has records for.
pub(super) enum Described<'a> {
    /// That which has a source position.
    Lines(&'a InlineStacks),
    /// That of all functions but these, which have no probes.
    Probes { lacking: HashSet<FunctionId> },
    /// That of all known functions. This is the best guess before anything has been symbolized.
    Functions,
}

impl Described<'_> {
    /// `probes` are those of the `sampled` functions.
    pub fn by_probes(binary: &Binary, probes: &Probes, sampled: &[FunctionId]) -> Self {
        let has_probes = |&id: &FunctionId| {
            binary.functions[id].ranges.iter().any(|range| probes.within(range.clone()).next().is_some())
        };
        Self::Probes { lacking: sampled.iter().copied().filter(|id| !has_probes(id)).collect() }
    }

    #[inline]
    fn loss_at(&self, binary: &Binary, address: Address) -> Option<Loss> {
        let is_known = match self {
            Self::Lines(stacks) => stacks.at(address).is_some(),
            Self::Probes { lacking } => match binary.functions.function_at(address) {
                Some(function) if lacking.contains(&function) => return Some(Loss::NoProbes),
                function => function.is_some(),
            },
            Self::Functions => binary.functions.function_at(address).is_some(),
        };
        (!is_known).then(|| binary.why_undescribed(address))
    }
}

/// What becomes of the ranges when they are attributed.
pub(super) fn of_attributing(binary: &Binary, unsymbolized: &Unsymbolized, described: &Described) -> Balance {
    let book = |mut balance: Balance, (address, count): (Address, u64)| {
        balance.book(described.loss_at(binary, address), count);
        balance
    };
    match unsymbolized {
        // The ranges of timer samples are estimates, and the samples are the work.
        Unsymbolized::Flat { timer_samples: Some(samples), .. } => {
            samples.iter().copied().fold(Balance::default(), book)
        }
        Unsymbolized::Flat { counts, .. } | Unsymbolized::ProbeContexts { together: counts, .. } => {
            let starts = counts.ranges.par_iter().map(|&(range, count)| (range.first, count));
            starts.fold(Balance::default, book).reduce(Balance::default, Balance::plus)
        }
        Unsymbolized::LineContexts { contexts, .. } => of_line_contexts(binary, contexts, described),
    }
}

/// What is lost for good in an unsymbolized profile that is written out. Only contexts by lines have been named by then.
pub(crate) fn of_writing_unsymbolized(binary: &Binary, unsymbolized: &Unsymbolized) -> Balance {
    match unsymbolized {
        Unsymbolized::LineContexts { contexts, stacks, .. } => {
            of_line_contexts(binary, contexts, &stacks.as_ref().map_or(Described::Functions, Described::Lines))
        }
        Unsymbolized::Flat { .. } | Unsymbolized::ProbeContexts { .. } => Balance::default(),
    }
}

fn of_line_contexts(binary: &Binary, contexts: &[(LineContext, RangesAndBranches)], described: &Described) -> Balance {
    let balances = in_runs(contexts).map(|contexts| {
        let mut balance = Balance::default();
        for (context, counts) in contexts {
            let loss_of_context = (context.node == NodeId::ROOT).then_some(Loss::VoidedContext);
            for (address, count) in ends_of_runs(&binary.image.code, counts) {
                balance.book(described.loss_at(binary, address).or(loss_of_context), count);
            }
        }
        balance
    });
    balances.reduce(Balance::default, Balance::plus)
}

/// The last instruction of each run of code, with how often a run ended there.
///
/// The ranges of a context by lines are pieces of runs, cut wherever inlined code begins or ends. Counting those would
/// overrate code with much inlining. A piece that ends with a call, a return or a plain jump is the last of its run.
/// One that ends with a conditional jump may not be, and there the branch tells.
fn ends_of_runs(code: &Code, counts: &RangesAndBranches) -> impl Iterator<Item = (Address, u64)> {
    let flow_at = |address| code.flow(code.locate(address));
    let always_end = counts.ranges.iter().map(|&(range, count)| (range.last, count));
    let always_end =
        always_end.filter(move |&(last, _)| !matches!(flow_at(last), Flow::Straight | Flow::ConditionalJump));
    let taken = counts.branches.iter().map(|&(branch, count)| (branch.source, count));
    always_end.chain(taken.filter(move |&(source, _)| flow_at(source) == Flow::ConditionalJump))
}
