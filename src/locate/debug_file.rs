//! Finds debug information that was split off a binary, in the places where debuggers look.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::Object;

use super::debuginfod::Artifact;
use super::problems::LocateProblem;
use super::stores::{Stores, build_id_path, open_each, perf_debug_files};
use crate::base::{BuildId, Error, InFile, Result};
use crate::binary::ObjectFile;

pub(super) fn open_given(path: &Path, binary: &ObjectFile, ignore_build_id: bool) -> Result<ObjectFile> {
    let debug_file = ObjectFile::open(path)?;
    if let (Some(binary_id), Some(debug_file_id)) = (binary.build_id(), debug_file.build_id())
        && binary_id != debug_file_id
        && !ignore_build_id
    {
        let problem = LocateProblem::DebugFileOfOtherBuild { binary: binary.path.clone(), binary_id, debug_file_id };
        return Err(Error::caused_by(problem).about(path));
    }
    Ok(debug_file)
}

/// Fails if a server might have had the file, and did not deliver it.
pub(super) fn search(binary: &ObjectFile, stores: &Stores) -> Result<Option<ObjectFile>> {
    match (search_this_machine(binary, stores), binary.build_id()) {
        (None, Some(id)) => stores.debuginfod.fetch(&id, Artifact::DebugInfo),
        (found, _) => Ok(found),
    }
}

fn search_this_machine(binary: &ObjectFile, stores: &Stores) -> Option<ObjectFile> {
    let build_id = binary.build_id();
    let parsed = binary.parse().ok()?;
    let link = parsed.gnu_debuglink().ok().flatten();
    let folder = real_folder(binary);
    let roots = debug_roots(binary, stores);
    let mut candidates: Vec<_> = build_id.iter().flat_map(|id| roots.iter().map(|root| debug_path(root, id))).collect();
    if let Some((name, _)) = link {
        let mirrored =
            roots.iter().flat_map(|root| [root.join(folder.strip_prefix("/").unwrap_or(&folder)), root.clone()]);
        let folders = [folder.clone(), folder.join(".debug")].into_iter().chain(mirrored);
        candidates.extend(folders.map(|folder| folder.join(OsStr::from_bytes(name))));
    }
    candidates.extend(build_id.iter().flat_map(perf_debug_files));
    open_each(candidates).filter(ObjectFile::has_dwarf).find(|file| match (&build_id, link) {
        (Some(_), _) => file.build_id() == build_id,
        (None, link) => link.is_some_and(|(_, checksum)| crc32(file.bytes()) == checksum),
    })
}

/// The file into which `dwz` moved what several debug files had in common, if `debug_file` names one.
pub(super) fn find_supplement(debug_file: &ObjectFile, stores: &Stores) -> Result<Option<ObjectFile>> {
    let parsed = debug_file.parse()?;
    let standard_link = debug_file.section(".debug_sup")?;
    let (name, id) = match (parsed.gnu_debugaltlink(), &standard_link) {
        (Ok(Some((name, id))), _) => (name, Some(BuildId(id.into()))),
        // A version, a zero for "this is not the supplement", and the name.
        (_, Some(link)) if link.get(2) == Some(&0) => {
            (link[3..].split(|&byte| byte == 0).next().unwrap_or_default(), None)
        }
        _ => return Ok(None),
    };
    let name = Path::new(OsStr::from_bytes(name));
    let folder = real_folder(debug_file);
    let mut candidates = vec![folder.join(name), folder.join(name.file_name().unwrap_or_default())];
    for root in debug_roots(debug_file, stores) {
        candidates.extend(name.strip_prefix("/usr/lib/debug").map(|relative| root.join(relative)));
        candidates.extend(id.as_ref().map(|id| debug_path(&root, id)));
    }
    let mut found = open_each(candidates).find(|file| (id.is_none() || file.build_id() == id) && file.can_supplement());
    if let (None, Some(id)) = (&found, &id) {
        found = stores.debuginfod.fetch(id, Artifact::DebugInfo).in_file(&debug_file.path)?;
    }
    found.map(Some).ok_or_else(|| {
        let why = format!(
            "part of its debug information is in {}, which was not found; put it beside this file",
            name.display()
        );
        Error::in_file(&debug_file.path, why)
    })
}

fn real_folder(file: &ObjectFile) -> PathBuf {
    let path = file.path.canonicalize().unwrap_or_else(|_| file.path.clone());
    path.parent().map(Path::to_owned).unwrap_or_default()
}

/// The user's folders, and `usr/lib/debug` under each folder above `file`, which serves unpacked packages too.
fn debug_roots(file: &ObjectFile, stores: &Stores) -> Vec<PathBuf> {
    let folder = real_folder(file);
    stores.folders.iter().cloned().chain(folder.ancestors().map(|above| above.join("usr/lib/debug"))).collect()
}

fn debug_path(root: &Path, id: &BuildId) -> PathBuf {
    build_id_path(root, id).with_extension("debug")
}

fn crc32(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}
