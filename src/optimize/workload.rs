//! The command that gives the program typical work.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use super::folder::Folder;
use super::log::Log;
use super::problems::OptimizeProblem;
use super::shell::command_line;
use super::snapshot::Snapshot;
use crate::base::{Error, InFile, Result};

pub(crate) struct Workload {
    /// There is at least one.
    pub words: Vec<OsString>,
    /// It runs here, and not in the current directory.
    pub directory: Option<PathBuf>,
}

/// One run that succeeded.
pub(super) struct Run {
    pub elapsed: Duration,
    /// The processor time of all its processes that were waited for.
    pub busy: Duration,
    /// The checksum of what it printed on standard output.
    pub output: u32,
}

impl Workload {
    pub fn describe(&self) -> String {
        command_line(&self.words)
    }

    /// The workload as the last arguments of `wrapper`, which may be empty.
    pub(super) fn command(&self, wrapper: &[OsString], binary: &Path) -> Command {
        let words = [wrapper, &self.words].concat();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).env("PROFGEN_BINARY", std::path::absolute(binary).unwrap_or_default());
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        command
    }

    /// Runs it on a build that is in place.
    pub(super) fn run(&self, build: &Snapshot, folder: &Folder, log: &Log) -> Result<Run> {
        let output = folder.work("output");
        let busy_before = time_of_children();
        let start = Instant::now();
        log.run(&mut self.command(&[], &build.program().built), Some(&output))
            .map_err(|failure| Error::caused_by(OptimizeProblem::WorkloadFailed { stage: build.stage, failure }))?;
        let elapsed = start.elapsed();
        let busy = time_of_children().saturating_sub(busy_before);

        let mut printed = flate2::CrcReader::new(std::fs::File::open(&output).in_file(&output)?);
        std::io::copy(&mut printed, &mut std::io::sink()).in_file(&output)?;
        Ok(Run { elapsed, busy, output: printed.crc().sum() })
    }
}

fn time_of_children() -> Duration {
    // SAFETY: all zeros are a valid `rusage`, and it is writable.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    let duration = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    duration(usage.ru_utime) + duration(usage.ru_stime)
}
