//! Ranges and branches from samples that have an address and no branches.
//!
//! A sample shows that its whole basic block ran, and a long block draws more samples per execution than a short
//! one. So each block is taken to have run in proportion to its samples per instruction.

use std::ops::Range;

use rayon::prelude::*;

use crate::attribute::ranges::{AddressRange, RangesAndBranches, TakenBranch};
use crate::base::Address;
use crate::binary::{Binary, Code, CodeOffset, Flow, FunctionId};

/// The count of a block with one sample per instruction. It is large enough to keep the fractions.
const SCALE: u64 = 64;

/// Takes each sampled instruction for a range of its own.
pub(super) fn single_instructions(samples: &[(Address, u64)]) -> RangesAndBranches {
    let ranges = samples.iter().map(|&(address, count)| (AddressRange { first: address, last: address }, count));
    RangesAndBranches { ranges: ranges.collect(), branches: Vec::new() }
}

/// `samples` must be sorted.
pub(super) fn estimate_blocks(binary: &Binary, samples: &[(Address, u64)]) -> RangesAndBranches {
    let sampled = binary.functions.containing(samples.par_iter().map(|&(address, _)| address));
    let mut functions: Vec<_> = sampled.into_iter().map(|function| own_ranges(binary, function)).collect();
    functions.extend(undescribed_functions(binary, samples).into_iter().map(|range| vec![range]));
    let estimates: Vec<_> =
        functions.into_par_iter().map(|ranges| estimate_function(&binary.image.code, ranges, samples)).collect();
    let mut all = RangesAndBranches::default();
    for estimate in estimates {
        all.append(estimate);
    }
    all.normalize();
    all
}

/// The sampled functions that only the symbol table knows. A host can thus count with a binary that lacks debug
/// information.
fn undescribed_functions(binary: &Binary, samples: &[(Address, u64)]) -> Vec<Range<Address>> {
    let undescribed = samples.iter().filter(|&&(address, _)| binary.functions.function_at(address).is_none());
    let mut ranges: Vec<_> =
        undescribed.filter_map(|&(address, _)| binary.image.code.symbol_range_at(address)).collect();
    ranges.dedup();
    // A sample in the padding after a known function must not have that counted twice.
    ranges.retain(|range| {
        binary.functions.function_at(range.start).is_none()
            && binary.functions.starts_within(range.clone()).next().is_none()
    });
    ranges
}

fn estimate_function(code: &Code, ranges: Vec<Range<Address>>, samples: &[(Address, u64)]) -> RangesAndBranches {
    let parts: Vec<Vec<CodeOffset>> = ranges.into_iter().map(|range| code.within(range).collect()).collect();
    let jump_targets = jump_targets(code, &parts);
    let continues_block = |&instruction: &CodeOffset, next: &CodeOffset| {
        matches!(code.flow(instruction), Flow::Straight | Flow::Call) && jump_targets.binary_search(next).is_err()
    };

    let mut counts = RangesAndBranches::default();
    for block in parts.iter().flat_map(|instructions| instructions.chunk_by(continues_block)) {
        let range = AddressRange { first: code.address(block[0]), last: code.address(block[block.len() - 1]) };
        let hits = samples_within(samples, range);
        if hits == 0 {
            continue;
        }
        let count = hits.saturating_mul(SCALE).div_ceil(block.len() as u64);
        counts.ranges.push((range, count));
        counts.branches.extend(certain_branches(code, block).map(|branch| (branch, count)));
    }
    counts
}

/// The function's address ranges, but for those that another function has claimed.
fn own_ranges(binary: &Binary, function: FunctionId) -> Vec<Range<Address>> {
    let mut ranges = binary.functions[function].ranges.clone();
    ranges.retain(|range| binary.functions.function_at(range.start) == Some(function));
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by_key(|range| range.start);
    ranges
}

/// Where the function's direct jumps lead, sorted.
fn jump_targets(code: &Code, parts: &[Vec<CodeOffset>]) -> Vec<CodeOffset> {
    let mut targets = Vec::new();
    for &instruction in parts.iter().flatten() {
        if matches!(code.flow(instruction), Flow::Jump | Flow::ConditionalJump)
            && let Some(target) = code.static_target(instruction)
        {
            targets.push(code.locate(target));
        }
    }
    targets.sort_unstable();
    targets
}

fn samples_within(samples: &[(Address, u64)], range: AddressRange) -> u64 {
    let start = samples.partition_point(|&(address, _)| address < range.first);
    let end = samples.partition_point(|&(address, _)| address <= range.last);
    samples[start..end].iter().map(|&(_, count)| count).fold(0, u64::saturating_add)
}

/// The direct calls and jumps within the binary that a block takes each time that it runs.
fn certain_branches(code: &Code, block: &[CodeOffset]) -> impl Iterator<Item = TakenBranch> {
    let always_taken = block.iter().filter(|&&instruction| matches!(code.flow(instruction), Flow::Call | Flow::Jump));
    always_taken.filter_map(|&instruction| {
        let target = code.static_target(instruction)?;
        let is_inside = !code.locate(target).is_external();
        is_inside.then(|| TakenBranch { source: code.address(instruction), target })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::count::testing::Fixture;

    #[test]
    fn a_block_shares_its_samples_among_its_instructions() {
        // `mix` is one basic block, with two calls in it.
        let walk = Fixture::lines();
        let block = AddressRange { first: walk.start("mix"), last: walk.return_of("mix") };
        let instructions = walk.binary.image.code.within(block.addresses()).count() as u64;
        let counts = estimate_blocks(&walk.binary, &[(block.first, 2 * instructions), (block.last, instructions)]);

        assert_eq!(counts.ranges, [(block, 3 * SCALE)]);
        let calls = walk.calls("mix", "stir").into_iter();
        let expected = calls.map(|source| (TakenBranch { source, target: walk.start("stir") }, 3 * SCALE));
        assert_eq!(counts.branches, Vec::from_iter(expected));
    }
}
