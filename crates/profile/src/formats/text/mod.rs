//! LLVM's text format. Each level of inlining is indented by one more space.
//!
//! ```text
//! main:184:2              a top-level profile: name or [context], total, head count
//!  1: 2                   a record: location, count
//!  2.1: 90 parse:90       a record with a discriminator and a call target
//!  3: step:92             an inlined callee and its total
//!   1: 92
//!  !CFGChecksum: 563      the metadata of `main`
//! ```

mod read;
mod write;

pub(super) use read::read;
pub use read::{TextReader, parse_context};
pub use write::push_context;
pub(super) use write::write;
