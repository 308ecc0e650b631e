//! What became of every sample. Each one is either used or dropped for exactly one reason, so the parts add up.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use crate::samples::KernelLosses;

/// Why a sample is not in the counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum DropReason {
    OutsideBinary,
    /// It is in a file of the binary's name, and another file matches the binary better.
    OtherBuild,
    OtherProcess,
    /// It was taken while a virtual machine's guest ran, so its addresses are not the host's.
    Guest,
    OtherEvent,
    /// It has only an address, while other samples have branches.
    NoBranchStack,
    /// Its call stack is empty, while other samples have one.
    NoCallStack,
    /// It was taken where the frame pointer is the caller's, so its call stack lacks a frame.
    InPrologOrEpilog,
    /// Its address is an offset into a file that the recording does not name.
    AmbiguousAddress,
    Malformed,
    /// Arm SPE sampled another kind of operation, or a branch on a path that was abandoned.
    NoRetiredBranch,
    /// Nothing says which process a processor was running when Arm SPE sampled it.
    UnknownProcess,
}

impl DropReason {
    pub const ALL: [Self; 12] = [
        Self::OutsideBinary,
        Self::OtherBuild,
        Self::OtherProcess,
        Self::Guest,
        Self::OtherEvent,
        Self::NoBranchStack,
        Self::NoCallStack,
        Self::InPrologOrEpilog,
        Self::AmbiguousAddress,
        Self::Malformed,
        Self::NoRetiredBranch,
        Self::UnknownProcess,
    ];

    /// The name of its count in the JSON statistics. Scripts rely on these.
    pub fn json_field(self) -> &'static str {
        match self {
            Self::OutsideBinary => "outside_binary",
            Self::OtherBuild => "other_build",
            Self::OtherProcess => "other_process",
            Self::Guest => "guest",
            Self::OtherEvent => "other_event",
            Self::NoBranchStack => "no_branch_stack",
            Self::NoCallStack => "no_call_stack",
            Self::InPrologOrEpilog => "in_prolog_or_epilog",
            Self::AmbiguousAddress => "ambiguous_address",
            Self::Malformed => "malformed",
            Self::NoRetiredBranch => "no_retired_branch",
            Self::UnknownProcess => "unknown_process",
        }
    }
}

/// Completes the sentence "These samples are …".
impl fmt::Display for DropReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OutsideBinary => "outside the binary",
            Self::OtherBuild => "in another file or build of the same name",
            Self::OtherProcess => "from other processes",
            Self::Guest => "from a virtual machine's guest",
            Self::OtherEvent => "of other events",
            Self::NoBranchStack => "without a branch stack, while others have one",
            Self::NoCallStack => "without a call stack, while others have one",
            Self::InPrologOrEpilog => "in a prolog or epilog, where the call stack is unreliable",
            Self::AmbiguousAddress => "at an offset into an unnamed file (add dso to perf script -F)",
            Self::Malformed => "malformed",
            Self::NoRetiredBranch => "of no branch that retired (give arm_spe branch_filter=1,event_filter=2)",
            Self::UnknownProcess => "of an unknown process (record with --per-thread, or with perf 5.16 or later)",
        })
    }
}

/// How many of the used samples' runs of code there were of each [`RunKind`](super::RunKind).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RangeTally {
    pub counted: u64,
    pub outside: u64,
    pub one_end_outside: u64,
    pub bogus: u64,
}

impl RangeTally {
    pub fn total(&self) -> u64 {
        [self.counted, self.outside, self.one_end_outside, self.bogus].into_iter().fold(0, u64::saturating_add)
    }

    pub fn add(&mut self, other: Self) {
        self.counted = self.counted.saturating_add(other.counted);
        self.outside = self.outside.saturating_add(other.outside);
        self.one_end_outside = self.one_end_outside.saturating_add(other.one_end_outside);
        self.bogus = self.bogus.saturating_add(other.bogus);
    }
}

/// A program or library that is no target binary, and how many samples fell into it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct OtherObject {
    pub path: String,
    pub samples: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct SampleTally {
    used: u64,
    dropped: [u64; DropReason::ALL.len()],
    /// The samples outside the target binaries, by the path of the object that they are in.
    other_objects: BTreeMap<String, u64>,
    /// These samples are not among those read.
    pub lost_by_kernel: KernelLosses,
    pub ranges: RangeTally,
}

impl SampleTally {
    pub fn add_used(&mut self, samples: u64) {
        self.used = self.used.saturating_add(samples);
    }

    pub fn add_dropped(&mut self, reason: DropReason, samples: u64) {
        self.dropped[reason as usize] = self.dropped[reason as usize].saturating_add(samples);
    }

    /// Adds samples that are dropped because they are in the object at `path`.
    pub fn add_outside(&mut self, path: &str, samples: u64) {
        self.add_dropped(DropReason::OutsideBinary, samples);
        let count = self.other_objects.entry(path.to_owned()).or_default();
        *count = count.saturating_add(samples);
    }

    /// Adds all but the ranges, which are known only at the end.
    pub fn add(&mut self, other: &Self) {
        self.add_used(other.used);
        for reason in DropReason::ALL.into_iter().filter(|&reason| reason != DropReason::OutsideBinary) {
            self.add_dropped(reason, other.dropped(reason));
        }
        for (path, &samples) in &other.other_objects {
            self.add_outside(path, samples);
        }
        self.lost_by_kernel += other.lost_by_kernel;
    }

    /// Takes out the samples that were used, and those dropped for these reasons, and gives their number.
    pub(super) fn take_used(&mut self, reasons: &[DropReason]) -> u64 {
        let dropped = reasons.iter().map(|&reason| std::mem::take(&mut self.dropped[reason as usize]));
        dropped.fold(std::mem::take(&mut self.used), u64::saturating_add)
    }

    pub fn read(&self) -> u64 {
        self.dropped.into_iter().fold(self.used, u64::saturating_add)
    }

    pub fn used(&self) -> u64 {
        self.used
    }

    pub fn dropped(&self, reason: DropReason) -> u64 {
        self.dropped[reason as usize]
    }

    /// The objects that the samples outside the target binaries are in, most sampled first.
    pub fn other_objects(&self) -> Vec<OtherObject> {
        let mut objects: Vec<_> =
            self.other_objects.iter().map(|(path, &samples)| OtherObject { path: path.clone(), samples }).collect();
        objects.sort_by_key(|object| Reverse(object.samples));
        objects
    }
}
