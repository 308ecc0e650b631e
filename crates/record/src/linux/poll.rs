//! Sleeping until one of several things happens.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::Duration;

use super::{clock, new_descriptor};

/// Sleeps until one of the descriptors is readable, or for `timeout` at most.
pub fn until_readable(descriptors: &[BorrowedFd], timeout: Duration) {
    let request =
        |descriptor: &BorrowedFd| libc::pollfd { fd: descriptor.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    let mut requests: Vec<_> = descriptors.iter().map(request).collect();
    // SAFETY: the array has the given length, and a null mask changes nothing.
    unsafe { libc::ppoll(requests.as_mut_ptr(), requests.len() as _, &clock::timespec(timeout), std::ptr::null()) };
}

/// A descriptor that any thread can make readable.
pub struct Doorbell(File);

impl Doorbell {
    pub fn new() -> io::Result<Self> {
        // SAFETY: the call takes no pointer, and makes a new descriptor.
        let descriptor = unsafe { new_descriptor(libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK)) }?;
        Ok(Self(descriptor.into()))
    }

    pub fn ring(&self) {
        // This fails only if the bell is ringing already.
        let _ = (&self.0).write(&1_u64.to_ne_bytes());
    }

    pub fn silence(&self) {
        // This fails only if the bell is silent already.
        let _ = (&self.0).read(&mut [0; 8]);
    }
}

impl AsFd for Doorbell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
