//! What a profile holds, whatever its format.

mod context;
mod function;
mod name;
mod profile;
mod small_map;

pub use context::{Context, Frame, Location};
pub use function::{Attributes, CallSite, FunctionProfile, Record};
pub use name::{Guid, Name};
pub use profile::{Profile, Traits};
pub use small_map::SmallMap;
