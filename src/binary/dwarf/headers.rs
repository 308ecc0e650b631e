//! Finds where the units of `.debug_info` start, also after one whose header is damaged.
//!
//! Each header gives its unit's length, and so the place of the next. Where that chain breaks, the fault is in the
//! header that cannot be read, or in the length that led there. So the search for a sound unit starts within the last
//! one that was listed:
//!
//! ```text
//! the units:            |--- A ---|--- B ---|--- C ---|
//! A's length too large  |------------>?                   B is found before the break; A is damaged
//! A's length too small  |----->?                          A's entries stop short; A is damaged
//! B's header damaged    |-------->?                       A is whole and C is found; B is damaged
//! ```

use gimli::{DebugInfoOffset, Dwarf, Reader, Section, UnitHeader, constants as dw};

use super::slice::Slice;

/// Up to this many zeros between units are there for alignment. More have overwritten something.
const MAX_PADDING: usize = 15;

const RELEASE_BYTES: usize = 16 << 20;

/// A unit, or a damaged stretch in which there were one or more.
pub(super) struct Listed<'a> {
    pub offset: usize,
    pub header: gimli::Result<UnitHeader<Slice<'a>>>,
}

/// Reading the headers alone can map all of the section, so `release` gets each large stretch that has been passed.
pub(super) fn list<'a>(dwarf: &Dwarf<Slice<'a>>, release: impl Fn(&[u8])) -> Vec<Listed<'a>> {
    let section = dwarf.debug_info.reader().slice();
    let mut units: Vec<Listed> = Vec::new();
    let mut offset = 0;
    let mut released = 0;
    while offset < section.len() {
        if offset > released + RELEASE_BYTES {
            release(&section[released..offset]);
            released = offset;
        }
        let error = match header_at(dwarf, offset) {
            Ok(header) => {
                units.push(Listed { offset, header: Ok(header) });
                offset += header.length_including_self();
                continue;
            }
            Err(error) => error,
        };
        let search_start = units.last().map_or(offset, |last| last.offset) + 1;
        let next = (search_start..section.len()).find(|&at| starts_sound_unit(dwarf, at)).unwrap_or(section.len());
        if let Some(last) = units.last_mut()
            && let Ok(header) = &last.header
            && (next < offset || is_whole(dwarf, header) != Ok(true))
        {
            last.header = Err(gimli::Error::UnexpectedEof(dwarf.debug_info.reader().offset_id()));
        } else if !is_padding(&section[offset..next]) {
            units.push(Listed { offset, header: Err(error) });
        }
        offset = next;
    }
    units
}

/// Whether an entry of this kind is the root of a unit.
pub(super) fn is_root(tag: gimli::DwTag) -> bool {
    matches!(tag, dw::DW_TAG_compile_unit | dw::DW_TAG_partial_unit | dw::DW_TAG_skeleton_unit | dw::DW_TAG_type_unit)
}

fn header_at<'a>(dwarf: &Dwarf<Slice<'a>>, offset: usize) -> gimli::Result<UnitHeader<Slice<'a>>> {
    dwarf.debug_info.header_from_offset(DebugInfoOffset(offset))
}

fn is_padding(bytes: &[u8]) -> bool {
    bytes.len() <= MAX_PADDING && bytes.iter().all(|&byte| byte == 0)
}

fn starts_sound_unit(dwarf: &Dwarf<Slice>, offset: usize) -> bool {
    let Ok(unit) = header_at(dwarf, offset).and_then(|header| dwarf.unit(header)) else { return false };
    unit.entry(unit.header.root_offset()).is_ok_and(|root| is_root(root.tag()))
}

/// Whether every list of children in the unit comes to its end.
fn is_whole(dwarf: &Dwarf<Slice>, header: &UnitHeader<Slice>) -> gimli::Result<bool> {
    let abbreviations = dwarf.abbreviations(header)?;
    let mut entries = header.entries_raw(&abbreviations, None)?;
    while !entries.is_empty() {
        if let Some(abbreviation) = entries.read_abbreviation()? {
            entries.skip_attributes(abbreviation.attributes())?;
        }
    }
    Ok(entries.next_depth() <= 0)
}
