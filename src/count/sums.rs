//! Lists of counts that are kept sorted, so that the threads' lists can be merged.

use crate::base::Buckets;
use crate::base::parallel::add_neighbours;

/// A key that orders as one number does, which takes no branch for each of its fields.
pub(super) trait Ranked: Copy + Eq {
    fn rank(self) -> u128;
}

/// The entries are sorted, with each key once. Counts saturate.
pub(super) struct Sums<Key>(pub Vec<(Key, u64)>);

impl<Key> Default for Sums<Key> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<Key: Ranked> Sums<Key> {
    pub fn new(mut entries: Vec<(Key, u64)>) -> Self {
        entries.sort_unstable_by_key(|(key, _)| key.rank());
        add_neighbours(&mut entries);
        Self(entries)
    }

    /// A function that gives the index of a key that is in the list.
    pub fn indexer(&self) -> impl Fn(Key) -> u32
    where
        Key: Sync,
    {
        let high_bits = |key: Key| (key.rank() >> 64) as u64;
        let buckets = Buckets::of_sorted(&self.0, |&(key, _)| high_bits(key));
        move |key| {
            let bucket = buckets.around(high_bits(key));
            (bucket.start + self.0[bucket].partition_point(|(listed, _)| listed.rank() < key.rank())) as u32
        }
    }

    pub fn plus(self, other: Self) -> Self {
        if self.0.is_empty() {
            return other;
        }
        if other.0.is_empty() {
            return self;
        }
        let mut left = &self.0[..];
        let mut right = &other.0[..];
        let mut sums = Vec::with_capacity(left.len() + right.len());
        // Which list is ahead cannot be predicted, so arithmetic stands in for branches. Equal keys are both taken.
        while let ([(left_key, left_count), ..], [(right_key, right_count), ..]) = (left, right) {
            let takes_left = left_key.rank() <= right_key.rank();
            let takes_right = right_key.rank() <= left_key.rank();
            let count = (left_count * u64::from(takes_left)).saturating_add(right_count * u64::from(takes_right));
            sums.push((if takes_left { *left_key } else { *right_key }, count));
            left = &left[takes_left.into()..];
            right = &right[takes_right.into()..];
        }
        sums.extend(left.iter().chain(right));
        Self(sums)
    }
}
