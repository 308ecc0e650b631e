//! Orders the hot functions so that each lies soon after its busiest caller, and the densest code comes first.
//!
//! Each function starts as a group. From the most called down, a function's group is appended to the one that calls it most.

use std::collections::BTreeMap;

/// Code with fewer counts than this for each byte is not worth moving.
const LEAST_DENSITY: f64 = 0.005;
/// A caller with less than this share of a function's entries has no claim on it.
const LEAST_SHARE_OF_ENTRIES: f64 = 0.1;
/// A group gains nothing from growing past a huge page.
const MAX_GROUP_BYTES: u64 = 2 << 20;
/// No merge may thin the caller's group by more than this factor.
const MAX_THINNING: f64 = 8.0;

#[derive(Clone, Copy)]
pub(super) struct HotFunction {
    /// Its index in the block map.
    pub index: usize,
    /// These two are the sums over its hot blocks.
    pub size: u64,
    pub count: f64,
    pub entries: f64,
}

#[derive(Default)]
struct Group {
    members: Vec<usize>,
    size: u64,
    count: f64,
}

impl Group {
    fn density(&self) -> f64 {
        self.count / self.size.max(1) as f64
    }

    fn can_take(&self, other: &Self) -> bool {
        let together = (self.count + other.count) / (self.size + other.size).max(1) as f64;
        self.size.max(other.size) <= MAX_GROUP_BYTES && together * MAX_THINNING >= self.density()
    }
}

/// Gives the positions of `functions`, which are sorted by index, in their new order. `calls` go by the indexes of
/// the caller and the callee.
pub(super) fn order(functions: &[HotFunction], calls: &BTreeMap<(usize, usize), u64>) -> Vec<usize> {
    let position_of = |index| functions.binary_search_by_key(&index, |function| function.index).ok();
    let mut callers = vec![Vec::new(); functions.len()];
    for (&(caller, callee), &count) in calls {
        if let (Some(caller), Some(callee)) = (position_of(caller), position_of(callee)) {
            callers[callee].push((caller, count as f64));
        }
    }
    let times_called: Vec<f64> = callers.iter().map(|callers| callers.iter().map(|&(_, count)| count).sum()).collect();
    let mut callees: Vec<usize> = (0..functions.len()).collect();
    callees.sort_by(|&one, &other| times_called[other].total_cmp(&times_called[one]));

    let alone = |(position, function): (usize, &HotFunction)| Group {
        members: vec![position],
        size: function.size,
        count: function.count,
    };
    let mut groups: Vec<Group> = functions.iter().enumerate().map(alone).collect();
    let mut group_of: Vec<usize> = (0..functions.len()).collect();
    for callee in callees {
        let own = group_of[callee];
        if functions[callee].count < LEAST_DENSITY * functions[callee].size as f64 {
            continue;
        }
        let mut calls_by_group = BTreeMap::<usize, f64>::new();
        for &(caller, count) in &callers[callee] {
            let group = group_of[caller];
            if group != own
                && count >= LEAST_SHARE_OF_ENTRIES * functions[callee].entries
                && groups[group].can_take(&groups[own])
            {
                *calls_by_group.entry(group).or_default() += count;
            }
        }
        let Some((busiest, _)) = calls_by_group.into_iter().max_by(|(_, one), (_, other)| one.total_cmp(other)) else {
            continue;
        };
        let moved = std::mem::take(&mut groups[own]);
        moved.members.iter().for_each(|&member| group_of[member] = busiest);
        let group = &mut groups[busiest];
        group.members.extend(moved.members);
        group.size += moved.size;
        group.count += moved.count;
    }
    groups.sort_by(|one, other| other.density().total_cmp(&one.density()));
    groups.into_iter().flat_map(|group| group.members).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_callee_follows_its_busiest_caller_and_dense_code_comes_first() {
        let function = |index, count| HotFunction { index, size: 100, count, entries: 100.0 };
        let functions = [function(0, 10.0), function(1, 100.0), function(2, 100.0), function(3, 9000.0)];
        let calls = BTreeMap::from([((0, 1), 20), ((2, 1), 80)]);
        assert_eq!(order(&functions, &calls), [3, 2, 1, 0]);
    }
}
