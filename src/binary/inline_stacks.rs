//! The source positions of a chosen set of instructions, with the calls that they were inlined through.

use std::ops::{Index, Range};

use rayon::prelude::*;

use super::code::Code;
use super::dwarf::DebugInfo;
use super::image::Image;
use super::scope::{Located, Position, Scope, ScopeId};
use crate::base::{Address, Addressed, ByAddress, Result, join_overlapping};

#[derive(Debug, Default)]
pub(crate) struct InlineStacks {
    located: ByAddress<Located>,
    scopes: Vec<Scope>,
}

impl InlineStacks {
    pub(super) fn build(
        image: &Image,
        debug_info: &DebugInfo,
        mut ranges: Vec<Range<Address>>,
        points: Vec<Address>,
    ) -> Result<Self> {
        let code = &image.code;
        // A stray is a point at which no instruction starts.
        let (points, mut strays): (Vec<_>, Vec<_>) =
            points.into_par_iter().partition(|&point| !code.locate(point).is_external());
        strays.sort_unstable();
        strays.dedup();
        ranges.extend(points.into_iter().map(|point| point..point.plus(1)));
        let mut located: Vec<_> = strays.into_iter().map(|stray| without_position(stray, 0)).collect();
        let strays = located.len();
        join_overlapping(&mut ranges);
        append_instructions(&mut located, code, ranges);
        // The usual stray is the external address, which comes first anyway.
        if !located[..located.len().min(strays + 1)].is_sorted_by_key(Located::address) {
            located.sort_by_key(Located::address);
        }
        image.release();
        let scopes = debug_info.symbolize(&mut located)?;
        Ok(Self { located: ByAddress::from_sorted(located), scopes })
    }

    pub fn scopes(&self) -> impl IndexedParallelIterator<Item = ScopeId> {
        (0..self.scopes.len()).into_par_iter().map(ScopeId::new)
    }

    pub(super) fn scope_count(&self) -> usize {
        self.scopes.len()
    }

    pub(super) fn scopes_mut(&mut self) -> impl ParallelIterator<Item = &mut Scope> {
        self.scopes.par_iter_mut()
    }

    pub fn at(&self, address: Address) -> Option<Position> {
        self.located.at(address)?.position
    }

    /// The instructions that start within `range`, which must have been asked for.
    pub fn within(&self, range: Range<Address>) -> impl Iterator<Item = &Located> {
        self.located.within(range).filter(|located| located.size != 0)
    }

    /// Like [`Self::within`], with the points that are no instruction.
    pub fn slice(&self, range: Range<Address>) -> &[Located] {
        let from_start = self.located.starting_at(range.start);
        &from_start[..from_start.iter().take_while(|located| located.address < range.end).count()]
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

fn without_position(address: Address, size: u8) -> Located {
    Located { address, size, position: None }
}

/// Counts the instructions first and then fills them in, in parallel. That spares a copy of the largest table of a run.
fn append_instructions(located: &mut Vec<Located>, code: &Code, ranges: Vec<Range<Address>>) {
    let first = located.len();
    let counts: Vec<_> = ranges.par_iter().map(|range| code.within(range.clone()).count()).collect();
    located.par_extend(rayon::iter::repeat_n(without_position(Address(0), 0), counts.iter().sum()));
    let mut rest = &mut located[first..];
    let parts: Vec<_> = counts.into_iter().filter_map(|count| rest.split_off_mut(..count)).collect();
    parts.into_par_iter().zip(ranges).for_each(|(part, range)| {
        for (slot, instruction) in part.iter_mut().zip(code.within(range)) {
            *slot = without_position(code.address(instruction), code.size(instruction));
        }
    });
}
