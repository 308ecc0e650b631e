//! One round: records the processes that match now, and counts their samples as they come through a pipe.

use std::fmt;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use super::files::OpenFiles;
use super::folder::{Folder, file_name};
use super::processes::{Process, Selection};
use crate::account::WorkAccount;
use crate::base::{Cause, Diagnostics, Error, InFile, Result};
use crate::convert::{self, Contents, Destination, InputKind, LiveFiles, Product, Report, Settings, WhenEmpty};
use crate::files::HeldSignals;
use crate::recording::RecordingFormat;

/// Gives the command that records the processes of those ids, and sends the recording to its standard output.
pub(crate) type RecorderCommand = dyn Fn(&[u32]) -> Command;

pub(crate) struct Round {
    pub selection: Selection,
    pub folder: Folder,
    pub recorder: Box<RecorderCommand>,
    pub wants_system_libraries: bool,
}

/// What a round wrote.
#[derive(Default)]
pub(crate) struct Saved {
    pub processes: usize,
    pub files: Vec<PathBuf>,
    /// The number of old files that made room for them.
    pub dropped: usize,
    pub work: WorkAccount,
    /// The recorder's warnings and notes.
    pub remarks: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) enum RoundProblem {
    NoProcess,
    Inaccessible { process: u32, others: usize, why: String },
    Idle,
}

impl Cause for RoundProblem {}

impl fmt::Display for RoundProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoProcess => f.write_str("no process that can be recorded has such a name or control group"),
            Self::Inaccessible { process, others, why } => {
                let others = if *others == 0 { String::new() } else { format!(" and {others} more") };
                write!(f, "process {process}{others} cannot be traced: {why}; collect as root, or with CAP_SYS_PTRACE")
            }
            Self::Idle => f.write_str("the processes ran too little of their own code to give counters"),
        }
    }
}

impl Round {
    pub fn run(&self, diagnostics: &mut Diagnostics) -> Result<Saved> {
        // A request to stop is for the recorder, which then ends early. What it has sent is still counted.
        std::mem::forget(HeldSignals::new());
        self.folder.prepare()?;
        let processes = self.accessible_processes(diagnostics)?;
        let mut live = LiveFiles { held: Vec::new(), wants_system_libraries: self.wants_system_libraries };
        let files = OpenFiles::of(&processes, |path| live.wants(path));
        live.held = files.held();

        let start = SystemTime::now();
        let (recording, recorders_end) = io::pipe().map_err(cannot_start)?;
        let ids: Vec<_> = processes.iter().map(|process| process.0).collect();
        let recorder =
            (self.recorder)(&ids).stdout(recorders_end).stderr(Stdio::piped()).spawn().map_err(cannot_start)?;
        let mut report = Report::default();
        let settings = self.counting(format!("/proc/self/fd/{}", recording.as_raw_fd()).into(), live);
        let outputs = convert::convert(&settings, &|_| {}, &mut report);
        // If the counting has failed, this ends the recorder.
        drop(recording);
        let ended = recorder.wait_with_output().map_err(cannot_start)?;
        let said = String::from_utf8_lossy(&ended.stderr);
        let outputs = match (outputs, said.split_once("error: ")) {
            (Err(_), Some((_, why))) if !why.contains("standard output") => return Err(Error::new(why.trim_end())),
            (outputs, _) => outputs?,
        };

        let remarks = said.lines().filter_map(|line| line.strip_prefix("warning: ").or(line.strip_prefix("  note: ")));
        let mut saved = Saved {
            processes: processes.len(),
            work: report.work.unwrap_or_default(),
            remarks: remarks.map(str::to_owned).collect(),
            ..Saved::default()
        };
        if !ended.status.success() {
            saved.remarks.push(format!("the recorder ended early ({})", ended.status));
        }
        if report.written.is_empty() && saved.work.balance.total() == 0 {
            diagnostics.warn_of(RoundProblem::Idle);
        } else {
            diagnostics.messages.extend(report.diagnostics.messages);
        }
        for (written, bytes) in report.written.iter().zip(outputs.into_contents()) {
            let Contents::Counters { build, .. } = &written.contents else { continue };
            let name = file_name(&written.binary, build, start);
            saved.dropped += self.folder.add(&name, &bytes)?;
            saved.files.push(self.folder.path.join(name));
        }
        Ok(saved)
    }

    fn accessible_processes(&self, diagnostics: &mut Diagnostics) -> Result<Vec<Process>> {
        let mut processes = self.selection.processes().in_file(Path::new("/proc"))?;
        let mut refusals = Vec::new();
        processes.retain(|process| {
            let Err(error) = process.check_access() else { return true };
            if error.kind() != ErrorKind::NotFound && error.raw_os_error() != Some(libc::ESRCH) {
                refusals.push((process.0, error));
            }
            false
        });
        if let [(process, error), others @ ..] = &refusals[..] {
            diagnostics.warn_of(RoundProblem::Inaccessible {
                process: *process,
                others: others.len(),
                why: error.to_string(),
            });
        }
        if processes.is_empty() { Err(Error::caused_by(RoundProblem::NoProcess)) } else { Ok(processes) }
    }

    fn counting(&self, pipe: PathBuf, live: LiveFiles) -> Settings {
        let destination = Destination::Directory(self.folder.path.clone());
        let mut settings = Settings::new(InputKind::Recording(RecordingFormat::PerfData), destination);
        settings.set_product(Product::Counters);
        settings.inputs = vec![pipe];
        settings.live = Some(live);
        settings.when_empty = WhenEmpty::Warn;
        // One thread keeps up with the recorder, and takes the least from the service.
        settings.threads = 1;
        settings
    }
}

fn cannot_start(error: io::Error) -> Error {
    Error::new(format!("cannot run the recorder: {error}; check `ulimit -u` and `ulimit -n`"))
}
