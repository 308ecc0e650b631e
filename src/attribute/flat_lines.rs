//! A flat profile by source lines: the usual AutoFDO profile.

use rayon::prelude::*;

use super::{AttributeOptions, VtableRead, by_function, descend};
use crate::base::Name;
use crate::binary::{Binary, InlineStacks, Located, Position};
use crate::count::{Block, Coverage, push_frames};
use crate::profile::{FunctionProfile, Location};

/// Instructions of one scope that ran equally often.
struct Run<'a> {
    start: Position,
    instructions: &'a [Located],
    count: u64,
}

enum Item<'a> {
    /// All runs of one scope.
    Runs(&'a [Run<'a>]),
    Call(Position, &'a Name, u64),
    Vtable(Position, &'a VtableRead),
    Entry(u64),
}

pub(super) fn location(binary: &Binary, position: Position) -> Location {
    Location::new(position.offset.into(), position.discriminator.base(binary.scheme))
}

/// A line's count is that of its hottest instruction, times the source iterations that one execution stands for.
pub(super) fn count_line(function: &mut FunctionProfile, binary: &Binary, position: Position, count: u64) {
    let record = function.record(location(binary, position));
    record.count = record.count.max(count.wrapping_mul(position.discriminator.duplication_factor(binary.scheme)));
}

pub(super) fn attribute(
    binary: &Binary,
    stacks: &InlineStacks,
    block: &Block,
    coverage: &Coverage,
    vtable_reads: &[VtableRead],
    options: AttributeOptions,
) -> Vec<(Name, FunctionProfile)> {
    let callee =
        |target| binary.functions.entered_at(target).map(|range| binary.functions[range.function].canonical_name());
    let calls: Vec<_> = block
        .branches
        .par_iter()
        .filter_map(|&(edge, count)| Some((edge.source, callee(edge.target)?, count)))
        .collect();
    let outermost = |position| &stacks[stacks.outwards(position).last().unwrap_or(position).scope].name;

    let runs = coverage.par_iter().flat_map_iter(|&(ref range, count)| {
        let runs = stacks.slice(range.clone()).chunk_by(|a, b| a.scope() == b.scope() && a.size != 0 && b.size != 0);
        runs.filter(|run| run[0].size != 0)
            .filter_map(move |instructions| Some(Run { start: instructions[0].position?, instructions, count }))
    });
    let mut runs: Vec<_> = runs.collect();
    runs.par_sort_unstable_by_key(|run| run.start.scope);
    let runs = runs.chunk_by(|a, b| a.start.scope == b.start.scope).map(|it| (outermost(it[0].start), Item::Runs(it)));
    // As in llvm-profgen, a call from outside is looked up as address 1, where a discarded function may seem to be.
    let callers = calls.iter().filter_map(|(source, callee, count)| {
        stacks.at(*source).map(|it| (outermost(it), Item::Call(it, callee, *count)))
    });
    let callees = calls.iter().map(|(_, callee, count)| (callee, Item::Entry(*count)));
    let vtables = vtable_reads
        .iter()
        .filter_map(|read| stacks.at(read.instruction).map(|it| (outermost(it), Item::Vtable(it, read))));

    let frames = |position| {
        let mut frames = Vec::new();
        push_frames(&mut frames, stacks, position, binary.scheme);
        frames
    };
    by_function(runs.chain(callers).chain(callees).chain(vtables), |function, item| match item {
        Item::Runs(runs) => {
            let counted = || runs.iter().flat_map(|run| run.instructions.iter().map(|it| (it, run.count)));
            let total = counted().fold(0u64, |sum, (it, count)| sum.saturating_add(count.wrapping_mul(it.size.into())));
            let innermost = descend(function, &frames(runs[0].start), |_, it| it.add_total(total));
            for (position, count) in counted().filter_map(|(it, count)| Some((it.position?, count))) {
                match options.sum_instructions {
                    true => innermost.record(location(binary, position)).add(count),
                    false => count_line(innermost, binary, position, count),
                }
            }
        }
        Item::Call(at, callee, count) => {
            descend(function, &frames(at), |_, _| {}).record(location(binary, at)).add_target(callee, count)
        }
        Item::Vtable(at, read) => {
            descend(function, &frames(at), |_, _| {}).add_vtable(location(binary, at), &read.vtable, read.count)
        }
        Item::Entry(count) => function.add_head(count),
    })
}
