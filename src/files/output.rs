//! Outputs appear whole or not at all.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::base::{InFile, Result};

/// Linux follows this many symbolic links in a row.
const MAX_LINKS: usize = 40;

/// Writes `bytes` to `path`; `-` is standard output. A regular file is replaced in one step.
pub(crate) fn write_output(path: &Path, bytes: &[u8]) -> Result<()> {
    if path == Path::new("-") {
        let mut stdout = io::stdout().lock();
        return stdout.write_all(bytes).and_then(|()| stdout.flush()).in_file(Path::new("standard output"));
    }
    if let Some(target) = follow_links(path) {
        let is_special = fs::metadata(&target).is_ok_and(|existing| !existing.is_file());
        if !is_special {
            return replace(&target, bytes).in_file(path);
        }
    }
    // A device, a pipe or an open descriptor cannot be replaced.
    let mut file = OpenOptions::new().append(true).open(path).in_file(path)?;
    file.write_all(bytes).in_file(path)
}

/// The file that `path` names, existing or not; `None` for a descriptor such as `/dev/stdout`, or a loop of links.
fn follow_links(path: &Path) -> Option<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { return Some(path) };
        if folder_of(&path).canonicalize().is_ok_and(|folder| folder.starts_with("/proc")) {
            return None;
        }
        path = folder_of(&path).join(target);
    }
    None
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let _held = HeldSignals::new();
    let temporary = tempfile::Builder::new()
        .prefix(".profgen-")
        .permissions(fs::Permissions::from_mode(0o666))
        .tempfile_in(folder_of(path))
        .map_err(|error| {
            io::Error::new(error.kind(), format!("cannot create a file in its folder: {}", error.kind()))
        })?;
    if let Ok(old) = fs::metadata(path) {
        temporary.as_file().set_permissions(old.permissions())?;
    }
    <&File>::write_all(&mut temporary.as_file(), bytes)?;
    temporary.persist(path).map(drop).map_err(|failure| failure.error)
}

/// While one exists, Ctrl-C and its kin wait, so that they cannot strand a temporary file. It holds them for the
/// calling thread; the worker threads hold them for life.
pub(crate) struct HeldSignals(libc::sigset_t);

impl HeldSignals {
    pub fn new() -> Self {
        // SAFETY: both sets are valid to write to, and are initialized by these calls before they are read.
        unsafe {
            let mut held = std::mem::zeroed();
            let mut before = std::mem::zeroed();
            libc::sigemptyset(&mut held);
            for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGXFSZ] {
                libc::sigaddset(&mut held, signal);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &held, &mut before);
            Self(before)
        }
    }
}

impl Drop for HeldSignals {
    fn drop(&mut self) {
        // SAFETY: the set came from `pthread_sigmask`.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, std::ptr::null_mut()) };
    }
}
