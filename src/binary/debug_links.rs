//! What ties together the files that a build's debug information is spread over, so that they can have any names.

use std::path::Path;

use object::Object;

use super::dwarf::{split_units_held, split_units_named};
use super::object_file::ObjectFile;
use crate::base::{BuildId, Result};

#[derive(Default)]
pub(crate) struct DebugLinks {
    /// The ids of the units that it leaves to `.dwo` files or a `.dwp` package.
    pub needs_split_units: Vec<u64>,
    /// The build id of the file into which `dwz` moved a part.
    pub needs_supplement: Option<BuildId>,
    /// The ids of the units that it holds, if it is a `.dwo` file or a package.
    pub split_units: Vec<u64>,
    pub is_package: bool,
}

/// Whether it is a `.dwo` file, a package, or an object file that keeps its split unit (`-gsplit-dwarf=single`).
pub(crate) fn is_split_dwarf(path: &Path) -> bool {
    ObjectFile::open(path)
        .is_ok_and(|file| file.build_id().is_none() && file.section_address(".debug_info.dwo").is_some())
}

impl DebugLinks {
    pub fn of_file(path: &Path) -> Result<Self> {
        let file = ObjectFile::open(path)?;
        let supplement = file.parse()?.gnu_debugaltlink().ok().flatten();
        // Damage is reported by the conversion that meets it.
        Ok(Self {
            needs_split_units: split_units_named(&file).unwrap_or_default(),
            needs_supplement: supplement.map(|(_, id)| BuildId(id.into())),
            split_units: split_units_held(&file).unwrap_or_default(),
            is_package: file.section_address(".debug_cu_index").is_some(),
        })
    }
}
