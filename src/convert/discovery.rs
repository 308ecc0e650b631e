//! Finds a recorded file, when no binary was given.

use std::fmt;

use super::matching::path_of;
use crate::base::Error;
use crate::binary::{BinaryOptions, Image, read_build_id};
use crate::recording::MappedFile;

/// Why a recorded file gets no profile.
#[derive(Clone, Debug)]
pub(crate) enum Unusable {
    NotFound,
    /// The file at its path has another build id, and the recorded build was not found elsewhere.
    OtherBuild,
    /// The file cannot be read, or debuginfod failed to deliver it or its debug file.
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

/// Looks for a recorded file at its path and by its build id. It is of use only with debug information.
pub(super) fn discover(file: &MappedFile, options: &BinaryOptions) -> Result<Image, Unusable> {
    let path = path_of(file);
    let Some(image) = Image::find(path, file.build_id.as_ref(), options).map_err(Unusable::Unreadable)? else {
        return Err(if read_build_id(path).is_some() { Unusable::OtherBuild } else { Unusable::NotFound });
    };
    let lack = if !image.code.has_symbols() {
        Unusable::Stripped
    } else if !image.has_dwarf() && !image.has_probes() {
        Unusable::NoDebugInfo
    } else {
        return Ok(image);
    };
    Err(image.fetch_failure.map_or(lack, Unusable::Unreadable))
}
