//! Turns samples of a running program, and its binary, into the sample profile that clang, rustc and GCC optimize
//! with. This is the library behind the `profgen` command; start at [`Conversion`].
//!
//! Depend on it with `default-features = false`, which leaves out the command line and all that only it needs.

// What only the command line asks of the converter's rooms is left unused without it.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod account;
mod attribute;
mod base;
mod binary;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "cli")]
mod collect;
mod convert;
mod count;
mod files;
#[cfg(feature = "cli")]
mod fit;
mod locate;
#[cfg(feature = "cli")]
mod optimize;
mod post_link;
mod profile_tools;
#[cfg(feature = "cli")]
mod report;
mod samples;
mod shape;

pub use base::Error;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub use cli::fuzzing;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main as run_command_line;
pub use convert::{Conversion, Converted};
pub use profgen_profile::Format;
