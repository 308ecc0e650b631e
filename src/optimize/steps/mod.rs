//! The steps of an optimization, and their order.

mod building;
mod finishing;
mod profiling;

use std::path::PathBuf;

use super::flags::{Flags, Stage};
use super::folder::Folder;
use super::injection;
use super::layout::Layout;
use super::log::Log;
use super::problems::OptimizeProblem;
use super::settings::{Observer, Settings};
use super::snapshot::Snapshot;
use super::timing::{Comparison, Verdict};
use super::toolchain::{Rustc, Toolchain};
use super::workload::Workload;
use crate::base::{Error, Result};

pub(crate) struct Optimizer<'a> {
    settings: &'a Settings,
    folder: &'a Folder,
    observer: &'a dyn Observer,
    log: Log,
}

/// A build with a profile, and how to make it again.
struct Candidate {
    build: Snapshot,
    /// What sets it apart, for people.
    title: String,
    flags: Flags,
    /// The lines of a script that follow the build.
    after_build: String,
}

pub(crate) struct Outcome {
    /// Each new build's title, and how it compares with the plain one. There are none without a workload.
    pub comparisons: Vec<(String, Comparison)>,
    pub turns: usize,
    /// The title of the best build. It was written to the output, unless the verdict is against it.
    pub best: String,
    pub best_program: PathBuf,
    pub verdict: Option<Verdict>,
    /// The libraries that were optimized in place.
    pub libraries: Vec<PathBuf>,
    /// The sample profile, and the binary that it was made from, if that is kept.
    pub profile: PathBuf,
    pub profiled: Option<PathBuf>,
}

impl Outcome {
    pub fn was_written(&self) -> bool {
        !matches!(self.verdict, Some(Verdict::Unclear | Verdict::Slower))
    }
}

impl<'a> Optimizer<'a> {
    pub fn new(settings: &'a Settings, observer: &'a dyn Observer) -> Result<Self> {
        let folder = &settings.folder;
        folder.create()?;
        injection::write_tools(folder)?;
        Ok(Self { settings, folder, observer, log: Log::create(folder)? })
    }

    /// The whole way from the source to the output.
    pub fn optimize(&self) -> Result<Outcome> {
        let workload = self.settings.workload.as_ref();
        // Recordings from production may be of the very files that the first build replaces.
        if !self.settings.recordings.is_empty() {
            self.profile_from_given_recordings()?;
        } else if workload.is_none() && !self.folder.has_profile() {
            return Err(Error::caused_by(OptimizeProblem::NothingRecorded));
        }
        let (plain, toolchain) = self.build_plain()?;
        let layout = Layout::choose(self.settings.layout, &toolchain)?.filter(|_| workload.is_some());
        let one_run = workload.map(|workload| self.try_workload(workload, &plain)).transpose()?;

        let (unoptimized, profiled) = match workload.filter(|_| self.settings.recordings.is_empty()) {
            Some(workload) => {
                let build = self.profile_from(workload, &plain.built(), &toolchain)?;
                let program = build.program().copy.clone();
                (build, Some(program))
            }
            None => (self.fit_to_current_source(&plain.built(), &toolchain)?, None),
        };
        let optimized = self.build_optimized(&plain.built(), &toolchain, layout.as_ref())?;
        self.check_effect(&optimized.build, &unoptimized)?;
        let mut candidates = vec![optimized];
        let (Some(workload), Some(one_run)) = (workload, one_run) else {
            return self.finish_untimed(&candidates[0], &toolchain, profiled);
        };
        workload.run(&candidates[0].build, self.folder, &self.log)?;
        if let Some(layout) = &layout {
            match self.lay_out(layout, &candidates[0], workload, &toolchain) {
                Ok(laid_out) => candidates.push(laid_out),
                Err(error) => self.observer.warn_of(OptimizeProblem::LayoutFailed(error).into()),
            }
        }
        self.time_and_finish(workload, &plain, &candidates, one_run, &toolchain, profiled)
    }

    /// Builds for profiling and nothing else, for those who deploy that build. Gives its path.
    pub fn only_build(&self) -> Result<PathBuf> {
        let toolchain = Toolchain { rustc: Some(Rustc::find()), ..Toolchain::default() };
        Ok(self.build_profiled(std::slice::from_ref(&self.settings.binary), &toolchain)?.program().copy.clone())
    }

    /// Adds to the recordings of the profiled build, which is made first if there is none.
    pub fn only_record(&self, workload: &Workload) -> Result<()> {
        if !self.kept_profiled_build().program().copy.exists() {
            self.only_build()?;
        }
        self.record(workload, &self.kept_profiled_build()).map(drop)
    }

    /// Builds with the given recordings and those that are kept or, if there are none, with the kept profile.
    pub fn only_use(&self) -> Result<Outcome> {
        let kept = self.kept_profiled_build();
        let counters = self.counters_of(Stage::Profiled);
        let has_counters = counters.read_dir().is_ok_and(|mut runs| runs.next().is_some());
        let toolchain = if !self.settings.recordings.is_empty() {
            self.profile_from_given_recordings()?
        } else if has_counters {
            let toolchain = Toolchain::of(kept.copies())?;
            self.make_profiles(&[counters], &[kept.program().copy.clone()], &toolchain)?;
            toolchain
        } else if self.folder.file(Folder::LLVM_PROFILE).exists() {
            let gcc = self.folder.file(Folder::GCC_PROFILE).exists().then_some(u32::MAX);
            Toolchain { rustc: Some(Rustc::find()), gcc, ..Toolchain::default() }
        } else {
            return Err(Error::caused_by(OptimizeProblem::NothingRecorded));
        };
        let current = self.fit_to_current_source(&kept.built(), &toolchain)?;
        let optimized = self.build_optimized(&kept.built(), &toolchain, None)?;
        self.check_effect(&optimized.build, &current)?;
        self.finish_untimed(&optimized, &toolchain, Some(current.program().copy.clone()))
    }
}
