//! A cache for results that are costly to make, and are mostly asked for many times in a row.

use std::hash::Hash;

use profgen_common::HashMap;

/// Remembers a result for each key, and forgets all of them when there are more than `limit`.
pub(crate) struct Memo<Key, Value> {
    entries: Vec<(Key, Value)>,
    indexes: HashMap<Key, usize>,
    /// The index of the entry that was last asked for, which is tried before any hashing.
    latest: usize,
    limit: usize,
}

impl<Key: Copy + Eq + Hash, Value> Memo<Key, Value> {
    pub fn new(limit: usize) -> Self {
        Self { entries: Vec::new(), indexes: HashMap::default(), latest: 0, limit }
    }

    #[inline]
    pub fn get(&mut self, key: Key, make: impl FnOnce() -> Value) -> &mut Value {
        if self.entries.get(self.latest).is_none_or(|(latest, _)| *latest != key) {
            self.turn_to(key, make);
        }
        &mut self.entries[self.latest].1
    }

    #[inline(never)]
    fn turn_to(&mut self, key: Key, make: impl FnOnce() -> Value) {
        if self.entries.len() > self.limit {
            self.entries.clear();
            self.indexes.clear();
        }
        self.latest = *self.indexes.entry(key).or_insert_with(|| {
            self.entries.push((key, make()));
            self.entries.len() - 1
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_is_made_again_only_after_too_many_others() {
        let mut memo = Memo::new(2);
        let mut made = Vec::new();
        for key in [1, 1, 2, 1, 3, 3, 1] {
            let make = || {
                made.push(key);
                key * 10
            };
            assert_eq!(*memo.get(key, make), key * 10);
        }
        assert_eq!(made, [1, 2, 3, 1]);
    }
}
