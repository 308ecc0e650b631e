//! Counts of ranges or branches, sorted so that the threads' lists can be merged.

use crate::base::parallel::add_neighbours;
use crate::base::table::Key;
use crate::base::trie::PathId;
use crate::binary::CodeOffset;

/// The two ends of a range or of a branch, under some callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Ends {
    pub callers: PathId,
    pub from: CodeOffset,
    pub to: CodeOffset,
}

impl Ends {
    /// Orders by the fields in turn, without a branch for each.
    #[inline(always)]
    fn rank(self) -> u128 {
        (self.callers.index() as u128) << 64 | u128::from(self.from.bits() << 32 | self.to.bits())
    }
}

/// Sorted, with each key once. Counts wrap.
#[derive(Default)]
pub(super) struct Sums(Vec<(Ends, u64)>);

impl Sums {
    pub fn new(mut entries: Vec<(Ends, u64)>) -> Self {
        entries.sort_unstable_by_key(|(ends, _)| ends.rank());
        add_neighbours(&mut entries);
        Self(entries)
    }

    pub fn entries(&self) -> &[(Ends, u64)] {
        &self.0
    }

    pub fn under(&self, callers: PathId) -> &[(Ends, u64)] {
        let rest = &self.0[self.0.partition_point(|(ends, _)| ends.callers < callers)..];
        &rest[..rest.iter().take_while(|(ends, _)| ends.callers == callers).count()]
    }

    pub fn plus(self, other: Self) -> Self {
        let (mut left, mut right) = (self.entries(), other.entries());
        if left.is_empty() || right.is_empty() {
            return if left.is_empty() { other } else { self };
        }
        let mut sums = Vec::with_capacity(left.len() + right.len());
        while let ([(one, one_count), ..], [(other, other_count), ..]) = (left, right) {
            let (takes_one, takes_other) = (one.rank() <= other.rank(), other.rank() <= one.rank());
            let count = (one_count * u64::from(takes_one)).wrapping_add(other_count * u64::from(takes_other));
            sums.push((if takes_one { *one } else { *other }, count));
            (left, right) = (&left[takes_one.into()..], &right[takes_other.into()..]);
        }
        sums.extend(left.iter().chain(right));
        Self(sums)
    }
}
