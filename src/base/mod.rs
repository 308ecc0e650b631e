//! The vocabulary that every other module shares.

mod address;
mod by_address;
mod diagnostics;
mod error;
mod memo;
pub(crate) mod memory;
pub(crate) mod table;
#[cfg(test)]
pub(crate) mod testing;
pub(crate) mod trie;

pub(crate) use address::{Address, BuildId, FileOffset, Pid, RuntimeAddress, join_overlapping};
pub(crate) use by_address::{Addressed, Buckets, ByAddress};
pub(crate) use diagnostics::{Diagnostics, Printable, percent};
pub use error::Error;
pub(crate) use error::{Cause, InFile, Message, Result};
pub(crate) use memo::Memo;
pub(crate) use profgen_common::prefetch::prefetch;
pub(crate) use profgen_common::{HashMap, HashSet, bytes, number, parallel};
pub(crate) use profgen_profile::{Guid, Name};
