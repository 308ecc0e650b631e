//! Keeps a small compressed file from taking any amount of memory, by holding what it yields against its stored size.

use std::io::{Error, Read, Result};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use profgen_common::compressed::expansion_limit;

/// An input's size before it is unpacked. That of a pipe is what has been read of it so far.
#[derive(Clone)]
pub(crate) struct StoredSize(Arc<AtomicU64>);

impl StoredSize {
    pub(super) fn new(bytes: u64) -> Self {
        Self(Arc::new(bytes.into()))
    }

    pub fn bytes(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub fn add(&self, bytes: u64) {
        self.0.fetch_add(bytes, Relaxed);
    }

    /// Adds whatever is read of `stream` to this size.
    pub(super) fn measure<R: Read>(&self, stream: R) -> impl Read + use<R> {
        Measured { stream, size: self.clone() }
    }

    /// Fails once `unpacked` has yielded more than a file of this size may.
    pub(super) fn limit<R: Read>(self, unpacked: R) -> impl Read {
        Limited { unpacked, yielded: 0, stored_size: self }
    }
}

struct Measured<R> {
    stream: R,
    size: StoredSize,
}

impl<R: Read> Read for Measured<R> {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let length = self.stream.read(buffer)?;
        self.size.add(length as u64);
        Ok(length)
    }
}

struct Limited<R> {
    unpacked: R,
    yielded: u64,
    stored_size: StoredSize,
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let length = self.unpacked.read(buffer)?;
        self.yielded += length as u64;
        let stored = self.stored_size.bytes();
        let limit = expansion_limit(stored);
        if self.yielded > limit.max(stored) {
            return Err(Error::other(format!("it expands past the limit of {limit} bytes; unpack it first")));
        }
        Ok(length)
    }
}
