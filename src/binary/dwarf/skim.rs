//! Finds the functions of a unit. They can sit at any depth, so every entry is passed, and most debug information
//! is entries of other kinds: this is where the time goes on a large binary.

use std::ops::Range;

use gimli::{Abbreviation, UnitOffset, constants as dw};

use super::entry::Entry;
use super::units::Unit;
use crate::base::bytes::Cursor;
use crate::base::{Address, Name};

/// Abbreviation codes are normally dense; larger ones take the slow path.
const MAX_TABULATED_CODE: u64 = 1 << 16;

/// One address range of a named function.
pub(crate) struct Definition {
    pub name: Name,
    pub range: Range<Address>,
}

/// One address range of a function's entry. A function that the linker discarded is kept, at address 0.
pub(super) struct Subprogram {
    pub entry: UnitOffset,
    pub range: Range<Address>,
}

/// How to get past the attributes of one abbreviation.
#[derive(Clone, Copy)]
enum Skip {
    /// The abbreviation has not been met, or is a function's.
    Unknown,
    /// Most have a fixed size.
    Bytes(u16),
    /// The others go through gimli, which costs several times as much.
    Slowly,
}

/// Returns the unit's subprograms, and the ranges at or above `lowest` of those with a name.
pub(super) fn skim(unit: &Unit, lowest: Address) -> gimli::Result<(Vec<Subprogram>, Vec<Definition>)> {
    let header = &unit.parsed.header;
    let root = header.root_offset();
    let bytes = header.range_from(root..)?.slice();
    let mut subprograms = Vec::new();
    let mut definitions = Vec::new();
    let mut ranges = Vec::new();
    // This is indexed by abbreviation code, and filled as codes are met. The code 0 ends a list of children.
    let mut skips = vec![Skip::Bytes(0)];
    let mut at = 0;
    while let Some(mut cursor) = Cursor::at(bytes, at)
        && let Some(code) = cursor.uleb()
    {
        let skip = skips.get(code as usize).copied().unwrap_or(Skip::Unknown);
        if let Skip::Bytes(size) = skip {
            at = cursor.position() + usize::from(size);
            continue;
        }
        let offset = UnitOffset(root.0 + at);
        let mut entries = unit.parsed.entries_raw(Some(offset))?;
        let Some(abbreviation) = entries.read_abbreviation()? else { break };
        if defines_function(abbreviation) {
            let entry = Entry::read(&mut entries, abbreviation)?;
            entry.push_ranges(unit, &mut ranges)?;
            subprograms.extend(ranges.iter().map(|range| Subprogram { entry: offset, range: range.clone() }));
            ranges.retain(|range| range.start >= lowest);
            if !ranges.is_empty()
                && let Some(name) = entry.declaration(unit)?.name.map(Name::new)
            {
                definitions.extend(ranges.iter().map(|range| Definition { name: name.clone(), range: range.clone() }));
            }
            ranges.clear();
        } else {
            entries.skip_attributes(abbreviation.attributes())?;
            if matches!(skip, Skip::Unknown) && code < MAX_TABULATED_CODE {
                skips.resize(skips.len().max(code as usize + 1), Skip::Unknown);
                let size: Option<usize> =
                    abbreviation.attributes().iter().map(|attribute| attribute.size(header)).sum();
                skips[code as usize] = size.and_then(|size| size.try_into().ok()).map_or(Skip::Slowly, Skip::Bytes);
            }
        }
        at = entries.next_offset().0 - root.0;
    }
    Ok((subprograms, definitions))
}

fn defines_function(abbreviation: &Abbreviation) -> bool {
    abbreviation.tag() == dw::DW_TAG_subprogram
        && abbreviation
            .attributes()
            .iter()
            .any(|attribute| matches!(attribute.name(), dw::DW_AT_low_pc | dw::DW_AT_ranges))
}
