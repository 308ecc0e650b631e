//! The steps of an optimization, and their order.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::flags::{Flags, Marks, Stage};
use super::folder::Folder;
use super::layout::{self, Layout};
use super::log::Log;
use super::opening::OpeningWatch;
use super::problems::OptimizeProblem;
use super::recorder::Recorder;
use super::settings::{Observer, Settings};
use super::shell::quoted;
use super::snapshot::Snapshot;
use super::timing::{self, Comparison, Verdict};
use super::toolchain::{Rustc, Toolchain};
use super::workload::{Run, Workload};
use super::{injection, profiles, upkeep};
use crate::account::{Balance, Loss};
use crate::base::{Error, Result, percent};
use crate::binary::{BinaryOptions, Image};
use crate::convert::{Product, with_threads};
use crate::files::{copy_program, write_output};
use crate::fit::LEAST_FIT;
use crate::post_link::bolt::Dialect;

/// From this share of the program's work in code without debug information, in percent, the user is warned.
const MOST_PERCENT_UNREACHED: f64 = 20.0;
/// From this share on, the flags have not arrived at all.
const PERCENT_OF_NO_ARRIVAL: f64 = 95.0;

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

    /// Makes the profiles by recording the workload, and gives the profiled build.
    fn profile_from(&self, workload: &Workload, files: &[PathBuf], toolchain: &Toolchain) -> Result<Snapshot> {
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
    fn fit_to_current_source(&self, files: &[PathBuf], toolchain: &Toolchain) -> Result<Snapshot> {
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

    fn check_effect(&self, with_profile: &Snapshot, without: &Snapshot) -> Result<()> {
        if with_profile.has_the_code_of(without)? {
            return Err(Error::caused_by(OptimizeProblem::ProfileIgnored { binary: self.settings.binary.clone() }));
        }
        Ok(())
    }

    fn kept_profiled_build(&self) -> Snapshot {
        Snapshot::of(Stage::Profiled, std::slice::from_ref(&self.settings.binary), self.folder)
    }

    /// These lie with the build's copies, so that a new build starts without any.
    fn counters_of(&self, stage: Stage) -> PathBuf {
        self.folder.work(&stage.to_string()).join(".counters")
    }

    fn run_build(&self, stage: Stage, flags: Option<&Flags>) -> Result<()> {
        self.settings.builder.build(stage, flags, &self.settings.binary, self.folder, &self.log)
    }

    fn build(&self, stage: Stage, flags: &Flags, files: &[PathBuf]) -> Result<Snapshot> {
        self.run_build(stage, Some(flags))?;
        Snapshot::take(stage, files, self.folder)
    }

    fn build_plain(&self) -> Result<(Snapshot, Toolchain)> {
        self.observer.step("Building as it is");
        let Settings { builder, binary, .. } = self.settings;
        let modified = |path: &Path| path.metadata().and_then(|metadata| metadata.modified()).ok();
        self.log.note("The plain build starts.");
        let start = modified(&self.folder.file(Folder::LOG));
        self.run_build(Stage::Plain, None)?;
        let libraries = builder.libraries_near(binary).into_iter().filter(|library| modified(library) >= start);
        let plain =
            Snapshot::take(Stage::Plain, &Vec::from_iter([binary.clone()].into_iter().chain(libraries)), self.folder)?;

        let toolchain = Toolchain::of(plain.copies())?;
        if toolchain.describe().is_empty() {
            return Err(Error::caused_by(OptimizeProblem::UnknownCompiler { binary: binary.clone() }));
        }
        let files: Vec<_> = plain.files.iter().map(|file| file.built.display().to_string()).collect();
        self.observer.detail(&format!("{}, by {}", files.join(", "), toolchain.describe()));
        Ok((plain, toolchain))
    }

    /// Checks the workload before any more is built, and says how long it takes.
    fn try_workload(&self, workload: &Workload, plain: &Snapshot) -> Result<Duration> {
        self.observer.step("Trying the workload");
        let watch = OpeningWatch::on(&plain.built());
        let run = workload.run(plain, self.folder, &self.log)?;
        if watch.is_some_and(|watch| !watch.saw_any()) {
            return Err(Error::caused_by(OptimizeProblem::NeverRan { binary: self.settings.binary.clone() }));
        }
        self.observer.detail(&format!("it takes {:.2} s", run.elapsed.as_secs_f64()));
        Ok(run.elapsed)
    }

    fn build_profiled(&self, files: &[PathBuf], toolchain: &Toolchain) -> Result<Snapshot> {
        self.observer.step("Building for profiling");
        self.build_to_look_at(Stage::Profiled, &Flags::profiled(toolchain, Marks::OURS), files)
    }

    /// Builds, and checks that the symbols and the debug information are there.
    fn build_to_look_at(&self, stage: Stage, flags: &Flags, files: &[PathBuf]) -> Result<Snapshot> {
        let build = self.build(stage, flags, files)?;
        let images =
            build.copies().map(|copy| Image::open(copy, &BinaryOptions::default())).collect::<Result<Vec<_>>>()?;
        let binary = self.settings.binary.clone();
        if !images.iter().any(|image| image.code.has_symbols()) {
            return Err(Error::caused_by(OptimizeProblem::Stripped { binary }));
        }
        if !images.iter().any(Image::has_dwarf) {
            return Err(Error::caused_by(OptimizeProblem::FlagsDidNotArrive { binary }));
        }
        Ok(build)
    }

    /// Gives the folder of the build's counters.
    fn record(&self, workload: &Workload, build: &Snapshot) -> Result<PathBuf> {
        let recorder = Recorder::find();
        self.observer.step(&format!("Recording the {} build {}", build.stage, recorder.describe()));
        let counters = self.counters_of(build.stage);
        recorder.record(workload, build, &counters, self.settings, &self.log, self.observer)?;
        Ok(counters)
    }

    fn make_profiles(&self, inputs: &[PathBuf], binaries: &[PathBuf], toolchain: &Toolchain) -> Result<()> {
        self.observer.step("Making the profile");
        let balance = profiles::make(inputs, binaries, toolchain, self.folder, &self.log)?;
        self.check_reach(balance)?;
        upkeep::keep_outline(binaries, self.folder)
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
        let kept = balance.percent(balance.kept());
        let largest =
            balance.losses().first().map(|&loss| format!("; {:.1}% is {loss}", balance.percent(balance.lost(loss))));
        self.observer.detail(&format!("it has {kept:.1}% of the recorded work{}", largest.unwrap_or_default()));
        Ok(())
    }

    /// The recorded build is the one that is here now, the kept profiled one, or else wherever it is found.
    fn profile_from_given_recordings(&self) -> Result<Toolchain> {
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
    fn recorded_among(&self, binaries: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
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

    /// How the build that the kept profile was made from marked its code.
    fn marks(&self, toolchain: &Toolchain) -> Result<Marks> {
        let profile = self.folder.file(Folder::LLVM_PROFILE);
        if toolchain.has_llvm() {
            with_threads(1, || Ok(Marks::of(&crate::profile::read(&profile)?)))
        } else {
            Ok(Marks::OURS)
        }
    }

    fn build_optimized(&self, files: &[PathBuf], toolchain: &Toolchain, layout: Option<&Layout>) -> Result<Candidate> {
        self.observer.step("Building with the profile");
        let mut flags = Flags::optimized(toolchain, self.marks(toolchain)?);
        if let Some(Layout::Bolt(_)) = layout {
            flags = flags.for_bolt();
        }
        let build = self.build(Stage::Optimized, &flags, files)?;
        Ok(Candidate { build, title: "with the profile".into(), flags, after_build: String::new() })
    }

    fn lay_out(
        &self,
        layout: &Layout,
        optimized: &Candidate,
        workload: &Workload,
        toolchain: &Toolchain,
    ) -> Result<Candidate> {
        let files = optimized.build.built();
        let mut flags = optimized.flags.clone();
        let mut after_build = String::new();
        let build = match layout {
            Layout::Bolt(bolt) => {
                let counters = self.record(workload, &optimized.build)?;
                self.observer.step("Laying it out with BOLT");
                after_build = layout::rewrite_with_bolt(bolt, &optimized.build, &counters, self.folder, &self.log)?;
                Snapshot::take(Stage::LaidOut, &files, self.folder)?
            }
            Layout::Propeller => {
                self.observer.step("Building with the profile and a block map");
                let mapped = self.build(Stage::Mapped, &flags.clone().with_block_map(toolchain), &files)?;
                let counters = self.record(workload, &mapped)?;
                self.observer.step("Building with Propeller's layout");
                layout::write_propeller_files(&mapped, &counters, self.folder, &self.log)?;
                flags = flags.with_layout(toolchain);
                self.build(Stage::LaidOut, &flags, &files)?
            }
        };
        workload.run(&build, self.folder, &self.log)?;
        Ok(Candidate { build, title: format!("with the profile and {}", layout.name()), flags, after_build })
    }

    /// Gives each build's runs. The order within a turn rotates, so that no build always follows the same one.
    fn time(&self, workload: &Workload, builds: &[&Snapshot], turns: usize) -> Result<Vec<Vec<Run>>> {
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

    fn time_and_finish(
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

    fn finish_untimed(&self, best: &Candidate, toolchain: &Toolchain, profiled: Option<PathBuf>) -> Result<Outcome> {
        let outcome = self.leave_for_pipeline(best, toolchain, profiled)?;
        self.write(best)?;
        Ok(outcome)
    }

    fn leave_for_pipeline(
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
    fn write(&self, best: &Candidate) -> Result<()> {
        best.build.put_back()?;
        copy_program(&best.build.program().copy, &self.settings.output)
    }
}
