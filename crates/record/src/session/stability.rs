//! Tells when more samples no longer change the shares of the branches' counts.
//!
//! The *stability* is the overlap between the shares now and those when there were half as many bursts: the sum, over
//! all branches, of the smaller of the two shares.
//!
//! ```text
//!                 branch A   branch B   branch C
//! at 400 bursts      50%        50%        0%
//! at 800 bursts      48%        49%        3%      stability 48% + 49% + 0% = 97%
//! ```

use std::collections::VecDeque;
use std::hash::BuildHasher;

use foldhash::HashMap;

use crate::burst::Burst;

/// A recording is stable from this overlap up.
const STABLE: f64 = 0.97;
/// The counts are first kept at this many bursts, and then each time that the number has grown by the root of two.
const FIRST_CHECKPOINT: f64 = 128.0;
const CHECKPOINTS_PER_DOUBLING: usize = 2;

/// The key stands for a file and two offsets in it, so that it is the same in every process.
type Counts = HashMap<u64, f64>;

#[derive(Default)]
pub struct Stability {
    hasher: foldhash::quality::FixedState,
    counts: Counts,
    bursts: u64,
    checkpoints_passed: u32,
    /// These are the counts at the last checkpoints, oldest first.
    earlier: VecDeque<Counts>,
    /// This is the stability at the last checkpoint, from 0 to 1.
    pub latest: Option<f64>,
}

impl Stability {
    pub fn is_reached(&self) -> bool {
        self.latest.is_some_and(|stability| stability >= STABLE)
    }

    /// Generated code is passed over, since no profile is made for it and its addresses never settle.
    pub fn add_burst(&mut self, burst: &Burst, weight: f64) {
        for trace in &burst.traces {
            for mapping in trace.mappings.iter().filter(|mapping| mapping.path.is_absolute()) {
                let file = self.hasher.hash_one(&mapping.path);
                let bias = mapping.addresses.start.minus(mapping.file_offset).0;
                for branch in burst.branches_of(trace).iter().filter(|branch| mapping.addresses.contains(&branch.from))
                {
                    // A target in another file counts as one and the same, wherever that is loaded.
                    let target = mapping.addresses.contains(&branch.to).then(|| branch.to.minus(bias));
                    *self.counts.entry(self.hasher.hash_one((file, branch.from.minus(bias), target))).or_default() +=
                        weight;
                }
            }
        }
        self.count_burst();
    }

    fn count_burst(&mut self) {
        self.bursts += 1;
        let doublings = f64::from(self.checkpoints_passed) / CHECKPOINTS_PER_DOUBLING as f64;
        if (self.bursts as f64) < FIRST_CHECKPOINT * doublings.exp2() {
            return;
        }
        self.checkpoints_passed += 1;
        if self.earlier.len() == CHECKPOINTS_PER_DOUBLING {
            self.latest = self.earlier.pop_front().map(|at_half| overlap(&at_half, &self.counts));
        }
        self.earlier.push_back(self.counts.clone());
    }
}

fn overlap(earlier: &Counts, later: &Counts) -> f64 {
    let earlier_total = earlier.values().sum::<f64>();
    let later_total = later.values().sum::<f64>();
    let smaller_share = |(branch, &count): (&u64, &f64)| {
        let later_count = later.get(branch).copied().unwrap_or(0.0);
        (count / earlier_total).min(later_count / later_total)
    };
    earlier.iter().map(smaller_share).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_overlap_is_the_sum_of_the_smaller_shares() {
        let earlier = Counts::from_iter([(1, 50.0), (2, 50.0)]);
        let later = Counts::from_iter([(1, 96.0), (2, 98.0), (3, 6.0)]);
        assert!((overlap(&earlier, &later) - 0.97).abs() < 1e-9);
    }

    #[test]
    fn a_program_that_moves_on_is_not_stable() {
        let run = |branch_of_burst: fn(u64) -> u64| {
            let mut stability = Stability::default();
            for burst in 0..256 {
                assert!(!stability.is_reached());
                *stability.counts.entry(branch_of_burst(burst)).or_default() += 1.0;
                stability.count_burst();
            }
            stability.latest
        };
        assert_eq!(run(|burst| burst % 4), Some(1.0));
        assert_eq!(run(|burst| burst / 128), Some(0.5));
    }
}
