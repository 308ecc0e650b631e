//! What comes of one binary's phases.

use crate::account::Balance;
use crate::binary::Build;
use crate::samples::Period;

/// The bytes of a finished file, and what is known of them.
pub(super) struct Output {
    pub bytes: Vec<u8>,
    /// Propeller has this second file.
    pub symbol_order: Option<Vec<u8>>,
    pub contents: Contents,
    /// What this keeps is in the file.
    pub balance: Balance,
    /// Whether no function had any counts, even before any trimming.
    pub nothing_attributed: bool,
}

impl Output {
    pub fn new(bytes: Vec<u8>, contents: Contents, balance: Balance) -> Self {
        Self { bytes, symbol_order: None, contents, balance, nothing_attributed: false }
    }
}

/// What a file holds.
pub(crate) enum Contents {
    /// `functions` is the number of top-level profiles.
    Profile {
        /// The counts of all records, added up.
        samples: u64,
        functions: usize,
        density: f64,
    },
    Unsymbolized,
    Counters {
        build: Build,
        period: Period,
    },
    Bolt,
    Propeller {
        functions: usize,
    },
    SymbolOrder,
}
