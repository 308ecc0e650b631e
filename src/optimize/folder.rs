//! The folder that an optimization works in, and leaves for a release pipeline.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::base::{Error, InFile, Result};

/// The guard of a run that was killed holds the lock for another second.
const PATIENCE_FOR_THE_LOCK: Duration = Duration::from_secs(3);

/// The first line overrides the project's own patterns, which may well name profiles.
pub(super) const GIT_IGNORE: &str = "!*\n/work/\n/bin/\n/log\n/report.html\n";

#[derive(Clone)]
pub(crate) struct Folder {
    /// This is absolute, since builds change their directory.
    root: PathBuf,
    /// The path as it was given, for messages.
    shown: PathBuf,
}

impl Folder {
    pub const RECIPE: &str = "recipe.json";
    pub const LLVM_PROFILE: &str = "llvm.prof";
    pub const GCC_PROFILE: &str = "gcc.afdo";
    /// The counts of instrumented builds: a file for clang and rustc, and a folder for GCC.
    pub const LLVM_COUNTS: &str = "llvm.profdata";
    pub const GCC_COUNTS: &str = "gcda";
    /// What remapping needs of the build that the profiles fit.
    pub const OUTLINE: &str = "outline.json.gz";
    pub const CLUSTERS: &str = "propeller.clusters";
    pub const SYMBOL_ORDER: &str = "propeller.order";
    /// BOLT has a file for each binary, whose name ends in this.
    pub const BOLT_SUFFIX: &str = ".fdata";
    pub const REPORT: &str = "report.html";
    pub const FLAGS: &str = "flags.txt";
    /// The script that builds by the recipe.
    pub const REBUILD: &str = "rebuild";
    pub const TOOLS: &str = "tools";
    pub const GIT_IGNORE: &str = ".gitignore";
    pub const GIT_ATTRIBUTES: &str = ".gitattributes";
    pub const LOG: &str = "log";
    /// What belongs to this machine, and is not committed.
    pub const WORK: &str = "work";
    const LOCK: &str = "lock";

    pub fn at(path: &Path) -> Result<Self> {
        let root = std::path::absolute(path).in_file(path)?;
        // The path goes into search paths, and into lists with an entry on each line.
        if root.to_str().is_none_or(|text| text.contains([':', '\n', '\t'])) {
            return Err(Error::in_file(
                &root,
                "the path must be UTF-8 with no colon, tab or line break; name another folder",
            ));
        }
        Ok(Self { root, shown: path.to_owned() })
    }

    /// Whether `path` is a folder of ours. One from before there were recipes is known by a tool that it has.
    pub fn is_one(path: &Path) -> bool {
        let has = |name: &str| path.join(name).exists();
        (has(Self::RECIPE) && has(Self::OUTLINE)) || has("tools/gcc/collect2") || has("work/.profgen")
    }

    /// The sample profile in the kept folder at `path`.
    pub fn sample_profile_in(path: &Path) -> Result<PathBuf> {
        if !Self::is_one(path) {
            return Err(Error::in_file(path, "it is no folder that `optimize` has kept; give one, or a file"));
        }
        let found =
            [Self::LLVM_PROFILE, Self::GCC_PROFILE].map(|name| path.join(name)).into_iter().find(|it| it.exists());
        found.ok_or_else(|| Error::in_file(path, "it has no profile; commit the whole folder, or optimize again"))
    }

    /// Whether a file or folder of this name is a profile, which a compiler, a linker or BOLT reads.
    pub(super) fn is_profile(name: &str) -> bool {
        [Self::LLVM_PROFILE, Self::GCC_PROFILE, Self::LLVM_COUNTS, Self::GCC_COUNTS, Self::CLUSTERS, Self::SYMBOL_ORDER]
            .contains(&name)
            || name.ends_with(Self::BOLT_SUFFIX)
    }

    /// Whether a file or folder of this name goes with the recipe, and is replaced with it.
    pub(super) fn is_published(name: &str) -> bool {
        Self::is_profile(name)
            || [Self::RECIPE, Self::OUTLINE, Self::REPORT, Self::FLAGS, Self::REBUILD, Self::TOOLS].contains(&name)
    }

    /// Makes the folder if need be, and keeps other runs out of it for as long as the file that this gives is open.
    /// A folder that is somebody else's is refused, since files in it are replaced.
    pub(super) fn lock(&self) -> Result<File> {
        let is_new = !fs::read_dir(&self.root).is_ok_and(|mut entries| entries.next().is_some());
        if !is_new && !Self::is_one(&self.root) {
            return Err(Error::in_file(&self.shown, "the folder holds other files; name a new or an empty one"));
        }
        fs::create_dir_all(self.work("")).and_then(|()| fs::write(self.work(".profgen"), "")).in_file(&self.shown)?;
        if is_new {
            fs::write(self.file(Self::GIT_IGNORE), GIT_IGNORE).in_file(&self.shown)?;
        }
        let lock = File::options().create(true).append(true).open(self.work(Self::LOCK)).in_file(&self.shown)?;
        let start = Instant::now();
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(lock),
                Err(TryLockError::Error(error)) => return Err(Error::in_file(&self.shown, error)),
                Err(TryLockError::WouldBlock) if start.elapsed() > PATIENCE_FOR_THE_LOCK => {
                    return Err(Error::in_file(&self.shown, "another run is using the folder; wait for it to end"));
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(100)),
            }
        }
    }

    /// A build that cleans the whole tree takes the folder with it.
    pub(super) fn is_still_there(&self) -> bool {
        self.work(Self::LOCK).exists()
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

    /// A path within the folder, for a message.
    pub fn shortened(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.root).map_or_else(|_| path.to_owned(), |within| self.shown.join(within))
    }

    pub fn work(&self, name: &str) -> PathBuf {
        self.root.join(Self::WORK).join(name)
    }

    /// All that the latest run has made is staged in here, and stays until the next run.
    pub(super) fn staged(&self, name: &str) -> PathBuf {
        self.work("latest").join(name)
    }
}
