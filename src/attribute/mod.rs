//! From counters to profiles: by lines or by probes, flat or per calling context. Knows nothing of recordings.

mod context_lines;
mod context_probes;
mod flat_lines;
mod flat_probes;
mod lookups;
mod sizes;
mod tail_calls;

use std::collections::BTreeMap;

use rayon::prelude::*;

pub(crate) use lookups::Lookups;
pub(crate) use sizes::code_sizes;

use crate::base::parallel::{drop_later, map_largest_first};
use crate::base::{Address, Diagnostics, HashMap, Name, Result};
use crate::binary::{Binary, InlineStacks};
use crate::count::{Block, ContextLimits, Counters, Coverage};
use crate::profile::{Context, ContextTree, FrameRef, FunctionProfile};

#[derive(Clone, Copy, Debug)]
pub(crate) struct AttributeOptions {
    /// Give unsampled functions records of zero too.
    pub fill_all_functions: bool,
    /// Make each total the sum of the records.
    pub update_totals: bool,
    /// A line's count is the sum over its instructions, not their maximum: the counters are plain samples.
    pub sum_instructions: bool,
    /// The most tail jumps in one restored chain; `None` to restore none.
    pub tail_call_depth: Option<u32>,
    pub limits: ContextLimits,
}

/// An instruction that read a vtable, and how often.
pub(crate) struct VtableRead {
    pub instruction: Address,
    pub vtable: Name,
    pub count: u64,
}

pub(crate) enum Attributed {
    Flat(BTreeMap<Context, FunctionProfile>),
    Contexts(ContextTree),
}

pub(crate) fn attribute(
    binary: &Binary,
    counters: Counters,
    Lookups { probes, stacks, .. }: &Lookups,
    vtable_reads: &[VtableRead],
    options: AttributeOptions,
    diagnostics: &mut Diagnostics,
) -> Result<Attributed> {
    Ok(match counters {
        Counters::Flat(block) if binary.image.has_probes() => diagnostics.phase("attribute", |_| {
            let functions = flat_probes::attribute(binary, probes, &block, &filled_coverage(binary, &block, options));
            finish_flat(functions, options)
        }),
        Counters::Flat(block) => {
            let coverage = diagnostics.phase("attribute", |_| filled_coverage(binary, &block, options));
            let points =
                block.branches.iter().map(|(edge, _)| edge.source).chain(vtable_reads.iter().map(|it| it.instruction));
            let ranges = coverage.iter().map(|(range, _)| range.clone()).collect();
            let stacks = diagnostics.phase("symbolize", |_| binary.inline_stacks(ranges, points.collect()))?;
            let attributed = diagnostics.phase("attribute", |_| {
                finish_flat(flat_lines::attribute(binary, &stacks, &block, &coverage, vtable_reads, options), options)
            });
            drop_later(stacks);
            attributed
        }
        Counters::ByCalls(contexts) => diagnostics.phase("attribute", |_| {
            let tree = context_probes::attribute(binary, probes, &contexts, options);
            drop_later(contexts);
            Attributed::Contexts(tree)
        }),
        Counters::ByFrames(tree, contexts) => diagnostics.phase("attribute", |_| {
            let none = InlineStacks::default();
            let tree = context_lines::attribute(binary, stacks.as_ref().unwrap_or(&none), tree, &contexts, options);
            drop_later(contexts);
            Attributed::Contexts(tree)
        }),
    })
}

/// In a function that ran, code without samples is covered with zero: that tells the compiler it is cold.
fn filled_coverage(binary: &Binary, block: &Block, options: AttributeOptions) -> Coverage {
    let filled = match options.fill_all_functions {
        true => binary.functions.ids().collect(),
        false => binary.functions.containing(block.ranges.par_iter().map(|(range, _)| range.first)),
    };
    block.coverage(binary.functions.ranges_of(&filled))
}

/// Builds each top-level profile from its items, functions in parallel.
fn by_function<'a, Item: Send>(
    items: impl Iterator<Item = (&'a Name, Item)>,
    add: impl Fn(&mut FunctionProfile, Item) + Sync,
) -> Vec<(Name, FunctionProfile)> {
    let mut groups = HashMap::<&Name, Vec<Item>>::default();
    items.for_each(|(name, item)| groups.entry(name).or_default().push(item));
    let build = |(name, items): (&Name, Vec<Item>)| {
        let mut function = FunctionProfile::default();
        items.into_iter().for_each(|item| add(&mut function, item));
        (name.clone(), function)
    };
    map_largest_first(groups.into_iter().collect(), |(_, items)| items.len(), build)
}

/// Follows `frames`, whose first is `top_level`'s, to the last one's profile. Calls `visit` with each on the way.
fn descend<'p>(
    top_level: &'p mut FunctionProfile,
    frames: &[FrameRef],
    mut visit: impl FnMut(usize, &mut FunctionProfile),
) -> &'p mut FunctionProfile {
    visit(0, top_level);
    frames.windows(2).enumerate().fold(top_level, |caller, (depth, pair)| {
        let inlinee = caller.inlinee(pair[0].location, pair[1].name);
        visit(depth + 1, inlinee);
        inlinee
    })
}

fn finish_flat(mut functions: Vec<(Name, FunctionProfile)>, options: AttributeOptions) -> Attributed {
    functions.par_iter_mut().for_each(|(_, function)| {
        lift_calls(function);
        if options.update_totals {
            update_total(function);
        }
    });
    Attributed::Flat(functions.into_iter().map(|(name, function)| (Context::base(name), function)).collect())
}

/// A line ran at least as often as it called. As in llvm-profgen, the lines of inlinees are left as they are.
fn lift_calls(function: &mut FunctionProfile) {
    for record in function.body.values_mut() {
        record.count = record.count.max(record.targets.values().fold(0, |sum, &count| sum.wrapping_add(count)));
    }
}

fn update_total(function: &mut FunctionProfile) -> u64 {
    let inlinees = function.inlinees.values_mut().map(update_total);
    function.total = function.body.values().map(|record| record.count).chain(inlinees).fold(0, u64::saturating_add);
    function.total
}
