//! The numbers that the reader and the writer share.

use crate::model::Location;

pub(super) const MAGIC: u32 = 0x6763_6461;
/// The kind of histogram that holds a call's targets.
pub(super) const CALL_TARGETS: u32 = 7;

/// The words that start the sections of a file.
pub(super) mod tag {
    pub const SUMMARY: u32 = 0xa800_0000;
    pub const NAMES: u32 = 0xaa00_0000;
    pub const FUNCTIONS: u32 = 0xac00_0000;
    pub const MODULES: u32 = 0xae00_0000;
    pub const WORKING_SET: u32 = 0xaf00_0000;
}

pub(crate) fn has_magic(head: &[u8]) -> bool {
    head.starts_with(&MAGIC.to_le_bytes())
}

pub(super) fn pack_location(location: Location) -> u32 {
    location.offset << 16 | location.discriminator & 0xffff
}

pub(super) fn unpack_location(word: u32) -> Location {
    Location::new(word >> 16, word & 0xffff)
}
