//! The places where files are kept by their build id, and the search for a recorded binary.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::debuginfod::{Artifact, Debuginfod};
use crate::base::{BuildId, Result};
use crate::binary::ObjectFile;

#[derive(Clone, Debug, Default)]
pub(crate) struct Stores {
    /// The user's own, which are laid out like `/usr/lib/debug`.
    pub folders: Vec<PathBuf>,
    /// Copies share this, so that all know which servers are down.
    pub debuginfod: Arc<Debuginfod>,
}

/// Distributions compress their kernel modules in one of these ways.
const MODULE_COMPRESSIONS: [&str; 3] = ["zst", "xz", "gz"];

/// Some distributions link each installed binary into these folders by its build id.
const SYSTEM_ROOTS: [&str; 2] = ["/usr/lib/debug", "/usr/lib"];

/// Finds the binary that was at `path` and, if that is known, had the build id `id`.
///
/// A file that has the id comes first, wherever it is. Then comes a file at the path that has none to compare.
pub(super) fn find_binary(
    path: &Path,
    id: Option<&BuildId>,
    stores: &Stores,
    ignore_build_id: bool,
) -> Result<Option<ObjectFile>> {
    let at_path = with_compressed_forms(path).into_iter().find(|path| path.is_file());
    let at_path = at_path.map(|path| ObjectFile::open(&path)).transpose();
    let Some(id) = id else { return at_path };
    let is_the_build = |file: &ObjectFile| file.build_id().is_some_and(|found| found.matches(id));
    if let Ok(Some(file)) = &at_path
        && (ignore_build_id || is_the_build(file))
    {
        return at_path;
    }
    if let Some(stored) = open_each(stored_binaries(id, stores)).find(is_the_build) {
        return Ok(Some(stored));
    }
    let fetched = stores.debuginfod.fetch(&unpadded(id), Artifact::Executable);
    if let Ok(Some(_)) = fetched {
        return fetched;
    }
    match at_path? {
        Some(file) if file.build_id().is_none() => Ok(Some(file)),
        _ => fetched,
    }
}

/// Opens those of the `paths` that are binaries, one at a time.
pub(super) fn open_each(paths: Vec<PathBuf>) -> impl Iterator<Item = ObjectFile> {
    paths.into_iter().filter(|path| path.is_file()).filter_map(|path| ObjectFile::open(&path).ok())
}

/// `ROOT/.build-id/ab/cdef...`
pub(super) fn build_id_path(root: &Path, id: &BuildId) -> PathBuf {
    let digits = id.to_string();
    let (first, rest) = digits.split_at(digits.len().min(2));
    root.join(".build-id").join(first).join(rest)
}

/// Where perf may have kept this build's debug file, or a copy of the binary that is not stripped.
pub(super) fn perf_debug_files(id: &BuildId) -> Vec<PathBuf> {
    let entries = perf_caches().flat_map(|root| entries(&root, id));
    entries.flat_map(|entry| [entry.join("debug"), entry.join("elf"), entry]).collect()
}

fn stored_binaries(id: &BuildId, stores: &Stores) -> Vec<PathBuf> {
    let roots = stores.folders.iter().cloned().chain(perf_caches()).chain(SYSTEM_ROOTS.map(PathBuf::from));
    // Newer versions of perf keep a folder for each id, and older ones the file itself.
    roots.flat_map(|root| entries(&root, id)).flat_map(|entry| [entry.join("elf"), entry]).collect()
}

fn perf_caches() -> impl Iterator<Item = PathBuf> {
    let chosen = std::env::var_os("PERF_BUILDID_DIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    chosen.into_iter().chain(std::env::home_dir().map(|home| home.join(".debug")))
}

/// Depending on its version, perf files a build under its own id, or under that cut or padded to perf's length.
fn entries(root: &Path, id: &BuildId) -> Vec<PathBuf> {
    let padded = id.0.iter().copied().chain(std::iter::repeat(0)).take(BuildId::PERF_LENGTH).collect();
    let mut ids = vec![unpadded(id), BuildId(padded)];
    ids.dedup();
    ids.iter().map(|id| build_id_path(root, id)).collect()
}

/// Linkers make ids of 8, 16 or 20 bytes, and older recordings pad the shorter ones with zeros.
fn unpadded(id: &BuildId) -> BuildId {
    let is_padded_from = |&length: &usize| id.0.len() == BuildId::PERF_LENGTH && id.0[length..].iter().all(|&b| b == 0);
    let length = [8, 16].into_iter().find(is_padded_from).unwrap_or(id.0.len());
    BuildId(id.0[..length].into())
}

/// `path` and, if it is a kernel module's, that module's paths in its other forms.
fn with_compressed_forms(path: &Path) -> Vec<PathBuf> {
    let has_extension = |path: &Path, wanted: &str| path.extension().is_some_and(|extension| extension == wanted);
    let is_compressed = MODULE_COMPRESSIONS.iter().any(|suffix| has_extension(path, suffix));
    let plain = if is_compressed { path.with_extension("") } else { path.to_owned() };
    let mut forms = vec![path.to_owned()];
    if has_extension(&plain, "ko") {
        forms.push(plain.clone());
        forms.extend(MODULE_COMPRESSIONS.map(|suffix| plain.with_added_extension(suffix)));
    }
    forms
}
