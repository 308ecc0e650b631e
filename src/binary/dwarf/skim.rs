//! Finds the functions of a unit. They can sit at any depth, so every entry is passed, and most debug information
//! is entries of other kinds: this is where the time goes on a large binary.

use std::ops::Range;

use gimli::{Abbreviation, Reader, UnitOffset, constants as dw};

use super::entry::{Declaration, Entry};
use super::headers::is_root;
use super::pool::{PendingName, PooledNames};
use super::skips::Skips;
use super::units::Unit;
use crate::base::{Address, Name};
use crate::binary::scope::EntryKey;

/// One address range of a named function.
pub(crate) struct Definition<Naming = Name> {
    pub name: Naming,
    pub range: Range<Address>,
    /// This is present if the name is not a linkage name.
    pub(in crate::binary) unlinked: Option<UnlinkedEntries>,
}

#[derive(Clone, Copy)]
pub(in crate::binary) struct UnlinkedEntries {
    pub own: EntryKey,
    /// The entry that has the name, and that the function's inlined copies lead to as well.
    pub declaring: EntryKey,
}

/// One address range of a function's entry. A function that the linker discarded is kept, at address 0.
pub(super) struct Subprogram {
    pub entry: UnitOffset,
    pub range: Range<Address>,
}

/// The functions of a unit.
#[derive(Default)]
pub(super) struct Skimmed {
    pub subprograms: Vec<Subprogram>,
    /// The ranges of the functions that were not discarded.
    pub definitions: Vec<Definition<PendingName>>,
    /// Whether any function gives the line of its declaration, which none does under `-gline-tables-only` alone.
    pub has_declared_lines: bool,
    /// Whether a function's name cannot be read, as when it is in another unit that is damaged. This is known once
    /// the definitions have been taken.
    pub has_nameless: bool,
}

/// Functions below `lowest` count as discarded.
pub(super) fn skim(unit: &Unit, lowest: Address) -> gimli::Result<Skimmed> {
    let header = &unit.parsed.header;
    let root = header.root_offset();
    let bytes = header.range_from(root..)?;
    let cut_short = gimli::Error::UnexpectedEof(bytes.offset_id());
    let bytes = bytes.slice();
    let mut skimmed = Skimmed::default();
    let mut ranges = Vec::new();
    let mut skips = Skips::default();
    let mut at = 0;
    let mut depth = 0;
    loop {
        at = skips.pass_known_entries(bytes, at, &mut depth).ok_or(cut_short)?;
        if at == bytes.len() {
            return Ok(skimmed);
        }
        let offset = UnitOffset(root.0 + at);
        let mut entries = unit.parsed.entries_raw(Some(offset))?;
        let Some(abbreviation) = entries.read_abbreviation()? else {
            at = entries.next_offset().0 - root.0;
            depth -= 1;
            continue;
        };
        // Only padding can follow the root's children. Stray zeros have ended their list if anything else does.
        if depth <= 0 && at != 0 {
            return Err(gimli::Error::MissingUnitDie);
        }
        if at == 0 && !is_root(abbreviation.tag()) {
            return Err(gimli::Error::MissingUnitDie);
        }
        if defines_function(abbreviation) {
            let entry = Entry::read(&mut entries, abbreviation)?;
            entry.push_ranges(unit, &mut ranges)?;
            skimmed.subprograms.extend(ranges.iter().map(|range| Subprogram { entry: offset, range: range.clone() }));
            ranges.retain(|range| range.start >= lowest);
            if !ranges.is_empty() {
                skimmed.define(unit.key_of(offset), entry.declaration(unit)?, &ranges);
            }
            ranges.clear();
        } else {
            entries.skip_attributes(abbreviation.attributes())?;
            skips.learn(abbreviation, header);
        }
        at = entries.next_offset().0 - root.0;
        depth += isize::from(abbreviation.has_children());
    }
}

impl Skimmed {
    fn define(&mut self, own: EntryKey, declaration: Declaration, ranges: &[Range<Address>]) {
        self.has_declared_lines |= declaration.line != 0;
        let name = declaration.pending_name();
        let entries = UnlinkedEntries { own, declaring: declaration.named_by.unwrap_or(own) };
        let unlinked = (!declaration.has_linkage_name).then_some(entries);
        self.definitions.extend(ranges.iter().map(|range| Definition {
            name: name.clone(),
            range: range.clone(),
            unlinked,
        }));
    }

    /// Moves the definitions that have a name to `named`.
    pub fn take_definitions(&mut self, names: &PooledNames, named: &mut Vec<Definition>) {
        for Definition { name, range, unlinked } in std::mem::take(&mut self.definitions) {
            match names.resolve(name) {
                Some(name) => named.push(Definition { name, range, unlinked }),
                None => self.has_nameless = true,
            }
        }
    }
}

fn defines_function(abbreviation: &Abbreviation) -> bool {
    abbreviation.tag() == dw::DW_TAG_subprogram
        && abbreviation
            .attributes()
            .iter()
            .any(|attribute| matches!(attribute.name(), dw::DW_AT_low_pc | dw::DW_AT_ranges))
}
