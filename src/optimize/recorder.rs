//! Records the workload again and again, until more runs no longer change the counts.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use super::folder::Folder;
use super::log::Log;
use super::problems::OptimizeProblem;
use super::profiles;
use super::settings::{Observer, Settings};
use super::snapshot::Snapshot;
use super::toolchain::output_of;
use super::workload::Workload;
use crate::account::WorkAccount;
use crate::base::bytes::Cursor;
use crate::base::{Address, Error, HashMap, InFile, Result};
use crate::count::CountersFile;

/// The counts are stable when this share of them is as it was at half as many runs.
const STABLE: f64 = 0.98;
/// A program's rarer paths show only with about this many branches, however stable its hot ones are.
const ENOUGH_BRANCHES: u64 = 4_000_000;
/// A workload that gives fewer branches than this in each of its first runs hardly runs the program.
const LEAST_BRANCHES_OF_A_RUN: u64 = 5_000;
const RUNS_TO_JUDGE_BY: usize = 4;
/// Below this share of the branches, in percent, the user is told where the others are.
const LEAST_PERCENT_IN_PROGRAM: f64 = 25.0;

/// perf's options for the processors that count taken branches, and then for any with branch stacks.
const HARDWARE_EVENTS: [&str; 3] =
    ["-b -e br_inst_retired.near_taken:u -c 20011", "-b -e ex_ret_brn_tkn:u -c 20011", "-j any,u -F 10000"];

pub(super) enum Recorder {
    Hardware { options: &'static str },
    Software,
}

/// The counts of the branches, each known by its file's name and its two ends.
#[derive(Clone, Default)]
struct BranchCounts(HashMap<(OsString, Address, Address), u64>);

impl BranchCounts {
    fn add(&mut self, path: &Path) -> Result<()> {
        let file = CountersFile::decode(&mut Cursor::new(&std::fs::read(path).in_file(path)?)).in_file(path)?;
        for (step, count) in file.counters.steps.into_iter().filter(|(step, _)| step.target != Address::EXTERNAL) {
            *self.0.entry((path.file_name().unwrap_or_default().to_owned(), step.source, step.target)).or_default() +=
                count;
        }
        Ok(())
    }

    fn total(&self) -> u64 {
        self.0.values().sum()
    }

    /// The sum, over all branches, of the smaller of their two shares.
    fn overlap(&self, other: &Self) -> f64 {
        let [ours, theirs] = [self, other].map(|counts| counts.total().max(1) as f64);
        let shared = self
            .0
            .iter()
            .filter_map(|(branch, &count)| Some((count as f64 / ours).min(*other.0.get(branch)? as f64 / theirs)));
        shared.sum()
    }
}

impl Recorder {
    /// Branch hardware costs less, so it is used wherever perf can reach it.
    pub fn find() -> Self {
        let works = |options: &&str| {
            output_of(Command::new("perf").arg("record").args(options.split(' ')).args("-q -N -o - true".split(' ')))
                .is_some()
        };
        HARDWARE_EVENTS.into_iter().find(works).map_or(Self::Software, |options| Self::Hardware { options })
    }

    pub fn describe(&self) -> &'static str {
        match self {
            Self::Hardware { .. } => "with branch hardware",
            Self::Software => "in software",
        }
    }

    /// The command that records what follows it into `recording`.
    fn wrapper(&self, recording: &Path) -> Result<Vec<OsString>> {
        let (program, options) = match self {
            Self::Hardware { options } => ("perf".into(), format!("record -q -N {options} -o")),
            // The recorder takes over a process's signals, so it gets one of its own.
            Self::Software => {
                (std::env::current_exe().in_file(Path::new("profgen"))?, "record --overhead 50 -o".to_owned())
            }
        };
        let options = options.split(' ').map(OsString::from);
        Ok([program.into()].into_iter().chain(options).chain([recording.into(), "--".into()]).collect())
    }

    /// Records a build, and adds counters files to the folder `counters`.
    pub fn record(
        &self,
        workload: &Workload,
        build: &Snapshot,
        counters: &Path,
        settings: &Settings,
        log: &Log,
        observer: &dyn Observer,
    ) -> Result<()> {
        build.put_back()?;
        let start = Instant::now();
        let mut counts = BranchCounts::default();
        let mut at_last_doubling = BranchCounts::default();
        let mut stability = None;
        let mut work = WorkAccount::default();
        let mut runs = 0usize;
        loop {
            let (files, work_of_run) = self.record_once(workload, build, counters, &settings.folder, log)?;
            files.iter().try_for_each(|file| counts.add(file))?;
            work.add(&work_of_run);
            runs += 1;
            if runs.is_power_of_two() {
                stability = (runs > 1).then(|| counts.overlap(&at_last_doubling));
                at_last_doubling = counts.clone();
            }
            let is_out_of_time = start.elapsed() >= settings.longest_recording;
            if (runs >= RUNS_TO_JUDGE_BY || is_out_of_time) && counts.total() < LEAST_BRANCHES_OF_A_RUN * runs as u64 {
                let binary = build.program().built.clone();
                return Err(Error::caused_by(OptimizeProblem::TooShort { binary, branches: counts.total(), runs }));
            }
            if is_out_of_time || (stability >= Some(STABLE) && counts.total() >= ENOUGH_BRANCHES) {
                break;
            }
        }

        let likeness = stability.map_or(String::new(), |share| format!(", {:.1}% stable", 100.0 * share));
        observer.detail(&format!("{} branches in the program after run {runs}{likeness}", counts.total()));
        if let Some(share) = stability.filter(|&share| share < STABLE) {
            observer.warn_of(OptimizeProblem::NotStable { percent: 100.0 * share }.into());
        }
        let percent_in_program = work.balance.percent(work.balance.kept());
        if let Some(busiest) =
            work.other_objects().into_iter().next().filter(|_| percent_in_program < LEAST_PERCENT_IN_PROGRAM)
        {
            observer.warn_of(OptimizeProblem::MostlyElsewhere { percent_in_program, object: busiest.path }.into());
        }
        Ok(())
    }

    /// The recording is counted at once, while the files that it names are those that ran.
    fn record_once(
        &self,
        workload: &Workload,
        build: &Snapshot,
        counters: &Path,
        folder: &Folder,
        log: &Log,
    ) -> Result<(Vec<PathBuf>, WorkAccount)> {
        let recording = folder.emptied("recording")?.join("perf.data");
        let mut command = workload.command(&self.wrapper(&recording)?, &build.program().built);
        log.run(&mut command, Some(&folder.work("output")))
            .map_err(|failure| Error::caused_by(OptimizeProblem::RecordingFailed(failure)))?;
        let mut unused = (1..).map(|number| counters.join(format!("run-{number}")));
        let counted =
            profiles::count(&recording, build.built(), &unused.find(|path| !path.exists()).unwrap_or_default());
        folder.emptied("recording")?;
        counted
    }
}
