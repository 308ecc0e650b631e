//! An ordered map for the many small ones that a profile consists of. A `BTreeMap` of one entry takes room for eleven.

use std::collections::BTreeMap;

use rayon::iter::Either::{self, Left, Right};

/// Up to this many entries lie in a sorted list. Beyond it, inserting there would cost too much.
const MAX_LISTED: usize = if cfg!(test) { 8 } else { 256 };

/// Has the methods of `BTreeMap` that profiles need.
#[derive(Clone, Debug)]
pub(crate) struct SmallMap<Key, Value>(Either<Vec<(Key, Value)>, Tree<Key, Value>>);

/// Boxed, so that the map is no larger than the list.
type Tree<Key, Value> = Box<BTreeMap<Key, Value>>;

impl<Key, Value> Default for SmallMap<Key, Value> {
    fn default() -> Self {
        Self(Left(Vec::new()))
    }
}

fn search<Key: Ord, Value>(list: &[(Key, Value)], key: &Key) -> Result<usize, usize> {
    list.binary_search_by(|(listed, _)| listed.cmp(key))
}

impl<Key: Ord, Value> SmallMap<Key, Value> {
    pub fn len(&self) -> usize {
        self.0.as_ref().either(Vec::len, |tree| tree.len())
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn get(&self, key: &Key) -> Option<&Value> {
        match &self.0 {
            Left(list) => search(list, key).ok().map(|index| &list[index].1),
            Right(tree) => tree.get(key),
        }
    }

    pub fn get_mut(&mut self, key: &Key) -> Option<&mut Value> {
        match &mut self.0 {
            Left(list) => search(list, key).ok().map(|index| &mut list[index].1),
            Right(tree) => tree.get_mut(key),
        }
    }

    /// Starts to bring the first few entries into the cache.
    pub fn prefetch(&self) {
        if let Left(list) = &self.0 {
            (0..list.len().min(8)).for_each(|index| super::prefetch(list, index));
        }
    }

    pub fn contains_key(&self, key: &Key) -> bool {
        self.get(key).is_some()
    }

    /// The key's value, which starts as the default.
    #[inline]
    pub fn entry(&mut self, key: Key) -> &mut Value
    where
        Value: Default,
    {
        if let Left(list) = &mut self.0
            && list.len() >= MAX_LISTED
        {
            self.0 = Right(Box::new(list.drain(..).collect()));
        }
        match &mut self.0 {
            Left(list) => {
                let index = search(list, &key).unwrap_or_else(|index| {
                    list.reserve_exact(usize::from(list.is_empty()));
                    list.insert(index, (key, Value::default()));
                    index
                });
                &mut list[index].1
            }
            Right(tree) => tree.entry(key).or_default(),
        }
    }

    /// Calls `add` with each of `other`'s values and its counterpart here, which starts as the default.
    #[inline]
    pub fn add_each(&mut self, other: &Self, add: impl Fn(&mut Value, &Value))
    where
        Key: Clone,
        Value: Default,
    {
        if other.is_empty() {
            return;
        }
        let mut others = other.iter().peekable();
        // Two profiles of one function mostly have the same keys, which are then met in step.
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
        if let Left(list) = &mut self.0
            && list.is_empty()
        {
            list.reserve_exact(other.len().min(MAX_LISTED));
        }
        others.for_each(|(key, theirs)| add(self.entry(key.clone()), theirs));
    }

    pub fn remove(&mut self, key: &Key) -> Option<Value> {
        match &mut self.0 {
            Left(list) => search(list, key).ok().map(|index| list.remove(index).1),
            Right(tree) => tree.remove(key),
        }
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&Key, &mut Value) -> bool) {
        match &mut self.0 {
            Left(list) => list.retain_mut(|(key, value)| keep(key, value)),
            Right(tree) => tree.retain(keep),
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&Key, &Value)> + Clone {
        self.0.as_ref().map_either(|list| list.iter().map(|(key, value)| (key, value)), |tree| tree.iter())
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &Key> + Clone {
        self.iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &Value> + Clone {
        self.iter().map(|(_, value)| value)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.iter_mut().map(|(_, value)| value)
    }

    fn iter_mut(&mut self) -> impl Iterator<Item = (&Key, &mut Value)> {
        self.0.as_mut().map_either(|list| list.iter_mut().map(|(key, value)| (&*key, value)), |tree| tree.iter_mut())
    }

    pub fn into_entries(self) -> impl Iterator<Item = (Key, Value)> {
        self.0.map_either(Vec::into_iter, |tree| tree.into_iter())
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
    use crate::base::testing::for_seeds;

    #[test]
    fn behaves_like_a_btree_map() {
        for_seeds(300, |rng| {
            let (mut small, mut tree, keys) = (SmallMap::<u8, u32>::default(), BTreeMap::new(), rng.u8(1..20));
            for _ in 0..60 {
                let key = rng.u8(..keys);
                match rng.u8(..12) {
                    0 | 1 => assert_eq!(small.remove(&key), tree.remove(&key)),
                    2 | 3 => assert_eq!(small.get_mut(&key), tree.get_mut(&key)),
                    5 => {
                        let mut other = SmallMap::default();
                        (0..key).for_each(|_| *other.entry(rng.u8(..keys)) += 3);
                        small.add_each(&other, |ours, theirs| *ours += theirs);
                        other.iter().for_each(|(&key, theirs)| *tree.entry(key).or_default() += theirs);
                    }
                    4 => {
                        small.retain(|&it, _| it % 7 != key);
                        tree.retain(|&it, _| it % 7 != key);
                    }
                    _ => [small.entry(key), tree.entry(key).or_default()].into_iter().for_each(|it| *it += 1),
                }
                assert!(small.iter().eq(&tree) && small.len() == tree.len() && small.get(&key) == tree.get(&key));
            }
        });
    }
}
