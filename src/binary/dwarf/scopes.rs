//! The inline stacks of addresses within one unit.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;

use gimli::{UnitOffset, constants as dw};

use super::entry::{Declaration, Entry};
use super::lines::{LineTable, Row, any_within};
use super::pool::PendingName;
use super::skim::Subprogram;
use super::units::Unit;
use crate::base::{Address, HashMap};
use crate::binary::discriminator::Discriminator;
use crate::binary::scope::{Position, Scope, ScopeId};

/// Inlined calls nested deeper than this count as the one at this depth.
const MAX_INLINE_DEPTH: usize = 4096;

#[derive(Default)]
pub(super) struct UnitStacks {
    /// Callers come before their callees.
    pub scopes: Vec<Scope<PendingName>>,
    /// There is one for each address. They refer to `scopes`.
    pub positions: Vec<Option<Position>>,
}

/// Finds the inline stacks of the sorted `addresses`. The line table is that of `lines_of`, which for a split unit is its
/// skeleton. If it `finds_lambdas`, GCC's lambdas count their lines from their start, as GCC does, although it does not say
/// where that is.
pub(super) fn resolve(
    lines_of: &Unit,
    unit: &Unit,
    subprograms: &[Subprogram],
    addresses: &[Address],
    finds_lambdas: bool,
) -> gimli::Result<UnitStacks> {
    let read_all_lines = || {
        let mut starts: Vec<_> = subprograms.iter().map(|subprogram| subprogram.range.start).collect();
        starts.sort_unstable();
        LineTable::read(lines_of.line_table()?, &starts).ok()
    };
    let resolve_scopes = || {
        let mut tree = ScopeTree::default();
        for ranges in subprograms.chunk_by(|a, b| a.entry == b.entry) {
            let function = tree.add(ranges[0].entry, None, ranges.iter().map(|it| it.range.clone()));
            if ranges.iter().any(|subprogram| any_within(addresses, &subprogram.range)) {
                tree.add_inlined_calls(unit, function)?;
            }
        }
        let mut resolver = ScopeResolver {
            unit,
            nodes: &tree.nodes,
            known: vec![None; tree.nodes.len()],
            scopes: Vec::new(),
            origins: HashMap::default(),
            lambdas: finds_lambdas.then(|| Lambdas { read_lines: &read_all_lines, lines: OnceCell::new() }),
        };
        let innermost = tree.at(addresses).map(|node| node.map(|node| resolver.resolve(node)).transpose());
        let innermost = innermost.collect::<gimli::Result<Vec<_>>>()?;
        Ok::<_, gimli::Error>((resolver.scopes, innermost))
    };
    let read_lines = || lines_of.line_table().map(|header| LineTable::read(header, addresses)).transpose();
    let (resolved, lines) = rayon::join(resolve_scopes, read_lines);
    let (scopes, innermost) = resolved?;
    let lines = lines?.unwrap_or_default();
    let position = |(scope, row): (Option<Resolved>, Option<Row>)| {
        let row = row.unwrap_or_default();
        Some(scope?.position(row.line, row.discriminator))
    };
    let positions = innermost.into_iter().zip(lines.rows_at(addresses)).map(position).collect();
    Ok(UnitStacks { scopes, positions })
}

#[derive(Clone, Copy)]
struct ScopeNode {
    entry: UnitOffset,
    parent: Option<usize>,
}

/// Functions and inlined calls, and which of them is innermost where.
#[derive(Default)]
struct ScopeTree {
    nodes: Vec<ScopeNode>,
    /// The pieces by their start. If `f` covers 10..50 and a call inlined into it covers 20..30, they are 10..20 for
    /// `f`, 20..30 for the call and 30..50 for `f`.
    pieces: BTreeMap<Address, Piece>,
}

/// A run of addresses in which one node is the innermost.
#[derive(Clone, Copy)]
struct Piece {
    end: Address,
    node: usize,
}

/// An entry that holds the one being read.
struct Enclosing {
    depth: isize,
    /// A nested function has no node here, because it gets its own turn.
    node: Option<usize>,
}

impl ScopeTree {
    fn add(&mut self, entry: UnitOffset, parent: Option<usize>, ranges: impl Iterator<Item = Range<Address>>) -> usize {
        let node = self.nodes.len();
        self.nodes.push(ScopeNode { entry, parent });
        for range in ranges {
            // A range cuts a hole in the piece that it starts in. Pieces that start later stay, as in LLVM: so a
            // discarded function at address 0 does not hide the live ones that it overlaps.
            if let Some((_, piece)) = self.pieces.range_mut(..=range.start).next_back()
                && range.start < piece.end
            {
                let rest = *piece;
                piece.end = range.start;
                if range.end < rest.end {
                    self.pieces.insert(range.end, rest);
                }
            }
            self.pieces.insert(range.start, Piece { end: range.end, node });
        }
        node
    }

    /// The innermost node at each of the sorted `addresses`.
    fn at(&self, addresses: &[Address]) -> impl Iterator<Item = Option<usize>> {
        let mut pieces = self.pieces.iter().peekable();
        let mut current = None;
        addresses.iter().map(move |&address| {
            while let Some((_, &piece)) = pieces.next_if(|&(&start, _)| start <= address) {
                current = Some(piece);
            }
            current.filter(|piece| address < piece.end).map(|piece| piece.node)
        })
    }

    fn add_inlined_calls(&mut self, unit: &Unit, function: usize) -> gimli::Result<()> {
        let mut entries = unit.parsed.entries_raw(Some(self.nodes[function].entry))?;
        let mut enclosing = vec![Enclosing { depth: 0, node: Some(function) }];
        let mut ranges = Vec::new();
        loop {
            let offset = entries.next_offset();
            let depth = entries.next_depth();
            if let Some(abbreviation) = entries.read_abbreviation()? {
                while enclosing.last().is_some_and(|outer| outer.depth >= depth && outer.depth > 0) {
                    enclosing.pop();
                }
                let parent = enclosing.last().and_then(|outer| outer.node);
                let is_inlined_call = abbreviation.tag() == dw::DW_TAG_inlined_subroutine;
                if is_inlined_call && parent.is_some() && enclosing.len() < MAX_INLINE_DEPTH {
                    Entry::read(&mut entries, abbreviation)?.push_ranges(unit, &mut ranges)?;
                    enclosing.push(Enclosing { depth, node: Some(self.add(offset, parent, ranges.drain(..))) });
                } else {
                    if abbreviation.tag() == dw::DW_TAG_subprogram && depth > 0 {
                        enclosing.push(Enclosing { depth, node: None });
                    }
                    entries.skip_attributes(abbreviation.attributes())?;
                }
            }
            if entries.next_depth() <= 0 || entries.is_empty() {
                return Ok(());
            }
        }
    }
}

/// The scope of a node.
#[derive(Clone, Copy)]
struct Resolved {
    scope: ScopeId,
    declared_line: u32,
}

impl Resolved {
    fn position(self, line: u32, discriminator: u32) -> Position {
        let offset = line.wrapping_sub(self.declared_line) as u16;
        Position { scope: self.scope, offset, discriminator: Discriminator(discriminator) }
    }
}

/// Looks up names and declaration lines, only for the nodes that wanted addresses are in.
struct ScopeResolver<'t, 'u, 'a> {
    unit: &'t Unit<'u, 'a>,
    nodes: &'t [ScopeNode],
    known: Vec<Option<Resolved>>,
    scopes: Vec<Scope<PendingName>>,
    /// The name and the declaration of each function that is inlined.
    origins: HashMap<UnitOffset, (PendingName, Declaration<'a>)>,
    lambdas: Option<Lambdas<'t>>,
}

/// GCC gives a lambda's `operator()` no line. The row that marks its entry has it, though. An inlined lambda has such a row
/// under `-g`, and none under `-g1`.
struct Lambdas<'t> {
    read_lines: &'t dyn Fn() -> Option<LineTable>,
    /// The rows of all functions, which are read at the first lambda.
    lines: OnceCell<Option<LineTable>>,
}

impl Lambdas<'_> {
    fn line_of(&self, unit: &Unit, offset: UnitOffset) -> gimli::Result<Option<u32>> {
        let entry = Entry::at(unit, offset)?;
        let entry_point = entry.entry_point(unit)?;
        let is_lambda = entry.source_name(unit)?.is_some_and(|name| name.starts_with(b"operator()"));
        let Some((address, view)) = entry_point.filter(|_| is_lambda) else { return Ok(None) };
        let lines = self.lines.get_or_init(self.read_lines);
        Ok(lines.as_ref().and_then(|lines| lines.rows_exactly_at(address).get(view)).map(|row| row.line))
    }
}

impl<'a> ScopeResolver<'_, '_, 'a> {
    fn declaration(&mut self, entry: Entry<'a>) -> gimli::Result<(PendingName, Declaration<'a>)> {
        let origin = entry.only_origin();
        if let Some(known) = origin.and_then(|origin| self.origins.get(&origin)) {
            return Ok(known.clone());
        }
        let found = entry.declaration(self.unit).map(|declared| (declared.pending_name(), declared))?;
        self.origins.extend(origin.map(|origin| (origin, found.clone())));
        Ok(found)
    }

    #[inline]
    fn resolve(&mut self, node: usize) -> gimli::Result<Resolved> {
        self.known[node].map_or_else(|| self.resolve_new(node), Ok)
    }

    fn resolve_new(&mut self, node: usize) -> gimli::Result<Resolved> {
        let ScopeNode { entry: offset, parent } = self.nodes[node];
        let entry = Entry::at(self.unit, offset)?;
        let outer = parent.map(|parent| self.resolve(parent)).transpose()?;
        let caller = outer.map(|outer| outer.position(entry.call_line, entry.call_discriminator));
        let call_column = entry.call_column;
        let (name, Declaration { line: declared_line, has_linkage_name, named_by, .. }) = self.declaration(entry)?;
        let declared_line = match &self.lambdas {
            Some(lambdas) if declared_line == 0 => lambdas.line_of(self.unit, offset)?.unwrap_or(0),
            _ => declared_line,
        };
        let key = if parent.is_some() { named_by } else { Some(self.unit.key_of(offset)) };
        self.scopes.push(Scope { name, caller, call_column, unlinked: key.filter(|_| !has_linkage_name) });
        let scope = ScopeId::new(self.scopes.len() - 1);
        Ok(*self.known[node].insert(Resolved { scope, declared_line }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inlined_call_cuts_a_hole_in_its_caller() {
        let mut tree = ScopeTree::default();
        let function = tree.add(UnitOffset(0), None, std::iter::once(Address(10)..Address(50)));
        let call = tree.add(UnitOffset(1), Some(function), std::iter::once(Address(20)..Address(30)));
        let innermost: Vec<_> = tree.at(&[9, 19, 20, 29, 30, 50].map(Address)).collect();
        assert_eq!(innermost, [None, Some(function), Some(call), Some(call), Some(function), None]);
    }
}
