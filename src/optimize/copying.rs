//! Copies of files that a build tool takes for the originals: they have the same dates, and links stay links.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::base::{InFile, Result};
use crate::files::TEMPORARY_PREFIX;

/// Replaces `to` in one step, which works even while the old file runs.
pub(super) fn copy_as_it_is(from: &Path, to: &Path) -> Result<()> {
    let metadata = fs::symlink_metadata(from).in_file(from)?;
    // The name is always the same, so that a run that is killed leaves at most one, which the next takes away.
    let temporary = to.with_file_name(format!("{TEMPORARY_PREFIX}copy"));
    let copy = || -> io::Result<()> {
        to.parent().map_or(Ok(()), fs::create_dir_all)?;
        remove_file_if_there(&temporary)?;
        if metadata.is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(from)?, &temporary)?;
        } else {
            fs::copy(from, &temporary)?;
            File::open(&temporary)?.set_modified(metadata.modified()?)?;
        }
        fs::rename(&temporary, to)
    };
    copy().inspect_err(|_| drop(fs::remove_file(&temporary))).in_file(to)
}

/// Takes away what a copy to `path` has left, if it was cut off.
pub(super) fn remove_unfinished_copy(path: &Path) {
    let _ = fs::remove_file(path.with_file_name(format!("{TEMPORARY_PREFIX}copy")));
}

pub(super) fn remove_file_if_there(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// The files that are at or beneath `path`, in order. Links are not followed.
pub(super) fn files_under(path: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    walk(path, &|_| true, &mut files);
    files
}

/// Like [`files_under`], but enters only the folders that `enters` accepts.
pub(super) fn walk(path: &Path, enters: &dyn Fn(&Path) -> bool, files: &mut Vec<PathBuf>) {
    // The empty path is the current directory, whose files then have no dot before them.
    let openable = if path.as_os_str().is_empty() { Path::new(".") } else { path };
    match fs::symlink_metadata(openable) {
        Ok(metadata) if metadata.is_dir() && enters(path) => {
            let mut names: Vec<_> =
                fs::read_dir(openable).into_iter().flatten().flatten().map(|it| it.file_name()).collect();
            names.sort();
            names.iter().for_each(|name| walk(&path.join(name), enters, files));
        }
        Ok(metadata) if metadata.is_file() || metadata.is_symlink() => files.push(path.to_owned()),
        _ => {}
    }
}

/// Copies the file or folder `name` from one folder to another, if it is there.
pub(super) fn copy_entry(name: &str, from: &Path, to: &Path) -> Result<()> {
    let copy = |file: &PathBuf| copy_as_it_is(file, &to.join(file.strip_prefix(from).unwrap_or(file)));
    files_under(&from.join(name)).iter().try_for_each(copy)
}

/// The names in a folder, in order.
pub(super) fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}

/// Makes `path` an empty folder.
pub(super) fn emptied(path: PathBuf) -> Result<PathBuf> {
    if path.exists() {
        fs::remove_dir_all(&path).in_file(&path)?;
    }
    fs::create_dir_all(&path).in_file(&path)?;
    Ok(path)
}
