//! The step after the optimized build: BOLT rewrites its files, or Propeller has it built once more.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::folder::Folder;
use super::injection;
use super::log::Log;
use super::problems::OptimizeProblem;
use super::profiles;
use super::settings::LayoutChoice;
use super::snapshot::Snapshot;
use super::toolchain::{Bolt, Toolchain};
use crate::base::{Error, HashSet, InFile, Result};
use crate::binary::{BinaryOptions, Image};
use crate::convert::{Contents, Product};
use crate::files::{copy_program, write_output};
use crate::post_link::bolt::Dialect;

const FIRST_CLANG_WITH_BLOCK_MAPS: u32 = 19;

const BOLT_OPTIONS: [&str; 6] = [
    "-reorder-blocks=ext-tsp",
    "-reorder-functions=hfsort",
    "-split-functions",
    "-split-all-cold",
    "-split-eh",
    "-update-debug-sections",
];

pub(super) enum Layout {
    Bolt(Bolt),
    Propeller,
}

impl Layout {
    /// Gives `None` if there is to be none, or if it was left to us and no way is open.
    pub fn choose(choice: LayoutChoice, toolchain: &Toolchain) -> Result<Option<Self>> {
        let bolt = || Bolt::find().map(Self::Bolt).ok_or("llvm-bolt is not installed");
        let propeller = || match toolchain.clang {
            _ if !toolchain.has_llvm() => Err("Propeller takes clang or rustc"),
            Some(..FIRST_CLANG_WITH_BLOCK_MAPS) => Err("Propeller takes clang 19 or later"),
            _ if !toolchain.has_lld() => Err("Propeller takes lld, which is not installed"),
            _ => Ok(Self::Propeller),
        };
        let chosen = match choice {
            LayoutChoice::None => return Ok(None),
            LayoutChoice::Automatic => return Ok(bolt().or_else(|_| propeller()).ok()),
            LayoutChoice::Bolt => bolt(),
            LayoutChoice::Propeller => propeller(),
        };
        chosen.map(Some).map_err(|why| Error::caused_by(OptimizeProblem::LayoutUnavailable { why }))
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Bolt(_) => "BOLT",
            Self::Propeller => "Propeller",
        }
    }
}

/// Rewrites the files of a build in place, as far as they were sampled. Gives the lines of a script that does the same.
///
/// That keeps BOLT's own form of each profile, which goes by names and so outlasts a change of addresses.
pub(super) fn rewrite_with_bolt(
    bolt: &Bolt,
    build: &Snapshot,
    counters: &Path,
    folder: &Folder,
    log: &Log,
) -> Result<String> {
    let scratch = folder.emptied("bolt")?;
    let product = Product::Bolt(Dialect::of_version(bolt.version));
    let report = profiles::convert_each(
        &[counters.to_owned()],
        build.copies().map(Into::into).collect(),
        product,
        &scratch,
        log,
    )?;
    let run = |command: &mut Command| {
        log.run(command, None).map_err(|failure| Error::caused_by(OptimizeProblem::BoltFailed(failure)))
    };
    let mut script = String::new();
    for (file, written) in build.files.iter().zip(report.written) {
        if written.output.metadata().in_file(&written.output)?.len() == 0 {
            continue;
        }
        let profile =
            written.output.with_extension("fdata").file_name().unwrap_or_default().to_string_lossy().into_owned();
        let rewritten = scratch.join("rewritten");
        run(Command::new(&bolt.program)
            .arg(&file.copy)
            .args(["-aggregate-only", "-pa", "-p"])
            .arg(&written.output)
            .arg("-o")
            .arg(folder.file(&profile)))?;
        run(Command::new(&bolt.program)
            .arg(&file.copy)
            .arg("-data")
            .arg(folder.file(&profile))
            .args(BOLT_OPTIONS)
            .arg("-o")
            .arg(&rewritten))?;
        copy_program(&rewritten, &file.built)?;
        script += &injection::bolt_lines(&bolt.program, &BOLT_OPTIONS, &file.built, &profile);
    }
    Ok(script)
}

/// Writes Propeller's two files into the folder. A build has one of each, so those of its objects are joined.
pub(super) fn write_propeller_files(build: &Snapshot, counters: &Path, folder: &Folder, log: &Log) -> Result<()> {
    let has_map = |copy: &&Path| Image::open(copy, &BinaryOptions::default()).is_ok_and(|image| image.has_block_map());
    let mapped: Vec<PathBuf> = build.copies().filter(has_map).map(Into::into).collect();
    if mapped.is_empty() {
        return Err(Error::caused_by(OptimizeProblem::LayoutUnavailable {
            why: "the build made no block address map",
        }));
    }
    let product = Product::Propeller { symbol_order: None };
    let report = profiles::convert_each(&[counters.to_owned()], mapped, product, &folder.emptied("propeller")?, log)?;

    let mut clusters = b"v1\n".to_vec();
    let mut order = Vec::new();
    let mut named = HashSet::default();
    for written in report.written {
        let text = std::fs::read(&written.output).in_file(&written.output)?;
        if matches!(written.contents, Contents::SymbolOrder) {
            order.extend(text);
            continue;
        }
        // A function has two lines. One that is in several objects must not be listed twice.
        let lines: Vec<&[u8]> = text.split_inclusive(|&byte| byte == b'\n').skip(1).collect();
        for function in lines.chunks(2) {
            let names = function[0].trim_ascii().split(|&byte| byte == b' ').skip(1);
            if names.filter(|name| !named.insert(name.to_vec())).count() == 0 {
                clusters.extend(function.concat());
            }
        }
    }
    write_output(&folder.file(Folder::CLUSTERS), &clusters)?;
    write_output(&folder.file(Folder::SYMBOL_ORDER), &order)
}
