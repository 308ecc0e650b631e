//! The folder that an optimization works in, and leaves for a release pipeline.

use std::fs;
use std::path::{Path, PathBuf};

use crate::base::{Error, InFile, Result};

#[derive(Clone)]
pub(crate) struct Folder {
    /// This is absolute, since builds change their directory.
    root: PathBuf,
    /// The path as it was given, for messages.
    shown: PathBuf,
}

impl Folder {
    pub const LLVM_PROFILE: &str = "llvm.prof";
    pub const GCC_PROFILE: &str = "gcc.afdo";
    /// What remapping needs of the build that the profiles fit.
    pub const OUTLINE: &str = "outline.json.gz";
    pub const CLUSTERS: &str = "propeller.clusters";
    pub const SYMBOL_ORDER: &str = "propeller.order";
    pub const REPORT: &str = "report.html";
    pub const FLAGS: &str = "flags.txt";
    /// The script that builds as the best build was built.
    pub const REBUILD: &str = "rebuild";
    pub const LOG: &str = "log";
    /// This marks a folder as ours.
    pub const TOOLS: &str = "tools";
    /// All that a release pipeline does not need is in here.
    pub const WORK: &str = "work";

    pub fn at(path: &Path) -> Result<Self> {
        let root = std::path::absolute(path).in_file(path)?;
        // The path goes into search paths, and into lists with a flag on each line.
        if root.to_str().is_none_or(|text| text.contains([':', '\n'])) {
            return Err(Error::in_file(
                &root,
                "the path must be UTF-8 with no colon or line break; name another folder",
            ));
        }
        Ok(Self { root, shown: path.to_owned() })
    }

    pub(super) fn is_one(path: &Path) -> bool {
        path.join(Self::TOOLS).join("gcc/collect2").exists()
    }

    /// Makes the folder. One that is somebody else's is refused, since files in it are replaced.
    pub fn create(&self) -> Result<()> {
        let has_files = fs::read_dir(&self.root).is_ok_and(|mut entries| entries.next().is_some());
        if has_files && !Self::is_one(&self.root) {
            return Err(Error::in_file(&self.shown, "the folder holds other files; name a new or an empty one"));
        }
        fs::create_dir_all(self.root.join(Self::WORK)).in_file(&self.shown)
    }

    pub(super) fn has_profile(&self) -> bool {
        self.file(Self::LLVM_PROFILE).exists() || self.file(Self::GCC_PROFILE).exists()
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// The path of one of its files, for a message.
    pub fn shown(&self, name: &str) -> PathBuf {
        self.shown.join(name)
    }

    pub fn work(&self, name: &str) -> PathBuf {
        self.root.join(Self::WORK).join(name)
    }

    /// An empty folder to work in.
    pub(super) fn emptied(&self, name: &str) -> Result<PathBuf> {
        let path = self.work(name);
        if path.exists() {
            fs::remove_dir_all(&path).in_file(&path)?;
        }
        fs::create_dir_all(&path).in_file(&path)?;
        Ok(path)
    }
}
