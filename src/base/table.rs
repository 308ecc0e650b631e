//! A hash table for the few look-ups that every branch of the input takes. A key lies beside its value, so a hit
//! touches one cache line where the standard table touches two, and that line can be fetched ahead.

use std::hash::{BuildHasher, RandomState};

use profgen_common::prefetch::prefetch;

use super::memory;

/// A table that has outgrown this much gives its old room back, since the next doubling cannot use it.
const LARGE_BYTES: usize = 1 << 20;

/// The default key marks a free slot, and must never be looked up.
pub(crate) trait Key: Copy + Default + Eq {
    /// The number to hash. It should rarely be the same for two keys, but need not look random.
    fn bits(self) -> u64;
}

/// A key whose slot is on its way into the cache.
#[derive(Clone, Copy, Default)]
pub(crate) struct Fetched<K> {
    pub key: K,
    hash: u32,
}

pub(crate) struct Table<K, Value> {
    /// The number of slots is a power of two, and at most two thirds of them are in use. A key's *home* is the slot that its
    /// hash leads to; if that is taken, the key lies in one of the slots that follow.
    slots: Vec<(K, Value)>,
    used: usize,
    seed: u64,
}

impl<K: Key, Value: Copy + Default> Default for Table<K, Value> {
    fn default() -> Self {
        Self { slots: vec![Default::default(); 16], used: 0, seed: RandomState::new().hash_one(0) }
    }
}

impl<K: Key, Value: Copy + Default> Table<K, Value> {
    /// The value of `key`, which `new` makes if there is none yet.
    #[inline(always)]
    pub fn entry(&mut self, key: K, new: impl FnOnce(K) -> Value) -> &mut Value {
        self.fetched_entry(Fetched { key, hash: self.hash(key) }, new)
    }

    /// Does what [`Self::entry`] does for a key that [`Self::prefetch`] has hashed.
    #[inline(always)]
    pub fn fetched_entry(&mut self, Fetched { key, hash }: Fetched<K>, new: impl FnOnce(K) -> Value) -> &mut Value {
        let home = self.slot_for(hash);
        if self.slots[home].0 == key {
            return &mut self.slots[home].1;
        }
        std::hint::cold_path();
        self.find_or_insert(key, new)
    }

    /// Starts to bring the slot of `key` into the cache.
    #[inline(always)]
    pub fn prefetch(&self, key: K) -> Fetched<K> {
        let hash = self.hash(key);
        prefetch(&self.slots, self.slot_for(hash));
        Fetched { key, hash }
    }

    pub fn get(&self, key: K) -> Option<Value> {
        let (found, value) = self.slots[self.probe(key)];
        (found == key).then_some(value)
    }

    pub fn len(&self) -> usize {
        self.used
    }

    pub fn entries(&self) -> impl Iterator<Item = (K, Value)> {
        self.slots.iter().copied().filter(|(key, _)| *key != K::default())
    }

    #[inline(always)]
    fn hash(&self, key: K) -> u32 {
        let product = u128::from(key.bits() ^ self.seed) * 0x9e37_79b9_7f4a_7c15;
        product as u32 ^ (product >> 64) as u32
    }

    #[inline(always)]
    fn slot_for(&self, hash: u32) -> usize {
        hash as usize & (self.slots.len() - 1)
    }

    #[inline(always)]
    fn home(&self, key: K) -> usize {
        self.slot_for(self.hash(key))
    }

    /// The slot that holds `key`, or else the free one where it belongs.
    #[inline(always)]
    fn probe(&self, key: K) -> usize {
        let mut index = self.home(key);
        while self.slots[index].0 != key && self.slots[index].0 != K::default() {
            index = (index + 1) & (self.slots.len() - 1);
        }
        index
    }

    #[inline(never)]
    fn find_or_insert(&mut self, key: K, new: impl FnOnce(K) -> Value) -> &mut Value {
        let mut index = self.probe(key);
        if self.slots[index].0 != key {
            if self.used * 3 >= self.slots.len() * 2 {
                self.grow();
                index = self.probe(key);
            }
            self.slots[index] = (key, new(key));
            self.used += 1;
        } else {
            // Each hit moves a key to its home, so the hot ones are found at once. No slot between becomes free.
            let home = self.home(key);
            self.slots.swap(home, index);
            index = home;
        }
        &mut self.slots[index].1
    }

    #[cold]
    fn grow(&mut self) {
        let larger = vec![Default::default(); self.slots.len() * 2];
        for entry in std::mem::replace(&mut self.slots, larger).into_iter().filter(|(key, _)| *key != K::default()) {
            let index = self.probe(entry.0);
            self.slots[index] = entry;
        }
        if size_of_val(&self.slots[..]) > LARGE_BYTES {
            memory::give_back();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::base::testing::for_seeds;

    impl Key for u32 {
        fn bits(self) -> u64 {
            (self / 3).into()
        }
    }

    #[test]
    fn counts_like_a_map() {
        for_seeds(100, |rng| {
            let mut table = Table::<u32, u64>::default();
            let mut map = BTreeMap::new();
            let keys = rng.u32(2..500);
            for key in std::iter::repeat_with(|| rng.u32(1..keys)).take(2000) {
                *table.entry(key, |_| 100) += 1;
                *map.entry(key).or_insert(100) += 1;
            }
            let mut entries = Vec::from_iter(table.entries());
            entries.sort_unstable();
            assert_eq!(entries, Vec::from_iter(map));
        });
    }
}
