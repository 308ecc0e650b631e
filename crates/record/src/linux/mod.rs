//! Safe wrappers of the system calls and `/proc` files that the recorder uses. They hold no policy.
//!
//! They use `nix` where it can do the job. Its `Signal` has no real-time signals, so whatever may meet a signal of the
//! program's goes through `libc`: a tracer that could not name such a signal would lose it.

pub mod alarm;
pub mod clock;
pub mod launch;
pub mod perf_event;
pub mod permission;
pub mod poll;
pub mod process;
pub mod procfs;
pub mod ptrace;
pub mod resources;
pub mod signal_driven;
pub mod signals;
pub mod system_call;

use std::io;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

/// Turns a C function's -1 into the error that `errno` holds.
fn checked(result: impl Into<i64>) -> io::Result<()> {
    if result.into() == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Takes charge of the result of a call that makes a descriptor.
///
/// # Safety
///
/// `result` must be -1, or a descriptor that nothing else owns.
unsafe fn new_descriptor(result: impl Into<i64>) -> io::Result<OwnedFd> {
    let result = result.into();
    checked(result)?;
    // SAFETY: this is left to the caller.
    Ok(unsafe { OwnedFd::from_raw_fd(result as RawFd) })
}
