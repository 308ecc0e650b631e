//! The files of one build, kept aside. Any build can thus be put back where the workload runs it.

use std::path::{Path, PathBuf};

use super::flags::Stage;
use super::folder::Folder;
use crate::base::{HashSet, Result};
use crate::binary::{BinaryOptions, Image};
use crate::files::copy_program;

/// A built file, and its copy.
pub(super) struct KeptFile {
    pub built: PathBuf,
    pub copy: PathBuf,
}

/// The program comes first, and then its libraries.
pub(super) struct Snapshot {
    pub stage: Stage,
    pub files: Vec<KeptFile>,
}

impl Snapshot {
    /// Where the copies of these files are, or would be.
    pub fn of(stage: Stage, built: &[PathBuf], folder: &Folder) -> Self {
        let mut taken = HashSet::default();
        let keep = |(index, built): (usize, &PathBuf)| {
            let name = built.file_name().unwrap_or_default();
            let directory = folder.work(&stage.to_string());
            let directory = if taken.insert(name.to_owned()) { directory } else { directory.join(index.to_string()) };
            KeptFile { built: built.clone(), copy: directory.join(name) }
        };
        Self { stage, files: built.iter().enumerate().map(keep).collect() }
    }

    pub fn take(stage: Stage, built: &[PathBuf], folder: &Folder) -> Result<Self> {
        folder.emptied(&stage.to_string())?;
        let snapshot = Self::of(stage, built, folder);
        snapshot.files.iter().try_for_each(|file| copy_program(&file.built, &file.copy))?;
        Ok(snapshot)
    }

    /// Each copy lands on other pages of memory, so no build is timed on lucky ones throughout.
    pub fn put_back(&self) -> Result<()> {
        self.files.iter().try_for_each(|file| copy_program(&file.copy, &file.built))
    }

    pub fn program(&self) -> &KeptFile {
        &self.files[0]
    }

    pub fn built(&self) -> Vec<PathBuf> {
        self.files.iter().map(|file| file.built.clone()).collect()
    }

    pub fn copies(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|file| file.copy.as_path())
    }

    pub fn copy_paths(&self) -> Vec<PathBuf> {
        self.copies().map(PathBuf::from).collect()
    }

    pub fn has_the_code_of(&self, other: &Self) -> Result<bool> {
        let hashes = |snapshot: &Self| -> Result<Vec<u64>> {
            snapshot
                .copies()
                .map(|copy| Ok(Image::open(copy, &BinaryOptions::default())?.hash_of_instructions()))
                .collect()
        };
        Ok(hashes(self)? == hashes(other)?)
    }
}
