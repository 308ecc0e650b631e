//! Patterns of parallel work that rayon lacks.

use std::cmp::Reverse;
use std::hash::Hash;

use rayon::prelude::*;

use crate::hash::{HashMap, HashSet};

/// Maps tasks of very different sizes, and starts the largest first so that none is left to run alone at the end.
/// The results are in the order of the tasks.
pub fn map_largest_first<Task: Send, Done: Send>(
    tasks: Vec<Task>,
    size: impl Fn(&Task) -> usize,
    work: impl Fn(Task) -> Done + Sync,
) -> Vec<Done> {
    let mut tasks: Vec<_> = tasks.into_iter().enumerate().collect();
    tasks.sort_by_cached_key(|(_, task)| Reverse(size(task)));
    let mut done: Vec<_> = tasks.into_iter().par_bridge().map(|(index, task)| (index, work(task))).collect();
    done.sort_unstable_by_key(|&(index, _)| index);
    done.into_iter().map(|(_, result)| result).collect()
}

/// Cuts `items` into enough runs to keep all threads busy to the end, and few enough that joining their results is cheap.
pub fn in_runs<Item: Sync>(items: &[Item]) -> impl ParallelIterator<Item = &[Item]> {
    items.par_chunks(run_length(items.len())).with_max_len(1)
}

/// Does what [`in_runs`] does, for items that are changed or used up.
pub fn in_runs_mut<Item: Send>(items: &mut [Item]) -> impl ParallelIterator<Item = &mut [Item]> {
    items.par_chunks_mut(run_length(items.len())).with_max_len(1)
}

fn run_length(items: usize) -> usize {
    items.div_ceil(rayon::current_num_threads() * 8).max(1)
}

/// Sorts in parallel only where that pays: on one thread the standard library's sort is faster than rayon's.
pub fn sort_by_key<Item: Send, Key: Ord>(items: &mut [Item], key: impl Fn(&Item) -> Key + Sync) {
    if items.len() < 20_000 || rayon::current_num_threads() == 1 {
        items.sort_unstable_by_key(key);
    } else {
        items.par_sort_unstable_by_key(key);
    }
}

/// Sorts by key, and leaves each key once with the sum of its counts, which saturates.
pub fn add_up<Key: Ord + Copy + Send>(entries: &mut Vec<(Key, u64)>) {
    sort_by_key(entries, |&(key, _)| key);
    add_neighbours(entries);
}

/// Does what [`add_up`] does for entries that are sorted already.
pub fn add_neighbours<Key: Eq>(entries: &mut Vec<(Key, u64)>) {
    entries.dedup_by(|(key, count), (kept_key, kept)| {
        let is_repeat = key == kept_key;
        if is_repeat {
            *kept = kept.saturating_add(*count);
        }
        is_repeat
    });
}

/// Collects items of which most are repeats, without ever holding them all.
pub fn distinct<Item: Eq + Hash + Send>(items: impl ParallelIterator<Item = Item>) -> HashSet<Item> {
    let insert = |mut set: HashSet<Item>, item| {
        set.insert(item);
        set
    };
    items.fold(HashSet::default, insert).reduce(HashSet::default, |one, other| {
        let (mut larger, smaller) = if one.len() < other.len() { (other, one) } else { (one, other) };
        larger.extend(smaller);
        larger
    })
}

/// Collects the values of each key, in their order.
pub fn grouped<Key: Eq + Hash + Send, Value: Send>(
    pairs: impl ParallelIterator<Item = (Key, Value)>,
) -> HashMap<Key, Vec<Value>> {
    let insert = |mut groups: HashMap<Key, Vec<Value>>, (key, value)| {
        groups.entry(key).or_default().push(value);
        groups
    };
    let join = |mut earlier: HashMap<Key, Vec<Value>>, later: HashMap<Key, Vec<Value>>| {
        for (key, mut values) in later {
            earlier.entry(key).and_modify(|known| known.append(&mut values)).or_insert(values);
        }
        earlier
    };
    pairs.fold(HashMap::default, insert).reduce_with(join).unwrap_or_default()
}

/// Frees a value of many small parts on an idle thread. A process that ends first is spared the work.
pub fn drop_later(value: impl Send + 'static) {
    rayon::spawn(move || drop(value));
}
