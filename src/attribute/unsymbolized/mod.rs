//! Ranges and branches by calling context: what llvm-profgen calls an unsymbolized profile.
//!
//! Despite that name, the contexts of a binary without probes are lists of source frames. Only the counts within each
//! context are still by address.

mod fit;
mod line_contexts;
mod probe_contexts;
mod split;
mod text;
mod timer;

use rayon::prelude::*;

use super::AttributeOptions;
use super::problems::AttributeProblem;
use super::ranges::RangesAndBranches;
use crate::base::{Address, Diagnostics, Error, Result};
use crate::binary::{Binary, Flow, FunctionRange, InlineStacks};
use crate::count::{Counters, Step};
use crate::profile_tools::{ContextTree, NodeId};

#[derive(Debug)]
pub(crate) enum Unsymbolized {
    Flat {
        counts: RangesAndBranches,
        /// The sampled addresses that the counts were estimated from, if there were no branches.
        timer_samples: Option<Vec<(Address, u64)>>,
    },
    /// For a binary with probes.
    ProbeContexts {
        /// A context is the addresses of its calls, outermost first. It may lack the branches that are no calls.
        contexts: Vec<(Vec<Address>, RangesAndBranches)>,
        /// The counts of all contexts together, which are far fewer to go through.
        together: RangesAndBranches,
    },
    /// For a binary without probes.
    LineContexts {
        /// This has a node for each context, and no profiles yet.
        tree: ContextTree,
        contexts: Vec<(LineContext, RangesAndBranches)>,
        /// The inline stacks that naming the contexts took. Contexts that were read from text have none.
        stacks: Option<InlineStacks>,
    },
}

/// A context of source frames.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LineContext {
    /// The root stands for the empty context.
    pub node: NodeId,
    /// Whether its function was inlined into the frame before, in some of the samples at least.
    pub was_inlined: bool,
}

impl Unsymbolized {
    /// Unless it `is_written` as it is, contexts by probes get only the branches that attribution looks at.
    pub fn from_counters(
        binary: &Binary,
        counters: Counters,
        is_written: bool,
        options: AttributeOptions,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        let Counters { steps, contexts, has_flat_samples, addresses, recorded_branches, has_single_branches, .. } =
            counters;
        if !recorded_branches {
            let counts = diagnostics.phase("estimate blocks", |_| {
                if options.count_single_instructions {
                    timer::single_instructions(&addresses)
                } else {
                    timer::estimate_blocks(binary, &addresses)
                }
            });
            return Ok(Self::Flat { counts, timer_samples: Some(addresses) });
        }
        let Some(contexts) = contexts else {
            let mut counts = diagnostics.phase("merge counts", |_| split::flat(&steps));
            if has_single_branches {
                split::cut_overlaps(&mut counts);
            }
            return Ok(Self::Flat { counts, timer_samples: None });
        };
        if has_flat_samples {
            return Err(Error::caused_by(AttributeProblem::StacksAreMixed));
        }

        let paths = &contexts.paths;
        let split_by_path = || {
            let wants_all = is_written || !binary.image.has_probes();
            let wanted: Vec<_> = steps.par_iter().map(|&(step, _)| wants_all || may_be_call(step, binary)).collect();
            split::by_path(&steps, &wanted, contexts.steps)
        };
        let (together, by_path) =
            diagnostics.phase("merge counts", |_| rayon::join(|| split::flat(&steps), split_by_path));
        drop(steps);
        if binary.image.has_probes() {
            let contexts =
                diagnostics.phase("build contexts", |_| probe_contexts::build(paths, by_path, options.limits));
            return Ok(Self::ProbeContexts { contexts, together });
        }
        let stacks = diagnostics.phase("symbolize", |_| line_contexts::symbolize(binary, paths, &together))?;
        Ok(diagnostics.phase("build contexts", |diagnostics| {
            line_contexts::build(binary, stacks, paths, &by_path, options.limits, diagnostics)
        }))
    }

    /// All counts, in as many parts as it has them.
    pub(super) fn all_counts(&self) -> Vec<&RangesAndBranches> {
        match self {
            Self::Flat { counts, .. } | Self::ProbeContexts { together: counts, .. } => vec![counts],
            Self::LineContexts { contexts, .. } => contexts.iter().map(|(_, counts)| counts).collect(),
        }
    }

    /// The sum of the ranges' counts.
    pub fn range_count(&self) -> u64 {
        let ranges = self.all_counts().into_iter().flat_map(|counts| &counts.ranges);
        ranges.map(|&(_, count)| count).fold(0, u64::saturating_add)
    }

    pub fn is_empty(&self) -> bool {
        self.all_counts().into_iter().all(RangesAndBranches::is_empty)
    }

    pub fn has_contexts(&self) -> bool {
        !matches!(self, Self::Flat { .. })
    }
}

/// Most branches are returns, or conditional jumps into the midst of their own function. Those have no call probe.
fn may_be_call(step: Step, binary: &Binary) -> bool {
    let code = &binary.image.code;
    let is_in_midst = |range: &FunctionRange| range.start < step.target && step.target < range.end;
    match code.flow(code.locate(step.source)) {
        Flow::Return => false,
        Flow::ConditionalJump => !binary.functions.range_at(step.source).is_some_and(is_in_midst),
        _ => true,
    }
}
