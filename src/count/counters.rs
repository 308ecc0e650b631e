//! The result of counting. Counts wrap, as llvm-profgen's do.

use std::ops::Range;

use rayon::prelude::*;

use crate::base::Address;
use crate::base::parallel::{add_up, sort_by_key};
use crate::profile::{ContextTree, NodeId};

/// A run of instructions that executed without a taken branch. Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct AddressRange {
    pub first: Address,
    pub last: Address,
}

impl AddressRange {
    pub fn addresses(self) -> Range<Address> {
        self.first..self.last.plus(1)
    }
}

/// A taken branch. The source may be [`Address::EXTERNAL`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Edge {
    pub source: Address,
    pub target: Address,
}

/// The counters of one context.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Block {
    pub ranges: Vec<(AddressRange, u64)>,
    pub branches: Vec<(Edge, u64)>,
}

/// Sorted ranges that do not overlap, each with how often it ran. A count of 0 differs from no range.
pub(crate) type Coverage = Vec<(Range<Address>, u64)>;

impl Block {
    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty() && self.branches.is_empty()
    }

    pub fn append(&mut self, other: &mut Self) {
        self.ranges.append(&mut other.ranges);
        self.branches.append(&mut other.branches);
    }

    /// Sorts the entries, and adds up equal ones.
    pub fn normalize(&mut self) {
        add_up(&mut self.ranges);
        add_up(&mut self.branches);
    }

    /// The addresses that make their functions count as sampled.
    pub fn sampled_addresses(&self) -> impl Iterator<Item = Address> {
        let starts = self.ranges.iter().map(|(range, _)| range.first);
        starts.chain(self.branches.iter().flat_map(|(edge, _)| [edge.source, edge.target]))
    }

    /// Adds up overlapping ranges, after adding `zeros` with count 0:
    ///
    /// ```text
    /// 5  |--------|
    /// 2       |--------|      gives   |-5-|-7-|-2-|-0-|
    /// 0  |-----------------|
    /// ```
    pub fn coverage(&self, zeros: impl Iterator<Item = Range<Address>>) -> Coverage {
        let ranges =
            self.ranges.iter().map(|&(range, count)| (range.addresses(), count)).chain(zeros.map(|it| (it, 0)));
        let mut edges: Vec<_> =
            ranges.flat_map(|(it, count)| [(it.start, 1, count), (it.end, -1, count.wrapping_neg())]).collect();
        sort_by_key(&mut edges, |&(address, ..)| address);
        let (mut coverage, mut previous, mut open, mut sum) = (Vec::new(), Address(0), 0i64, 0u64);
        for (address, opened, change) in edges {
            if open > 0 && previous < address {
                coverage.push((previous..address, sum));
            }
            (previous, open, sum) = (address, open + opened, sum.wrapping_add(change));
        }
        coverage
    }
}

/// Sorts by key, and leaves each key once with its blocks joined and normalized.
pub(super) fn join_blocks<Key: Ord + Send>(blocks: &mut Vec<(Key, Block)>) {
    blocks.par_sort_unstable_by(|a, b| a.0.cmp(&b.0));
    blocks.par_chunk_by_mut(|a, b| a.0 == b.0).for_each(|alike| {
        if let [(_, first), others @ ..] = alike {
            first.ranges.reserve_exact(others.iter().map(|(_, it)| it.ranges.len()).sum());
            first.branches.reserve_exact(others.iter().map(|(_, it)| it.branches.len()).sum());
            others.iter_mut().for_each(|(_, other)| first.append(&mut std::mem::take(other)));
            first.normalize();
        }
    });
    blocks.dedup_by(|a, b| a.0 == b.0);
}

/// A context of source frames.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LineContext {
    /// The root stands for the empty context.
    pub node: NodeId,
    /// Its function was inlined into the frame before, in some of the samples at least.
    pub was_inlined: bool,
}

#[derive(Debug)]
pub(crate) enum Counters {
    Flat(Block),
    /// For a binary with probes: by the addresses of the calls, outermost first.
    ByCalls(Vec<(Vec<Address>, Block)>),
    /// For a binary without: by source frames. The tree holds no profiles yet.
    ByFrames(ContextTree, Vec<(LineContext, Block)>),
}

impl Counters {
    pub fn blocks(&self) -> Vec<&Block> {
        match self {
            Self::Flat(block) => vec![block],
            Self::ByCalls(contexts) => contexts.iter().map(|(_, block)| block).collect(),
            Self::ByFrames(_, contexts) => contexts.iter().map(|(_, block)| block).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.blocks().into_iter().all(Block::is_empty)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::testing::for_seeds;

    #[test]
    fn coverage_is_the_sum_of_the_ranges_over_each_address() {
        for_seeds(200, |rng| {
            let mut range = || {
                let first = rng.u64(..30);
                (AddressRange { first: Address(first), last: Address(first + rng.u64(..8)) }, rng.u64(..3))
            };
            let block = Block { ranges: std::iter::repeat_with(&mut range).take(6).collect(), branches: Vec::new() };
            let coverage = block.coverage(std::iter::empty());
            for address in (0..40).map(Address) {
                let over = block.ranges.iter().filter(|(range, _)| range.addresses().contains(&address));
                let found: Vec<_> =
                    coverage.iter().filter(|(range, _)| range.contains(&address)).map(|it| it.1).collect();
                assert_eq!(found, Vec::from_iter(over.map(|it| it.1).reduce(|a, b| a + b)));
            }
        });
    }
}
