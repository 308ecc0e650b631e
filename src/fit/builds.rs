//! Reads the outline of a build, which is any number of programs and libraries, or an outline that was stored.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use profgen_profile::Profile;

use super::outline::{Extent, Outline, restore_names};
use super::outline_file::read_stored;
use crate::base::{Diagnostics, Error, Result};
use crate::binary::{Binary, BinaryOptions};
use crate::locate::{Locator, own_libraries};

/// All of these also give `profiles` back the names that they have only hashes of.
impl Outline {
    /// Reads one binary, or an outline that was stored.
    pub fn read(path: &Path, profiles: &mut [Profile], diagnostics: &mut Diagnostics) -> Result<Self> {
        let Some(outline) = read_stored(path)? else {
            return Self::of(&open_binary(path)?, Extent::Whole, profiles, diagnostics);
        };
        restore_names(profiles, outline.functions.keys());
        Ok(outline)
    }

    /// Reads the files that a user has named, and the libraries that they load from their own tree.
    pub fn read_with_libraries(
        paths: &[PathBuf],
        profiles: &mut [Profile],
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        let mut outline = Self::default();
        for path in paths {
            outline = outline.joined_with(Self::read(path, profiles, diagnostics)?);
        }
        // A library that is named stands for any other of its name.
        let name_of = |path: &PathBuf| Some(path.canonicalize().ok()?.file_name()?.to_owned());
        let mut seen: Vec<_> = paths.iter().map(name_of).collect();
        for library in paths.iter().flat_map(|path| own_libraries(path)) {
            if seen.contains(&name_of(&library)) {
                continue;
            }
            seen.push(name_of(&library));
            match Self::read(&library, profiles, diagnostics) {
                Ok(own) => outline = outline.joined_with(own),
                Err(error) => diagnostics.warn(format!("a library is left out: {error}")),
            }
        }
        Ok(outline)
    }

    /// The outline of a program, which comes first, and its libraries. Any of them may lack debug information, as long as
    /// one has it.
    pub fn of_all(files: &[PathBuf], mut read: impl FnMut(&Path) -> Result<Self>) -> Result<Self> {
        let join = |one: Result<Self>, next: Result<Self>| match (one, next) {
            (Ok(one), Ok(next)) => Ok(one.joined_with(next)),
            (Err(_), Ok(next)) => Ok(next),
            (one, Err(_)) => one,
        };
        files.iter().map(|file| read(file)).reduce(join).unwrap_or_else(|| Ok(Self::default()))
    }
}

/// Opens a binary as [`Outline::of`] needs it.
pub(crate) fn open_binary(path: &Path) -> Result<Binary> {
    open_binary_with(path, Vec::new())
}

/// Its debug file may be in one of these folders.
pub(crate) fn open_binary_with(path: &Path, debug_directories: Vec<PathBuf>) -> Result<Binary> {
    let options = BinaryOptions { functions_from_symbols: true, compilers_names: true, ..BinaryOptions::default() };
    let locator = Locator::with_folders(debug_directories);
    let image = locator.open(path, &options)?;
    if !image.has_dwarf() && !image.has_probes() {
        return Err(match image.fetch_failure {
            Some(failure) => failure.about(path),
            None => Error::in_file(path, "has no debug information; build it with -g, and do not strip it"),
        });
    }
    // The warnings are about how well samples could be attributed, which is done with.
    locator.index(Arc::new(image), &options, &mut Diagnostics::default())
}
