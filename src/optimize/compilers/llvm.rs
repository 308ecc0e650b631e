//! What clang and rustc have in common.

use std::path::{Path, PathBuf};
use std::process::Command;

use profgen_profile::{Encoding, Format};

use super::{CountsTool, SampleFile, major_version};
use crate::base::{Error, Result};
use crate::optimize::copying::files_under;
use crate::optimize::folder::Folder;
use crate::optimize::method::{Guidance, Layout, Method};
use crate::optimize::process::{Limits, Runner};

/// The newest LLVM whose tools are looked for under a name with a version.
pub(in crate::optimize) const NEWEST_LLVM: u32 = 40;

pub(super) fn sample_file() -> SampleFile {
    SampleFile { name: Folder::LLVM_PROFILE, encoding: Encoding::from(Format::ExtBinary) }
}

/// The options for LLVM itself, which each compiler passes on in its own way.
pub(super) fn options(method: &Method) -> Vec<&'static str> {
    let mut options = Vec::new();
    if method.marks.flow_sensitive {
        options.extend(["-enable-fs-discriminator", "-improved-fs-discriminator"]);
    }
    if method.guidance == Guidance::Samples {
        // The default order of blocks follows each branch's likelier side, which a sampled count often gets wrong. This one
        // weighs all jumps of a function together.
        options.push("-enable-ext-tsp-block-placement");
    }
    if method.layout == Layout::Split {
        options.push("-enable-split-machine-functions");
    }
    options
}

/// `llvm-profdata`, which reads the raw counts of its own version only.
pub(super) struct Profdata(PathBuf);

impl Profdata {
    /// Looks at `beside_compiler` first, and then on the path.
    pub fn find(major: u32, beside_compiler: Option<PathBuf>, runner: &Runner) -> Option<Self> {
        let names = [format!("llvm-profdata-{major}"), "llvm-profdata".to_owned()];
        let is_of_that_version = |program: &PathBuf| {
            let about = runner.ask(Command::new(program).args(["merge", "-version"])).unwrap_or_default();
            about.split_once("LLVM version ").and_then(|(_, version)| major_version(version)) == Some(major)
        };
        beside_compiler.into_iter().chain(names.map(PathBuf::from)).find(is_of_that_version).map(Self)
    }
}

impl CountsTool for Profdata {
    fn add_counts(&self, raw: &Path, kept: &Path, runner: &Runner) -> Result<()> {
        let counts = kept.join(Folder::LLVM_COUNTS);
        let mut command = Command::new(&self.0);
        command.args(["merge", "-o"]).arg(&counts).arg(raw).args(files_under(&counts));
        let merged = runner.run(&mut command, Limits::TOOL);
        merged.map(drop).map_err(|failure| Error::new(format!("llvm-profdata failed: {failure}")))
    }
}
