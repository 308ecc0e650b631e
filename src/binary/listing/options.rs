//! What a listing shows.

use crate::binary::suffixes;

#[derive(Clone, Debug, Default)]
pub(crate) struct ListingOptions {
    /// The labels to list; all if empty.
    pub only: Vec<Vec<u8>>,
    pub source_locations: bool,
    pub probes: bool,
    pub canonical_names: bool,
    pub syntax: X86Syntax,
}

impl ListingOptions {
    pub(super) fn shown_name<'a>(&self, name: &'a [u8]) -> &'a [u8] {
        if self.canonical_names { suffixes::canonical(name) } else { name }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum X86Syntax {
    #[default]
    Att,
    Intel,
}
