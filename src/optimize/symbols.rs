//! A folder of binaries with their symbols, by build id. It is laid out as debuggers and `convert` expect.

use std::path::{Path, PathBuf};

use super::copying::{copy_as_it_is, files_under, remove_file_if_there};
use crate::base::{InFile, Result};
use crate::binary::{BinaryOptions, Build, BuildParts};
use crate::locate::Locator;

pub(super) struct SymbolStore(pub PathBuf);

impl SymbolStore {
    /// The path without an extension is that of the binary, and the path with `.debug` that of its debug file.
    fn place_of(&self, build: &Build) -> PathBuf {
        let digits = build.digits();
        match build {
            Build::Id(_) => {
                self.0.join(".build-id").join(&digits[..digits.len().min(2)]).join(digits.get(2..).unwrap_or(""))
            }
            Build::CodeHash(_) => self.0.join("without-id").join(digits),
        }
    }

    /// The whole binary, with its debug information.
    pub fn find(&self, build: &Build) -> Option<PathBuf> {
        let is_whole =
            |path: &PathBuf| BuildParts::of_file(path).is_ok_and(|parts| parts.has_code && parts.has_debug_info);
        Some(self.place_of(build)).filter(is_whole)
    }

    /// Copies a binary in, unless the store has it. Gives the copy's path.
    pub fn keep(&self, binary: &Path) -> Result<PathBuf> {
        let build = BuildParts::of_file(binary)?.build;
        if let Some(known) = self.find(&build) {
            return Ok(known);
        }
        let place = self.place_of(&build);
        let debug_file = place.with_extension("debug");
        copy_as_it_is(&binary.canonicalize().in_file(binary)?, &debug_file)?;
        link(Path::new(debug_file.file_name().unwrap_or_default()), &place)?;
        Ok(place)
    }

    /// Like [`Self::keep`], for a binary whose debug information may be in a file of its own, in one of the `stores` or
    /// beside it.
    pub fn keep_with_debug_file(&self, binary: &Path, stores: &[PathBuf]) -> Result<PathBuf> {
        let image = Locator::with_folders(stores.to_vec()).open(binary, &BinaryOptions::default())?;
        if image.debug_path() == image.path() {
            return self.keep(binary);
        }
        let place = self.place_of(&image.build());
        copy_as_it_is(&image.debug_path().canonicalize().in_file(binary)?, &place.with_extension("debug"))?;
        copy_as_it_is(binary, &place)?;
        Ok(place)
    }

    /// Makes a binary or a debug file that lies elsewhere one of the store's.
    pub fn refer_to(&self, file: &Path) -> Result<()> {
        let parts = BuildParts::of_file(file)?;
        let (place, real) = (self.place_of(&parts.build), file.canonicalize().in_file(file)?);
        if parts.has_debug_info {
            link(&real, &place.with_extension("debug"))?;
        }
        if parts.has_code && (parts.has_debug_info || !place.exists()) {
            link(&real, &place)?;
        }
        Ok(())
    }

    /// Its binaries, the newest first.
    pub fn binaries(&self) -> Vec<PathBuf> {
        let mut binaries = files_under(&self.0);
        binaries.retain(|path| path.extension().is_none());
        binaries.sort_by_cached_key(|path| std::cmp::Reverse(path.metadata().and_then(|it| it.modified()).ok()));
        binaries
    }
}

fn link(target: &Path, place: &Path) -> Result<()> {
    place.parent().map_or(Ok(()), std::fs::create_dir_all).in_file(place)?;
    remove_file_if_there(place).and_then(|()| std::os::unix::fs::symlink(target, place)).in_file(place)
}
