//! Counts of ranges and of branches, which is what profiles are made from. Counts saturate.

use std::ops::Range;

use rayon::prelude::*;

use crate::base::Address;
use crate::base::parallel::{add_up, sort_by_key};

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

/// A branch into the binary's code. Its source may be [`Address::EXTERNAL`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TakenBranch {
    pub source: Address,
    pub target: Address,
}

/// The counts of one calling context, or of all together.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct RangesAndBranches {
    pub ranges: Vec<(AddressRange, u64)>,
    pub branches: Vec<(TakenBranch, u64)>,
}

/// Sorted ranges that do not overlap, each with how often it ran. A count of 0 differs from no range.
pub(super) type Coverage = Vec<(Range<Address>, u64)>;

/// A place where a range starts or ends.
struct Boundary {
    address: Address,
    /// This is 1 at a start, and -1 at an end.
    opened: i64,
    count: u64,
}

impl RangesAndBranches {
    pub(super) fn is_empty(&self) -> bool {
        self.ranges.is_empty() && self.branches.is_empty()
    }

    pub(super) fn append(&mut self, mut other: Self) {
        self.ranges.append(&mut other.ranges);
        self.branches.append(&mut other.branches);
    }

    /// Sorts the entries, and adds up equal ones.
    pub(super) fn normalize(&mut self) {
        add_up(&mut self.ranges);
        add_up(&mut self.branches);
    }

    /// The addresses that make their functions count as sampled.
    pub(super) fn sampled_addresses(&self) -> impl ParallelIterator<Item = Address> {
        let starts = self.ranges.par_iter().with_min_len(1000).map(|(range, _)| range.first);
        starts.chain(
            self.branches.par_iter().with_min_len(1000).flat_map_iter(|(branch, _)| [branch.source, branch.target]),
        )
    }

    /// Splits the ranges wherever one starts or ends, and gives each piece the sum of the ranges that cover it.
    ///
    /// `zeros` are more ranges, with the count 0. They mark code that is known not to have run otherwise:
    ///
    /// ```text
    /// addresses   10     20     30     40     50
    /// ran 5 times [-------------)
    /// ran 2 times        [-------------)
    /// zeros       [---------------------------)
    ///
    /// coverage    [--5---[--7---[--2---[--0---)
    /// ```
    pub(super) fn coverage(&self, zeros: impl Iterator<Item = Range<Address>>) -> Coverage {
        let counted = self.ranges.iter().map(|&(range, count)| (range.addresses(), count));
        let boundaries_of = |(range, count): (Range<Address>, u64)| {
            let start = Boundary { address: range.start, opened: 1, count };
            let end = Boundary { address: range.end, opened: -1, count };
            [start, end]
        };
        let mut boundaries: Vec<_> = counted.chain(zeros.map(|range| (range, 0))).flat_map(boundaries_of).collect();
        sort_by_key(&mut boundaries, |boundary| boundary.address);

        let mut coverage = Vec::with_capacity(boundaries.len() / 2);
        let mut piece_start = Address(0);
        let mut open_ranges = 0;
        let mut count = 0i128;
        for boundary in boundaries {
            if open_ranges > 0 && piece_start < boundary.address {
                coverage.push((piece_start..boundary.address, u64::try_from(count).unwrap_or(u64::MAX)));
            }
            piece_start = boundary.address;
            open_ranges += boundary.opened;
            count += i128::from(boundary.opened) * i128::from(boundary.count);
        }
        coverage
    }
}

/// Sorts by context, and leaves each context once with its counts joined and normalized.
pub(super) fn join_equal_contexts<Context: Ord + Send>(contexts: &mut Vec<(Context, RangesAndBranches)>) {
    contexts.par_sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
    contexts.par_chunk_by_mut(|(one, _), (next, _)| one == next).for_each(|equal| {
        let [(_, joined), others @ ..] = equal else { return };
        joined.ranges.reserve_exact(others.iter().map(|(_, other)| other.ranges.len()).sum());
        joined.branches.reserve_exact(others.iter().map(|(_, other)| other.branches.len()).sum());
        for (_, other) in others {
            joined.append(std::mem::take(other));
        }
        joined.normalize();
    });
    contexts.dedup_by(|(one, _), (kept, _)| one == kept);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::testing::for_seeds;

    fn range(first: u64, last: u64) -> AddressRange {
        AddressRange { first: Address(first), last: Address(last) }
    }

    #[test]
    fn the_example_is_split_into_four_pieces() {
        let counts = RangesAndBranches { ranges: vec![(range(10, 29), 5), (range(20, 39), 2)], branches: Vec::new() };
        let coverage = counts.coverage(std::iter::once(Address(10)..Address(50)));
        let pieces: Vec<_> = coverage.iter().map(|(piece, count)| (piece.start.0..piece.end.0, *count)).collect();
        assert_eq!(pieces, [(10..20, 5), (20..30, 7), (30..40, 2), (40..50, 0)]);
    }

    #[test]
    fn coverage_is_the_sum_of_the_ranges_over_each_address() {
        for_seeds(200, |rng| {
            let mut counts = RangesAndBranches::default();
            for _ in 0..6 {
                let first = rng.u64(..30);
                counts.ranges.push((range(first, first + rng.u64(..8)), rng.u64(..3)));
            }
            let coverage = counts.coverage(std::iter::empty());
            for address in (0..40).map(Address) {
                let covering = counts.ranges.iter().filter(|(range, _)| range.addresses().contains(&address));
                let expected = covering.map(|&(_, count)| count).reduce(|sum, count| sum + count);
                let pieces = coverage.iter().filter(|(piece, _)| piece.contains(&address));
                assert!(pieces.map(|&(_, count)| count).eq(expected));
            }
        });
    }
}
