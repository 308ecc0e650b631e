//! The conversions of an optimization. A program and its libraries are built with one profile, so theirs are added up.

use std::path::{Path, PathBuf};

use super::folder::Folder;
use super::log::Log;
use super::toolchain::Toolchain;
use crate::account::{Balance, WorkAccount};
use crate::base::{Diagnostics, Result};
use crate::convert::{self, Destination, InputKind, Product, Report, Settings, WhenEmpty, with_threads};
use crate::files::write_output;
use crate::profile::{self, Encoding, Format, Weighted};

fn conversion(inputs: &[PathBuf], binaries: Vec<PathBuf>, product: Product, directory: &Path) -> Settings {
    let mut settings = Settings::new(InputKind::ByContents, Destination::Directory(directory.to_owned()));
    settings.inputs = inputs.to_vec();
    settings.binaries = binaries;
    settings.follow_own_rules();
    settings.set_product(product);
    // A library that the workload does not use has no samples.
    settings.when_empty = WhenEmpty::Warn;
    settings
}

fn run(settings: &Settings) -> Result<Report> {
    let mut report = Report::default();
    convert::convert(settings, &|_| {}, &mut report)?.write()?;
    Ok(report)
}

/// Writes a counters file for each of the binaries into `directory`, and gives their paths.
pub(super) fn count(recording: &Path, binaries: Vec<PathBuf>, directory: &Path) -> Result<(Vec<PathBuf>, WorkAccount)> {
    let report = run(&conversion(&[recording.to_owned()], binaries, Product::Counters, directory))?;
    Ok((report.written.into_iter().map(|written| written.output).collect(), report.work.unwrap_or_default()))
}

/// Makes a product for each of the binaries in `directory`. With no binaries, they are looked for.
pub(super) fn convert_each(
    inputs: &[PathBuf],
    binaries: Vec<PathBuf>,
    product: Product,
    directory: &Path,
    log: &Log,
) -> Result<Report> {
    run_and_log(&conversion(inputs, binaries, product, directory), log)
}

fn run_and_log(settings: &Settings, log: &Log) -> Result<Report> {
    let report = run(settings)?;
    report.diagnostics.messages.iter().for_each(|warning| log.note(&format!("while converting: {warning}")));
    Ok(report)
}

/// Writes the profile of each compiler into the folder. Gives what became of the recorded work.
pub(super) fn make(
    inputs: &[PathBuf],
    binaries: &[PathBuf],
    toolchain: &Toolchain,
    folder: &Folder,
    log: &Log,
) -> Result<Balance> {
    let for_gcc = toolchain.gcov_version().map(|version| {
        let mut encoding = Encoding::from(Format::Gcc);
        encoding.gcov_version = version;
        (Folder::GCC_PROFILE, encoding)
    });
    let for_llvm = toolchain.has_llvm().then(|| (Folder::LLVM_PROFILE, Encoding::from(Format::ExtBinary)));
    // One that an earlier compiler left would pass for today's.
    for (name, _) in
        [(Folder::GCC_PROFILE, for_gcc), (Folder::LLVM_PROFILE, for_llvm)].iter().filter(|it| it.1.is_none())
    {
        let _ = std::fs::remove_file(folder.file(name));
    }
    let mut balance = Balance::default();
    for (name, encoding) in for_gcc.into_iter().chain(for_llvm) {
        let mut settings = conversion(inputs, binaries.to_vec(), Product::Profile, &folder.emptied("profiles")?);
        settings.encoding = encoding;
        if encoding.format == Format::Gcc {
            settings.follow_gcc_rules();
        }
        let report = run_and_log(&settings, log)?;
        let with_counts = report
            .written
            .iter()
            .filter(|written| !matches!(written.contents, convert::Contents::Profile { functions: 0, .. }));
        let parts: Vec<_> = with_counts.map(|written| Weighted::once(&written.output)).collect();
        let sum = with_threads(settings.threads, || {
            Ok(profile::read_sum(parts.into_iter(), &mut Diagnostics::default())?.encode(encoding)?)
        })?;
        write_output(&folder.file(name), &sum)?;
        balance = report.work.unwrap_or_default().balance;
    }
    Ok(balance)
}
