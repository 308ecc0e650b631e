//! Patterns of parallel work that rayon lacks.

use std::cmp::Reverse;
use std::hash::Hash;

use rayon::prelude::*;

use super::HashSet;

/// Maps tasks of very different sizes, and starts the largest first so that none is left to run alone at the end.
/// The results are in the order of the tasks.
pub(crate) fn map_largest_first<Task: Send, Done: Send>(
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
pub(crate) fn in_runs<Item: Sync>(items: &[Item]) -> impl ParallelIterator<Item = &[Item]> {
    let runs = match rayon::current_num_threads() {
        1 => 1,
        threads => threads * 8,
    };
    items.par_chunks(items.len().div_ceil(runs).max(1)).with_max_len(1)
}

/// Collects items of which most are repeats, without ever holding them all.
pub(crate) fn distinct<Item: Eq + Hash + Send>(items: impl ParallelIterator<Item = Item>) -> HashSet<Item> {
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

/// Frees a value of many small parts on an idle thread. A process that ends first is spared the work.
pub(crate) fn drop_later(value: impl Send + 'static) {
    rayon::spawn(move || drop(value));
}
