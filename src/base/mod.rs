//! The vocabulary that every other module shares.

mod address;
mod by_address;
pub(crate) mod bytes;
mod diagnostics;
mod error;
mod memo;
mod name;
pub(crate) mod number;
pub(crate) mod parallel;
mod prefetch;
mod small_map;
pub(crate) mod table;
#[cfg(test)]
pub(crate) mod testing;
pub(crate) mod trie;

pub(crate) use address::{Address, BuildId, FileOffset, Pid, RuntimeAddress};
pub(crate) use by_address::{Addressed, ByAddress};
pub(crate) use diagnostics::{Diagnostics, Printable, percent};
pub use error::Error;
pub(crate) use error::{Cause, InFile, Message, Result};
pub(crate) use memo::Memo;
pub(crate) use name::{Guid, Name};
pub(crate) use prefetch::prefetch;
pub(crate) use small_map::SmallMap;

/// The hash map used throughout. Its iteration order must never reach an output.
pub(crate) type HashMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;
/// The set that goes with [`HashMap`].
pub(crate) type HashSet<T> = std::collections::HashSet<T, foldhash::fast::RandomState>;
