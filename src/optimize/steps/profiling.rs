//! Profiles from the workload: by recording it, or by running an instrumented build.

use std::path::{Path, PathBuf};

use super::Optimizer;
use super::building::{Baseline, Candidate};
use super::running::Bench;
use crate::account::{Balance, Loss};
use crate::base::{Error, Result, percent};
use crate::optimize::compilers::{CountsTool, RAW_COUNTS};
use crate::optimize::copying::{emptied, files_under};
use crate::optimize::method::Method;
use crate::optimize::problems::OptimizeProblem;
use crate::optimize::sampler::{Sampler, Session};
use crate::optimize::upkeep;

/// From this share of the program's work in code without debug information, in percent, the user is warned.
const MOST_PERCENT_UNREACHED: f64 = 20.0;
/// From this share on, the flags have not arrived at all.
const PERCENT_OF_NO_ARRIVAL: f64 = 95.0;

impl Optimizer<'_> {
    pub(super) fn record_session(&self, session: &Session) -> Result<()> {
        let recorder = self.recorder.get_or_init(|| Sampler::find(&self.runner));
        self.step(&format!("Recording that build {}", recorder.describe()))?;
        recorder.record(session, self.settings, &self.runner, self.observer)
    }

    /// Gives the folder of the build's counters.
    pub(super) fn record(&self, bench: &Bench, candidate: &Candidate) -> Result<PathBuf> {
        let counters = self.place_for("counters")?;
        let method = &candidate.recipe.method;
        self.record_session(&Session {
            workload: &bench.workload,
            build: &candidate.build,
            wants_call_stacks: method.wants_call_stacks(),
            counters: &counters,
            limits: bench.limits_while_profiling(),
        })?;
        Ok(counters)
    }

    /// Records a build. Gives a folder with its sample profiles and its outline.
    pub(super) fn sample(&self, baseline: &Baseline, bench: &Bench, candidate: &Candidate) -> Result<PathBuf> {
        let counters = self.record(bench, candidate)?;
        let (profiles, binaries) = (self.place_for("profile")?, candidate.build.readable()?);
        let balance =
            self.converter().make_profiles(&[counters], &binaries, &baseline.toolchain.sample_files(), &profiles)?;
        self.check_reach(balance)?;
        upkeep::keep_outline(&binaries, &[], &profiles)?;
        Ok(profiles)
    }

    /// Code that was compiled with the flags has debug information.
    fn check_reach(&self, balance: Balance) -> Result<()> {
        let unreached: u64 =
            [Loss::NoDebugInfo, Loss::LineTablesOnly, Loss::Stripped].map(|loss| balance.lost(loss)).iter().sum();
        let share = percent(unreached, unreached + balance.kept());
        if share >= PERCENT_OF_NO_ARRIVAL || balance.kept() == 0 {
            return Err(Error::caused_by(OptimizeProblem::FlagsDidNotArrive { binary: self.settings.binary.clone() }));
        }
        if share >= MOST_PERCENT_UNREACHED {
            self.observer.warn_of(OptimizeProblem::FlagsMissedSome { percent: share }.into());
        }
        self.tell_of(balance);
        Ok(())
    }

    pub(super) fn tell_of(&self, balance: Balance) {
        let kept = balance.percent(balance.kept());
        let largest =
            balance.losses().first().map(|&loss| format!("; {:.1}% is {loss}", balance.percent(balance.lost(loss))));
        self.observer
            .detail(&format!("the profile has {kept:.1}% of the recorded work{}", largest.unwrap_or_default()));
    }

    /// Builds by an instrumenting method from the profiles in `from`, and runs the workload. Gives a folder with those
    /// profiles and the new counts.
    pub(super) fn train(
        &self,
        baseline: &Baseline,
        bench: &Bench,
        method: Method,
        from: &Path,
        tool: &dyn CountsTool,
    ) -> Result<PathBuf> {
        let draft = self.draft(&method, Some(from))?;
        self.spare_other_compilers(&draft, &baseline.toolchain)?;
        let instrumented = self.build(baseline, method, draft)?;
        instrumented.build.forget_others();
        self.step("Running the workload on that build")?;
        // The build may have run instrumented tools of its own.
        let raw = emptied(self.scratch.real.join(RAW_COUNTS))?;
        instrumented.build.put_back_binaries()?;
        self.run_in_place(&bench.workload, bench.limits_while_profiling(), false)?;
        if !files_under(&raw).iter().any(|file| file.metadata().is_ok_and(|metadata| metadata.len() != 0)) {
            return Err(Error::caused_by(OptimizeProblem::NoCountsWritten));
        }
        tool.add_counts(&raw, &instrumented.kept, &self.runner)?;
        Ok(instrumented.kept)
    }
}
