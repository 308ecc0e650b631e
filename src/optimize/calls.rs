//! What the script `hook` has noted of one build: the compilers that were called, and what they linked.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::compilers::{Compiler, Family, Toolchain};
use super::copying::files_under;
use crate::base::{InFile, Result};
use crate::binary::BuildParts;

#[derive(Default)]
pub(super) struct Calls {
    /// How many calls compiled source, with the profile if there was one.
    pub compilations: usize,
    /// This is absent if no compiler was seen to compile.
    pub toolchain: Option<Toolchain>,
    /// The flags that made a call fail and were left out, each with the files that went without it.
    pub left_out: BTreeMap<String, Vec<String>>,
    linked: Vec<Linked>,
}

/// A file as it was linked, before anything stripped or renamed it.
pub(super) struct Linked {
    pub name: String,
    pub copy: PathBuf,
    pub parts: BuildParts,
}

impl Calls {
    pub fn read(scratch: &Path) -> Result<Self> {
        let log = scratch.join("calls");
        let text = String::from_utf8_lossy(&fs::read(&log).in_file(&log)?).into_owned();
        let mut calls = Self::default();
        let mut by_compiler = BTreeMap::<&str, usize>::new();
        let mut decides_on_lto = false;
        for line in text.lines() {
            match line.splitn(3, '\t').collect::<Vec<_>>()[..] {
                ["compile", compiler] => *by_compiler.entry(compiler).or_default() += 1,
                ["without", file, flag] => {
                    calls.left_out.entry(flag.replace('\t', " ")).or_default().push(file.to_owned())
                }
                ["lto"] => decides_on_lto = true,
                _ => {}
            }
        }
        calls.compilations = by_compiler.values().sum();
        let described = |(key, count): (&str, usize)| {
            let family = Family::ALL.into_iter().find(|family| key.starts_with(family.word()))?;
            let description = fs::read(scratch.join("compilers").join(key)).ok()?;
            Some((Compiler::described(family, &String::from_utf8_lossy(&description)), count))
        };
        calls.toolchain = Toolchain::of_calls(by_compiler.into_iter().filter_map(described).collect(), decides_on_lto);

        // A copy's name ends in the number of the process that made it.
        let linked = |copy: PathBuf| {
            Some(Linked { name: copy.file_stem()?.to_str()?.to_owned(), parts: BuildParts::of_file(&copy).ok()?, copy })
        };
        calls.linked = files_under(&scratch.join("linked")).into_iter().filter_map(linked).collect();
        Ok(calls)
    }

    /// The link that a finished file has come from.
    pub fn link_of(&self, finished: &Path) -> Result<Option<&Linked>> {
        let build = BuildParts::of_file(finished)?.build;
        let same = self.linked.iter().filter(|linked| linked.parts.build == build);
        Ok(same.max_by_key(|linked| (linked.parts.has_debug_info, finished.ends_with(&linked.name))))
    }
}
