//! The source positions of a chosen set of instructions, with the calls that they were inlined through.

use std::num::NonZeroU32;
use std::ops::{Index, Range};

use rayon::prelude::*;

use super::dwarf::DebugInfo;
use super::{Code, Discriminator};
use crate::base::{Address, Addressed, ByAddress, Name, Result};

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
pub(crate) struct Scope {
    pub name: Name,
    /// The call that this copy replaced.
    pub caller: Option<Position>,
}

/// A line in a scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Position {
    pub scope: ScopeId,
    /// Lines below the function's declaration, modulo 65536.
    pub offset: u16,
    pub discriminator: Discriminator,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Located {
    pub address: Address,
    /// The instruction's size; 0 if none starts here.
    pub size: u8,
    /// `None` where the debug information has no function.
    pub position: Option<Position>,
}

impl Located {
    pub fn scope(&self) -> Option<ScopeId> {
        self.position.map(|it| it.scope)
    }
}

impl Addressed for Located {
    fn address(&self) -> Address {
        self.address
    }
}

#[derive(Debug, Default)]
pub(crate) struct InlineStacks {
    located: ByAddress<Located>,
    scopes: Vec<Scope>,
}

impl InlineStacks {
    pub(super) fn build(
        code: &Code,
        debug_info: &DebugInfo,
        mut ranges: Vec<Range<Address>>,
        points: Vec<Address>,
    ) -> Result<Self> {
        let unknown = |address, size| Located { address, size, position: None };
        let instructions = |range| code.within(range).map(|it| unknown(code.address(it), code.size(it)));
        let (points, mut strays): (Vec<_>, Vec<_>) =
            points.into_par_iter().partition(|&it| !code.locate(it).is_external());
        strays.sort_unstable();
        strays.dedup();
        ranges.extend(points.into_iter().map(|point| point..point.plus(1)));
        let mut located: Vec<_> = strays.into_iter().map(|it| unknown(it, 0)).collect();
        // Counting first spares a copy of the largest table of a run.
        let (ranges, first) = (union(ranges), located.len());
        let counts: Vec<_> = ranges.par_iter().map(|range| code.within(range.clone()).count()).collect();
        located.par_extend(rayon::iter::repeat_n(unknown(Address(0), 0), counts.iter().sum()));
        let mut rest = &mut located[first..];
        let parts: Vec<_> = counts.into_iter().filter_map(|count| rest.split_off_mut(..count)).collect();
        parts.into_par_iter().zip(ranges).for_each(|(part, range)| {
            part.iter_mut().zip(instructions(range)).for_each(|(slot, instruction)| *slot = instruction);
        });
        // The usual stray is the external address, which comes first.
        if !located[..located.len().min(first + 1)].is_sorted_by_key(|it| it.address) {
            located.sort_by_key(|it| it.address);
        }
        let scopes = debug_info.symbolize(&mut located)?;
        Ok(Self { located: ByAddress::from_sorted(located), scopes })
    }

    pub fn scopes(&self) -> impl IndexedParallelIterator<Item = ScopeId> {
        (0..self.scopes.len()).into_par_iter().map(ScopeId::new)
    }

    pub fn at(&self, address: Address) -> Option<Position> {
        self.located.at(address)?.position
    }

    /// The instructions that start within `range`, which must have been asked for.
    pub fn within(&self, range: Range<Address>) -> impl Iterator<Item = &Located> {
        self.located.within(range).filter(|it| it.size != 0)
    }

    /// Like [`Self::within`], with the points that are no instruction.
    pub fn slice(&self, range: Range<Address>) -> &[Located] {
        let from_start = self.located.starting_at(range.start);
        &from_start[..from_start.iter().take_while(|it| it.address < range.end).count()]
    }

    /// `position` and the calls that it was inlined through, innermost first.
    pub fn outwards(&self, position: Position) -> impl Iterator<Item = Position> {
        std::iter::successors(Some(position), |inner| self[inner.scope].caller)
    }
}

impl Index<ScopeId> for InlineStacks {
    type Output = Scope;

    fn index(&self, id: ScopeId) -> &Scope {
        &self.scopes[id.index()]
    }
}

/// The same addresses as sorted ranges that do not overlap.
fn union(mut ranges: Vec<Range<Address>>) -> Vec<Range<Address>> {
    ranges.par_sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    ranges
}
