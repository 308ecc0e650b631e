//! Finds a recorded file on this machine, when no binary was given.

use std::fmt;
use std::path::PathBuf;

use super::matching::path_of;
use crate::base::Error;
use crate::binary::{BinaryOptions, Image, build_id_path, read_build_id};
use crate::recording::MappedFile;

/// Why a recorded file gets no profile.
#[derive(Clone, Debug)]
pub(crate) enum Unusable {
    NotFound,
    /// The file at its path has another build id, and the recorded build was not found elsewhere.
    OtherBuild,
    Unreadable(Error),
    Stripped,
    NoDebugInfo,
}

impl fmt::Display for Unusable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotFound => f.write_str("it was not found on this machine"),
            Self::OtherBuild => f.write_str("it has been rebuilt, and no file has the recorded build id"),
            Self::Unreadable(error) => error.fmt(f),
            Self::Stripped => f.write_str("it is stripped, and its debug file was not found"),
            Self::NoDebugInfo => f.write_str("it has no debug information"),
        }
    }
}

/// Looks for a recorded file at its path and in the caches of build ids. It is of use only with debug information.
pub(super) fn discover(file: &MappedFile, options: &BinaryOptions) -> Result<Image, Unusable> {
    let is_the_file = |path: &PathBuf| match (&file.build_id, read_build_id(path)) {
        (Some(theirs), Some(ours)) if !options.ignore_build_id => theirs.matches(&ours),
        _ => path.is_file(),
    };
    let Some(path) = places_to_look(file, options).into_iter().find(is_the_file) else {
        return Err(if path_of(file).is_file() { Unusable::OtherBuild } else { Unusable::NotFound });
    };
    let mut image = Image::open(&path, options).map_err(Unusable::Unreadable)?;
    image.name = path_of(file).to_owned();
    if !image.code.has_symbols() {
        Err(Unusable::Stripped)
    } else if !image.has_dwarf() && !image.has_probes() {
        Err(Unusable::NoDebugInfo)
    } else {
        Ok(image)
    }
}

fn places_to_look(file: &MappedFile, options: &BinaryOptions) -> Vec<PathBuf> {
    let mut places = vec![path_of(file).to_owned()];
    if let Some(build_id) = &file.build_id {
        let perf_cache = std::env::home_dir().map(|home| home.join(".debug"));
        for root in options.debug_directories.iter().chain(&perf_cache) {
            // Newer versions of perf keep a folder here, and older ones the file itself.
            let entry = build_id_path(root, build_id);
            places.extend([entry.join("elf"), entry]);
        }
    }
    places
}
