//! Opening inputs however they were saved, and replacing outputs whole or not at all.

mod contents;
mod expansion;
mod input;
mod kind;
mod mapping;
mod output;
mod overwriting;
mod packed;
mod shrinking;

pub(crate) use contents::FileContents;
pub(crate) use expansion::StoredSize;
pub(crate) use input::{Input, Source};
pub(crate) use kind::{COUNTERS_MAGIC, FileKind};
pub(crate) use output::{HeldSignals, OutputFiles, TEMPORARY_PREFIX, write_output};
pub(crate) use overwriting::{ProtectedFiles, refuse_overwriting};
pub(crate) use packed::ZSTD_MAGIC;
pub(crate) use shrinking::CHANGED_WHILE_READ;
