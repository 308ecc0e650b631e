//! One round: records the processes that match now, and counts their samples as they come through a pipe.

use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use profgen_record::{TRACING_PROCESS_NAME, Target};

use super::files::{Names, OpenFiles, path_of_descriptor};
use super::folder::{Folder, file_name};
use super::processes::Process;
use super::selection::Selection;
use crate::account::WorkAccount;
use crate::base::{Cause, Diagnostics, Error, InFile, Result};
use crate::convert::{self, Contents, Destination, InputKind, LiveFiles, Product, Report, Settings, WhenEmpty};
use crate::files::HeldSignals;
use crate::samples::RecordingFormat;

pub(crate) struct Round {
    pub selection: Selection,
    pub folder: Folder,
    /// Each round gives these its own target.
    pub recorder: profgen_record::Settings,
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
    /// The recorder's notes.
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
        // Other recorders then leave this process alone, as they do its tracing process.
        let own_name = Path::new("/proc/self/comm");
        std::fs::write(own_name, TRACING_PROCESS_NAME).in_file(own_name)?;
        self.folder.prepare()?;
        let processes = self.accessible_processes(diagnostics)?;
        let mut live = LiveFiles { held: Vec::new(), wants_system_libraries: self.wants_system_libraries };
        let files = OpenFiles::of(&processes, |path| live.wants(path));
        live.held = files.held();

        let mut names = Names::of(&live.held);
        let start = SystemTime::now();
        let mut recorder = self.recorder.clone();
        recorder.target = Target::Processes(processes.iter().map(|process| process.id).collect());
        let mut report = Report::default();
        let mut counted = None;
        let recorded = profgen_record::stream(&recorder, |recording| {
            let pipe = path_of_descriptor(&recording);
            names.add(&pipe, "the recording");
            let outputs = convert::convert(&counting(&self.folder, pipe, live), &|_| {}, &mut report);
            counted = Some(outputs.map_err(|error| Error::new(names.put_in(error.message()))));
        });
        let (remarks, outputs) = match (recorded, counted) {
            (Ok(summary), Some(outputs)) => (summary.notes, outputs?),
            (Err(error), Some(Err(cause))) if error.kind() == profgen_record::ErrorKind::ReaderGone => {
                return Err(cause);
            }
            (Err(error), Some(Ok(outputs))) if !report.written.is_empty() => (vec![error.to_string()], outputs),
            (Err(error), _) => return Err(Error::new(error.to_string())),
            (Ok(_), None) => return Err(Error::caused_by(RoundProblem::Idle)),
        };

        let work = report.work.unwrap_or_default();
        let mut saved = Saved { processes: processes.len(), work, remarks, ..Saved::default() };
        if report.written.is_empty() && saved.work.balance.total() == 0 {
            diagnostics.warn_of(RoundProblem::Idle);
        } else {
            report.diagnostics.messages.iter().for_each(|warning| diagnostics.warn(names.put_in(warning)));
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
                refusals.push((process.id, error));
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
}

fn counting(folder: &Folder, pipe: PathBuf, live: LiveFiles) -> Settings {
    let destination = Destination::Directory(folder.path.clone());
    let mut settings = Settings::new(InputKind::Recording(RecordingFormat::PerfData), destination);
    settings.set_product(Product::Counters);
    settings.inputs = vec![pipe];
    settings.live = Some(live);
    settings.when_empty = WhenEmpty::Warn;
    // One thread keeps up with the recorder, and takes the least from the service.
    settings.threads = 1;
    settings
}
