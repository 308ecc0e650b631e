//! Runs the user's build, and checks that it did something.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use super::cargo::CargoTarget;
use super::flags::{Flags, Stage};
use super::folder::Folder;
use super::injection;
use super::log::Log;
use super::problems::OptimizeProblem;
use super::shell::command_line;
use crate::base::{Error, HashSet, InFile, Result};
use crate::binary::is_binary;
use crate::files::copy_program;

pub(crate) enum Builder {
    /// A command that builds from clean.
    Shell(OsString),
    /// Its executable is copied to the binary's path after each build.
    Cargo(Box<CargoTarget>),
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

    /// Builds `binary`, with `flags` added if there are any.
    pub(super) fn build(
        &self,
        stage: Stage,
        flags: Option<&Flags>,
        binary: &Path,
        folder: &Folder,
        log: &Log,
    ) -> Result<()> {
        let mut words: Vec<OsString> = Vec::new();
        if let Some(flags) = flags {
            let script = folder.work(&format!("build-{stage}"));
            injection::write_script(&script, &injection::script(flags, "/.."))?;
            words.extend(["sh".into(), script.into()]);
        }
        let mut messages = None;
        match self {
            Self::Shell(command) => words.extend(["sh".into(), "-c".into(), command.clone()]),
            Self::Cargo(target) => {
                // cargo does not see the flags, so it would find all up to date.
                words.extend(target.words_for_building_in(&folder.emptied("target")?));
                messages = Some(folder.work("messages"));
            }
        }

        let before = version_of(binary);
        let built = log.run(Command::new(&words[0]).args(&words[1..]), messages.as_deref());
        if !folder.file(Folder::TOOLS).exists() {
            return Err(Error::caused_by(OptimizeProblem::FolderRemoved { folder: folder.shown("") }));
        }
        built.map_err(|failure| Error::caused_by(OptimizeProblem::BuildFailed { stage, failure }))?;
        if let (Self::Cargo(target), Some(messages)) = (self, messages) {
            copy_program(&target.executable_in(&fs::read_to_string(&messages).in_file(&messages)?)?, binary)?;
        }
        match version_of(binary) {
            None => Err(Error::caused_by(OptimizeProblem::BinaryNotBuilt { binary: binary.to_owned() })),
            now if now == before => {
                Err(Error::caused_by(OptimizeProblem::BuildDidNotRerun { binary: binary.to_owned() }))
            }
            _ => Ok(()),
        }
    }

    /// The shared libraries that may be built along with `binary`: those beneath the current directory, and beneath the
    /// binary's own folder or its parent, as in `bin` and `lib`.
    pub(super) fn libraries_near(&self, binary: &Path) -> Vec<PathBuf> {
        let Self::Shell(_) = self else { return Vec::new() };
        let mut libraries = Vec::new();
        list_libraries(Path::new(""), &mut libraries);
        let real = |path: &Path| path.canonicalize().unwrap_or_default();
        if let Some(beside) = real(binary).parent().filter(|beside| !beside.starts_with(real(Path::new(".")))) {
            let root = if beside.ends_with("bin") { beside.parent().unwrap_or(beside) } else { beside };
            list_libraries(root, &mut libraries);
        }
        let mut seen = HashSet::from_iter([real(binary)]);
        libraries.sort();
        libraries.retain(|library| seen.insert(real(library)));
        libraries
    }
}

/// Links are not followed. libtool keeps its libraries in hidden folders, so only those of git and of profgen are left out.
fn list_libraries(directory: &Path, libraries: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(Path::new(".").join(directory)).into_iter().flatten().flatten() {
        let path = directory.join(entry.file_name());
        let name = entry.file_name().to_string_lossy().into_owned();
        match entry.file_type() {
            Ok(kind) if kind.is_dir() && name != ".git" && !Folder::is_one(&path) => list_libraries(&path, libraries),
            Ok(kind) if kind.is_file() && (name.ends_with(".so") || name.contains(".so.")) && is_binary(&path) => {
                libraries.push(path)
            }
            _ => {}
        }
    }
}
