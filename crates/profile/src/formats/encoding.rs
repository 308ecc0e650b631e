//! The choices in writing a profile.

use crate::error::Error;

/// A file format for profiles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// LLVM's text format.
    Text,
    /// LLVM's plain binary format, which holds neither probes nor full contexts.
    Binary,
    /// LLVM's extensible binary format.
    #[default]
    ExtBinary,
    /// What `gcc -fauto-profile` reads, by default in the version of GCC 12 to 15. The profile is flat, and by lines.
    Gcc,
}

/// How a profile is to be written. Start from a [`Format`], with [`From`], and set the fields that you need.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Encoding {
    /// The file format. It ignores the choices that are meant for another.
    pub format: Format,
    /// In [`Format::ExtBinary`], store GUIDs in place of names.
    pub md5_names: bool,
    /// In [`Format::ExtBinary`], store the counts of vtables, which LLVM before 22 cannot read.
    pub vtables: bool,
    /// In [`Format::ExtBinary`], summarize full contexts one by one, rather than added up by function.
    pub summary_per_context: bool,
    /// The version of [`Format::Gcc`].
    pub gcov_version: GcovVersion,
}

impl From<Format> for Encoding {
    fn from(format: Format) -> Self {
        Self { format, ..Self::default() }
    }
}

/// A version of GCC's format. Each release of GCC reads exactly one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u32)]
pub enum GcovVersion {
    /// GCC 5 to 11 read this.
    One = 1,
    /// GCC 12 to 15 read this. Its strings are not padded.
    #[default]
    Two = 2,
    /// GCC 16 reads this. It adds a summary, file names and times.
    Three = 3,
    /// This is version 1 under the number that `create_gcov` writes by default, and the only one that LLVM reads.
    Google = 0x3430_372a,
}

impl GcovVersion {
    /// The version that a file's header calls `number`.
    #[doc(hidden)]
    pub fn from_number(number: u32) -> Result<Self, Error> {
        let versions = [Self::One, Self::Two, Self::Three, Self::Google];
        versions.into_iter().find(|&version| version as u32 == number).ok_or_else(|| {
            Error::bad_input(format!(
                "gcov version {number} is unknown; GCC 5 to 11 read 1, GCC 12 to 15 read 2, GCC 16 reads 3"
            ))
        })
    }

    pub(super) fn pads_strings(self) -> bool {
        matches!(self, Self::One | Self::Google)
    }
}
