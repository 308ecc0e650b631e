//! A sorted list in which an address is found in about constant time. A binary search of a large list would miss the
//! cache at most of its steps, and then time grows faster than the program.

use std::ops::{Deref, Range};

use rayon::prelude::*;

use super::address::Address;

/// How many items share a bucket if they are spread evenly.
const BUCKET_ITEMS: usize = 4;
const BUCKETS_PER_TASK: usize = if cfg!(test) { 4 } else { 4096 };

/// Something that lies at an address.
pub(crate) trait Addressed: Sync {
    fn address(&self) -> Address;
}

/// Says which few items of a sorted list can have a key, such as an address.
#[derive(Debug, Default)]
pub(crate) struct Buckets {
    /// Buckets of `1 << shift` keys start at `lowest`. The first and the last are open-ended.
    lowest: u64,
    shift: u32,
    /// The index at which each bucket but the first starts.
    borders: Vec<usize>,
    items: usize,
}

impl Buckets {
    pub fn of_sorted<Item: Sync>(items: &[Item], key: impl Fn(&Item) -> u64 + Sync) -> Self {
        // A few items far from the rest must not make the buckets wide.
        let bulk = &items[items.len() / 64..items.len() - items.len() / 64];
        let lowest = bulk.first().map_or(0, &key);
        let highest = bulk.last().map_or(0, &key);
        let width = (highest - lowest) / (items.len() / BUCKET_ITEMS).max(1) as u64;
        let shift = width.checked_ilog2().map_or(0, |log| (log + 1).min(63));
        let end_of = |bucket: usize| lowest + ((bucket as u64 + 1) << shift);
        let mut borders = vec![0; ((highest - lowest) >> shift) as usize];
        borders.par_chunks_mut(BUCKETS_PER_TASK).enumerate().for_each(|(task, borders)| {
            let first_bucket = task * BUCKETS_PER_TASK;
            let mut below = items.partition_point(|item| key(item) < end_of(first_bucket));
            for (bucket, border) in (first_bucket..).zip(borders) {
                below += items[below..].iter().take_while(|item| key(item) < end_of(bucket)).count();
                *border = below;
            }
        });
        Self { lowest, shift, borders, items: items.len() }
    }

    /// The indexes of the bucket for `key`. The items before it have lesser keys, and those after it greater ones.
    #[inline]
    pub fn around(&self, key: u64) -> Range<usize> {
        let bucket = (key.saturating_sub(self.lowest) >> self.shift).min(self.borders.len() as u64) as usize;
        let start = if bucket == 0 { 0 } else { self.borders[bucket - 1] };
        start..self.borders.get(bucket).copied().unwrap_or(self.items)
    }
}

#[derive(Debug)]
pub(crate) struct ByAddress<Item> {
    items: Vec<Item>,
    buckets: Buckets,
}

impl<Item> Default for ByAddress<Item> {
    fn default() -> Self {
        Self { items: Vec::new(), buckets: Buckets::default() }
    }
}

impl<Item: Addressed> ByAddress<Item> {
    pub fn from_sorted(items: Vec<Item>) -> Self {
        Self { buckets: Buckets::of_sorted(&items, |item| item.address().0), items }
    }

    /// The number of items below `address`.
    #[inline]
    fn below(&self, address: Address) -> usize {
        let bucket = self.buckets.around(address.0);
        bucket.start + self.items[bucket].partition_point(|item| item.address() < address)
    }

    /// The first item at exactly `address`.
    #[inline]
    pub fn at(&self, address: Address) -> Option<&Item> {
        self.starting_at(address).first().filter(|item| item.address() == address)
    }

    /// The item at `address`, or else the last one below.
    #[inline]
    pub fn at_or_below(&self, address: Address) -> Option<&Item> {
        let (below, rest) = self.items.split_at(self.below(address));
        rest.first().filter(|item| item.address() == address).or(below.last())
    }

    #[inline]
    pub fn within(&self, range: Range<Address>) -> impl Iterator<Item = &Item> {
        self.starting_at(range.start).iter().take_while(move |item| item.address() < range.end)
    }

    /// The items at `address` and above.
    #[inline]
    pub fn starting_at(&self, address: Address) -> &[Item] {
        &self.items[self.below(address)..]
    }
}

impl<Item> Deref for ByAddress<Item> {
    type Target = [Item];

    fn deref(&self) -> &[Item] {
        &self.items
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::testing::for_seeds;

    impl Addressed for Address {
        fn address(&self) -> Address {
            *self
        }
    }

    #[test]
    fn finds_what_a_scan_finds() {
        for_seeds(300, |rng| {
            let base = rng.u64(..) >> rng.u32(..64);
            let spread = u64::MAX >> rng.u32(..64);
            let count = rng.usize(..200);
            let mut address = || match rng.u8(..40) {
                0 => Address(0),
                1 => Address(u64::MAX),
                _ => Address(base).plus(rng.u64(..=spread)),
            };
            let mut items: Vec<_> = std::iter::repeat_with(&mut address).take(count).collect();
            items.sort_unstable();
            let list = ByAddress::from_sorted(items.clone());
            for wanted in items.iter().flat_map(|&item| [item, item.plus(1)]).chain([address()]) {
                let range = wanted..wanted.plus(spread / 16);
                assert_eq!(list.at(wanted), items.iter().find(|&&item| item == wanted));
                assert_eq!(list.at_or_below(wanted), items.iter().rfind(|&&item| item <= wanted));
                assert!(list.within(range.clone()).eq(items.iter().filter(|item| range.contains(item))));
            }
        });
    }
}
