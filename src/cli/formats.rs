//! The values of `--format` and `--gcov-version`, which the converter and `merge` share.

use profgen_profile::{Format, GcovVersion};

use crate::base::{Error, Result};

/// The formats of a sample profile.
pub(super) const NAMES: [&str; 4] = ["extbinary", "text", "binary", "gcc"];
/// What the converter's `--format` takes.
pub(super) const CONVERTER_NAMES: [&str; 7] = [NAMES[0], NAMES[1], NAMES[2], NAMES[3], "bolt", "propeller", "counters"];

pub(super) fn named(name: &str) -> Option<Format> {
    match name {
        "extbinary" => Some(Format::ExtBinary),
        "text" => Some(Format::Text),
        "binary" => Some(Format::Binary),
        "gcc" => Some(Format::Gcc),
        _ => None,
    }
}

/// The version to write, given `--format` and `--gcov-version`.
pub(super) fn gcov_version(format: Format, number: Option<u32>) -> Result<GcovVersion> {
    match number {
        None => Ok(GcovVersion::default()),
        Some(_) if format != Format::Gcc => Err(Error::new("--gcov-version needs --format=gcc")),
        Some(number) => Ok(GcovVersion::from_number(number)?),
    }
}
