//! Records the workload again and again, until more runs no longer change the counts.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use super::copying::emptied;
use super::problems::OptimizeProblem;
use super::process::{Limits, Runner};
use super::profiles;
use super::settings::{Observer, Settings};
use super::snapshot::Snapshot;
use super::workload::Workload;
use crate::account::WorkAccount;
use crate::base::bytes::Cursor;
use crate::base::{Address, Error, HashMap, InFile, Result};
use crate::binary::read_build_id;
use crate::count::CountersFile;

/// The counts are stable when this share of them is as it was at half as many runs.
const STABLE: f64 = 0.98;
/// A program's rarer paths show only with about this many branches, however stable its hot ones are.
const ENOUGH_BRANCHES: u64 = 4_000_000;
/// A workload that gives fewer branches than this in each of its first runs hardly runs the program.
const LEAST_BRANCHES_OF_A_RUN: u64 = 2_000;
const RUNS_TO_JUDGE_BY: usize = 4;
/// Below this share of the branches, in percent, the user is told where the others are.
const LEAST_PERCENT_IN_PROGRAM: f64 = 25.0;

/// perf's options for the processors that count taken branches, and then for any with branch stacks.
const HARDWARE_EVENTS: [&str; 3] =
    ["-b -e br_inst_retired.near_taken:u -c 20011", "-b -e ex_ret_brn_tkn:u -c 20011", "-j any,u -F 10000"];

pub(super) enum Sampler {
    Hardware { options: &'static str },
    Software,
}

/// One build that is to be recorded.
pub(super) struct Session<'a> {
    pub workload: &'a Workload,
    pub build: &'a Snapshot,
    pub wants_call_stacks: bool,
    /// The folder that the counters files are added to.
    pub counters: &'a Path,
    /// The limits on each run.
    pub limits: Limits,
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

impl Sampler {
    /// Branch hardware costs less, so it is used wherever perf can reach it.
    pub fn find(runner: &Runner) -> Self {
        let works = |options: &&str| {
            let mut probe = Command::new("perf");
            runner.ask(probe.arg("record").args(options.split(' ')).args("-q -N -o - true".split(' '))).is_ok()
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
    fn wrapper(&self, recording: &Path, wants_call_stacks: bool) -> Vec<OsString> {
        let stacks = if wants_call_stacks { " -g" } else { "" };
        let words = match self {
            Self::Hardware { options } => format!("perf record -q -N {options}{stacks} -o"),
            // The recorder takes over a process's signals, so it gets one of its own. This path leads to our program even
            // if an upgrade has replaced it since the run began. A training run may be interrupted where perf events are
            // forbidden, as in many containers.
            Self::Software => format!("/proc/self/exe record --allow-interrupts --overhead 50{stacks} -o"),
        };
        words.split(' ').map(OsString::from).chain([recording.into(), "--".into()]).collect()
    }

    pub fn record(
        &self,
        session: &Session,
        settings: &Settings,
        runner: &Runner,
        observer: &dyn Observer,
    ) -> Result<()> {
        session.build.put_back_binaries()?;
        let start = Instant::now();
        let mut counts = BranchCounts::default();
        let mut at_last_doubling = BranchCounts::default();
        let mut stability = None;
        let mut work = WorkAccount::default();
        let mut runs = 0usize;
        loop {
            let (files, work_of_run) = self.record_once(session, settings, runner)?;
            files.iter().try_for_each(|file| counts.add(file))?;
            work.add(&work_of_run);
            runs += 1;
            if runs.is_power_of_two() {
                stability = (runs > 1).then(|| counts.overlap(&at_last_doubling));
                at_last_doubling = counts.clone();
            }
            let is_out_of_time = start.elapsed() >= settings.longest_recording;
            let is_too_short = counts.total() < LEAST_BRANCHES_OF_A_RUN * runs as u64;
            if is_too_short && runs >= RUNS_TO_JUDGE_BY {
                let binary = settings.binary.clone();
                return Err(Error::caused_by(OptimizeProblem::TooShort { binary, branches: counts.total(), runs }));
            }
            if (is_out_of_time && !is_too_short) || (stability >= Some(STABLE) && counts.total() >= ENOUGH_BRANCHES) {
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
        session: &Session,
        settings: &Settings,
        runner: &Runner,
    ) -> Result<(Vec<PathBuf>, WorkAccount)> {
        let recording = emptied(settings.folder.staged("recording"))?.join("perf.data");
        let mut command =
            session.workload.command(&self.wrapper(&recording, session.wants_call_stacks), &settings.binary);
        if matches!(self, Self::Software) {
            command.arg0("profgen");
        }
        runner
            .capture(&mut command, session.limits)
            .map_err(|it| Error::caused_by(OptimizeProblem::RecordingFailed(it)))?;
        // A copy with symbols can be decoded in full, but only a build id ties it to the file that ran.
        let binaries = match session.build.linked() {
            linked if linked.iter().all(|binary| read_build_id(binary).is_some()) => linked,
            _ => session.build.products().binaries,
        };
        let mut unused = (1..).map(|number| session.counters.join(format!("run-{number}")));
        let counted = profiles::count(&recording, binaries, &unused.find(|path| !path.exists()).unwrap_or_default());
        emptied(settings.folder.staged("recording"))?;
        counted
    }
}
