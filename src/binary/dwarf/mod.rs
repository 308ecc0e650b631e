//! Functions and inline stacks from DWARF, with the answers that LLVM's symbolizer gives.
//!
//! Indexing skims every unit once for the entries of functions. Symbolizing goes back to the units that hold wanted
//! addresses, and reads only their line tables and the wanted functions' entries. Both work on units in parallel, and
//! indexing starts on compressed ones during their `unpacking`. Both leave the names in the string `pool` for last.
//!
//! Damage costs only the unit that it is in. `headers` finds the units after it, and `salvage` the code that it described.

mod columns;
mod debug_info;
mod declarations;
mod entry;
mod folded;
mod headers;
mod lines;
mod naming;
mod pool;
mod salvage;
mod scopes;
mod sections;
mod skim;
mod skips;
mod slice;
mod split;
mod split_ids;
mod symbolize;
mod unit_map;
mod units;
mod unpacking;

pub(super) use debug_info::DebugInfo;
pub(super) use declarations::Select;
pub(crate) use declarations::SourceLine;
pub(super) use folded::Twin;
pub(super) use skim::Definition;
pub(super) use split_ids::{split_units_held, split_units_named};
