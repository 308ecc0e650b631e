//! Executable memory for routines. It is written through a file, so no mapping is ever writable.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::FileExt;

const SIZE: usize = 16 << 20;

pub struct CodeSpace {
    file: File,
    start: *mut libc::c_void,
    used: usize,
}

// SAFETY: the mapping belongs to this value alone, and to no thread in particular.
unsafe impl Send for CodeSpace {}

impl CodeSpace {
    pub fn new() -> io::Result<Self> {
        // SAFETY: the name is a C string, and a descriptor just returned has no other owner.
        let file = unsafe {
            match libc::memfd_create(c"profgen-routines".as_ptr(), libc::MFD_CLOEXEC) {
                -1 => return Err(io::Error::last_os_error()),
                descriptor => File::from_raw_fd(descriptor),
            }
        };
        let protection = libc::PROT_READ | libc::PROT_EXEC;
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        match unsafe { libc::mmap(std::ptr::null_mut(), SIZE, protection, libc::MAP_SHARED, file.as_raw_fd(), 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Self { file, start, used: 0 }),
        }
    }

    pub fn is_nearly_full(&self) -> bool {
        self.used > SIZE / 8 * 7
    }

    /// Returns where `code` can be called, for as long as `self` lives.
    pub fn append(&mut self, code: &[u8]) -> Option<*const u8> {
        let offset = self.used;
        if offset + code.len() > SIZE {
            return None;
        }
        self.file.write_all_at(code, offset as u64).ok()?;
        self.used = (offset + code.len()).next_multiple_of(16);
        Some(self.start.cast_const().cast::<u8>().wrapping_add(offset))
    }
}

impl Drop for CodeSpace {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `new`, and the routines that point into it are dropped with it.
        unsafe { libc::munmap(self.start, SIZE) };
    }
}
