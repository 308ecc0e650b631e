//! Sample profiles, as clang, rustc and GCC read them for AutoFDO and CSSPGO: the model, its file formats, merging
//! and similarity. This crate knows nothing of binaries or recordings; `profgen` makes profiles from those.
//!
//! ```
//! use profgen_profile::{Context, Format, Location, Name, Profile};
//!
//! // `main` ran its second line 90 times, and called `parse` from there each time.
//! let mut sum = Profile::decode(b"main:100:1\n 1: 10\n 2: 90 parse:90\n")?;
//! let mut other = Profile::decode(b"main:20:1\n 2: 20 parse:20\n")?;
//! other.scale(3);
//! sum.merge(other)?;
//!
//! let main = &sum.functions[&Context::base(Name::new("main"))];
//! let call = main.body.get(&Location::new(2, 0)).unwrap();
//! assert_eq!(call.targets.get(&Name::new("parse")), Some(&150));
//!
//! let for_clang = sum.encode(Format::ExtBinary)?;
//! assert_eq!(Profile::decode(&for_clang)?, sum);
//! # Ok::<(), profgen_profile::Error>(())
//! ```
//!
//! Counts saturate; they never wrap. Large profiles are written on [rayon]'s threads, and the bytes do not depend on
//! their number. Inlined callees are walked by recursion, so a profile that nests thousands of levels deep (the readers
//! accept 10,000) needs threads with stacks of some tens of megabytes.
//!
//! # Stability
//!
//! What this documentation shows stays supported. The items marked `#[doc(hidden)]`, the module `unstable` among them,
//! exist for `profgen` alone and may change in any release.

mod error;
mod formats;
mod merge;
mod model;
mod similarity;
mod summary;

pub use error::Error;
pub use formats::{Encoding, Format, GcovVersion};
pub use model::{
    Attributes, CallSite, Context, Frame, FunctionProfile, Guid, Location, Name, Profile, Record, SmallMap, Traits,
};

/// What only `profgen` needs. None of it is supported.
#[doc(hidden)]
pub mod unstable {
    pub use crate::error::Reason;
    pub use crate::formats::text::{TextReader, parse_context, push_context};
    pub use crate::formats::{decode_unpacked, encoding_of, has_binary_magic};
    pub use crate::summary::Summary;
}
