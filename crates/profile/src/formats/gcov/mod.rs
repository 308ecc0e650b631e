//! The format that `gcc -fauto-profile` reads. It consists of 32-bit words, 64-bit counters and strings.
//!
//! ```text
//! file:      magic, version, stamp, summary (version 3), names, functions, modules, working set
//! function:  head count, time (version 3), instance
//! instance:  name, number of records, number of inlinees, records (location, targets, count), inlinees
//! ```

mod layout;
mod read;
mod write;

pub(super) use layout::has_magic;
pub(super) use read::read;
pub(super) use write::write;
