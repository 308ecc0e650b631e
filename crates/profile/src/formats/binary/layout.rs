//! The numbers that the reader and the writer share.

use profgen_common::bytes::Cursor;

pub(super) const PLAIN_MAGIC: u64 = 0x5350_524f_4634_32ff;
pub(super) const EXTENSIBLE_MAGIC: u64 = 0x5350_524f_4634_3204;
pub(super) const VERSION: u64 = 103;

/// The lowest byte of the magic number says which of the formats it is. There have been others than ours.
pub(crate) fn has_magic(head: &[u8]) -> bool {
    Cursor::new(head).uleb().is_some_and(|magic| magic >> 8 == PLAIN_MAGIC >> 8)
}

/// The flags that a section of this type can have, or `None` if the type is not known.
pub(super) fn known_flags(kind: u64) -> Option<u64> {
    use flag::*;
    let own = match kind {
        section::SUMMARY => {
            SUMMARY_PARTIAL | SUMMARY_FULL_CONTEXT | SUMMARY_FLOW_SENSITIVE | SUMMARY_PREINLINED | SUMMARY_VTABLES
        }
        section::NAMES => NAMES_MD5 | NAMES_FIXED_LENGTH | NAMES_UNIQUE_SUFFIX,
        section::OFFSETS => OFFSETS_ORDERED,
        section::METADATA => METADATA_CHECKSUMS | METADATA_ATTRIBUTES,
        section::SYMBOL_LIST | section::CONTEXTS | section::PROFILES => 0,
        _ => return None,
    };
    Some(COMPRESSED | WITHOUT_INLINEES | own)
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
    pub const WITHOUT_INLINEES: u64 = 2;
    pub const SUMMARY_PARTIAL: u64 = 1 << 32;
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
