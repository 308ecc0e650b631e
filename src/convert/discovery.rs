//! Finds a recorded file, when no binary was given.

use std::fmt;
use std::path::Path;

use super::settings::{Product, Settings};
use crate::base::{BuildId, Error};
use crate::binary::{Image, read_build_id};

/// Why a recorded file gets no profile.
#[derive(Clone, Debug)]
pub(crate) enum Unusable {
    NotFound,
    /// The file at its path has another build id, and the recorded build was not found elsewhere.
    OtherBuild,
    /// Different files ran from its path, and nothing shows which is the one that is there now.
    SeveralFiles,
    /// The file cannot be read, or debuginfod failed to deliver it or its debug file.
    Unreadable(Error),
    Stripped,
    NoDebugInfo,
    NoBlockMap,
}

impl fmt::Display for Unusable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotFound => f.write_str("it was not found on this machine"),
            Self::OtherBuild => f.write_str("it has been rebuilt, and no file has the recorded build id"),
            Self::SeveralFiles => {
                f.write_str("different files ran from its path; record with `perf record --buildid-mmap`")
            }
            Self::Unreadable(error) => error.fmt(f),
            Self::Stripped => f.write_str("it is stripped, and its debug file was not found"),
            Self::NoDebugInfo => f.write_str("it has no debug information"),
            Self::NoBlockMap => f.write_str("it has no block address map; compile it with -fbasic-block-address-map"),
        }
    }
}

/// Tells a program from a library, a module and the kernel, before its file has been looked for.
pub(super) fn is_named_like_a_program(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let has_extension = |extension: &str| name.ends_with(extension) || name.contains(&format!("{extension}."));
    !name.starts_with('[') && !has_extension(".so") && !has_extension(".ko")
}

/// Looks for a recorded file at its path and by its build id. It is of use only if it has what the product is made from.
pub(super) fn discover(path: &Path, build_id: Option<&BuildId>, settings: &Settings) -> Result<Image, Unusable> {
    let found = settings.locator.find(path, build_id, &settings.binary_options);
    let Some(image) = found.map_err(Unusable::Unreadable)? else {
        return Err(if read_build_id(path).is_some() { Unusable::OtherBuild } else { Unusable::NotFound });
    };
    let lack = match settings.product {
        Product::Counters | Product::Bolt(_) => return Ok(image),
        _ if !image.code.has_symbols() => Unusable::Stripped,
        Product::Propeller { .. } if !image.has_block_map() => Unusable::NoBlockMap,
        Product::Profile | Product::Unsymbolized if !image.has_dwarf() && !image.has_probes() => Unusable::NoDebugInfo,
        _ => return Ok(image),
    };
    Err(image.fetch_failure.map_or(lack, Unusable::Unreadable))
}
