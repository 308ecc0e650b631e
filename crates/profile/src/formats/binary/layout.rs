//! The numbers that the reader and the writer share.

use profgen_common::bytes::Cursor;

pub(super) const PLAIN_MAGIC: u64 = 0x5350_524f_4634_32ff;
pub(super) const EXTENSIBLE_MAGIC: u64 = 0x5350_524f_4634_3204;
pub(super) const VERSION: u64 = 103;

pub(crate) fn has_magic(head: &[u8]) -> bool {
    matches!(Cursor::new(head).uleb(), Some(PLAIN_MAGIC | EXTENSIBLE_MAGIC))
}

/// The types of sections.
pub(super) mod section {
    pub const SUMMARY: u64 = 1;
    pub const NAMES: u64 = 2;
    pub const SYMBOL_LIST: u64 = 3;
    pub const OFFSETS: u64 = 4;
    pub const METADATA: u64 = 5;
    pub const CONTEXTS: u64 = 6;
    pub const PROFILES: u64 = 32;
}

/// The flags of sections. Those in the upper half mean something else in each type of section.
pub(super) mod flag {
    pub const COMPRESSED: u64 = 1;
    pub const SUMMARY_FULL_CONTEXT: u64 = 2 << 32;
    pub const SUMMARY_FLOW_SENSITIVE: u64 = 4 << 32;
    pub const SUMMARY_PREINLINED: u64 = 0x10 << 32;
    pub const SUMMARY_VTABLES: u64 = 0x20 << 32;
    pub const NAMES_MD5: u64 = 1 << 32;
    pub const NAMES_FIXED_LENGTH: u64 = 2 << 32;
    pub const NAMES_UNIQUE_SUFFIX: u64 = 4 << 32;
    pub const OFFSETS_ORDERED: u64 = 1 << 32;
    pub const METADATA_CHECKSUMS: u64 = 1 << 32;
    pub const METADATA_ATTRIBUTES: u64 = 2 << 32;
}
