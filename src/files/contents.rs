//! Binaries are mapped, since only a small part of each is ever looked at twice.

use std::fs::File;
use std::io::Read;
use std::ops::Deref;
use std::path::Path;

use super::mapping::Mapping;
use super::packed;
use super::shrinking::CHANGED_WHILE_READ;
use crate::base::{Error, InFile, Result};

/// A file's contents, mapped if it is a regular file and else read. A compressed file is unpacked into memory.
pub(crate) enum FileContents {
    Mapped(Mapping),
    Read(Vec<u8>),
    Unpacked { bytes: Vec<u8>, stored_size: usize },
}

impl FileContents {
    pub fn open(path: &Path) -> Result<Self> {
        let stored = Self::open_as_stored(path)?;
        if !packed::is_packed(&stored) {
            return Ok(stored);
        }
        let unpacked = packed::unpack_binary(&stored);
        if stored.has_changed() {
            return Err(Error::in_file(path, CHANGED_WHILE_READ));
        }
        unpacked.map(|bytes| Self::Unpacked { bytes, stored_size: stored.len() }).in_file(path)
    }

    fn open_as_stored(path: &Path) -> Result<Self> {
        let real_path = if path == Path::new("-") { Path::new("/dev/stdin") } else { path };
        let mut file = File::open(real_path).in_file(path)?;
        let metadata = file.metadata().in_file(path)?;
        if metadata.is_file() {
            return Mapping::new(&file, &metadata, real_path).map(Self::Mapped).in_file(path);
        }
        // A device such as /dev/zero never ends, so look at the start before reading on.
        let mut bytes = Vec::new();
        file.by_ref().take(packed::MAGIC_BYTES).read_to_end(&mut bytes).in_file(path)?;
        if !packed::is_binary(&bytes) && !packed::is_packed(&bytes) {
            return Err(Error::in_file(path, "The file was not recognized as a valid object file"));
        }
        file.read_to_end(&mut bytes).in_file(path)?;
        Ok(Self::Read(bytes))
    }

    /// The file's size, compressed if it is.
    pub fn stored_size(&self) -> u64 {
        match self {
            Self::Unpacked { stored_size, .. } => *stored_size as u64,
            _ => self.len() as u64,
        }
    }

    /// Takes `part` out of the resident set, if it lies in this file. It stays readable.
    pub fn release(&self, part: &[u8]) {
        if let Self::Mapped(mapping) = self {
            mapping.release(part);
        }
    }

    /// Whether the bytes may no longer be those that the file had when it was opened.
    pub fn has_changed(&self) -> bool {
        matches!(self, Self::Mapped(mapping) if mapping.has_changed())
    }
}

impl Deref for FileContents {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(mapping) => mapping.bytes(),
            Self::Read(bytes) | Self::Unpacked { bytes, .. } => bytes,
        }
    }
}
