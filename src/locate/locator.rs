//! Opens a binary with the files that its debug information is in.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::debug_file;
use super::stores::{Stores, find_binary};
use crate::base::{BuildId, Diagnostics, Result};
use crate::binary::{Binary, BinaryOptions, Image, ObjectFile};

/// Where to look for a binary's files, besides the usual places.
#[derive(Clone, Debug, Default)]
pub(crate) struct Locator {
    /// The debug file, if the user has named it.
    pub debug_binary: Option<PathBuf>,
    pub stores: Stores,
    /// Accept files and recordings of another build.
    pub ignore_build_id: bool,
}

impl Locator {
    /// The folders are laid out like `/usr/lib/debug`.
    pub fn with_folders(folders: Vec<PathBuf>) -> Self {
        Self { stores: Stores { folders, ..Stores::default() }, ..Self::default() }
    }

    pub fn open(&self, path: &Path, options: &BinaryOptions) -> Result<Image> {
        self.image_of(&ObjectFile::open(path)?, options)
    }

    /// Looks for the binary that was at `path` when it had the build id `id`: there, in the caches, and on the servers.
    pub fn find(&self, path: &Path, id: Option<&BuildId>, options: &BinaryOptions) -> Result<Option<Image>> {
        let Some(file) = find_binary(path, id, &self.stores, self.ignore_build_id)? else { return Ok(None) };
        let mut image = self.image_of(&file, options)?;
        image.name = path.to_owned();
        Ok(Some(image))
    }

    /// Reads the functions from the debug information, of which `dwz` may have moved a part to one more file.
    pub fn index(&self, image: Arc<Image>, options: &BinaryOptions, diagnostics: &mut Diagnostics) -> Result<Binary> {
        if let Some(failure) = &image.fetch_failure {
            diagnostics.warn(format!("{}: no debug file was found, and {failure}", image.name.display()));
        }
        let supplement = debug_file::find_supplement(&image.debug_file, &self.stores);
        image.check_unchanged()?;
        Binary::index(image, supplement?, options, diagnostics)
    }

    fn image_of(&self, file: &ObjectFile, options: &BinaryOptions) -> Result<Image> {
        let found = match &self.debug_binary {
            Some(path) => Ok(Some(debug_file::open_given(path, file, self.ignore_build_id)?)),
            None if file.has_dwarf() => Ok(None),
            None => debug_file::search(file, &self.stores),
        };
        let fetch_failure = found.as_ref().err().cloned();
        let mut image = Image::of(file, found.ok().flatten(), options)?;
        image.fetch_failure = fetch_failure;
        Ok(image)
    }
}
