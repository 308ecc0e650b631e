//! A probe, and the copy of a function that it belongs to.

use std::ops::Range;

use crate::base::{Address, Addressed, Name};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ProbeKind {
    Block,
    IndirectCall,
    DirectCall,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Probe {
    pub address: Address,
    pub index: u32,
    pub discriminator: u32,
    pub kind: ProbeKind,
    pub instance: InstanceId,
}

impl Probe {
    /// The index of the probe in a function's first block.
    pub const ENTRY: u32 = 1;
}

impl Addressed for Probe {
    fn address(&self) -> Address {
        self.address
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct InstanceId(pub(super) u32);

/// The call that an inlined instance replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct InlinedAt {
    /// The instance that the callee is inlined into.
    pub caller: InstanceId,
    /// The index of the call's probe in the caller, or 0 if that is unknown.
    pub call_probe: u32,
}

/// A function's own body, or one inlined copy of it.
#[derive(Debug)]
pub(crate) struct Instance {
    pub name: Name,
    pub checksum: u64,
    /// This is `None` for a function's own body.
    pub inlined_at: Option<InlinedAt>,
    /// Where its own probes lie among all, in section order.
    pub(super) probes: Range<usize>,
}
