//! Patterns of parallel work that rayon lacks.

use std::cmp::Reverse;
use std::hash::Hash;
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use crate::hash::{HashMap, HashSet};

/// Maps tasks of very different sizes, and starts the largest first so that none is left to run alone at the end. At most
/// `at_once` of them are under way, which bounds their memory. The results are in the order of the tasks.
pub fn map_largest_first<Task: Send, Done: Send>(
    tasks: Vec<Task>,
    at_once: usize,
    size: impl Fn(&Task) -> usize,
    work: impl Fn(Task) -> Done + Sync,
) -> Vec<Done> {
    let mut tasks: Vec<_> = tasks.into_iter().enumerate().collect();
    tasks.sort_by_cached_key(|(_, task)| Reverse(size(task)));
    let queue = Mutex::new(tasks.into_iter());
    let next_task = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let workers = (0..at_once.min(rayon::current_num_threads())).into_par_iter().with_max_len(1);
    let work_off_queue = |_| std::iter::from_fn(next_task).map(|(index, task)| (index, work(task)));
    let mut done: Vec<_> = workers.flat_map_iter(work_off_queue).collect();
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

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[test]
    fn only_so_many_tasks_are_under_way_and_their_results_keep_their_order() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(8).build().unwrap();
        let under_way = AtomicUsize::new(0);
        let double = |task: usize| {
            assert!(under_way.fetch_add(1, SeqCst) < 3);
            std::thread::sleep(std::time::Duration::from_millis(1));
            under_way.fetch_sub(1, SeqCst);
            task * 2
        };
        let done = pool.install(|| map_largest_first((0..40).collect(), 3, |task| task % 7, double));
        assert!(done.into_iter().eq((0..80).step_by(2)));
    }
}
