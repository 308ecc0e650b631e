//! Reads names from the binary's pool of strings, which is `.debug_str`, in the order of their offsets.
//!
//! The linker keeps one copy of each string, so every unit refers to places all over the pool. Following them one by one
//! would make all of it resident, and it can be a fifth of the debug information. Instead, work on a unit leaves such names
//! *pending*. Afterwards one pass reads each of them once, and gives the pages back behind it.

use gimli::SectionId::DebugStr;
use rayon::prelude::*;

use super::sections::Sections;
use crate::base::bytes::Cursor;
use crate::base::parallel::distinct;
use crate::base::{HashMap, Name};

/// Each thread has this much of the pool resident at a time.
const PIECE_BYTES: usize = 4 << 20;

/// The string that an attribute gives as a function's name.
#[derive(Clone, Copy)]
pub(super) enum NameText<'a> {
    /// It lies in the entry itself, or in the pool of another file.
    Read(&'a [u8]),
    Pooled {
        pool: &'a [u8],
        offset: usize,
    },
}

impl<'a> NameText<'a> {
    /// An empty string is no name.
    pub fn read(self) -> Option<&'a [u8]> {
        let text = match self {
            Self::Read(text) => text,
            Self::Pooled { pool, offset } => Cursor::at(pool, offset)?.c_string()?,
        };
        (!text.is_empty()).then_some(text)
    }

    pub fn pending(self) -> PendingName {
        match self {
            Self::Read(_) => self.read().map(Name::new).map_or(PendingName::Absent, PendingName::Known),
            Self::Pooled { offset, .. } => PendingName::Pooled { offset },
        }
    }
}

/// A name that outlasts its unit.
#[derive(Clone)]
pub(super) enum PendingName {
    Absent,
    Known(Name),
    Pooled { offset: usize },
}

/// Names by their offsets in the pool.
#[derive(Default)]
pub(super) struct PooledNames(HashMap<usize, Name>);

impl PooledNames {
    pub fn read<'a>(sections: &Sections, wanted: impl ParallelIterator<Item = &'a PendingName>) -> Self {
        let offsets = wanted.filter_map(|name| match *name {
            PendingName::Pooled { offset } => Some(offset),
            PendingName::Absent | PendingName::Known(_) => None,
        });
        let mut offsets = Vec::from_iter(distinct(offsets));
        offsets.par_sort_unstable();
        let pool = sections.get(DebugStr).slice();
        let read_piece = |offsets: &[usize]| {
            let name_at = |&offset: &usize| Some((offset, Name::new(NameText::Pooled { pool, offset }.read()?)));
            let names: Vec<_> = offsets.iter().filter_map(name_at).collect();
            sections.release(DebugStr, &pool[offsets[0]..offsets[offsets.len() - 1]]);
            names
        };
        let pieces = offsets.par_chunk_by(|one, next| one / PIECE_BYTES == next / PIECE_BYTES);
        Self(pieces.flat_map_iter(read_piece).collect())
    }

    /// `name` must have been among the wanted ones.
    pub fn resolve(&self, name: PendingName) -> Option<Name> {
        match name {
            PendingName::Absent => None,
            PendingName::Known(name) => Some(name),
            PendingName::Pooled { offset } => self.0.get(&offset).cloned(),
        }
    }
}
