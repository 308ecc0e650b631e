//! The ids by which a skeleton unit and its split unit know each other.

use gimli::SectionId;

use super::sections::Sections;
use super::units::Units;
use crate::base::bytes::Cursor;
use crate::base::{Error, Result};
use crate::binary::object_file::ObjectFile;

/// The ids of the skeleton units of a binary or a debug file.
pub(in crate::binary) fn split_units_named(file: &ObjectFile) -> Result<Vec<u64>> {
    Ok(ids_in(&Units::new(Sections::load(file)?.borrow())))
}

/// The ids of the units of a `.dwo` file or a package.
pub(in crate::binary) fn split_units_held(file: &ObjectFile) -> Result<Vec<u64>> {
    let sections = Sections::load_split(file)?;
    let index = sections.get(SectionId::DebugCuIndex);
    if !index.slice().is_empty() {
        return ids_in_index(index.slice()).ok_or_else(|| Error::in_file(&file.path, "its index is cut short"));
    }
    let mut dwarf = sections.borrow();
    dwarf.file_type = gimli::DwarfFileType::Dwo;
    Ok(ids_in(&Units::new(dwarf)))
}

fn ids_in(units: &Units) -> Vec<u64> {
    units.ids().into_iter().filter_map(|id| Some(units.open(id).ok()?.parsed.dwo_id?.0)).collect()
}

/// gimli can look an id up in a package's index, but cannot list them. The layout is in DWARF 5, section 7.3.5.3.
fn ids_in_index(index: &[u8]) -> Option<Vec<u64>> {
    let mut cursor = Cursor::new(index);
    let _version_and_counts = cursor.take(12)?;
    let slots: Vec<u64> = (0..cursor.u32()?).map(|_| cursor.u64()).collect::<Option<_>>()?;
    // A free slot holds 0.
    Some(slots.into_iter().filter(|&id| id != 0).collect())
}
