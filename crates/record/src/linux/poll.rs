//! Sleeping until one of several things happens.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::eventfd::{EfdFlags, EventFd};

/// Sleeps until one of the descriptors is readable, or for `timeout` at most.
pub fn until_readable(descriptors: &[BorrowedFd], timeout: Duration) {
    let mut requests: Vec<_> = descriptors.iter().map(|&it| PollFd::new(it, PollFlags::POLLIN)).collect();
    let _ = ppoll(&mut requests, Some(timeout.into()), None);
}

/// A descriptor that any thread can make readable.
pub struct Doorbell(EventFd);

impl Doorbell {
    pub fn new() -> io::Result<Self> {
        Ok(Self(EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?))
    }

    pub fn ring(&self) {
        // This fails only if the bell is ringing already.
        let _ = self.0.write(1);
    }

    pub fn silence(&self) {
        // This fails only if the bell is silent already.
        let _ = self.0.read();
    }
}

impl AsFd for Doorbell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
