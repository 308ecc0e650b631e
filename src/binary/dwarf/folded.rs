//! What the debug information still says of folded functions: their own lines, and which of them each call names.

use std::collections::BTreeMap;
use std::ops::Range;

use gimli::{Abbreviation, EntriesRaw, constants as dw};
use rayon::prelude::*;

use super::debug_info::DebugInfo;
use super::entry::Entry;
use super::lines::{LineTable, Row};
use super::skim::Subprogram;
use super::slice::Slice;
use super::units::{Unit, UnitId};
use crate::base::{Address, HashMap, HashSet, Name, Result};
use crate::binary::discriminator::Discriminator;
use crate::binary::scope::Position;
use crate::binary::suffixes;

/// One of the functions that share a piece of code.
#[derive(Clone)]
pub(crate) struct Twin {
    pub name: Name,
    pub code: Range<Address>,
    declared_line: u32,
    /// Its own part of the line table. lld keeps that, and other linkers may not.
    rows: Vec<Row>,
}

impl Twin {
    /// The `position` of the instruction at `address`, with this function's line in place of the one that it has.
    pub fn own_position(&self, address: Address, position: Position) -> Option<Position> {
        let row = self.rows[..self.rows.partition_point(|row| row.address <= address)].last()?;
        let offset = row.line.wrapping_sub(self.declared_line) as u16;
        Some(Position { offset, discriminator: Discriminator(row.discriminator), ..position })
    }
}

impl DebugInfo {
    /// Finds the entries of the functions with these names. lld moves all but one of a fold's to below `lowest`, as if
    /// it had discarded them, and other linkers leave them at the shared code.
    pub fn twins(&self, code_by_name: &HashMap<&[u8], Vec<Range<Address>>>, lowest: Address) -> Result<Vec<Twin>> {
        let length = |range: &Range<Address>| range.end.0 - range.start.0;
        let all_code = || code_by_name.values().flatten();
        let mut starts: Vec<_> = all_code().map(|code| code.start).collect();
        starts.sort_unstable();
        let lengths: HashSet<_> = all_code().map(length).collect();
        let may_be_twin = |subprogram: &&Subprogram| {
            let range = &subprogram.range;
            lengths.contains(&length(range)) && (range.start < lowest || starts.binary_search(&range.start).is_ok())
        };

        let units = self.units()?;
        let search = |&id: &UnitId| {
            let candidates: Vec<_> = self.subprograms(id).iter().filter(may_be_twin).collect();
            // An assembler gives each alias an entry.
            if candidates.is_empty() || self.is_assembly(id) {
                return Ok(None);
            }
            self.visit_entries(&units, id, |skeleton, unit| {
                let mut twins = Vec::new();
                for Subprogram { entry, range } in &candidates {
                    let declaration = Entry::at(unit, *entry)?.declaration(unit)?;
                    let name = suffixes::original(declaration.name().unwrap_or_default());
                    let is_its_code = |code: &&Range<Address>| {
                        *code == range || (range.start < lowest && length(code) == length(range))
                    };
                    if let Some(code) = code_by_name.get(name).and_then(|all| all.iter().find(is_its_code)) {
                        let declared_line = declaration.line;
                        twins.push(Twin { name: Name::new(name), code: code.clone(), declared_line, rows: Vec::new() });
                    }
                }
                if let Some(header) = skeleton.line_table().filter(|_| !twins.is_empty()) {
                    let lines = LineTable::read(header, &starts)?;
                    for twin in &mut twins {
                        twin.rows = lines.sequence_of_function(twin.code.start, twin.declared_line).to_vec();
                    }
                }
                Ok(twins)
            })
        };
        let found: Vec<_> = units.ids().par_iter().map(search).collect::<Result<_>>()?;
        Ok(found.into_iter().flatten().flatten().collect())
    }

    /// `calls` are the bytes of call instructions, sorted.
    pub fn callees_in_source(&self, calls: &[Range<Address>]) -> Result<HashMap<Address, Name>> {
        let mut by_unit = BTreeMap::<UnitId, Vec<&Range<Address>>>::new();
        for call in calls {
            if let Some(id) = self.unit_at(call.start) {
                by_unit.entry(id).or_default().push(call);
            }
        }
        let units = self.units()?;
        let search = |(id, calls): (UnitId, Vec<&Range<Address>>)| {
            self.visit_entries(&units, id, |_, unit| {
                let has_a_call = |caller: &&Subprogram| calls.iter().any(|call| caller.range.contains(&call.start));
                let mut callees = Vec::new();
                for caller in self.subprograms(id).iter().filter(has_a_call) {
                    push_callees(unit, caller, &calls, &mut callees)?;
                }
                Ok(callees)
            })
        };
        let found: Vec<_> = by_unit.into_par_iter().map(search).collect::<Result<_>>()?;
        Ok(found.into_iter().flatten().flatten().collect())
    }
}

/// Appends those of the `calls` that have an entry within that of `caller`, each with its callee.
fn push_callees(
    unit: &Unit,
    caller: &Subprogram,
    calls: &[&Range<Address>],
    callees: &mut Vec<(Address, Name)>,
) -> gimli::Result<()> {
    let mut entries = unit.parsed.entries_raw(Some(caller.entry))?;
    loop {
        match entries.read_abbreviation()? {
            Some(site) if matches!(site.tag(), dw::DW_TAG_call_site | dw::DW_TAG_GNU_call_site) => {
                callees.extend(read_call_site(unit, &mut entries, site, calls)?);
            }
            Some(other) => entries.skip_attributes(other.attributes())?,
            None => {}
        }
        if entries.next_depth() <= 0 || entries.is_empty() {
            return Ok(());
        }
    }
}

/// An entry gives the address after its call or, for a tail call from clang, that of the jump.
fn read_call_site<'a>(
    unit: &Unit<'_, 'a>,
    entries: &mut EntriesRaw<Slice<'a>>,
    abbreviation: &Abbreviation,
    calls: &[&Range<Address>],
) -> gimli::Result<Option<(Address, Name)>> {
    let mut call = None;
    let mut callee = None;
    for &specification in abbreviation.attributes() {
        let value = entries.read_attribute(specification)?.raw_value();
        let address = || unit.file.dwarf.attr_address(&unit.parsed, value).map(|it| Address(it.unwrap_or(0)));
        let found = match specification.name() {
            dw::DW_AT_call_pc => calls.binary_search_by_key(&address()?, |call| call.start),
            dw::DW_AT_call_return_pc | dw::DW_AT_low_pc => calls.binary_search_by_key(&address()?, |call| call.end),
            dw::DW_AT_call_origin | dw::DW_AT_abstract_origin => {
                callee = Some(value);
                continue;
            }
            _ => continue,
        };
        call = call.or(found.ok().map(|index| calls[index].start));
    }
    let (Some(call), Some(callee)) = (call, callee) else { return Ok(None) };
    let Some((callees_unit, offset)) = unit.follow(callee)? else { return Ok(None) };
    let name = Entry::at(&callees_unit, offset)?.declaration(&callees_unit)?.name();
    Ok(name.map(|name| (call, Name::new(suffixes::original(name)))))
}
