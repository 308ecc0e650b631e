//! Everything that the recorder asks of Linux about the recorded program.

pub mod clock;
pub mod family;
pub mod launch;
pub mod mappings;
pub mod memory;
pub mod mend;
pub mod permission;
pub mod procfs;
pub mod signals;
pub mod small_pages;
pub mod trace;

use std::io;

/// Turns a C function's -1 into the error that `errno` holds.
fn checked(result: impl Into<i64>) -> io::Result<()> {
    if result.into() == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
