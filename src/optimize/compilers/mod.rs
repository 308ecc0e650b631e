//! What each family of compilers takes. A family has a module here, and a script in `recipe/tools` that reads its calls.

mod clang;
mod gcc;
mod llvm;
mod rustc;
mod toolchain;

use std::fmt;
use std::path::{Path, PathBuf};

use profgen_profile::Encoding;
use serde::{Deserialize, Serialize};

use super::method::{Entry, Method};
use super::process::Runner;
use crate::base::Result;

pub(super) use llvm::NEWEST_LLVM;
pub(super) use toolchain::Toolchain;

/// In a flag, these stand for the folder that has the recipe's files, and for the directory in which the build starts.
pub(super) const FOLDER: &str = "{folder}";
pub(super) const ROOT: &str = "{root}";
/// An instrumented program writes its counts into this folder, within [`FOLDER`].
pub(super) const RAW_COUNTS: &str = "raw";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Family {
    Clang,
    Gcc,
    Rustc,
}

#[derive(Clone, Debug)]
pub(crate) struct Compiler {
    pub family: Family,
    /// As it writes it, such as `12` or `1.95.0`. It is unknown until a build has shown the compiler.
    pub version: Option<String>,
    /// This is known if one of its calls was seen.
    program: Option<PathBuf>,
    /// What it has said of itself, in the script's function `describe`.
    description: String,
}

/// Each entry is a flag or, with spaces between them, flags that only work together.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Flags {
    /// These are for compiling and for linking, since with LTO the link optimizes too.
    pub always: Vec<String>,
    pub link: Vec<String>,
    /// Whether a link with LTO gets a copy of Rust's standard library that can be inlined. The script `std` says why.
    #[serde(default)]
    pub marks_std: bool,
}

impl Flags {
    fn add(&mut self, flag: impl Into<String>) -> &mut Self {
        self.always.push(flag.into());
        self
    }

    fn add_to_link(&mut self, flag: impl Into<String>) -> &mut Self {
        self.link.push(flag.into());
        self
    }
}

/// The file that a compiler reads samples from.
#[derive(Clone, Copy)]
pub(super) struct SampleFile {
    pub name: &'static str,
    pub encoding: Encoding,
}

/// Makes a profile of the counts that an instrumented program has left.
pub(super) trait CountsTool {
    /// Adds the counts in the folder `raw` to the recipe's files in `kept`.
    fn add_counts(&self, raw: &Path, kept: &Path, runner: &Runner) -> Result<()>;
}

pub(super) trait Rules {
    fn sample_file(&self, compiler: &Compiler) -> SampleFile;

    /// `method` is not the plain one.
    fn flags(&self, compiler: &Compiler, method: &Method) -> Flags;

    /// What is worth trying, the most promising first. The first entry with samples is the guess where nothing is timed.
    fn entries(&self, compiler: &Compiler, may_add_lto: bool) -> Vec<Entry>;

    /// Fails with what to install, if instrumented builds cannot work.
    fn counts_tool(&self, compiler: &Compiler, runner: &Runner) -> Result<Box<dyn CountsTool>, String>;

    /// Why a sample profile may make its code slower, if that is known to happen.
    fn harm_of_samples(&self, _: &Compiler) -> Option<&'static str> {
        None
    }

    /// What to install so that a build with samples and LTO gains in full, if anything is missing.
    fn lack_for_samples_with_lto(&self, _: &Compiler) -> Option<&'static str> {
        None
    }

    /// Why it cannot follow Propeller's layout, if it cannot.
    fn lack_for_propeller(&self, compiler: &Compiler) -> Option<&'static str>;
}

impl Family {
    pub const ALL: [Self; 3] = [Self::Clang, Self::Gcc, Self::Rustc];

    pub(super) fn rules(self) -> &'static dyn Rules {
        match self {
            Self::Clang => &clang::Clang,
            Self::Gcc => &gcc::Gcc,
            Self::Rustc => &rustc::Rustc,
        }
    }

    /// Its name in the scripts.
    pub fn word(self) -> &'static str {
        match self {
            Self::Clang => "clang",
            Self::Gcc => "gcc",
            Self::Rustc => "rustc",
        }
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Gcc { "GCC" } else { self.word() })
    }
}

impl Compiler {
    pub(super) fn known_as(family: Family, version: Option<String>) -> Self {
        Self { family, version, program: None, description: String::new() }
    }

    /// `text` is the compiler's path, on a line of its own, and then its description.
    pub(super) fn described(family: Family, text: &str) -> Self {
        let (program, description) = text.split_once('\n').unwrap_or((text, ""));
        let version = description.split_whitespace().find(|word| major_version(word).is_some()).map(str::to_owned);
        Self { family, version, program: Some(program.into()), description: description.to_owned() }
    }

    pub(super) fn rules(&self) -> &'static dyn Rules {
        self.family.rules()
    }

    pub(super) fn sample_file(&self) -> SampleFile {
        self.rules().sample_file(self)
    }

    /// An unknown version is taken for a new one.
    fn is_older_than(&self, major: u32) -> bool {
        self.version.as_deref().and_then(major_version).is_some_and(|own| own < major)
    }
}

impl fmt::Display for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.version {
            Some(version) => write!(f, "{} {version}", self.family),
            None => write!(f, "{}", self.family),
        }
    }
}

/// The number that `text` starts with.
pub(super) fn major_version(text: &str) -> Option<u32> {
    text.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
}
