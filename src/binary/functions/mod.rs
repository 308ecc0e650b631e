//! The binary's functions. A function is a name, with every address range that bears it.

mod collect;
mod table;

pub(super) use collect::CollectRules;
pub(crate) use table::{FunctionId, FunctionRange, Functions};
