//! The builds, and the checks of each.

use std::path::{Path, PathBuf};

use crate::base::{Error, Result};
use crate::binary::{BinaryOptions, Image};
use crate::convert::with_threads;
use crate::optimize::flags::{Flags, Marks, Stage};
use crate::optimize::folder::Folder;
use crate::optimize::layout::{self, Layout};
use crate::optimize::problems::OptimizeProblem;
use crate::optimize::settings::Settings;
use crate::optimize::snapshot::Snapshot;
use crate::optimize::toolchain::Toolchain;
use crate::optimize::workload::Workload;

use super::{Candidate, Optimizer};

impl Optimizer<'_> {
    pub(super) fn run_build(&self, stage: Stage, flags: Option<&Flags>) -> Result<()> {
        self.settings.builder.build(stage, flags, &self.settings.binary, self.folder, &self.log)
    }

    pub(super) fn build(&self, stage: Stage, flags: &Flags, files: &[PathBuf]) -> Result<Snapshot> {
        self.run_build(stage, Some(flags))?;
        Snapshot::take(stage, files, self.folder)
    }

    pub(super) fn build_plain(&self) -> Result<(Snapshot, Toolchain)> {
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

    pub(super) fn build_profiled(&self, files: &[PathBuf], toolchain: &Toolchain) -> Result<Snapshot> {
        self.observer.step("Building for profiling");
        self.build_to_look_at(Stage::Profiled, &Flags::profiled(toolchain, Marks::OURS), files)
    }

    /// Builds, and checks that the symbols and the debug information are there.
    pub(super) fn build_to_look_at(&self, stage: Stage, flags: &Flags, files: &[PathBuf]) -> Result<Snapshot> {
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

    pub(super) fn build_optimized(
        &self,
        files: &[PathBuf],
        toolchain: &Toolchain,
        layout: Option<&Layout>,
    ) -> Result<Candidate> {
        self.observer.step("Building with the profile");
        let mut flags = Flags::optimized(toolchain, self.marks(toolchain)?);
        if let Some(Layout::Bolt(_)) = layout {
            flags = flags.for_bolt();
        }
        let build = self.build(Stage::Optimized, &flags, files)?;
        Ok(Candidate { build, title: "with the profile".into(), flags, after_build: String::new() })
    }

    pub(super) fn check_effect(&self, with_profile: &Snapshot, without: &Snapshot) -> Result<()> {
        if with_profile.has_the_code_of(without)? {
            return Err(Error::caused_by(OptimizeProblem::ProfileIgnored { binary: self.settings.binary.clone() }));
        }
        Ok(())
    }

    /// How the build that the kept profile was made from marked its code.
    pub(super) fn marks(&self, toolchain: &Toolchain) -> Result<Marks> {
        let profile = self.folder.file(Folder::LLVM_PROFILE);
        if toolchain.has_llvm() {
            with_threads(1, || Ok(Marks::of(&crate::profile::read(&profile)?)))
        } else {
            Ok(Marks::OURS)
        }
    }

    pub(super) fn kept_profiled_build(&self) -> Snapshot {
        Snapshot::of(Stage::Profiled, std::slice::from_ref(&self.settings.binary), self.folder)
    }

    pub(super) fn lay_out(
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
}
