//! Helpers that `profgen` and `profgen-profile` both need. Do not depend on this crate: anything in it may change in
//! any release.

pub mod bytes;
pub mod compressed;
pub mod number;
pub mod parallel;
pub mod prefetch;

mod hash;

pub use hash::{HashMap, HashSet};
