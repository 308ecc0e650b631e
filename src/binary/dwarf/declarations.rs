//! Where in the source each function is, those that exist only as inlined copies included.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use gimli::{Abbreviation, constants as dw};
use rayon::prelude::*;

use super::debug_info::DebugInfo;
use super::entry::Entry;
use super::units::{Unit, UnitId};
use crate::base::{Name, Result};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SourceLine {
    pub file: PathBuf,
    pub line: u32,
    /// DWARF 5 may have the digest of the file as it was compiled.
    pub md5: Option<[u8; 16]>,
}

pub(crate) struct Declared {
    pub name: Name,
    pub source_name: String,
    pub line: Option<SourceLine>,
}

/// Picks functions by their names.
pub(crate) type Select<'a> = &'a (dyn Fn(&[u8]) -> bool + Sync);

impl DebugInfo {
    /// The selected functions in the order of their units, some of them many times.
    pub fn declarations(&self, select: Select) -> Result<Vec<Declared>> {
        let units = self.units()?;
        let search = |&id: &UnitId| {
            self.visit(&units, id, |unit| {
                match self.split_files.visit(unit, |split| find(split, Some(unit), select))? {
                    Some(found) => Ok(found),
                    None => Ok(find(unit, None, select)?),
                }
            })
        };
        let found: Vec<_> = units.ids().par_iter().with_max_len(1).map(search).collect();
        Ok(found.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().flatten().collect())
    }
}

/// A split unit has no line table, and so no list of files, but its `skeleton`'s.
fn find(unit: &Unit, skeleton: Option<&Unit>, select: Select) -> gimli::Result<Vec<Declared>> {
    let mut entries = unit.parsed.entries_raw(None)?;
    let mut found = Vec::new();
    while !entries.is_empty() {
        let offset = entries.next_offset();
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        if !is_definition(abbreviation) {
            entries.skip_attributes(abbreviation.attributes())?;
            continue;
        }
        let declaration = Entry::read(&mut entries, abbreviation)?.declaration(unit)?;
        let Some(name) = declaration.name().filter(|name| select(name)).map(Name::new) else { continue };
        let line = Entry::at(unit, offset)?.declared_file(unit)?.filter(|_| declaration.line != 0).and_then(
            |(owner, index)| match skeleton {
                Some(skeleton) => source_line(skeleton, index, declaration.line),
                None => source_line(&owner, index, declaration.line),
            },
        );
        let source_name = Entry::at(unit, offset)?.source_name(unit)?.unwrap_or_default();
        found.push(Declared { name, source_name: String::from_utf8_lossy(source_name).into_owned(), line });
    }
    Ok(found)
}

fn is_definition(abbreviation: &Abbreviation) -> bool {
    abbreviation.tag() == dw::DW_TAG_subprogram
        && abbreviation.attributes().iter().all(|attribute| attribute.name() != dw::DW_AT_declaration)
}

/// Of the build folder, the file's folder and its name, an absolute one replaces those before it.
fn source_line(unit: &Unit, index: u64, line: u32) -> Option<SourceLine> {
    let header = unit.line_table()?;
    let file = header.file(index)?;
    let build_folder = unit.parsed.comp_dir.map(|it| it.slice());
    let folder = file.directory(header).and_then(|folder| unit.string(folder));
    // Folder 0 is the build folder over again.
    let parts = match file.directory_index() {
        0 => [None, build_folder.or(folder)],
        _ => [build_folder, folder],
    };
    let path = parts.into_iter().flatten().chain([unit.string(file.path_name())?]).map(OsStr::from_bytes).collect();
    Some(SourceLine { file: path, line, md5: header.file_has_md5().then(|| *file.md5()).filter(|md5| *md5 != [0; 16]) })
}
