//! Outputs appear whole or not at all.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use nix::sys::signal::Signal::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use nix::sys::signal::{SigSet, SigmaskHow};
use tempfile::TempPath;

use crate::base::{Error, HashSet, InFile, Result};

/// An output has a hidden name that starts with this until it is whole.
pub(crate) const TEMPORARY_PREFIX: &str = ".profgen-";
/// Linux follows this many symbolic links in a row.
const MAX_LINKS: usize = 40;

/// The outputs of one run. Unless all can be written, no regular file among them is replaced.
#[derive(Default)]
#[must_use]
pub(crate) struct OutputFiles(Vec<(PathBuf, Vec<u8>)>);

impl OutputFiles {
    /// `-` is standard output.
    pub fn add(&mut self, path: &Path, bytes: Vec<u8>) {
        self.0.push((path.to_owned(), bytes));
    }

    /// The bytes of each, in the order of adding, for a caller that names the files itself.
    pub fn into_contents(self) -> impl Iterator<Item = Vec<u8>> {
        self.0.into_iter().map(|(_, bytes)| bytes)
    }

    pub fn write(&self) -> Result<()> {
        write_all(self.0.iter().map(|(path, bytes)| (path.as_path(), bytes.as_slice())))
    }
}

/// Writes a run's only output; `-` is standard output. A regular file is replaced in one step.
pub(crate) fn write_output(path: &Path, bytes: &[u8]) -> Result<()> {
    write_all([(path, bytes)])
}

/// An output that is to replace a regular file.
struct Replacement<'a> {
    /// This is how the user named it, and `file` is where that leads.
    path: &'a Path,
    file: PathBuf,
    bytes: &'a [u8],
}

/// Streams come first, since what they have got cannot be taken back. The renaming comes last, and hardly ever fails.
fn write_all<'a>(outputs: impl IntoIterator<Item = (&'a Path, &'a [u8])>) -> Result<()> {
    let mut replacements = Vec::new();
    for (path, bytes) in outputs {
        match replaceable_file(path) {
            Some(file) => replacements.push(Replacement { path, file, bytes }),
            None => write_stream(path, bytes)?,
        }
    }
    let mut places = HashSet::default();
    for Replacement { path, file, .. } in &replacements {
        let folder = folder_of(file).canonicalize().unwrap_or_else(|_| folder_of(file).to_owned());
        if !places.insert((folder, file.file_name())) {
            return Err(Error::in_file(path, "two outputs of this run are the same file; give each its own"));
        }
    }

    let _held = HeldSignals::new();
    let mut temporaries = Vec::new();
    for Replacement { path, file, bytes } in &replacements {
        temporaries.push(write_beside(file, bytes).in_file(path)?);
    }
    for (temporary, Replacement { path, file, .. }) in temporaries.into_iter().zip(&replacements) {
        temporary.persist(file).map_err(|failure| failure.error).in_file(path)?;
    }
    Ok(())
}

/// A device, a pipe or an open descriptor cannot be replaced.
fn replaceable_file(path: &Path) -> Option<PathBuf> {
    let file = follow_links(path).filter(|_| path != Path::new("-"))?;
    let is_special = fs::metadata(&file).is_ok_and(|existing| !existing.is_file());
    (!is_special).then_some(file)
}

fn write_stream(path: &Path, bytes: &[u8]) -> Result<()> {
    if path == Path::new("-") {
        let mut stdout = io::stdout().lock();
        return stdout.write_all(bytes).and_then(|()| stdout.flush()).in_file(Path::new("standard output"));
    }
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

/// Writes a temporary file in `path`'s folder, with the permissions that `path` has.
fn write_beside(path: &Path, bytes: &[u8]) -> io::Result<TempPath> {
    let temporary = tempfile::Builder::new()
        .prefix(TEMPORARY_PREFIX)
        .permissions(fs::Permissions::from_mode(0o666))
        .tempfile_in(folder_of(path))
        .map_err(|error| {
            io::Error::new(error.kind(), format!("cannot create a file in its folder: {}", error.kind()))
        })?;
    if let Ok(old) = fs::metadata(path) {
        temporary.as_file().set_permissions(old.permissions())?;
    }
    <&File>::write_all(&mut temporary.as_file(), bytes)?;
    Ok(temporary.into_temp_path())
}

/// While one exists, Ctrl-C and its kin wait, so that they cannot strand a temporary file. It holds them for the
/// calling thread; the worker threads hold them for life.
pub(crate) struct HeldSignals {
    mask_before: nix::Result<SigSet>,
}

impl HeldSignals {
    pub fn new() -> Self {
        let held = SIGINT | SIGTERM | SIGHUP | SIGQUIT | SIGXFSZ;
        Self { mask_before: held.thread_swap_mask(SigmaskHow::SIG_BLOCK) }
    }
}

impl Drop for HeldSignals {
    fn drop(&mut self) {
        let _ = self.mask_before.and_then(|mask| mask.thread_set_mask());
    }
}
