//! The conversions of an optimization. A program and its libraries are built with one profile, so theirs are added up.

use std::path::{Path, PathBuf};

use profgen_profile::Format;

use super::compilers::SampleFile;
use super::copying::emptied;
use super::process::Runner;
use crate::account::{Balance, WorkAccount};
use crate::base::{Diagnostics, Result};
use crate::convert::{self, Destination, InputKind, Product, Report, Settings, WhenEmpty, on_workers};
use crate::files::write_output;
use crate::profile_tools::{self, Weighted};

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

pub(super) struct Converter<'a> {
    /// Each conversion empties this folder, and writes into it.
    pub scratch: PathBuf,
    /// Binaries and debug files are looked for in these too, by build id.
    pub stores: Vec<PathBuf>,
    /// The warnings go to its log.
    pub runner: &'a Runner,
}

impl Converter<'_> {
    /// Makes a product for each of the binaries. With no binaries, they are looked for.
    pub fn convert_each(&self, inputs: &[PathBuf], binaries: Vec<PathBuf>, product: Product) -> Result<Report> {
        self.run(conversion(inputs, binaries, product, &self.scratch))
    }

    fn run(&self, mut settings: Settings) -> Result<Report> {
        emptied(self.scratch.clone())?;
        settings.locator.stores.folders = self.stores.clone();
        let report = run(&settings)?;
        report
            .diagnostics
            .messages
            .iter()
            .for_each(|warning| self.runner.note(&format!("while converting: {warning}")));
        Ok(report)
    }

    /// Writes each of the `files` into the folder `to`. Gives what became of the recorded work.
    pub fn make_profiles(
        &self,
        inputs: &[PathBuf],
        binaries: &[PathBuf],
        files: &[SampleFile],
        to: &Path,
    ) -> Result<Balance> {
        let mut balance = None;
        for &SampleFile { name, encoding } in files {
            let mut settings = conversion(inputs, binaries.to_vec(), Product::Profile, &self.scratch);
            settings.encoding = encoding;
            if encoding.format == Format::Gcc {
                settings.follow_gcc_rules();
            }
            let report = self.run(settings)?;
            let with_counts = report
                .written
                .iter()
                .filter(|written| !matches!(written.contents, convert::Contents::Profile { functions: 0, .. }));
            let parts: Vec<_> = with_counts.map(|written| Weighted::once(&written.output)).collect();
            let sum = on_workers(|| {
                Ok(profile_tools::read_sum(parts.into_iter(), &mut Diagnostics::default())?.encode(encoding)?)
            })?;
            write_output(&to.join(name), &sum)?;
            balance = balance.or(report.work.map(|work| work.balance));
        }
        Ok(balance.unwrap_or_default())
    }
}
