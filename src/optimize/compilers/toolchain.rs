//! The compilers that one build uses.

use std::cmp::Reverse;
use std::fmt;
use std::path::PathBuf;

use super::{Compiler, Family, SampleFile, rustc};
use crate::base::Result;
use crate::binary::read_producers;
use crate::optimize::method::Entry;
use crate::optimize::process::Runner;

#[derive(Clone, Debug)]
pub(crate) struct Toolchain {
    /// The main one comes first. There is at least one, and at most one of each family.
    compilers: Vec<Compiler>,
    /// Whether the user's build turns link-time optimization on or off. That choice then stands.
    decides_on_lto: bool,
}

impl Toolchain {
    /// Each compiler comes with the number of its calls. The main one is rustc if it is among them, since no other can link
    /// its instrumented code, and else the busiest. Of several of one family, the busiest stands for all.
    pub fn of_calls(mut counted: Vec<(Compiler, usize)>, decides_on_lto: bool) -> Option<Self> {
        counted.sort_by_key(|(compiler, calls)| (compiler.family != Family::Rustc, Reverse(*calls)));
        let mut compilers: Vec<Compiler> = Vec::new();
        for (compiler, _) in counted {
            if compilers.iter().all(|known| known.family != compiler.family) {
                compilers.push(compiler);
            }
        }
        (!compilers.is_empty()).then_some(Self { compilers, decides_on_lto })
    }

    /// For a build whose calls cannot be seen: goes by what the compilers wrote into these files.
    pub fn of_binaries(files: &[PathBuf], runner: &Runner) -> Result<Option<Self>> {
        let mut producers = Vec::new();
        for file in files {
            producers.extend(read_producers(file)?);
        }
        let first_word = |text: &str| text.split(' ').next().map(str::to_owned);
        let clang = producers.iter().find_map(|producer| first_word(producer.split_once("clang version ")?.1));
        // The C library's start files come first, and are by GCC whatever compiled the rest.
        let gcc = producers.iter().rev().find_map(|it| first_word(it.strip_prefix("GCC: ")?.rsplit_once(") ")?.1));
        let for_c = match clang {
            Some(version) => Some(Compiler::known_as(Family::Clang, Some(version))),
            None => gcc.map(|version| Compiler::known_as(Family::Gcc, Some(version))),
        };
        let has_rust = producers.iter().any(|producer| producer.starts_with("rustc version"));
        let compilers = has_rust.then(|| rustc::on_the_path(runner)).into_iter().chain(for_c);
        Ok(Self::of_calls(compilers.map(|compiler| (compiler, 0)).collect(), false))
    }

    /// A build with this one compiler, as a plan assumes it.
    pub fn assumed(family: Family, version: Option<String>, runner: &Runner) -> Self {
        let compiler =
            if family == Family::Rustc { rustc::on_the_path(runner) } else { Compiler::known_as(family, version) };
        Self { compilers: vec![compiler], decides_on_lto: false }
    }

    pub fn main(&self) -> &Compiler {
        &self.compilers[0]
    }

    pub fn compilers(&self) -> &[Compiler] {
        &self.compilers
    }

    /// What is worth trying with the main compiler, the most promising first.
    pub fn entries(&self) -> Vec<Entry> {
        self.main().rules().entries(self.main(), !self.decides_on_lto)
    }

    /// The files of samples that its compilers read, the main one's first.
    pub(in crate::optimize) fn sample_files(&self) -> Vec<SampleFile> {
        let mut files: Vec<SampleFile> = Vec::new();
        for file in self.compilers.iter().map(Compiler::sample_file) {
            if files.iter().all(|known| known.name != file.name) {
                files.push(file);
            }
        }
        files
    }
}

impl fmt::Display for Toolchain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.compilers.iter().map(Compiler::to_string).collect::<Vec<_>>().join(" and "))
    }
}
