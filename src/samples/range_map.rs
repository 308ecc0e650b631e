//! Mappings by ranges that do not overlap. A copy costs nothing, and a change to it leaves the original as it was.

use std::ops::Bound::{Excluded, Unbounded};
use std::ops::Range;
use std::sync::Arc;

use rpds::RedBlackTreeMapSync;

use super::mapping::Mapping;

/// A mapping, or a part that later mappings have left of it.
#[derive(Clone, Debug)]
pub(crate) struct Piece<Key = u64> {
    pub range: Range<Key>,
    pub mapping: Arc<Mapping>,
    /// Whether something else has taken the place of what lay below it.
    pub is_cut_below: bool,
    pub is_cut_above: bool,
}

impl<Key> Piece<Key> {
    pub(super) fn new(range: Range<Key>, mapping: &Arc<Mapping>) -> Self {
        Self { range, mapping: mapping.clone(), is_cut_below: false, is_cut_above: false }
    }
}

/// Each piece is kept under the start of its range.
#[derive(Clone, Debug)]
pub(crate) struct RangeMap<Key: Ord = u64>(RedBlackTreeMapSync<Key, Piece<Key>>);

impl<Key: Ord> Default for RangeMap<Key> {
    fn default() -> Self {
        Self(RedBlackTreeMapSync::new_sync())
    }
}

impl<Key: Copy + Ord> RangeMap<Key> {
    pub fn len(&self) -> usize {
        self.0.size()
    }

    /// The last piece that starts at or below `key`, and the first that starts above it.
    pub fn around(&self, key: Key) -> [Option<&Piece<Key>>; 2] {
        [self.last_up_to(key), self.starting_above(key).next()]
    }

    fn last_up_to(&self, key: Key) -> Option<&Piece<Key>> {
        self.0.range(..=key).next_back().map(|(_, piece)| piece)
    }

    fn starting_above(&self, key: Key) -> impl Iterator<Item = &Piece<Key>> {
        self.0.range((Excluded(key), Unbounded)).map(|(_, piece)| piece)
    }

    pub fn at(&self, key: Key) -> Option<&Piece<Key>> {
        self.last_up_to(key).filter(|piece| key < piece.range.end)
    }

    /// The pieces that end above `key`, in ascending order.
    pub fn upwards_from(&self, key: Key) -> impl Iterator<Item = &Piece<Key>> {
        self.at(key).into_iter().chain(self.starting_above(key))
    }

    pub(super) fn overlapping(&self, range: Range<Key>) -> impl Iterator<Item = &Piece<Key>> {
        self.upwards_from(range.start).take_while(move |piece| piece.range.start < range.end)
    }

    /// Adds `piece`, in place of whatever lay in its range.
    pub(super) fn insert(&mut self, piece: Piece<Key>) {
        if !piece.range.is_empty() {
            self.clear(piece.range.clone());
            self.0.insert_mut(piece.range.start, piece);
        }
    }

    /// Empties `range`, and says whether anything was there. A piece that reaches out of it keeps those parts.
    pub(super) fn clear(&mut self, range: Range<Key>) -> bool {
        if range.is_empty() {
            return false;
        }
        let overlapping: Vec<_> = self.overlapping(range.clone()).cloned().collect();
        for old in &overlapping {
            self.0.remove_mut(&old.range.start);
            let head = Piece { range: old.range.start..range.start, is_cut_above: true, ..old.clone() };
            let tail = Piece { range: range.end..old.range.end, is_cut_below: true, ..old.clone() };
            for part in [head, tail].into_iter().filter(|part| !part.range.is_empty()) {
                self.0.insert_mut(part.range.start, part);
            }
        }
        !overlapping.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_copy_agrees_with_a_table_of_all_keys() {
        const KEYS: u64 = 200;
        let mut random = fastrand::Rng::with_seed(1);
        let mut copies = vec![(RangeMap::default(), vec![None; KEYS as usize])];
        for number in 0..500 {
            let (mut map, mut table) = copies[random.usize(copies.len().saturating_sub(3)..copies.len())].clone();
            let start = random.u64(..KEYS);
            let range = start..KEYS.min(start + random.u64(..20));
            let slots = &mut table[range.start as usize..range.end as usize];
            if number % 4 == 0 {
                assert_eq!(map.clear(range), slots.iter().any(Option::is_some));
                slots.fill(None);
            } else {
                map.insert(Piece::new(range, &Mapping::numbered(number)));
                slots.fill(Some(number));
            }
            copies.push((map, table));
        }
        for (map, table) in copies {
            let found: Vec<_> = (0..KEYS).map(|key| map.at(key).map(|piece| piece.mapping.number)).collect();
            assert_eq!(found, table);
            assert_eq!(map.upwards_from(0).count(), map.len());
        }
    }
}
