//! The format that `gcc -fauto-profile` reads.

mod read;
mod write;

pub(super) use read::read;
pub(super) use write::write;

use super::{Format, Location};
use crate::base::{Error, Result};

const MAGIC: u32 = 0x6763_6461;
/// The kind of histogram that holds a call's targets.
const CALL_TARGETS: u32 = 7;

/// The words that start the blocks of a file.
mod tag {
    pub const SUMMARY: u32 = 0xa800_0000;
    pub const NAMES: u32 = 0xaa00_0000;
    pub const FUNCTIONS: u32 = 0xac00_0000;
    pub const MODULES: u32 = 0xae00_0000;
    pub const WORKING_SET: u32 = 0xaf00_0000;
}

/// Each release of GCC reads exactly one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum GcovVersion {
    /// GCC 5 to 11.
    One = 1,
    /// GCC 12 to 15, whose strings are not padded.
    #[default]
    Two = 2,
    /// GCC 16, which adds a summary, file names and times.
    Three = 3,
    /// Version 1 under the number that `create_gcov` writes by default, and the only one that LLVM reads.
    Google = 0x3430_372a,
}

impl GcovVersion {
    /// The version to write, given `--format` and `--gcov-version`.
    pub fn for_output(format: Format, number: Option<u32>) -> Result<Self> {
        match number {
            None => Ok(Self::default()),
            Some(_) if format != Format::Gcc => Err(Error::new("--gcov-version needs --format=gcc")),
            Some(number) => Self::from_number(number),
        }
    }

    pub fn from_number(number: u32) -> Result<Self> {
        let known = [Self::One, Self::Two, Self::Three, Self::Google].into_iter().find(|&it| it as u32 == number);
        known.ok_or_else(|| {
            Error::new(format!(
                "gcov version {number} is unknown; GCC 5 to 11 read 1, GCC 12 to 15 read 2, GCC 16 reads 3"
            ))
        })
    }

    fn pads_strings(self) -> bool {
        matches!(self, Self::One | Self::Google)
    }
}

pub(super) fn has_magic(head: &[u8]) -> bool {
    head.starts_with(&MAGIC.to_le_bytes())
}

fn pack(location: Location) -> u32 {
    location.offset << 16 | location.discriminator & 0xffff
}

fn unpack(word: u32) -> Location {
    Location::new(word >> 16, word & 0xffff)
}
