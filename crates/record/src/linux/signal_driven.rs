//! Has the kernel signal a thread, of any process, when something happens to one of our descriptors.

use std::ffi::c_int;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};

use super::{checked, new_descriptor};
use crate::ids::Tid;

/// These are in fcntl(2), but not in the `libc` crate.
const F_SETSIG: c_int = 10;
const F_SETOWN_EX: c_int = 15;
const F_OWNER_TID: c_int = 0;

/// The signal's `si_fd` will be the descriptor's number.
pub fn send_to(thread: Tid, signal: c_int, descriptor: impl AsFd) -> io::Result<()> {
    let descriptor = descriptor.as_fd().as_raw_fd();
    let owner = [F_OWNER_TID, thread.0];
    // SAFETY: `owner` has the layout of `struct f_owner_ex`, and the other requests take numbers.
    unsafe {
        checked(libc::fcntl(descriptor, F_SETOWN_EX, &owner))?;
        checked(libc::fcntl(descriptor, F_SETSIG, signal))?;
        checked(libc::fcntl(descriptor, libc::F_SETFL, libc::O_ASYNC))
    }
}

/// Undoes [`send_to`].
pub fn cancel(descriptor: impl AsFd) {
    // SAFETY: the request takes a number.
    unsafe { libc::fcntl(descriptor.as_fd().as_raw_fd(), libc::F_SETFL, 0) };
}

/// Gives a descriptor the lowest free number above `number`.
pub fn renumber_above(number: RawFd, descriptor: OwnedFd) -> io::Result<OwnedFd> {
    // SAFETY: the request takes a number, and makes a new descriptor.
    unsafe { new_descriptor(libc::fcntl(descriptor.as_raw_fd(), libc::F_DUPFD_CLOEXEC, number + 1)) }
}
