//! The three ways to point at code, and the ids of processes and builds.

use std::fmt;
use std::ops::Range;

/// A link-time virtual address: what the binary's symbols and debug information use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Address(pub u64);

impl Address {
    /// Stands for every place outside the binary. The value is llvm-profgen's, and shows in unsymbolized profiles.
    pub const EXTERNAL: Self = Self(1);

    pub fn plus(self, bytes: u64) -> Self {
        Self(self.0.saturating_add(bytes))
    }
}

impl fmt::LowerHex for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Leaves the same addresses, as sorted ranges that do not overlap.
pub(crate) fn join_overlapping(ranges: &mut Vec<Range<Address>>) {
    profgen_common::parallel::sort_by_key(ranges, |range| range.start);
    ranges.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
}

/// An address in a running process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub(crate) struct RuntimeAddress(pub u64);

impl RuntimeAddress {
    /// Linux keeps the kernel in the upper half on every 64-bit architecture that we read.
    pub const KERNEL_START: Self = Self(1 << 63);

    pub fn is_kernel(self) -> bool {
        self.0 >= Self::KERNEL_START.0
    }
}

/// A position in the binary's file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FileOffset(pub u64);

/// A process or thread id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Pid(pub u32);

impl Pid {
    /// perf reports the kernel's mappings under -1.
    pub const KERNEL: Self = Self(u32::MAX);
}

/// The linker's fingerprint of a binary.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct BuildId(pub Box<[u8]>);

impl BuildId {
    /// perf has room for this many bytes: it cuts longer ids, and pads shorter ones with zeros.
    pub const PERF_LENGTH: usize = 20;

    /// Whether the two are equal as far as perf can tell.
    pub fn matches(&self, other: &Self) -> bool {
        (0..Self::PERF_LENGTH).all(|i| self.0.get(i).unwrap_or(&0) == other.0.get(i).unwrap_or(&0))
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}
