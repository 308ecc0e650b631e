//! An ordered map for the many small ones that a profile consists of. A `BTreeMap` of one entry takes room for eleven.

use std::collections::BTreeMap;
use std::ops::Bound;

use profgen_common::prefetch::prefetch;
use rayon::iter::Either;

/// Up to this many entries lie in a sorted list. Beyond it, inserting there would cost too much.
const MAX_LISTED: usize = if cfg!(test) { 8 } else { 256 };

/// A map that is sorted by key, and takes little room when it has few entries.
#[derive(Clone, Debug)]
pub struct SmallMap<Key, Value>(Storage<Key, Value>);

#[derive(Clone, Debug)]
enum Storage<Key, Value> {
    /// This has no spare room. Making room for an entry costs little more than moving those after it.
    List(Box<[(Key, Value)]>),
    #[expect(clippy::box_collection, reason = "the box keeps the map as small as the list")]
    Tree(Box<BTreeMap<Key, Value>>),
}

impl<Key, Value> Default for SmallMap<Key, Value> {
    fn default() -> Self {
        Self(Storage::List(Box::default()))
    }
}

fn search<Key: Ord, Value>(list: &[(Key, Value)], key: &Key) -> Result<usize, usize> {
    list.binary_search_by(|(listed, _)| listed.cmp(key))
}

/// Lets `change` add or remove entries.
fn resize<Entry, T>(list: &mut Box<[Entry]>, change: impl FnOnce(&mut Vec<Entry>) -> T) -> T {
    let mut entries = std::mem::take(list).into_vec();
    let result = change(&mut entries);
    *list = entries.into_boxed_slice();
    result
}

impl<Key: Ord, Value> SmallMap<Key, Value> {
    /// The keys of `entries` must be sorted, with each once.
    #[doc(hidden)]
    pub fn from_sorted(entries: Box<[(Key, Value)]>) -> Self {
        debug_assert!(entries.is_sorted_by(|(one, _), (next, _)| one < next));
        Self(Storage::List(entries))
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        match &self.0 {
            Storage::List(list) => list.len(),
            Storage::Tree(tree) => tree.len(),
        }
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The value of `key`.
    pub fn get(&self, key: &Key) -> Option<&Value> {
        match &self.0 {
            Storage::List(list) => search(list, key).ok().map(|index| &list[index].1),
            Storage::Tree(tree) => tree.get(key),
        }
    }

    /// The value of `key`, for changing it.
    pub fn get_mut(&mut self, key: &Key) -> Option<&mut Value> {
        match &mut self.0 {
            Storage::List(list) => search(list, key).ok().map(|index| &mut list[index].1),
            Storage::Tree(tree) => tree.get_mut(key),
        }
    }

    /// Takes out the value of `key`.
    pub fn remove(&mut self, key: &Key) -> Option<Value> {
        match &mut self.0 {
            Storage::List(list) => search(list, key).ok().map(|index| resize(list, |list| list.remove(index).1)),
            Storage::Tree(tree) => tree.remove(key),
        }
    }

    /// Removes the entries for which `keep` is false.
    pub fn retain(&mut self, mut keep: impl FnMut(&Key, &mut Value) -> bool) {
        match &mut self.0 {
            Storage::List(list) => resize(list, |list| list.retain_mut(|(key, value)| keep(key, value))),
            Storage::Tree(tree) => tree.retain(keep),
        }
    }

    /// The entries, in the order of their keys.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&Key, &Value)> + Clone {
        match &self.0 {
            Storage::List(list) => Either::Left(list.iter().map(|(key, value)| (key, value))),
            Storage::Tree(tree) => Either::Right(tree.iter()),
        }
    }

    /// The keys, in order.
    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &Key> + Clone {
        self.iter().map(|(key, _)| key)
    }

    /// The values, in the order of their keys.
    pub fn values(&self) -> impl DoubleEndedIterator<Item = &Value> + Clone {
        self.iter().map(|(_, value)| value)
    }

    /// The values, in the order of their keys, for changing them.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.iter_mut().map(|(_, value)| value)
    }

    /// The key's value, which starts as the default.
    #[doc(hidden)]
    #[inline]
    pub fn entry(&mut self, key: Key) -> &mut Value
    where
        Value: Default,
    {
        self.entry_or(key, Value::default)
    }

    /// The key's value, which `new` makes if there is none yet.
    #[doc(hidden)]
    #[inline]
    pub fn entry_or(&mut self, key: Key, new: impl FnOnce() -> Value) -> &mut Value {
        if let Storage::List(list) = &mut self.0
            && list.len() >= MAX_LISTED
        {
            self.0 = Storage::Tree(Box::new(std::mem::take(list).into_iter().collect()));
        }
        match &mut self.0 {
            Storage::List(list) => {
                let index = search(list, &key).unwrap_or_else(|index| {
                    resize(list, |list| {
                        list.reserve_exact(1);
                        list.insert(index, (key, new()));
                    });
                    index
                });
                &mut list[index].1
            }
            Storage::Tree(tree) => tree.entry(key).or_insert_with(new),
        }
    }

    /// The entry with the least key above `key`.
    #[doc(hidden)]
    pub fn first_above(&self, key: &Key) -> Option<(&Key, &Value)> {
        match &self.0 {
            Storage::List(list) => {
                list.get(list.partition_point(|(listed, _)| listed <= key)).map(|(key, value)| (key, value))
            }
            Storage::Tree(tree) => tree.range((Bound::Excluded(key), Bound::Unbounded)).next(),
        }
    }

    /// Starts to bring the first few entries into the cache.
    #[doc(hidden)]
    pub fn prefetch(&self) {
        if let Storage::List(list) = &self.0 {
            (0..list.len().min(8)).for_each(|index| prefetch(list, index));
        }
    }

    /// Calls `add` with each of `other`'s values and its counterpart here, which starts as the default.
    #[inline]
    pub(crate) fn add_each(&mut self, other: &Self, add: impl Fn(&mut Value, &Value))
    where
        Key: Clone,
        Value: Default,
    {
        if other.is_empty() {
            return;
        }
        let mut others = other.iter().peekable();
        // Two profiles of one function mostly have the same keys, so walk both maps together for as long as that holds.
        if self.len() <= other.len() * 8 {
            for (key, value) in self.iter_mut() {
                match others.peek() {
                    Some(&(other_key, theirs)) if other_key == key => add(value, theirs),
                    Some(&(other_key, _)) if other_key > key => continue,
                    _ => break,
                }
                others.next();
            }
        }
        // Cloning a name makes other threads wait, so that is done only for a new key.
        others.for_each(|(key, theirs)| match self.get_mut(key) {
            Some(ours) => add(ours, theirs),
            None => add(self.entry(key.clone()), theirs),
        });
    }

    pub(crate) fn into_entries(self) -> impl Iterator<Item = (Key, Value)> {
        match self.0 {
            Storage::List(list) => Either::Left(list.into_iter()),
            Storage::Tree(tree) => Either::Right(tree.into_iter()),
        }
    }

    fn iter_mut(&mut self) -> impl Iterator<Item = (&Key, &mut Value)> {
        match &mut self.0 {
            Storage::List(list) => Either::Left(list.iter_mut().map(|(key, value)| (&*key, value))),
            Storage::Tree(tree) => Either::Right(tree.iter_mut()),
        }
    }
}

impl<Key: Ord, Value: PartialEq> PartialEq for SmallMap<Key, Value> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl<Key: Ord, Value: Eq> Eq for SmallMap<Key, Value> {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn behaves_like_a_btree_map() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut small = SmallMap::<u8, u32>::default();
            let mut tree = BTreeMap::new();
            let keys = rng.u8(1..20);
            for _ in 0..60 {
                let key = rng.u8(..keys);
                match rng.u8(..12) {
                    0 | 1 => assert_eq!(small.remove(&key), tree.remove(&key)),
                    2 | 3 => assert_eq!(small.get_mut(&key), tree.get_mut(&key)),
                    4 => {
                        small.retain(|&kept, _| kept % 7 != key);
                        tree.retain(|&kept, _| kept % 7 != key);
                    }
                    5 => {
                        let mut other = SmallMap::default();
                        (0..key).for_each(|_| *other.entry(rng.u8(..keys)) += 3);
                        small.add_each(&other, |ours, theirs| *ours += theirs);
                        other.iter().for_each(|(&key, theirs)| *tree.entry(key).or_default() += theirs);
                    }
                    _ => {
                        *small.entry(key) += 1;
                        *tree.entry(key).or_default() += 1;
                    }
                }
                assert!(small.iter().eq(&tree) && small.len() == tree.len() && small.get(&key) == tree.get(&key));
                assert_eq!(small.first_above(&key), tree.range(key + 1..).next());
            }
        }
    }

    #[test]
    fn is_no_larger_than_a_list() {
        assert_eq!(size_of::<SmallMap<u64, u64>>(), size_of::<Box<[u64]>>());
    }
}
