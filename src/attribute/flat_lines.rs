//! A flat profile by source lines: the usual AutoFDO profile.

use profgen_profile::FunctionProfile;
use rayon::prelude::*;

use super::AttributeOptions;
use super::callees::Callee;
use super::flat::{build_functions, descend};
use super::frames::{line_location, push_line_frames};
use super::ranges::{Coverage, RangesAndBranches};
use super::records::{count_line, count_lines_with_copies};
use crate::base::{Address, Name, Result};
use crate::binary::{Binary, DiscriminatorScheme, InlineStacks, Located, Position};
use crate::profile_tools::FrameRef;

/// An instruction that read a vtable, and how often.
pub(crate) struct VtableRead {
    pub instruction: Address,
    pub vtable: Name,
    pub count: u64,
}

/// Neighbouring instructions of one scope that ran equally often.
struct Piece<'a> {
    start: Position,
    instructions: &'a [Located],
    count: u64,
}

/// A branch to the start of a function.
struct Call {
    source: Address,
    callee: Callee,
    count: u64,
}

/// Something that counts towards one top-level function.
enum Credit<'a> {
    /// All pieces of one scope within it.
    Code(&'a [Piece<'a>]),
    CallFrom(Position, &'a Call),
    VtableRead(Position, &'a VtableRead),
    /// It was called this often.
    Entries(u64),
}

/// Finds the source positions that [`attribute`] needs.
pub(super) fn symbolize(
    binary: &Binary,
    counts: &RangesAndBranches,
    coverage: &Coverage,
    vtable_reads: &[VtableRead],
) -> Result<InlineStacks> {
    let ranges = coverage.iter().map(|(range, _)| range.clone());
    let sources = counts.branches.iter().map(|(branch, _)| branch.source);
    let points = sources.chain(vtable_reads.iter().map(|read| read.instruction));
    binary.inline_stacks(ranges.collect(), points.collect())
}

pub(super) fn attribute(
    binary: &Binary,
    stacks: &InlineStacks,
    counts: &RangesAndBranches,
    coverage: &Coverage,
    vtable_reads: &[VtableRead],
    options: AttributeOptions,
) -> Vec<(Name, FunctionProfile)> {
    let calls = calls_among(binary, counts, options);
    let pieces = pieces_by_scope(stacks, coverage);
    let top_level_at = |position| {
        let outermost = stacks.outwards(position).last().unwrap_or(position);
        &stacks[outermost.scope].name
    };

    let scopes = pieces.chunk_by(|one, next| one.start.scope == next.start.scope);
    let code = scopes.map(|pieces| (top_level_at(pieces[0].start), Credit::Code(pieces)));
    let may_have_line = |call: &&Call| call.source != Address::EXTERNAL || !options.outside_calls_have_no_line;
    let callers = calls.iter().filter(may_have_line).filter_map(|call| {
        let position = stacks.at(call.source)?;
        Some((top_level_at(position), Credit::CallFrom(position, call)))
    });
    let callees = calls
        .iter()
        .filter(|call| call.callee.is_in_binary)
        .map(|call| (&call.callee.name, Credit::Entries(call.count)));
    let vtables = vtable_reads.iter().filter_map(|read| {
        let position = stacks.at(read.instruction)?;
        Some((top_level_at(position), Credit::VtableRead(position, read)))
    });

    let builder = Builder { binary, stacks, options };
    build_functions(code.chain(callers).chain(callees).chain(vtables), |function, credit| builder.add(function, credit))
}

fn calls_among(binary: &Binary, counts: &RangesAndBranches, options: AttributeOptions) -> Vec<Call> {
    let calls = counts.branches.par_iter().filter_map(|&(branch, count)| {
        Some(Call {
            source: branch.source,
            callee: Callee::by_lines(binary, branch.target, options.names_imports)?,
            count,
        })
    });
    calls.collect()
}

/// Cuts the coverage wherever the scope changes, and sorts the pieces by scope.
fn pieces_by_scope<'a>(stacks: &'a InlineStacks, coverage: &Coverage) -> Vec<Piece<'a>> {
    let is_instruction = |located: &Located| located.size != 0;
    let continues =
        move |one: &Located, next: &Located| one.scope() == next.scope() && is_instruction(one) && is_instruction(next);
    let pieces = coverage.par_iter().flat_map_iter(|&(ref range, count)| {
        let stretches = stacks.slice(range.clone()).chunk_by(continues).filter(move |all| is_instruction(&all[0]));
        stretches.filter_map(move |instructions| Some(Piece { start: instructions[0].position?, instructions, count }))
    });
    let mut pieces: Vec<_> = pieces.collect();
    pieces.par_sort_unstable_by_key(|piece| piece.start.scope);
    pieces
}

struct Builder<'a> {
    binary: &'a Binary,
    stacks: &'a InlineStacks,
    options: AttributeOptions,
}

impl<'a> Builder<'a> {
    fn add(&self, top_level: &mut FunctionProfile, credit: Credit) {
        match credit {
            Credit::Code(pieces) => self.add_code(top_level, pieces),
            Credit::CallFrom(position, call) => {
                let caller = descend(top_level, &self.frames(position), |_, _| {});
                caller.record(line_location(self.binary, position)).add_target(&call.callee.name, call.count);
            }
            Credit::VtableRead(position, read) => {
                let reader = descend(top_level, &self.frames(position), |_, _| {});
                reader.add_vtable(line_location(self.binary, position), &read.vtable, read.count);
            }
            Credit::Entries(count) => top_level.add_head(count),
        }
    }

    /// As in llvm-profgen, a total counts each instruction once for each of its bytes.
    fn add_code(&self, top_level: &mut FunctionProfile, pieces: &[Piece]) {
        let mut total = 0u64;
        for piece in pieces {
            for instruction in piece.instructions {
                total = total.saturating_add(piece.count.saturating_mul(instruction.size.into()));
            }
        }
        let innermost = descend(top_level, &self.frames(pieces[0].start), |_, profile| profile.add_total(total));
        if self.binary.scheme == DiscriminatorScheme::Hierarchical && !self.options.count_single_instructions {
            let counted = pieces.iter().flat_map(|piece| {
                piece.instructions.iter().filter_map(|instruction| Some((instruction.position?, piece.count)))
            });
            return count_lines_with_copies(innermost, self.binary, counted);
        }
        for piece in pieces {
            for position in piece.instructions.iter().filter_map(|instruction| instruction.position) {
                if self.options.count_single_instructions {
                    innermost.record(line_location(self.binary, position)).add(piece.count);
                } else {
                    count_line(innermost, self.binary, position, piece.count);
                }
            }
        }
    }

    fn frames(&self, position: Position) -> Vec<FrameRef<'a>> {
        let mut frames = Vec::new();
        push_line_frames(&mut frames, self.binary, self.stacks, position);
        frames
    }
}
