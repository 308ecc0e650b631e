//! Timing the builds, and leaving the best one with what a release pipeline needs.

use std::path::PathBuf;
use std::time::Duration;

use crate::base::Result;
use crate::files::{copy_program, write_output};
use crate::optimize::folder::Folder;
use crate::optimize::injection;
use crate::optimize::problems::OptimizeProblem;
use crate::optimize::shell::quoted;
use crate::optimize::snapshot::Snapshot;
use crate::optimize::timing::{self, Comparison, Verdict};
use crate::optimize::toolchain::Toolchain;
use crate::optimize::workload::{Run, Workload};

use super::{Candidate, Optimizer, Outcome};

impl Optimizer<'_> {
    /// Gives each build's runs. The order within a turn rotates, so that no build always follows the same one.
    pub(super) fn time(&self, workload: &Workload, builds: &[&Snapshot], turns: usize) -> Result<Vec<Vec<Run>>> {
        self.observer.step(&format!("Timing the builds in {turns} turns"));
        let mut runs: Vec<Vec<Run>> = builds.iter().map(|_| Vec::new()).collect();
        for turn in 0..turns {
            for index in (0..builds.len()).map(|place| (turn + place) % builds.len()) {
                builds[index].put_back()?;
                runs[index].push(workload.run(builds[index], self.folder, &self.log)?);
            }
        }
        let usual_output = runs[0][0].output;
        if runs[0].iter().all(|run| run.output == usual_output) {
            for (build, _) in
                builds.iter().zip(&runs).filter(|(_, runs)| runs.iter().any(|run| run.output != usual_output))
            {
                self.observer.warn_of(OptimizeProblem::OutputDiffers { stage: build.stage }.into());
            }
        }
        Ok(runs)
    }

    pub(super) fn time_and_finish(
        &self,
        workload: &Workload,
        plain: &Snapshot,
        candidates: &[Candidate],
        one_run: Duration,
        toolchain: &Toolchain,
        profiled: Option<PathBuf>,
    ) -> Result<Outcome> {
        let builds: Vec<_> = [plain].into_iter().chain(candidates.iter().map(|candidate| &candidate.build)).collect();
        let turns = self.settings.timed_runs.unwrap_or_else(|| timing::usual_turns(one_run, builds.len()));
        let runs = self.time(workload, &builds, turns)?;
        let comparisons: Vec<_> = runs[1..].iter().map(|new| Comparison::of(&runs[0], new)).collect();

        // A layout helps far more often than it harms, so noise alone does not rule it out.
        let last = candidates.len() - 1;
        let layout_harms = last > 0 && Comparison::of(&runs[1], &runs[2]).verdict() == Verdict::Slower;
        let is_good = |index: usize| matches!(comparisons[index].verdict(), Verdict::Faster | Verdict::LessBusy);
        let best = if layout_harms || (is_good(0) && !is_good(last)) { 0 } else { last };
        let outcome = Outcome {
            comparisons: candidates
                .iter()
                .map(|candidate| candidate.title.clone())
                .zip(comparisons.iter().copied())
                .collect(),
            turns,
            verdict: Some(comparisons[best].verdict()),
            ..self.leave_for_pipeline(&candidates[best], toolchain, profiled)?
        };
        if outcome.was_written() {
            self.write(&candidates[best])?
        } else {
            plain.put_back()?
        }
        Ok(outcome)
    }

    pub(super) fn finish_untimed(
        &self,
        best: &Candidate,
        toolchain: &Toolchain,
        profiled: Option<PathBuf>,
    ) -> Result<Outcome> {
        let outcome = self.leave_for_pipeline(best, toolchain, profiled)?;
        self.write(best)?;
        Ok(outcome)
    }

    pub(super) fn leave_for_pipeline(
        &self,
        best: &Candidate,
        toolchain: &Toolchain,
        profiled: Option<PathBuf>,
    ) -> Result<Outcome> {
        injection::write_script(
            &self.folder.file(Folder::REBUILD),
            &(injection::script(&best.flags, "") + &best.after_build),
        )?;
        let flags = injection::listing(&best.flags, toolchain, self.folder);
        let then = best.after_build.replace("\"$here\"", &quoted(self.folder.root()));
        write_output(&self.folder.file(Folder::FLAGS), (flags + &then).as_bytes())?;
        Ok(Outcome {
            comparisons: Vec::new(),
            turns: 0,
            best: best.title.clone(),
            best_program: best.build.program().copy.clone(),
            verdict: None,
            libraries: best.build.built().split_off(1),
            profile: self.folder.file(if toolchain.has_llvm() { Folder::LLVM_PROFILE } else { Folder::GCC_PROFILE }),
            profiled,
        })
    }

    /// The program finds its libraries where they were built, so the build is left in place too.
    pub(super) fn write(&self, best: &Candidate) -> Result<()> {
        best.build.put_back()?;
        copy_program(&best.build.program().copy, &self.settings.output)
    }
}
