//! Which code the unreadable units described, so that its work is not put down to a missing `-g`.
//!
//! Three sources say where a unit's code is, and damage seldom reaches them all: `.debug_aranges`, the unit's root
//! entry, and its line table. The line tables of the unreadable units are those that no other unit refers to.

use std::ops::Range;
use std::sync::Arc;

use gimli::{AttributeValue, DebugLineOffset, Reader, Section, constants as dw};

use super::lines::LineTable;
use super::unit_map::{Claims, UnitMap};
use super::units::{Unit, UnitId, Units};
use crate::base::{Address, HashSet};

/// The addresses that may be those of the `unreadable` units: all of them, if some unit has left no trace.
/// `listed` is from `.debug_aranges`, and `sound_line_tables` has the offsets of the other units' line tables.
pub(super) fn code_of(
    units: &Units,
    unreadable: &[UnitId],
    listed: &Claims,
    sound_line_tables: impl Iterator<Item = usize>,
) -> UnitMap {
    let Some(&first) = unreadable.first() else { return UnitMap::default() };
    let mut ranges = Vec::new();
    let mut unplaced = 0;
    for &id in unreadable {
        match listed.get(&id).cloned().or_else(|| ranges_of_root(units, id).ok()) {
            Some(found) => ranges.extend(found),
            None => unplaced += 1,
        }
    }
    let tables = other_line_tables(units, &sound_line_tables.collect());
    ranges.extend(tables.iter().flat_map(LineTable::ranges));
    if tables.len() < unplaced {
        ranges.push(Address(0)..Address(u64::MAX));
    }
    UnitMap::new(&Claims::from([(first, ranges)]))
}

/// gimli opens no unit whose line table has a damaged header, so this opens it without one.
fn ranges_of_root(units: &Units, id: UnitId) -> gimli::Result<Vec<Range<Address>>> {
    let header = units.header(id)?;
    let abbreviations = units.dwarf.abbreviations(&header)?;
    let root = header.entry(&abbreviations, header.root_offset())?;
    if !super::headers::is_root(root.tag()) {
        return Err(gimli::Error::MissingUnitDie);
    }
    let mut parsed = gimli::Unit {
        header,
        abbreviations,
        name: None,
        comp_dir: None,
        low_pc: 0,
        str_offsets_base: gimli::DebugStrOffsetsBase(0),
        addr_base: gimli::DebugAddrBase(0),
        loclists_base: gimli::DebugLocListsBase(0),
        rnglists_base: gimli::DebugRngListsBase(0),
        line_program: None,
        dwo_id: None,
    };
    for attribute in root.attrs() {
        match attribute.value() {
            AttributeValue::DebugAddrBase(base) => parsed.addr_base = base,
            AttributeValue::DebugRngListsBase(base) => parsed.rnglists_base = base,
            _ => {}
        }
    }
    if let Some(low_pc) = root.attr_value(dw::DW_AT_low_pc) {
        parsed.low_pc = units.dwarf.attr_address(&parsed, low_pc)?.unwrap_or(0);
    }
    Unit { file: units, parsed: Arc::new(parsed) }.ranges()
}

/// The line tables that can be read, other than those at the `known` offsets.
fn other_line_tables(units: &Units, known: &HashSet<usize>) -> Vec<LineTable> {
    // Before DWARF 5 a line table does not give this size. It only serves to recognize discarded code.
    const ADDRESS_BYTES: u8 = 8;
    let section = &units.dwarf.debug_line;
    let mut tables = Vec::new();
    let mut rest = *section.reader();
    loop {
        let offset = rest.offset_from(section.reader());
        if rest.read_initial_length().and_then(|(length, _)| rest.skip(length)).is_err() {
            return tables;
        }
        if !known.contains(&offset)
            && let Ok(program) = section.program(DebugLineOffset(offset), ADDRESS_BYTES, None, None)
        {
            tables.extend(LineTable::read(program.header(), &[]));
        }
    }
}
