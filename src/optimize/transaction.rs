//! Makes a run change the user's files together or not at all.
//!
//! Before anything may overwrite a file, it is *protected*: a copy is saved, and then a journal names it. Deleting the
//! journal commits the run. Until then, any other way out renames the copies back, which takes no room on the disk. If
//! the run is killed, the next one finds the journal and does that.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::copying::{copy_as_it_is, emptied, remove_file_if_there, remove_unfinished_copy};
use super::folder::Folder;
use crate::base::{Error, HashSet, InFile, Result};

/// A file that was written more than this long after a killed run's last sign of life is the user's own work.
const AFTERLIFE: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
struct Entry {
    /// This leads from the saved copies' folder, so that a tree can be moved with its journal.
    path: PathBuf,
    /// The copy's name. There is none if there was no file.
    copy: Option<String>,
}

pub(super) struct Transaction {
    /// The journal and the copies are in here.
    saved: PathBuf,
    entries: Vec<Entry>,
    copies_made: usize,
}

impl Transaction {
    /// The caller must hold the folder's lock, whose date is `last_alive`. Also says whether a killed run was undone.
    pub fn begin(folder: &Folder, last_alive: SystemTime) -> Result<(Self, bool)> {
        let saved = folder.work("").canonicalize().in_file(folder.root())?.join("saved");
        let mut transaction = Self { saved, entries: Vec::new(), copies_made: 0 };
        let journal = transaction.journal();
        let was_killed = journal.exists();
        if was_killed {
            let entries = serde_json::from_slice(&fs::read(&journal).in_file(&journal)?);
            transaction.entries = entries.map_err(|error| {
                Error::in_file(&journal, format!("it is damaged ({error}); check your build's files, and delete it"))
            })?;
            let published_at = modified(&journal).unwrap_or(last_alive);
            transaction.restore_those_written_before(Some(last_alive.max(published_at) + AFTERLIFE))?;
        }
        emptied(transaction.saved.clone())?;
        Ok((transaction, was_killed))
    }

    fn journal(&self) -> PathBuf {
        self.saved.join("journal.json")
    }

    /// Saves the files that are not protected yet. Of a link, the file that it leads to is saved too.
    pub fn protect<'a>(&mut self, paths: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
        let mut known: HashSet<PathBuf> = self.entries.iter().map(|entry| entry.path.clone()).collect();
        for path in paths.into_iter().flat_map(|path| [Some(in_real_folder(path)), path.canonicalize().ok()]).flatten()
        {
            let relative = pathdiff::diff_paths(&path, &self.saved).unwrap_or(path.clone());
            let kind = fs::symlink_metadata(&path).map(|metadata| metadata.file_type()).ok();
            if kind.is_some_and(|kind| !kind.is_file() && !kind.is_symlink()) || !known.insert(relative.clone()) {
                continue;
            }
            // The copy is named by a number, so that a build that cleans up by patterns passes it over.
            self.copies_made += 1;
            let copy = kind.map(|_| self.copies_made.to_string());
            if let Some(copy) = &copy {
                copy_as_it_is(&path, &self.saved.join(copy))?;
            }
            self.entries.push(Entry { path: relative, copy });
        }
        self.write_journal()
    }

    /// Stops protecting the files that are still as they were, but for the `output`. They are not the build's, and
    /// others may change them.
    pub fn release_unchanged(&mut self, output: &Path) -> Result<()> {
        let output = output.canonicalize().ok();
        let entries = std::mem::take(&mut self.entries);
        let is_released = |entry: &Entry| self.is_unchanged(entry) && Some(self.place_of(entry)) != output;
        let (unchanged, changed): (Vec<_>, _) = entries.into_iter().partition(is_released);
        self.entries = changed;
        self.write_journal()?;
        unchanged.iter().flat_map(|entry| &entry.copy).for_each(|copy| drop(fs::remove_file(self.saved.join(copy))));
        Ok(())
    }

    /// A link never counts as unchanged, since its date is not kept.
    fn is_unchanged(&self, entry: &Entry) -> bool {
        let state = |path: PathBuf| {
            let metadata = fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file)?;
            Some((metadata.modified().ok(), metadata.len(), metadata.mode()))
        };
        let saved = entry.copy.as_ref().and_then(|copy| state(self.saved.join(copy)));
        saved.is_some() && saved == state(self.place_of(entry))
    }

    /// The way up is resolved here, so that it works although the saved copies' folder may be gone.
    fn place_of(&self, entry: &Entry) -> PathBuf {
        let mut place = self.saved.clone();
        for component in entry.path.components() {
            if component != std::path::Component::ParentDir || !place.pop() {
                place.push(component)
            }
        }
        place
    }

    fn write_journal(&self) -> Result<()> {
        let (journal, next) = (self.journal(), self.saved.join("next"));
        let text = serde_json::to_vec(&self.entries).map_err(|error| Error::in_file(&journal, error))?;
        let write = |mut file: File| file.write_all(&text).and_then(|()| file.sync_all());
        File::create(&next).and_then(write).and_then(|()| fs::rename(&next, &journal)).in_file(&journal)
    }

    pub fn commit(&mut self) -> Result<()> {
        remove_file_if_there(&self.journal()).in_file(&self.journal())?;
        self.entries.clear();
        let _ = fs::remove_dir_all(&self.saved);
        Ok(())
    }

    pub fn roll_back(&mut self) -> Result<()> {
        self.restore_those_written_before(None)
    }

    /// If a file cannot be put back, the others still are, and the journal stays for the next run.
    fn restore_those_written_before(&mut self, limit: Option<SystemTime>) -> Result<()> {
        let mut outcome = Ok(());
        // The files that were protected last are put back first. That frees their room for the user's own.
        for entry in self.entries.iter().rev() {
            let place = self.place_of(entry);
            remove_unfinished_copy(&place);
            let is_users_work = limit.zip(modified(&place)).is_some_and(|(limit, written)| written > limit);
            if !is_users_work && !self.is_unchanged(entry) {
                outcome = outcome.and(self.restore(entry, &place));
            }
        }
        outcome.and_then(|()| self.commit())
    }

    fn restore(&self, entry: &Entry, place: &Path) -> Result<()> {
        let Some(copy) = entry.copy.as_ref().map(|copy| self.saved.join(copy)) else {
            return remove_file_if_there(place).in_file(place);
        };
        // An earlier try has put it back.
        if fs::symlink_metadata(&copy).is_err() {
            return Ok(());
        }
        place.parent().map_or(Ok(()), fs::create_dir_all).in_file(place)?;
        fs::rename(&copy, place).or_else(|_| copy_as_it_is(&copy, place))
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::symlink_metadata(path).and_then(|metadata| metadata.modified()).ok()
}

/// The absolute path, with the links among its folders followed as far as they exist.
pub(super) fn in_real_folder(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let real = |above: &Path| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?));
    path.ancestors().skip(1).find_map(real).unwrap_or_else(|| path.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A tree with `old` in the files `changed` and `deleted`, and a link. A run has changed all three, and made `new`.
    fn changed_tree() -> (tempfile::TempDir, Folder, Transaction) {
        let tree = tempfile::tempdir().unwrap();
        let folder = Folder::at(&tree.path().join("kept")).unwrap();
        folder.lock().unwrap();
        let paths = ["changed", "sub/deleted", "link", "new"].map(|name| tree.path().join(name));
        fs::create_dir(tree.path().join("sub")).unwrap();
        paths[..2].iter().for_each(|path| fs::write(path, "old").unwrap());
        std::os::unix::fs::symlink("changed", &paths[2]).unwrap();
        let (mut transaction, _) = Transaction::begin(&folder, SystemTime::now()).unwrap();
        transaction.protect(&paths).unwrap();
        fs::remove_dir_all(tree.path().join("sub")).unwrap();
        fs::remove_file(&paths[2]).unwrap();
        [&paths[0], &paths[3]].iter().for_each(|path| fs::write(path, "newer").unwrap());
        (tree, folder, transaction)
    }

    fn contents(tree: &Path) -> [Option<String>; 4] {
        ["changed", "sub/deleted", "link", "new"].map(|name| fs::read_to_string(tree.join(name)).ok())
    }

    fn as_before() -> [Option<String>; 4] {
        [Some("old"), Some("old"), Some("old"), None].map(|text| text.map(str::to_owned))
    }

    #[test]
    fn rolling_back_restores_files_folders_and_links() {
        let (tree, _, mut transaction) = changed_tree();
        transaction.roll_back().unwrap();
        assert_eq!(contents(tree.path()), as_before());
        assert!(tree.path().join("link").is_symlink());
    }

    #[test]
    fn the_next_run_undoes_a_killed_one_in_a_tree_that_has_moved() {
        let (tree, _, _killed) = changed_tree();
        let elsewhere = tempfile::tempdir().unwrap();
        let moved = elsewhere.path().join("moved");
        fs::rename(tree.path(), &moved).unwrap();
        assert!(Transaction::begin(&Folder::at(&moved.join("kept")).unwrap(), SystemTime::now()).unwrap().1);
        assert_eq!(contents(&moved), as_before());
    }

    #[test]
    fn what_the_user_has_built_since_the_kill_stays() {
        let (tree, folder, _killed) = changed_tree();
        let later = SystemTime::now() + Duration::from_secs(60);
        File::open(tree.path().join("changed")).unwrap().set_modified(later).unwrap();
        Transaction::begin(&folder, SystemTime::now()).unwrap();
        assert_eq!(contents(tree.path())[..2], [Some("newer".to_owned()), Some("old".to_owned())]);
    }

    #[test]
    fn a_committed_run_is_not_undone() {
        let (tree, folder, mut transaction) = changed_tree();
        transaction.commit().unwrap();
        assert!(!Transaction::begin(&folder, SystemTime::now()).unwrap().1);
        assert_eq!(contents(tree.path())[0].as_deref(), Some("newer"));
    }
}
