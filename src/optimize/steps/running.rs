//! Runs the workload and the user's tests, and holds each build against what the plain one does.

use std::cell::RefCell;
use std::time::Duration;

use super::Optimizer;
use crate::base::{Error, Result};
use crate::optimize::answers::{Expected, Printed};
use crate::optimize::opening::OpeningWatch;
use crate::optimize::problems::OptimizeProblem;
use crate::optimize::process::{Finished, Limits};
use crate::optimize::snapshot::Snapshot;
use crate::optimize::workload::Workload;

const MOST_OUTPUT_OF_A_RUN: u64 = 1 << 30;
/// A candidate may take this many times as long as the plain build, and this much longer.
const PATIENCE: (u32, Duration) = (5, Duration::from_secs(15));
/// The same for a run that is recorded or instrumented.
const PATIENCE_WHILE_PROFILING: (u32, Duration) = (30, Duration::from_secs(30));
/// Two runs can agree on a time by chance. So before a difference counts, the plain build gets this many more.
const RUNS_TO_CONFIRM_A_DIFFERENCE: usize = 3;

/// The workload, and what the plain build does with it.
pub(super) struct Bench<'a> {
    pub workload: Workload,
    pub plain: &'a Snapshot,
    first_run: Finished,
    expected: RefCell<Expected>,
}

impl Bench<'_> {
    pub fn limits_while_profiling(&self) -> Limits {
        self.first_run.limits_for_another(PATIENCE_WHILE_PROFILING.0, PATIENCE_WHILE_PROFILING.1)
    }
}

impl Optimizer<'_> {
    pub(super) fn first_limits(&self) -> Limits {
        Limits { time: self.settings.longest_command, output: MOST_OUTPUT_OF_A_RUN }
    }

    /// Runs the workload on the build that is in place.
    pub(super) fn run_in_place(
        &self,
        workload: &Workload,
        limits: Limits,
        is_plain: bool,
    ) -> Result<(Finished, Printed)> {
        let run = self.runner.capture(&mut workload.command(&[], &self.settings.binary), limits);
        run.map_err(|failure| Error::caused_by(OptimizeProblem::WorkloadFailed { is_plain, failure }))
    }

    /// Checks the workload before any more is built, and learns what it prints.
    pub(super) fn try_workload<'a>(&self, workload: Workload, plain: &'a Snapshot) -> Result<Bench<'a>> {
        self.step("Trying the workload")?;
        plain.put_back_binaries()?;
        let watch = OpeningWatch::on(&plain.products().binaries);
        let (first_run, printed) = self.run_in_place(&workload, self.first_limits(), true)?;
        if watch.is_some_and(|watch| !watch.saw_any()) {
            return Err(Error::caused_by(OptimizeProblem::NeverRan { binary: self.settings.binary.clone() }));
        }
        let mut expected = Expected::new(self.settings.ignored_lines.clone());
        expected.learn(printed);
        let bench = Bench { workload, plain, first_run, expected: RefCell::new(expected) };
        let second_run = self.run_plain(&bench)?;
        self.observer.detail(&format!("it takes {:.2} s", second_run.elapsed.as_secs_f64()));
        if !bench.expected.borrow().has_anything() && self.settings.tests.is_none() {
            self.observer.warn_of(OptimizeProblem::NothingToCompare.into());
        }
        Ok(bench)
    }

    pub(super) fn run_plain(&self, bench: &Bench) -> Result<Finished> {
        bench.plain.put_back_binaries()?;
        let limits = Limits { output: MOST_OUTPUT_OF_A_RUN, ..bench.limits_while_profiling() };
        let (run, printed) = self.run_in_place(&bench.workload, limits, true)?;
        bench.expected.borrow_mut().learn(printed);
        Ok(run)
    }

    /// Fails unless the build exits and prints as the plain one does.
    pub(super) fn run_checked(&self, bench: &Bench, build: &Snapshot) -> Result<Finished> {
        build.put_back_binaries()?;
        self.run_checked_in_place(bench)
    }

    pub(super) fn run_checked_in_place(&self, bench: &Bench) -> Result<Finished> {
        let limits = bench.first_run.limits_for_another(PATIENCE.0, PATIENCE.1);
        let (run, printed) = self.run_in_place(&bench.workload, limits, false)?;
        let difference = || bench.expected.borrow().difference(&printed);
        for _ in 0..RUNS_TO_CONFIRM_A_DIFFERENCE {
            if difference().is_none() {
                return Ok(run);
            }
            self.run_plain(bench)?;
        }
        difference().map_or(Ok(run), |difference| Err(Error::caused_by(OptimizeProblem::OutputDiffers(difference))))
    }

    /// Runs the user's tests on the plain build, if there are any. Gives the limits for running them on others.
    pub(super) fn test_plain(&self, plain: &Snapshot) -> Result<Option<Limits>> {
        let Some(tests) = &self.settings.tests else { return Ok(None) };
        self.step("Testing the plain build")?;
        let run = self.run_tests(tests, plain, self.first_limits(), true)?;
        Ok(Some(run.limits_for_another(PATIENCE.0, PATIENCE_WHILE_PROFILING.1)))
    }

    /// The tests may link the build's objects, so all its files are put in place.
    pub(super) fn run_tests(
        &self,
        tests: &Workload,
        build: &Snapshot,
        limits: Limits,
        is_plain: bool,
    ) -> Result<Finished> {
        build.put_back_others()?;
        build.put_back_binaries()?;
        let run = self.runner.run(&mut tests.command(&[], &self.settings.binary), limits);
        let run = run.map_err(|failure| Error::caused_by(OptimizeProblem::TestsFailed { is_plain, failure }))?;
        let date = |path| std::fs::metadata(path).and_then(|metadata| metadata.modified()).ok();
        match build.binaries.iter().map(|binary| &binary.finished).find(|file| date(&file.built) != date(&file.copy)) {
            Some(file) => Err(Error::caused_by(OptimizeProblem::TestsRebuilt { binary: file.built.clone() })),
            None => Ok(run),
        }
    }
}
