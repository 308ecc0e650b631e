//! Mappings by ranges that do not overlap. A copy costs nothing, and a change to it leaves the original as it was.
//!
//! It is a treap whose nodes are shared between the copies. A change copies only the nodes on its way from the root, so
//! every operation takes logarithmic time, however many copies there are and in whatever order the ranges come.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::Arc;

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

#[derive(Clone, Debug)]
struct Node<Key> {
    piece: Piece<Key>,
    /// This is drawn at random and is no less than the children's, which keeps the tree shallow.
    priority: u32,
    /// How many pieces there are in this subtree.
    count: u32,
    lower: RangeMap<Key>,
    upper: RangeMap<Key>,
}

impl<Key> Node<Key> {
    fn recount(&mut self) {
        self.count = (1 + self.lower.len() + self.upper.len()) as u32;
    }
}

#[derive(Clone, Debug)]
pub(crate) struct RangeMap<Key = u64>(Option<Arc<Node<Key>>>);

impl<Key> Default for RangeMap<Key> {
    fn default() -> Self {
        Self(None)
    }
}

impl<Key> RangeMap<Key> {
    pub fn len(&self) -> usize {
        self.0.as_ref().map_or(0, |root| root.count as usize)
    }
}

impl<Key: Copy + Ord> RangeMap<Key> {
    /// The last piece that starts at or below `key`, and the first that starts above it.
    #[inline]
    pub fn around(&self, key: Key) -> [Option<&Piece<Key>>; 2] {
        let mut below = None;
        let mut above = None;
        let mut tree = self;
        while let Some(node) = &tree.0 {
            if node.piece.range.start <= key {
                below = Some(&node.piece);
                tree = &node.upper;
            } else {
                above = Some(&node.piece);
                tree = &node.lower;
            }
        }
        [below, above]
    }

    #[inline]
    pub fn at(&self, key: Key) -> Option<&Piece<Key>> {
        let [below, _] = self.around(key);
        below.filter(|piece| key < piece.range.end)
    }

    /// The pieces that end above `key`, in ascending order.
    pub fn upwards_from(&self, key: Key) -> impl Iterator<Item = &Piece<Key>> {
        let first_above = |key| self.around(key)[1];
        std::iter::successors(self.at(key).or_else(|| first_above(key)), move |piece| first_above(piece.range.start))
    }

    pub(super) fn overlapping(&self, range: Range<Key>) -> impl Iterator<Item = &Piece<Key>> {
        self.upwards_from(range.start).take_while(move |piece| piece.range.start < range.end)
    }

    /// Adds `piece`, in place of whatever lay in its range.
    pub(super) fn insert(&mut self, piece: Piece<Key>) {
        if !piece.range.is_empty() {
            self.clear(piece.range.clone());
            let (lower, upper) = std::mem::take(self).split(piece.range.start);
            *self = lower.join(Self::of(piece)).join(upper);
        }
    }

    /// Empties `range`, and says whether anything was there. A piece that reaches out of it keeps those parts.
    pub(super) fn clear(&mut self, range: Range<Key>) -> bool {
        if range.is_empty() || self.overlapping(range.clone()).next().is_none() {
            return false;
        }
        let across = |key| self.at(key).filter(|piece| piece.range.start < key).cloned();
        let head =
            across(range.start).map(|old| Piece { range: old.range.start..range.start, is_cut_above: true, ..old });
        let tail = across(range.end).map(|old| Piece { range: range.end..old.range.end, is_cut_below: true, ..old });

        let (lower, rest) = std::mem::take(self).split(head.as_ref().map_or(range.start, |head| head.range.start));
        let (_, upper) = rest.split(range.end);
        *self = [head, tail].into_iter().flatten().map(Self::of).fold(lower, Self::join).join(upper);
        true
    }

    fn of(piece: Piece<Key>) -> Self {
        let priority = RandomState::new().hash_one(()) as u32;
        Self(Some(Arc::new(Node { piece, priority, count: 1, lower: Self(None), upper: Self(None) })))
    }

    /// Parts the pieces that start below `key` from the others.
    fn split(self, key: Key) -> (Self, Self) {
        let Some(mut root) = self.0 else { return (Self(None), Self(None)) };
        let node = Arc::make_mut(&mut root);
        if node.piece.range.start < key {
            let (lower, upper) = std::mem::take(&mut node.upper).split(key);
            node.upper = lower;
            node.recount();
            (Self(Some(root)), upper)
        } else {
            let (lower, upper) = std::mem::take(&mut node.lower).split(key);
            node.lower = upper;
            node.recount();
            (lower, Self(Some(root)))
        }
    }

    /// All pieces of `upper` must lie above those of `self`.
    fn join(self, upper: Self) -> Self {
        match (self.0, upper.0) {
            (None, only) | (only, None) => Self(only),
            (Some(mut lower), Some(upper)) if lower.priority >= upper.priority => {
                let root = Arc::make_mut(&mut lower);
                root.upper = std::mem::take(&mut root.upper).join(Self(Some(upper)));
                root.recount();
                Self(Some(lower))
            }
            (lower, Some(mut upper)) => {
                let root = Arc::make_mut(&mut upper);
                root.lower = Self(lower).join(std::mem::take(&mut root.lower));
                root.recount();
                Self(Some(upper))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn depth(map: &RangeMap) -> usize {
        map.0.as_ref().map_or(0, |node| 1 + depth(&node.lower).max(depth(&node.upper)))
    }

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

    #[test]
    fn sorted_ranges_leave_the_tree_shallow() {
        let mapping = Mapping::numbered(0);
        let mut map = RangeMap::default();
        for start in (10_000..20_000).chain((0..10_000).rev()) {
            map.insert(Piece::new(start..start + 1, &mapping));
        }
        // A random tree of this size is about 35 deep.
        assert!(depth(&map) < 100);
    }
}
