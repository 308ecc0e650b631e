//! Source positions, in a function or in an inlined copy of one.

use std::num::{NonZeroU32, NonZeroU64};

use super::discriminator::Discriminator;
use crate::base::{Address, Addressed, Name};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ScopeId(NonZeroU32);

impl ScopeId {
    pub(super) fn new(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index as u32))
    }

    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// A function's own body, or one inlined copy of it.
#[derive(Clone, Debug)]
pub(crate) struct Scope<Naming = Name> {
    pub name: Naming,
    /// The call that this copy replaced.
    pub caller: Option<Position>,
    pub(super) call_column: u16,
    /// If it has no linkage name, the function's entry or, for an inlined copy, the entry that declares it.
    pub(super) unlinked: Option<EntryKey>,
}

/// Identifies an entry of the debug information, in whichever of its files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct EntryKey(pub NonZeroU64);

/// A line in a scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Position {
    pub scope: ScopeId,
    /// The number of lines below the function's declaration, modulo 65536.
    pub offset: u16,
    pub discriminator: Discriminator,
}

/// An address with its source position.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Located {
    pub address: Address,
    /// The instruction's size; 0 if none starts here.
    pub size: u8,
    /// This is `None` where the debug information has no function.
    pub position: Option<Position>,
}

impl Located {
    pub fn scope(&self) -> Option<ScopeId> {
        self.position.map(|position| position.scope)
    }
}

impl Addressed for Located {
    fn address(&self) -> Address {
        self.address
    }
}
