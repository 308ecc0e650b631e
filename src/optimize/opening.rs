//! Notices whether a file is opened, which starting a program does too.

use std::ffi::CString;
use std::fs::File;
use std::io::Read;
use std::os::fd::FromRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

pub(super) struct OpeningWatch(File);

impl OpeningWatch {
    /// Gives `None` if the system has no watch to spare.
    pub fn on(paths: &[PathBuf]) -> Option<Self> {
        // SAFETY: this takes only flags.
        let descriptor = unsafe { libc::inotify_init1(libc::IN_NONBLOCK | libc::IN_CLOEXEC) };
        // SAFETY: the descriptor is new, and nothing else owns it.
        let watch = (descriptor >= 0).then(|| Self(unsafe { File::from_raw_fd(descriptor) }))?;
        for path in paths {
            let path = CString::new(path.as_os_str().as_bytes()).ok()?;
            // SAFETY: the descriptor is open, and the path ends with a zero.
            if unsafe { libc::inotify_add_watch(descriptor, path.as_ptr(), libc::IN_OPEN) } < 0 {
                return None;
            }
        }
        Some(watch)
    }

    pub fn saw_any(mut self) -> bool {
        self.0.read(&mut [0; 4096]).is_ok()
    }
}
