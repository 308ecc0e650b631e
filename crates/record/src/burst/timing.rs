//! Estimates how long the thread takes for a burst.
//!
//! Ticks fall by time, so slow code gets more bursts for each execution. A burst must therefore count for less the
//! longer it takes. Nothing can time it, but the interpreter has seen what makes code slow: the branches that are hard
//! to predict, and the pages that the caches are unlikely to hold.
//!
//! Times are in plain instructions. The rates were fitted to exact traces of the corpus's programs.

use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::fast::FixedState;

use super::Burst;
use crate::ids::Address;
use crate::lookahead::PAGE;

/// A taken branch ends what the processor can fetch at once.
const PER_BRANCH: u32 = 8;
/// It may be mispredicted if another came after its predecessor the last time.
const PER_SURPRISE: u32 = 20;
/// Any page of data brings some misses of the nearest caches.
const PER_PAGE: u32 = 300;
/// One that no burst has touched lately, and that does not continue a stream, is likely to miss all caches.
const PER_COLD_PAGE: u32 = 900;
/// The way into a system call and out of it passes for time in user mode.
const PER_LEG: u32 = 800;

const SUCCESSORS: usize = 1 << 15;
/// These pages are 16 MiB.
const WARM_PAGES: usize = 1 << 12;

/// What the bursts so far have met. One serves all processes, since those of a pool have the same addresses.
pub struct Timing {
    /// For the hash of a branch, this has that of the branch which came next, or 0.
    successors: Vec<u16>,
    /// This is a direct-mapped cache of page numbers.
    warm_pages: Vec<u64>,
}

/// What the legs of a burst have done, besides taking branches.
#[derive(Default)]
pub struct Effort {
    pub instructions: u32,
    pub legs: u32,
    /// These are the numbers of the pages that each leg has touched without prefetching them, in order.
    pub pages: Vec<u64>,
}

impl Default for Timing {
    fn default() -> Self {
        Self { successors: vec![0; SUCCESSORS], warm_pages: vec![0; WARM_PAGES] }
    }
}

impl Timing {
    pub fn estimate(&mut self, burst: &Burst, effort: &Effort) -> u32 {
        let mappings = Vec::from_iter(burst.traces.iter().flat_map(|trace| &trace.mappings));
        let is_data = |&page: &u64| !mappings.iter().any(|code| code.addresses.contains(&Address(page * PAGE as u64)));
        let for_memory = self.time_for_pages(effort.pages.iter().copied().filter(is_data));
        let surprises = self.count_surprises(burst.branches.iter().map(|branch| (branch.from, branch.to)));
        let for_branches = burst.branches.len() as u32 * PER_BRANCH + surprises * PER_SURPRISE;
        effort.instructions + effort.legs * PER_LEG + for_branches + for_memory
    }

    fn time_for_pages(&mut self, pages: impl Iterator<Item = u64>) -> u32 {
        let mut touched = HashSet::default();
        let mut time = 0;
        for page in pages {
            if !touched.insert(page) {
                continue;
            }
            let was_warm = std::mem::replace(&mut self.warm_pages[page as usize % WARM_PAGES], page) == page;
            let is_in_stream = touched.contains(&page.wrapping_sub(1)) || touched.contains(&(page + 1));
            time += if was_warm || is_in_stream { PER_PAGE } else { PER_COLD_PAGE };
        }
        time
    }

    fn count_surprises(&mut self, branches: impl Iterator<Item = (Address, Address)>) -> u32 {
        let mut surprises = 0;
        let mut previous = 0;
        for branch in branches {
            let hash = FixedState::default().hash_one(branch);
            let tag = (hash >> 48) as u16 | 1;
            let expected = std::mem::replace(&mut self.successors[previous], tag);
            surprises += u32::from(expected != 0 && expected != tag);
            previous = hash as usize % SUCCESSORS;
        }
        surprises
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_scattered_pages_that_are_new_count_as_cold() {
        let mut timing = Timing::default();
        assert_eq!(timing.time_for_pages([10, 11, 12, 11].into_iter()), PER_COLD_PAGE + 2 * PER_PAGE);
        assert_eq!(timing.time_for_pages([20, 30, 12].into_iter()), 2 * PER_COLD_PAGE + PER_PAGE);
    }

    #[test]
    fn a_branch_surprises_if_another_followed_its_predecessor_the_last_time() {
        let surprises = |sources: &[u64]| {
            Timing::default().count_surprises(sources.iter().map(|&source| (Address(source), Address(0))))
        };
        assert_eq!(surprises(&[1, 2, 1, 2, 1, 2]), 0);
        assert_eq!(surprises(&[1, 2, 1, 3, 1, 2]), 2);
    }
}
