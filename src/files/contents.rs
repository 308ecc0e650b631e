//! Binaries are mapped, since only a small part of each is ever looked at twice.

use std::fs::File;
use std::io::Read;
use std::ops::Deref;
use std::path::Path;

use memmap2::{Mmap, UncheckedAdvice};

use crate::base::{Error, InFile, Result};

/// A file's contents, mapped if it is a regular file and else read.
pub(crate) enum FileContents {
    Mapped(Mmap),
    Read(Vec<u8>),
}

impl FileContents {
    pub fn open(path: &Path) -> Result<Self> {
        let real_path = if path == Path::new("-") { Path::new("/dev/stdin") } else { path };
        let mut file = File::open(real_path).in_file(path)?;
        if file.metadata().in_file(path)?.is_file() {
            // SAFETY: the mapping is read-only. As with every linker and debugger, a file that is rewritten in place
            // during the run is outside what we can guard against.
            return unsafe { Mmap::map(&file) }.map(Self::Mapped).in_file(path);
        }
        // A device such as /dev/zero never ends, so look at the start before reading on.
        let mut bytes = Vec::new();
        file.by_ref().take(4).read_to_end(&mut bytes).in_file(path)?;
        if !bytes.starts_with(b"\x7fELF") && !bytes.starts_with(b"MZ") {
            return Err(Error::in_file(path, "The file was not recognized as a valid object file"));
        }
        file.read_to_end(&mut bytes).in_file(path)?;
        Ok(Self::Read(bytes))
    }

    /// Takes `part` out of the resident set, if it lies in this file. It stays readable.
    pub fn release(&self, part: &[u8]) {
        if let Self::Mapped(map) = self
            && let Some(offset) = part.as_ptr().addr().checked_sub(map.as_ptr().addr())
            && offset + part.len() <= map.len()
        {
            // SAFETY: pages of a shared read-only file mapping come back with the same contents when next read.
            // Failure only leaves them resident.
            let _ = unsafe { map.unchecked_advise_range(UncheckedAdvice::DontNeed, offset, part.len()) };
        }
    }
}

impl Deref for FileContents {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map,
            Self::Read(bytes) => bytes,
        }
    }
}
