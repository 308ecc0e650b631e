//! LLVM's two binary formats. They share their summary, name table and function records; the extensible one puts
//! these in sections. Numbers are LEB128, except in the table of sections.
//!
//! ```text
//! plain:       magic, version, summary, names, functions
//! extensible:  magic, version, table of (type, flags, offset, size), sections
//! function:    head count, index of its name or context, body
//! body:        total, records (location, count, targets), inlinees (location, name, body), vtables if flagged
//! ```

mod layout;
mod read;
mod write;

pub(super) use layout::has_magic;
pub(super) use read::read;
pub(super) use write::{write_extensible, write_plain};
