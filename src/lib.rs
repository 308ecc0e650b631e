//! Turns samples of a running program, and its binary, into the sample profile that clang, rustc and GCC optimize
//! with. This is the library behind the `profgen` command; start at [`Conversion`].

mod account;
mod attribute;
mod base;
mod binary;
mod cli;
mod collect;
mod convert;
mod count;
mod files;
mod fit;
mod optimize;
mod post_link;
mod profile;
mod recording;
mod report;
mod shape;

pub use base::Error;
#[cfg(fuzzing)]
pub use cli::fuzzing;
#[doc(hidden)]
pub use cli::main as run_command_line;
pub use convert::{Conversion, Converted};
pub use profile::Format;
