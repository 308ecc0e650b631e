//! Opening inputs however they were saved, and replacing outputs whole or not at all.

mod contents;
mod input;
mod kind;
mod output;

pub(crate) use contents::FileContents;
pub(crate) use input::{Input, Source, trim_line};
pub(crate) use kind::FileKind;
pub(crate) use output::{HeldSignals, write_output};
