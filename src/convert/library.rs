//! The entry point for other programs.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use profgen_profile::Format;

use super::settings::{Destination, InputKind, Settings};
use super::{Report, convert};
use crate::base::Error;
use crate::samples::RecordingFormat;

/// Turns a recording and its binary into a sample profile, with the command line's defaults.
///
/// ```no_run
/// let converted = profgen::Conversion::from_perf_data("app", "perf.data").write_to("app.prof")?;
/// println!("{:.1}% of the recorded work is in the profile", 100.0 * converted.share_in_profile);
/// # Ok::<(), profgen::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Conversion(Settings);

/// What a [`Conversion`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Converted {
    /// How many samples the recording holds.
    pub samples_read: u64,
    /// How many of them were counted, in whole or in part.
    pub samples_used: u64,
    /// The share of the recorded work that is in the profile, from 0 to 1.
    pub share_in_profile: f64,
    /// What the command line would have warned of. The wording may change.
    pub warnings: Vec<String>,
}

impl Conversion {
    /// Converts a perf.data file or directory.
    pub fn from_perf_data(binary: impl Into<PathBuf>, recording: impl Into<PathBuf>) -> Self {
        Self::new(binary.into(), recording.into(), RecordingFormat::PerfData)
    }

    /// Converts the output of `perf script --show-mmap-events`.
    pub fn from_perf_script(binary: impl Into<PathBuf>, recording: impl Into<PathBuf>) -> Self {
        Self::new(binary.into(), recording.into(), RecordingFormat::PerfScript)
    }

    fn new(binary: PathBuf, recording: PathBuf, format: RecordingFormat) -> Self {
        let defaults = Settings::new(InputKind::Recording(format), Destination::File(PathBuf::new()));
        Self(Settings { binaries: vec![binary], inputs: vec![recording], ..defaults })
    }

    /// Sets the output's format; the default is [`Format::ExtBinary`].
    pub fn format(mut self, format: Format) -> Self {
        self.0.encoding.format = format;
        self
    }

    /// Takes the debug information from this file, not from the binary.
    pub fn debug_binary(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.locator.debug_binary = Some(path.into());
        self
    }

    /// Makes a flat profile even if the samples have call stacks.
    pub fn ignore_call_stacks(mut self) -> Self {
        self.0.count.ignore_stacks = true;
        self
    }

    /// Sets the number of threads; the default is one for each CPU, up to 8. The profile does not depend on it.
    pub fn threads(mut self, threads: NonZeroUsize) -> Self {
        self.0.threads = threads.get();
        self
    }

    /// Does the work, and replaces `output` with the profile.
    ///
    /// # Errors
    ///
    /// If a file cannot be read or written, if the binary is not the one recorded, if the profile would be empty,
    /// or if `output` is an input. It is then left as it was.
    pub fn write_to(mut self, output: impl AsRef<Path>) -> Result<Converted, Error> {
        self.0.destination = Destination::File(output.as_ref().to_owned());
        if self.0.encoding.format == Format::Gcc {
            self.0.follow_gcc_rules();
        }
        let mut report = Report::default();
        convert(&self.0, &|_| {}, &mut report)?.write()?;
        let tally = report.tally.unwrap_or_default();
        let work = report.work.unwrap_or_default().balance;
        Ok(Converted {
            samples_read: tally.read(),
            samples_used: tally.used(),
            share_in_profile: work.percent(work.kept()) / 100.0,
            warnings: report.diagnostics.messages.iter().map(ToString::to_string).collect(),
        })
    }
}
