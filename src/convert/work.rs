//! Adds up the work in the recordings, as far as the counters.
//!
//! Whether it is measured in branches or in samples is known only when all recordings have been read. So both are kept
//! until then.

use std::collections::BTreeMap;

use crate::account::{Balance, Loss, WorkAccount, WorkUnit};
use crate::count::{Account, DropReason, FileCounts, TargetId};

/// Samples of these kinds are passed over unread. Those of other events are not among them, since they show the same
/// work once more.
const UNREAD: [(DropReason, Loss); 4] = [
    (DropReason::OtherProcess, Loss::OtherProcess),
    (DropReason::Guest, Loss::Guest),
    (DropReason::Malformed, Loss::UnreadableSample),
    (DropReason::AmbiguousAddress, Loss::UnreadableSample),
];

#[derive(Default)]
pub(super) struct WorkSums {
    pub in_branches: WorkSum,
    pub in_samples: WorkSum,
    pub samples_with_branches: u64,
}

#[derive(Default)]
pub(super) struct WorkSum {
    /// This has the work that is in no target binary.
    pub elsewhere: WorkAccount,
    pub in_binaries: BTreeMap<TargetId, Balance>,
}

impl WorkSums {
    /// Adds the work in a file that is a target binary.
    pub fn add_file(&mut self, counts: &FileCounts) {
        let branches = self.in_branches.in_binaries.entry(counts.target.id).or_default();
        *branches = branches.plus(counts.branches);
        self.in_samples.in_binaries.entry(counts.target.id).or_default().keep(counts.sampled_addresses);
    }

    /// Adds the work in a file that was taken for a target binary, and is not.
    pub fn add_other_build(&mut self, counts: &FileCounts) {
        self.in_branches.elsewhere.balance.lose(Loss::OtherBuild, counts.branches.total());
        self.in_samples.elsewhere.balance.lose(Loss::OtherBuild, counts.sampled_addresses);
    }

    /// Adds the work in a file that was taken for a target binary, and has nothing to do with it.
    pub fn add_other_object(&mut self, path: &str, counts: &FileCounts) {
        self.in_branches.elsewhere.lose_to_object(path, counts.branches.total());
        self.in_samples.elsewhere.lose_to_object(path, counts.sampled_addresses);
    }

    /// Picks the unit. The samples that were not read are taken to have as many branches as the others, on average.
    pub fn finish(self, unit: WorkUnit, account: &Account) -> WorkSum {
        let mut sum = if unit == WorkUnit::Branches { self.in_branches } else { self.in_samples };
        sum.elsewhere.unit = unit;
        let mut work_per_sample = 1.0;
        if unit == WorkUnit::Branches {
            let read = sum.in_binaries.values().copied().fold(sum.elsewhere.balance, Balance::plus);
            work_per_sample = read.total() as f64 / self.samples_with_branches.max(1) as f64;
        }
        for (reason, loss) in UNREAD {
            sum.elsewhere.balance.lose(loss, (account.dropped(reason) as f64 * work_per_sample).round() as u64);
        }
        sum
    }
}
