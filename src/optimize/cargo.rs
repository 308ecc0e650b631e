//! Finds a binary, an example, a bench or a shared library as cargo does, and has cargo build it.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use cargo_metadata::{Artifact, Message, Metadata, Package, Target};

use super::process::{Limits, Runner};
use crate::base::{Error, InFile, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TargetKind {
    Binary,
    Example,
    Bench,
    SharedLibrary,
}

impl TargetKind {
    /// cargo's word for it in its JSON, and but for a library in its options.
    fn word(self) -> &'static str {
        match self {
            Self::Binary => "bin",
            Self::Example => "example",
            Self::Bench => "bench",
            Self::SharedLibrary => "cdylib",
        }
    }

    fn is_that_of(self, target: &Target) -> bool {
        target.is_kind(self.word().into())
    }
}

/// What the user said of the target.
pub(crate) struct CargoSelection {
    pub kind: TargetKind,
    pub name: Option<String>,
    pub package: Option<String>,
    pub profile: Option<String>,
    /// These are for every cargo command, as the manifest's path is.
    pub shared_options: Vec<OsString>,
    pub build_options: Vec<OsString>,
    /// The target triple, if one is among those.
    pub triple: Option<String>,
}

pub(crate) struct CargoTarget {
    pub name: String,
    pub kind: TargetKind,
    pub package_root: PathBuf,
    target_directory: PathBuf,
    package_id: String,
    selection: CargoSelection,
}

fn cargo() -> OsString {
    std::env::var_os("CARGO").unwrap_or("cargo".into())
}

impl CargoSelection {
    pub fn resolve(self) -> Result<CargoTarget> {
        let metadata = self.metadata()?;
        let is_selected = |package: &&Package| match &self.package {
            Some(name) => *package.name == *name,
            None => {
                metadata.workspace_default_members.is_missing()
                    || metadata.workspace_default_members.contains(&package.id)
            }
        };
        let mut candidates = Vec::new();
        for package in metadata.packages.iter().filter(is_selected) {
            let of_kind = package.targets.iter().filter(|target| self.kind.is_that_of(target));
            candidates.extend(of_kind.map(|target| (package, target)));
        }
        let is_default = |(package, target): &&(&Package, &Target)| package.default_run.as_ref() == Some(&target.name);
        let chosen: Vec<_> = match &self.name {
            Some(name) => candidates.iter().filter(|(_, target)| target.name == *name).collect(),
            None if candidates.iter().any(|candidate| is_default(&candidate)) => {
                candidates.iter().filter(is_default).collect()
            }
            None => candidates.iter().collect(),
        };
        let [(package, target)] = chosen[..] else {
            let names: Vec<_> =
                candidates.iter().map(|(package, target)| format!("{} (in {})", target.name, package.name)).collect();
            return Err(Error::new(format!(
                "cannot tell which {} to build; choose with `--bin`, `--example`, `--bench`, `--lib` and `--package`. There are: {}",
                self.kind.word(),
                if names.is_empty() { "none".to_owned() } else { names.join(", ") }
            )));
        };
        Ok(CargoTarget {
            name: target.name.clone(),
            kind: self.kind,
            package_root: package.manifest_path.with_file_name("").into(),
            package_id: package.id.to_string(),
            target_directory: metadata.target_directory.into(),
            selection: self,
        })
    }

    fn metadata(&self) -> Result<Metadata> {
        let mut command = Command::new(cargo());
        command.args("metadata --no-deps --format-version 1".split(' ')).args(&self.shared_options);
        let json = Runner::without_log()?
            .ask(&mut command)
            .map_err(|failure| Error::new(format!("cargo failed: {failure}")))?;
        serde_json::from_str(&json).map_err(|error| Error::new(format!("cannot read cargo's metadata: {error}")))
    }
}

impl CargoTarget {
    /// A folder of its own within cargo's target directory, by a short path if there is one.
    pub fn usual_folder(&self) -> PathBuf {
        let name = if self.kind == TargetKind::Binary {
            self.name.clone()
        } else {
            format!("{}.{}", self.name, self.kind.word())
        };
        let folder = self.target_directory.join("profgen").join(name);
        folder.strip_prefix(std::env::current_dir().unwrap_or_default()).unwrap_or(&folder).to_owned()
    }

    /// The name of the file that it gives.
    pub fn file_name(&self) -> String {
        match self.kind {
            TargetKind::SharedLibrary => format!("lib{}.so", self.name.replace('-', "_")),
            _ => self.name.clone(),
        }
    }

    /// The command by which a user would build it.
    pub(super) fn build_words(&self) -> Vec<OsString> {
        let CargoSelection { profile, shared_options, build_options, .. } = &self.selection;
        let usual_profile = if self.kind == TargetKind::Bench { "bench" } else { "release" };
        let own = ["cargo", "build", "--profile", profile.as_deref().unwrap_or(usual_profile)].map(str::to_owned);
        let selection = match self.kind {
            TargetKind::SharedLibrary => vec!["--lib".to_owned()],
            kind => vec![format!("--{}", kind.word()), self.name.clone()],
        };
        let own = own.into_iter().chain(selection).map(OsString::from);
        own.chain(shared_options.iter().chain(build_options).cloned()).collect()
    }

    fn words_in(&self, directory: &Path) -> Vec<OsString> {
        let mut words = self.build_words();
        words[0] = cargo();
        words.extend(["--package".into(), self.package_id.clone().into(), "--target-dir".into(), directory.into()]);
        words
    }

    pub(super) fn words_for_building_in(&self, directory: &Path) -> Vec<OsString> {
        [self.words_in(directory), vec!["--message-format=json-render-diagnostics".into()]].concat()
    }

    /// Where the messages of a build say that it is.
    pub(super) fn product_in(&self, messages: &str) -> Result<PathBuf> {
        let artifacts = Message::parse_stream(messages.as_bytes()).filter_map(|message| match message {
            Ok(Message::CompilerArtifact(artifact)) => Some(artifact),
            _ => None,
        });
        let is_ours = |artifact: &Artifact| artifact.target.name == self.name && self.kind.is_that_of(&artifact.target);
        let file_of = |Artifact { executable, filenames, .. }| {
            executable.or(filenames.into_iter().find(|file| file.extension() == Some("so")))
        };
        (artifacts.filter(is_ours).find_map(file_of).map(PathBuf::from))
            .ok_or_else(|| Error::new(format!("cargo built no file named {}", self.file_name())))
    }

    /// The variables that `cargo run` or `cargo bench` would add for it, once it has been built in `directory`. cargo
    /// itself says which, by starting a script in its place.
    pub(super) fn environment(&self, directory: &Path, runner: &Runner) -> Result<Vec<(OsString, OsString)>> {
        if self.kind == TargetKind::SharedLibrary {
            return Ok(Vec::new());
        }
        let failed = |failure| Error::new(format!("cargo failed to show the program's environment: {failure}"));
        let about = runner.ask(Command::new(cargo()).arg("-vV")).map_err(failed)?;
        let host = about.lines().find_map(|line| line.strip_prefix("host: ")).unwrap_or_default();
        let triple = self.selection.triple.as_deref().unwrap_or(host).to_uppercase().replace(['-', '.'], "_");
        // cargo splits the runner's command at spaces, which this path has none of.
        let mut script = tempfile::NamedTempFile::new_in("/tmp").in_file(Path::new("/tmp"))?;
        script.write_all(b"cat /proc/$$/environ\n").in_file(script.path())?;

        let mut words = self.words_in(directory);
        words[1] = if self.kind == TargetKind::Bench { "bench" } else { "run" }.into();
        let mut command = Command::new(&words[0]);
        let runner_variable = format!("CARGO_TARGET_{triple}_RUNNER");
        command.args(&words[1..]).env(&runner_variable, format!("sh {}", script.path().display()));
        let (_, [all, _]) =
            runner.capture(command.env("CARGO_BUILD_BUILD_DIR", directory), Limits::TOOL).map_err(failed)?;
        let pair = |entry: &[u8]| {
            let (name, value) = entry.split_at(memchr::memchr(b'=', entry)?);
            Some((OsStr::from_bytes(name).to_owned(), OsStr::from_bytes(&value[1..]).to_owned()))
        };
        let is_added = |(name, value): &(OsString, OsString)| {
            std::env::var_os(name).as_ref() != Some(value)
                && *name != *runner_variable
                && name != "CARGO_BUILD_BUILD_DIR"
        };
        Ok(all.split(|&byte| byte == 0).filter_map(pair).filter(is_added).collect())
    }
}
