//! Which compilers made the program, and which other tools the machine has.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::base::Result;
use crate::binary::read_producers;
use crate::profile::GcovVersion;

/// The newest LLVM whose tools are looked for under a name with a version.
const NEWEST_LLVM: u32 = 40;
const OLDEST_BOLT: u32 = 16;

/// Compilers are given by their major versions.
#[derive(Clone, Debug, Default)]
pub(super) struct Toolchain {
    pub clang: Option<u32>,
    /// This is absent beside clang, where it would only be the compiler of the C library's start files.
    pub gcc: Option<u32>,
    pub rustc: Option<Rustc>,
    pub is_linked_by_lld: bool,
}

/// The names that this rustc has for its options.
#[derive(Clone, Debug)]
pub(super) struct Rustc {
    pub for_profiling: &'static str,
    pub use_profile: &'static str,
}

impl Rustc {
    /// Asks the rustc that a build in this directory gets.
    pub fn find() -> Self {
        let program = std::env::var_os("RUSTC").unwrap_or("rustc".into());
        let help = |kind| {
            output_of(Command::new(&program).args([kind, "help"]).env("RUSTC_BOOTSTRAP", "1")).unwrap_or_default()
        };
        let is_renamed = help("-Z").contains("debuginfo-for-profiling");
        let is_stable = help("-C").contains("profile-sample-use");
        Self {
            for_profiling: if is_renamed { "-Zdebuginfo-for-profiling" } else { "-Zdebug-info-for-profiling" },
            use_profile: if is_stable { "-Cprofile-sample-use=" } else { "-Zprofile-sample-use=" },
        }
    }
}

impl Toolchain {
    /// Goes by what the compilers wrote into these files.
    pub fn of<'a>(files: impl IntoIterator<Item = &'a Path>) -> Result<Self> {
        let mut producers = Vec::new();
        for file in files {
            producers.extend(read_producers(file)?);
        }
        let has = |mark: &str| producers.iter().any(|producer| producer.starts_with(mark));
        let clang = producers.iter().find_map(|producer| major_version(producer.split_once("clang version ")?.1));
        // The start files come first, and may be from another GCC.
        let gcc = producers
            .iter()
            .rev()
            .find_map(|producer| major_version(producer.strip_prefix("GCC: ")?.rsplit_once(") ")?.1));
        Ok(Self {
            clang,
            gcc: gcc.filter(|_| clang.is_none()),
            rustc: has("rustc version").then(Rustc::find),
            is_linked_by_lld: producers
                .iter()
                .any(|producer| producer.starts_with("Linker: ") && producer.contains("LLD")),
        })
    }

    pub fn has_llvm(&self) -> bool {
        self.clang.is_some() || self.rustc.is_some()
    }

    pub fn gcov_version(&self) -> Option<GcovVersion> {
        Some(match self.gcc? {
            ..12 => GcovVersion::One,
            12..16 => GcovVersion::Two,
            16.. => GcovVersion::Three,
        })
    }

    /// The compilers, for people.
    pub fn describe(&self) -> String {
        let clang = self.clang.map(|version| format!("clang {version}"));
        let for_c = clang.or(self.gcc.map(|version| format!("GCC {version}")));
        match (&self.rustc, for_c) {
            (Some(_), Some(for_c)) => format!("rustc, and {for_c} for any C"),
            (Some(_), None) => "rustc".to_owned(),
            (None, for_c) => for_c.unwrap_or_default(),
        }
    }

    pub fn has_lld(&self) -> bool {
        let beside_clang = self.clang.is_some_and(|version| on_path(&format!("ld.lld-{version}")).is_some());
        self.is_linked_by_lld || beside_clang || on_path("ld.lld").is_some()
    }
}

fn major_version(text: &str) -> Option<u32> {
    text.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
}

/// What a program prints, if it succeeds.
pub(super) fn output_of(command: &mut Command) -> Option<String> {
    let output = command.stdin(Stdio::null()).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn on_path(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| path.is_file())
}

pub(super) struct Bolt {
    /// Its name on the path.
    pub program: String,
    pub version: u32,
}

impl Bolt {
    /// The newest that is installed.
    pub fn find() -> Option<Self> {
        let versioned = (OLDEST_BOLT..=NEWEST_LLVM).map(|version| format!("llvm-bolt-{version}"));
        let installed = versioned.chain(["llvm-bolt".to_owned()]).filter(|name| on_path(name).is_some());
        let with_version = installed.filter_map(|program| {
            let about = output_of(Command::new(&program).arg("-version"))?;
            Some(Self { version: major_version(about.split_once("LLVM version ")?.1)?, program })
        });
        with_version.max_by_key(|bolt| bolt.version)
    }
}
