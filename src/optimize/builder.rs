//! Runs the user's build under a recipe's scripts, and checks that it did something.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use super::cargo::CargoTarget;
use super::copying::{copy_as_it_is, emptied};
use super::folder::Folder;
use super::problems::OptimizeProblem;
use super::process::{Finished, Limits, Runner};
use super::products::{BuildTree, real_program};
use super::shell::command_line;
use crate::base::{Error, InFile, Result};
use crate::binary::is_binary;

pub(crate) enum Builder {
    /// A command that builds from clean.
    Shell(OsString),
    /// What it builds is copied to the binary's path after each build.
    Cargo(Box<CargoTarget>),
}

/// The folder that the scripts work in, which is `$PROFGEN_DIR` to the build.
pub(super) struct Scratch {
    pub real: PathBuf,
    /// The dynamic loader and rustc split paths at white space. If the real one has any, a link in here stands for it.
    alias: Option<tempfile::TempDir>,
}

impl Scratch {
    pub fn of(folder: &Folder) -> Result<Self> {
        let real = folder.work("scratch");
        if !real.to_string_lossy().contains(char::is_whitespace) {
            return Ok(Self { real, alias: None });
        }
        let alias = tempfile::Builder::new().prefix("profgen-").tempdir_in("/tmp").in_file(Path::new("/tmp"))?;
        std::os::unix::fs::symlink(&real, alias.path().join("scratch")).in_file(alias.path())?;
        Ok(Self { real, alias: Some(alias) })
    }

    fn for_the_build(&self) -> PathBuf {
        self.alias.as_ref().map_or_else(|| self.real.clone(), |alias| alias.path().join("scratch"))
    }
}

/// One build that is to be made.
pub(super) struct Order<'a> {
    /// A folder that a recipe has been written to.
    pub kept: &'a Path,
    pub is_plain: bool,
    pub binary: &'a Path,
    pub folder: &'a Folder,
    pub scratch: &'a Scratch,
    pub limits: Limits,
}

/// What changes when a file is written or replaced.
fn version_of(path: &Path) -> Option<(u64, SystemTime)> {
    let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    Some((metadata.ino(), metadata.modified().ok()?))
}

impl Builder {
    pub fn describe(&self) -> String {
        match self {
            Self::Shell(command) => command.to_string_lossy().into_owned(),
            Self::Cargo(target) => command_line(target.build_words()),
        }
    }

    pub fn is_cargo(&self) -> bool {
        matches!(self, Self::Cargo(_))
    }

    pub(super) fn tree(&self, binary: &Path) -> BuildTree {
        match self {
            Self::Shell(_) => BuildTree::around(binary),
            Self::Cargo(_) => BuildTree::none(),
        }
    }

    pub(super) fn build(&self, order: Order, runner: &Runner) -> Result<Finished> {
        let Order { kept, is_plain, binary, folder, scratch, limits } = order;
        emptied(scratch.real.clone())?;
        let mut command = Command::new("sh");
        command.arg(kept.join("tools/build")).arg(scratch.for_the_build()).arg(folder.work(""));
        let before = version_of(&real_program(binary));
        let built = match self {
            Self::Shell(line) => {
                runner.run(command.args(["sh", "-c"]).arg(line), limits).map(|finished| (finished, None))
            }
            Self::Cargo(target) => {
                command.args(target.words_for_building_in(&folder.work("cargo")));
                runner
                    .capture(&mut command, limits)
                    .map(|(finished, [messages, _])| (finished, Some((target, messages))))
            }
        };
        if !folder.is_still_there() {
            return Err(Error::caused_by(OptimizeProblem::FolderRemoved { folder: folder.shown("") }));
        }
        let (finished, by_cargo) =
            built.map_err(|failure| Error::caused_by(OptimizeProblem::BuildFailed { is_plain, failure }))?;
        if let Some((target, messages)) = by_cargo {
            copy_as_it_is(&target.product_in(&String::from_utf8_lossy(&messages))?, binary)?;
        }

        let binary = real_program(binary);
        let problem = match version_of(&binary) {
            None => OptimizeProblem::BinaryNotBuilt { binary },
            now if now == before => OptimizeProblem::BuildDidNotRerun { binary },
            _ if !is_binary(&binary) => OptimizeProblem::NotABinary { binary },
            _ => return Ok(finished),
        };
        Err(Error::caused_by(problem))
    }
}
