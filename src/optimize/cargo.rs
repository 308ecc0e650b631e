//! Finds a binary, an example or a bench as cargo does, and has cargo build it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Deserialize;

use crate::base::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TargetKind {
    Binary,
    Example,
    Bench,
}

impl TargetKind {
    /// cargo's word for it, in its options and in its JSON.
    fn word(self) -> &'static str {
        match self {
            Self::Binary => "bin",
            Self::Example => "example",
            Self::Bench => "bench",
        }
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
}

pub(crate) struct CargoTarget {
    pub name: String,
    pub kind: TargetKind,
    pub package_root: PathBuf,
    target_directory: PathBuf,
    package_id: String,
    selection: CargoSelection,
}

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
    workspace_default_members: Vec<String>,
    target_directory: PathBuf,
}

#[derive(Deserialize)]
struct Package {
    id: String,
    name: String,
    manifest_path: PathBuf,
    default_run: Option<String>,
    targets: Vec<Target>,
}

#[derive(Deserialize)]
struct Target {
    name: String,
    kind: Vec<String>,
}

/// One line of what cargo says while it builds.
#[derive(Deserialize)]
struct Artifact {
    target: Target,
    executable: PathBuf,
}

fn cargo() -> OsString {
    std::env::var_os("CARGO").unwrap_or("cargo".into())
}

impl CargoSelection {
    pub fn resolve(self) -> Result<CargoTarget> {
        let metadata = self.metadata()?;
        let is_selected = |package: &&Package| match &self.package {
            Some(name) => package.name == *name,
            None => metadata.workspace_default_members.contains(&package.id),
        };
        let mut candidates = Vec::new();
        for package in metadata.packages.iter().filter(is_selected) {
            let of_kind =
                package.targets.iter().filter(|target| target.kind.iter().any(|kind| kind == self.kind.word()));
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
                "cannot tell which {} to build; choose with `--bin`, `--example`, `--bench` and `--package`. There are: {}",
                self.kind.word(),
                if names.is_empty() { "none".to_owned() } else { names.join(", ") }
            )));
        };
        Ok(CargoTarget {
            name: target.name.clone(),
            kind: self.kind,
            package_root: package.manifest_path.with_file_name(""),
            package_id: package.id.clone(),
            target_directory: metadata.target_directory,
            selection: self,
        })
    }

    fn metadata(&self) -> Result<Metadata> {
        let mut command = Command::new(cargo());
        command
            .args("metadata --no-deps --format-version 1".split(' '))
            .args(&self.shared_options)
            .stdin(Stdio::null());
        let output = command.output().map_err(|error| Error::new(format!("cargo could not be started: {error}")))?;
        if !output.status.success() {
            return Err(Error::new(String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("error: ")));
        }
        serde_json::from_slice(&output.stdout)
            .map_err(|error| Error::new(format!("cannot read cargo's metadata ({error}); use cargo 1.71 or later")))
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

    /// The command by which a user would build it.
    pub(super) fn build_words(&self) -> Vec<OsString> {
        let CargoSelection { profile, shared_options, build_options, .. } = &self.selection;
        let usual_profile = if self.kind == TargetKind::Bench { "bench" } else { "release" };
        let kind = format!("--{}", self.kind.word());
        let own = ["cargo", "build", "--profile", profile.as_deref().unwrap_or(usual_profile), &kind, &self.name];
        own.into_iter().map(OsString::from).chain(shared_options.iter().chain(build_options).cloned()).collect()
    }

    pub(super) fn words_for_building_in(&self, directory: &Path) -> Vec<OsString> {
        let mut words = self.build_words();
        words[0] = cargo();
        words.extend(
            ["--package", &self.package_id, "--message-format=json-render-diagnostics", "--target-dir"]
                .map(OsString::from),
        );
        words.push(directory.into());
        // Objects that are kept elsewhere would not be built again.
        let mut objects = OsString::from("CARGO_BUILD_BUILD_DIR=");
        objects.push(directory);
        ["env".into(), objects].into_iter().chain(words).collect()
    }

    /// Where the messages of a build say that it is.
    pub(super) fn executable_in(&self, messages: &str) -> Result<PathBuf> {
        let mut artifacts = messages.lines().filter_map(|line| serde_json::from_str::<Artifact>(line).ok());
        let ours =
            artifacts.find(|artifact| artifact.target.name == self.name && artifact.target.kind == [self.kind.word()]);
        ours.map(|artifact| artifact.executable)
            .ok_or_else(|| Error::new(format!("cargo built no executable named {}", self.name)))
    }
}
