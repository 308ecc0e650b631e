//! The account while recordings are still being added up.
//!
//! Whether work is measured in branches or in samples is known only when all have been read, and so is whether the
//! samples without branches are used. So both measures are kept until then, and accounts add up in any order.

use super::file_counts::FileCounts;
use super::sink::SampleContents;
use super::tally::{DropReason, SampleTally};
use crate::account::{Balance, Loss, WorkAccount, WorkUnit};

/// Samples of these kinds are passed over unread. Those of other events are not among them, since they show the same
/// work once more.
const UNREAD: [(DropReason, Loss); 5] = [
    (DropReason::OtherProcess, Loss::OtherProcess),
    (DropReason::Guest, Loss::Guest),
    (DropReason::Malformed, Loss::UnreadableSample),
    (DropReason::AmbiguousAddress, Loss::UnreadableSample),
    (DropReason::UnknownProcess, Loss::UnreadableSample),
];

/// The work that is lost in these ways is in the target binary's own code.
const LOSSES_WITHIN: [Loss; 2] = [Loss::NoCallStack, Loss::InPrologOrEpilog];

/// The account of one target binary, with some or all of what was recorded beside it.
#[derive(Clone, Debug, Default)]
pub(crate) struct OpenAccount {
    pub samples: SampleTally,
    /// How many samples in the target binary have no branches. They are not in `samples` yet.
    pub samples_without_branches: u64,
    /// How many samples have branches, wherever they are.
    pub samples_with_branches: u64,
    pub richest_sample: SampleContents,
    pub in_branches: WorkAccount,
    /// The work that the samples without branches stand for.
    pub in_samples: WorkAccount,
}

impl OpenAccount {
    /// The account of a file that is taken for a target binary.
    pub fn of_file(counts: &FileCounts) -> Self {
        let mut account = Self { samples_without_branches: counts.samples_without_branches(), ..Self::default() };
        counts.tally_branches(&mut account.samples);
        account.in_branches.balance = counts.branches;
        account.in_samples.balance.keep(counts.sampled_addresses);
        account
    }

    pub fn add(&mut self, other: &Self) {
        self.samples.add(&other.samples);
        self.samples_without_branches = self.samples_without_branches.saturating_add(other.samples_without_branches);
        self.samples_with_branches = self.samples_with_branches.saturating_add(other.samples_with_branches);
        self.richest_sample = self.richest_sample.max(other.richest_sample);
        self.in_branches.add(&other.in_branches);
        self.in_samples.add(&other.in_samples);
    }

    /// What the work is measured in.
    pub fn unit(&self) -> WorkUnit {
        self.richest_sample.unit_of_work()
    }

    fn work(&self, unit: WorkUnit) -> &WorkAccount {
        if unit == WorkUnit::Branches { &self.in_branches } else { &self.in_samples }
    }

    /// The work in the target binary's own code.
    pub fn own_work(&self, unit: WorkUnit) -> Balance {
        self.work(unit).balance.clone().take(&LOSSES_WITHIN)
    }

    /// The same account, with the target binary as one more object that gets no profile.
    pub fn into_other_object(mut self, path: &str) -> Self {
        let samples = self.take_own_samples();
        if samples != 0 {
            self.samples.add_outside(path, samples);
        }
        for work in [&mut self.in_branches, &mut self.in_samples] {
            let own = work.balance.take(&LOSSES_WITHIN).total();
            if own != 0 {
                work.lose_to_object(path, own);
            }
        }
        self
    }

    /// The same account, with the target binary as another build than the one that is wanted.
    pub fn into_other_build(mut self) -> Self {
        let samples = self.take_own_samples();
        self.samples.add_dropped(DropReason::OtherBuild, samples);
        for work in [&mut self.in_branches, &mut self.in_samples] {
            let own = work.balance.take(&LOSSES_WITHIN).total();
            work.balance.lose(Loss::OtherBuild, own);
        }
        self
    }

    fn take_own_samples(&mut self) -> u64 {
        let with_branches = self.samples.take_used(&[DropReason::NoCallStack, DropReason::InPrologOrEpilog]);
        with_branches.saturating_add(std::mem::take(&mut self.samples_without_branches))
    }

    /// Closes the account of all inputs. Gives what became of the samples, and the work outside the target binaries.
    ///
    /// Samples without branches give only estimates, which are not mixed with true counts. So they are used only if no
    /// sample has branches. The samples that were not read are taken to have as many branches as the others do.
    pub fn close(self) -> (SampleTally, WorkAccount) {
        let unit = self.unit();
        let mut work = self.work(unit).clone();
        work.unit = unit;
        let mut samples = self.samples;
        let mut work_per_sample = 1.0;
        if unit == WorkUnit::Branches {
            samples.add_dropped(DropReason::NoBranchStack, self.samples_without_branches);
            work_per_sample = work.balance.total() as f64 / self.samples_with_branches.max(1) as f64;
        } else {
            samples.add_used(self.samples_without_branches);
        }
        for (reason, loss) in UNREAD {
            work.balance.lose(loss, (samples.dropped(reason) as f64 * work_per_sample).round() as u64);
        }
        work.balance.take(&LOSSES_WITHIN);
        (samples, work)
    }
}
