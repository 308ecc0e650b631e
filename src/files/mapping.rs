//! A file mapped into memory, which survives the file's shrinking.
//!
//! `cp new app` first cuts `app` to nothing, and reading a mapped page past a file's end raises `SIGBUS`. The handler
//! here then puts zeros in place of the whole mapping, so that the read goes on, and notes that it did. Zeros are just
//! one more kind of damaged input. Whoever has read from a mapping asks [`Mapping::has_changed`] before using the result.

use std::ffi::{c_int, c_void};
use std::fs::{File, Metadata};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::{io, mem, ptr};

use memmap2::{Mmap, UncheckedAdvice};

/// The page cache may hold a file in aligned pieces of this size, and reading one byte then maps its whole piece.
const FOLIO_BYTES: usize = 2 << 20;

pub(crate) struct Mapping {
    map: Mmap,
    /// The file is not kept open, since a recording can lead to more files than a process may have open.
    path: PathBuf,
    when_opened: Metadata,
}

impl Mapping {
    pub(super) fn new(file: &File, metadata: &Metadata, path: &Path) -> io::Result<Self> {
        PREVIOUS_ACTION.get_or_init(install_handler);
        // SAFETY: the mapping is read-only, and stays readable whatever happens to the file. Its bytes change if the file
        // is written to, which no mapping can prevent; they are only ever parsed with checked bounds.
        let map = unsafe { Mmap::map(file) }?;
        let start = map.as_ptr().addr();
        regions().push(Region { addresses: start..start + map.len(), is_zeroed: false });
        Ok(Self { map, path: path.to_owned(), when_opened: metadata.clone() })
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.map
    }

    /// A file that was deleted, or that another was renamed over, keeps its contents and has not changed.
    pub(super) fn has_changed(&self) -> bool {
        let before = &self.when_opened;
        let was_written_to = self.path.metadata().is_ok_and(|now| {
            let is_same_file = now.dev() == before.dev() && now.ino() == before.ino();
            is_same_file && (now.len() != before.len() || now.modified().ok() != before.modified().ok())
        });
        was_written_to || regions().iter().any(|region| self.is_at(region) && region.is_zeroed)
    }

    /// Takes `part` out of the resident set, if it lies in this mapping, with all that reading it may have brought in.
    /// It stays readable.
    pub(super) fn release(&self, part: &[u8]) {
        if let Some(offset) = part.as_ptr().addr().checked_sub(self.map.as_ptr().addr())
            && offset + part.len() <= self.map.len()
        {
            let start = offset - offset % FOLIO_BYTES;
            let end = (offset + part.len()).next_multiple_of(FOLIO_BYTES).min(self.map.len());
            // SAFETY: pages of a shared read-only file mapping come back with the same contents when next read.
            // Failure only leaves them resident.
            let _ = unsafe { self.map.unchecked_advise_range(UncheckedAdvice::DontNeed, start, end - start) };
        }
    }

    fn is_at(&self, region: &Region) -> bool {
        region.addresses.start == self.map.as_ptr().addr()
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        regions().retain(|region| !self.is_at(region));
    }
}

/// The memory of one [`Mapping`].
struct Region {
    addresses: Range<usize>,
    is_zeroed: bool,
}

/// The handler may take this lock. A fault is raised by the thread's own read, and no thread reads a mapped file while it
/// holds the lock.
fn regions() -> MutexGuard<'static, Vec<Region>> {
    static REGIONS: Mutex<Vec<Region>> = Mutex::new(Vec::new());
    REGIONS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What the program that we are part of did about `SIGBUS`. It still gets the signals that are not about our mappings.
static PREVIOUS_ACTION: OnceLock<libc::sigaction> = OnceLock::new();

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

fn install_handler() -> libc::sigaction {
    // SAFETY: zeros are a valid `sigaction` with an empty mask, and the handler has the type that `SA_SIGINFO` asks for.
    unsafe {
        let mut ours: libc::sigaction = mem::zeroed();
        ours.sa_sigaction = on_bus_error as Handler as usize;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        let mut previous = mem::zeroed();
        libc::sigaction(libc::SIGBUS, &ours, &mut previous);
        previous
    }
}

extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t`, which holds an address if it has this code.
    let fault = unsafe { ((*info).si_code == libc::BUS_ADRERR).then(|| (*info).si_addr().addr()) };
    if fault.is_some_and(zero_region_at) {
        return;
    }
    match PREVIOUS_ACTION.get() {
        Some(previous) if previous.sa_flags & libc::SA_SIGINFO != 0 && previous.sa_sigaction > libc::SIG_IGN => {
            // SAFETY: with this flag, an action other than the two constants is a function of this type.
            let handler = unsafe { mem::transmute::<usize, Handler>(previous.sa_sigaction) };
            handler(signal, info, context);
        }
        // SAFETY: both calls are allowed in a handler. The signal arrives again when this one returns.
        previous => unsafe {
            libc::signal(signal, previous.map_or(libc::SIG_DFL, |action| action.sa_sigaction));
            libc::raise(signal);
        },
    }
}

/// Returns whether `address` is in one of our mappings, and can now be read.
fn zero_region_at(address: usize) -> bool {
    let mut regions = regions();
    let Some(region) = regions.iter_mut().find(|region| region.addresses.contains(&address)) else { return false };
    region.is_zeroed = true;
    let start = ptr::without_provenance_mut(region.addresses.start);
    let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: this replaces exactly the pages of a mapping that we own. It cannot be unmapped while we hold the lock.
    unsafe { libc::mmap(start, region.addresses.len(), libc::PROT_READ, flags, -1, 0) != libc::MAP_FAILED }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use tempfile::NamedTempFile;

    use super::*;

    const BYTES: usize = 1 << 18;

    fn mapped_ones() -> (NamedTempFile, Mapping) {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, vec![1; BYTES]).unwrap();
        let mapping = Mapping::new(file.as_file(), &file.as_file().metadata().unwrap(), file.path()).unwrap();
        (file, mapping)
    }

    #[test]
    fn a_read_past_the_new_end_is_noticed_even_if_the_file_is_gone() {
        let (file, mapping) = mapped_ones();
        let (_other_file, other) = mapped_ones();
        file.as_file().set_len(10).unwrap();
        drop(file);
        assert_eq!(black_box(mapping.bytes())[BYTES - 1], 0);
        assert!(mapping.has_changed());
        assert!(!other.has_changed());
    }

    #[test]
    fn a_file_that_another_replaces_is_still_whole() {
        let (file, mapping) = mapped_ones();
        NamedTempFile::new().unwrap().persist(file.path()).unwrap();
        assert_eq!(mapping.bytes()[BYTES - 1], 1);
        assert!(!mapping.has_changed());
    }
}
