//! Propeller, with which the compiler and the linker lay the program out.

use std::path::{Path, PathBuf};

use crate::base::{Error, HashSet, InFile, Result};
use crate::binary::Image;
use crate::convert::{Contents, Product};
use crate::files::write_output;
use crate::optimize::folder::Folder;
use crate::optimize::problems::OptimizeProblem;
use crate::optimize::profiles::Converter;
use crate::optimize::snapshot::Snapshot;

/// Writes its two files into `kept`. A build has one of each, so those of its binaries are joined.
pub(in crate::optimize) fn write_files(
    build: &Snapshot,
    counters: &Path,
    kept: &Path,
    converter: &Converter,
) -> Result<()> {
    let has_map = |binary: &PathBuf| Image::open(binary).is_ok_and(|image| image.has_block_map());
    let mapped: Vec<PathBuf> = build.linked().into_iter().filter(has_map).collect();
    if mapped.is_empty() {
        return Err(Error::caused_by(OptimizeProblem::LayoutUnavailable {
            why: "the build made no block address map",
        }));
    }
    let report = converter.convert_each(&[counters.to_owned()], mapped, Product::Propeller { symbol_order: None })?;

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
    write_output(&kept.join(Folder::CLUSTERS), &clusters)?;
    write_output(&kept.join(Folder::SYMBOL_ORDER), &order)
}
