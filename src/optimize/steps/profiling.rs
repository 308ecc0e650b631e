//! Recording, and the profiles that come of it or were kept.

use std::path::PathBuf;
use std::time::Duration;

use crate::account::{Balance, Loss};
use crate::base::{Error, Result, percent};
use crate::convert::Product;
use crate::fit::LEAST_FIT;
use crate::optimize::flags::{Flags, Marks, Stage};
use crate::optimize::opening::OpeningWatch;
use crate::optimize::problems::OptimizeProblem;
use crate::optimize::recorder::Recorder;
use crate::optimize::settings::Settings;
use crate::optimize::snapshot::Snapshot;
use crate::optimize::toolchain::Toolchain;
use crate::optimize::workload::Workload;
use crate::optimize::{profiles, upkeep};
use crate::post_link::bolt::Dialect;

use super::Optimizer;

/// From this share of the program's work in code without debug information, in percent, the user is warned.
const MOST_PERCENT_UNREACHED: f64 = 20.0;
/// From this share on, the flags have not arrived at all.
const PERCENT_OF_NO_ARRIVAL: f64 = 95.0;

impl Optimizer<'_> {
    /// Makes the profiles by recording the workload, and gives the profiled build.
    pub(super) fn profile_from(
        &self,
        workload: &Workload,
        files: &[PathBuf],
        toolchain: &Toolchain,
    ) -> Result<Snapshot> {
        let profiled = self.build_profiled(files, toolchain)?;
        self.make_profiles(&[self.record(workload, &profiled)?], &profiled.copy_paths(), toolchain)?;
        if self.settings.second_round && toolchain.has_llvm() {
            // The hot calls are inlined in this build, so its profile has their counts apart for each caller.
            self.observer.step("Building with the first profile");
            let trial = self.build(Stage::Trial, &Flags::optimized(toolchain, Marks::OURS).for_recording(), files)?;
            self.check_effect(&trial, &profiled)?;
            workload.run(&trial, self.folder, &self.log)?;
            self.make_profiles(&[self.record(workload, &trial)?], &trial.copy_paths(), toolchain)?;
        }
        Ok(profiled)
    }

    /// Checks profiles that were made earlier, and remaps them if that helps. Gives the build that it went by.
    pub(super) fn fit_to_current_source(&self, files: &[PathBuf], toolchain: &Toolchain) -> Result<Snapshot> {
        self.observer.step("Building to check that the profile still fits");
        let current =
            self.build_to_look_at(Stage::Current, &Flags::profiled(toolchain, self.marks(toolchain)?), files)?;
        let upkeep = upkeep::fit_to(&current.copy_paths(), self.folder)?;
        let remapping = upkeep.remapped.map(|share| format!(", and {share:.1}% now that it is remapped"));
        self.observer.detail(&format!("{:.1}% of it fits{}", upkeep.as_kept, remapping.unwrap_or_default()));
        let percent = upkeep.remapped.unwrap_or(upkeep.as_kept);
        if percent < LEAST_FIT {
            self.observer.warn_of(OptimizeProblem::Stale { percent }.into());
        }
        Ok(current)
    }

    /// These lie with the build's copies, so that a new build starts without any.
    pub(super) fn counters_of(&self, stage: Stage) -> PathBuf {
        self.folder.work(&stage.to_string()).join(".counters")
    }

    /// Checks the workload before any more is built, and says how long it takes.
    pub(super) fn try_workload(&self, workload: &Workload, plain: &Snapshot) -> Result<Duration> {
        self.observer.step("Trying the workload");
        let watch = OpeningWatch::on(&plain.built());
        let run = workload.run(plain, self.folder, &self.log)?;
        if watch.is_some_and(|watch| !watch.saw_any()) {
            return Err(Error::caused_by(OptimizeProblem::NeverRan { binary: self.settings.binary.clone() }));
        }
        self.observer.detail(&format!("it takes {:.2} s", run.elapsed.as_secs_f64()));
        Ok(run.elapsed)
    }

    /// Gives the folder of the build's counters.
    pub(super) fn record(&self, workload: &Workload, build: &Snapshot) -> Result<PathBuf> {
        let recorder = Recorder::find();
        self.observer.step(&format!("Recording the {} build {}", build.stage, recorder.describe()));
        let counters = self.counters_of(build.stage);
        recorder.record(workload, build, &counters, self.settings, &self.log, self.observer)?;
        Ok(counters)
    }

    pub(super) fn make_profiles(&self, inputs: &[PathBuf], binaries: &[PathBuf], toolchain: &Toolchain) -> Result<()> {
        self.observer.step("Making the profile");
        let balance = profiles::make(inputs, binaries, toolchain, self.folder, &self.log)?;
        self.check_reach(balance)?;
        upkeep::keep_outline(binaries, self.folder)
    }

    /// Code that was compiled with the flags has debug information.
    pub(super) fn check_reach(&self, balance: Balance) -> Result<()> {
        let unreached: u64 =
            [Loss::NoDebugInfo, Loss::LineTablesOnly, Loss::Stripped].map(|loss| balance.lost(loss)).iter().sum();
        let share = percent(unreached, unreached + balance.kept());
        if share >= PERCENT_OF_NO_ARRIVAL || balance.kept() == 0 {
            return Err(Error::caused_by(OptimizeProblem::FlagsDidNotArrive { binary: self.settings.binary.clone() }));
        }
        if share >= MOST_PERCENT_UNREACHED {
            self.observer.warn_of(OptimizeProblem::FlagsMissedSome { percent: share }.into());
        }
        let kept = balance.percent(balance.kept());
        let largest =
            balance.losses().first().map(|&loss| format!("; {:.1}% is {loss}", balance.percent(balance.lost(loss))));
        self.observer.detail(&format!("it has {kept:.1}% of the recorded work{}", largest.unwrap_or_default()));
        Ok(())
    }

    /// The recorded build is the one that is here now, the kept profiled one, or else wherever it is found.
    pub(super) fn profile_from_given_recordings(&self) -> Result<Toolchain> {
        let Settings { builder, binary, recordings, .. } = self.settings;
        let local = [binary.clone()].into_iter().chain(builder.libraries_near(binary)).collect();
        let mut first_error = None;
        for binaries in [local, vec![self.kept_profiled_build().program().copy.clone()], Vec::new()] {
            if binaries.first().is_some_and(|program| !program.exists()) {
                continue;
            }
            match self.recorded_among(binaries) {
                Ok(found) if found.is_empty() => {}
                Ok(found) => {
                    let toolchain = Toolchain::of(found.iter().map(PathBuf::as_path))?;
                    self.make_profiles(recordings, &found, &toolchain)?;
                    return Ok(toolchain);
                }
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error
            .unwrap_or_else(|| Error::caused_by(OptimizeProblem::RecordedBuildNotFound { binary: binary.clone() })))
    }

    /// Those of the binaries that the given recordings have samples of. With none, it looks for the program itself.
    pub(super) fn recorded_among(&self, binaries: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
        let is_searching = binaries.is_empty();
        let product = Product::Bolt(Dialect::Traces);
        let report = profiles::convert_each(
            &self.settings.recordings,
            binaries,
            product,
            &self.folder.emptied("search")?,
            &self.log,
        )?;
        let sampled =
            report.written.into_iter().filter(|written| written.output.metadata().is_ok_and(|file| file.len() != 0));
        let ours =
            sampled.filter(|written| !is_searching || written.binary.file_name() == self.settings.binary.file_name());
        Ok(ours.map(|written| written.binary).collect())
    }
}
