//! Finds the files of processes that are recorded as they run. Those may lie in a container, or be replaced by a deploy,
//! so their paths say little: the caller holds them open.

use std::path::Path;

use super::discovery::{Unusable, discover};
use super::settings::{HeldFile, LiveFiles, Settings};
use super::skipped::is_part_of_the_system;
use crate::binary::Image;
use crate::locate::path_of;
use crate::samples::MappedFile;

impl HeldFile {
    fn is(&self, file: &MappedFile) -> bool {
        match (&file.build_id, &self.build_id) {
            (Some(theirs), Some(ours)) => theirs.matches(ours),
            _ => path_of(file) == self.mapped_as && file.identity.inode.is_some_and(|inode| inode.number == self.inode),
        }
    }
}

impl LiveFiles {
    pub fn wants(&self, path: &Path) -> bool {
        path.is_absolute() && (self.wants_system_libraries || !is_part_of_the_system(&path.to_string_lossy()))
    }

    /// A file that is not held is of a process that began later. It is looked for only if a build id can prove it right.
    pub(super) fn open(&self, file: &MappedFile, settings: &Settings) -> Result<Image, Unusable> {
        if let Some(held) = self.held.iter().find(|held| held.is(file)) {
            let opened = settings.locator.open(&held.opened_at, &settings.binary_options);
            let mut image = opened.map_err(Unusable::Unreadable)?;
            image.name = path_of(file).to_owned();
            return Ok(image);
        }
        let build_id = file.build_id.as_ref().ok_or(Unusable::NotFound)?;
        let image = discover(path_of(file), Some(build_id), settings)?;
        if image.build_id.is_some() { Ok(image) } else { Err(Unusable::OtherBuild) }
    }
}
