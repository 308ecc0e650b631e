//! Turns recipes into builds, and checks each.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Optimizer;
use crate::base::{Error, InFile, Result};
use crate::binary::{BinaryOptions, BuildParts};
use crate::fit::LEAST_FIT;
use crate::locate::Locator;
use crate::optimize::builder::{Builder, Order};
use crate::optimize::calls::Calls;
use crate::optimize::compilers::Toolchain;
use crate::optimize::copying::{copy_entry, emptied, remove_file_if_there};
use crate::optimize::folder::Folder;
use crate::optimize::method::{Guidance, Layout, Marks, Method};
use crate::optimize::problems::OptimizeProblem;
use crate::optimize::process::Limits;
use crate::optimize::products::{real_program, unversioned_name};
use crate::optimize::recipe::{Covered, Project, Recipe};
use crate::optimize::settings::Settings;
use crate::optimize::snapshot::Snapshot;
use crate::optimize::workload::Workload;

const MOST_OUTPUT_OF_A_BUILD: u64 = 256 << 20;
/// A build with our flags may take this many times as long as the plain one, and this much longer. LTO is slow.
const BUILD_PATIENCE: (u32, Duration) = (30, Duration::from_secs(900));

/// The plain build, and what it has shown.
pub(super) struct Baseline {
    pub plain: Snapshot,
    pub project: Project,
    pub toolchain: Toolchain,
    limits: Limits,
}

/// The staged folder of a build that is about to be made.
pub(super) struct Draft {
    place: PathBuf,
    /// This gets its profiles, and becomes a whole kept folder.
    pub kept: PathBuf,
}

/// A build, and how to make it again.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Candidate {
    /// What sets it apart, for people.
    pub title: String,
    pub recipe: Recipe,
    pub recipe_id: String,
    /// The folder that is published with it.
    pub kept: PathBuf,
    pub build: Snapshot,
}

impl Optimizer<'_> {
    /// A new folder among the staged ones, which are numbered in their order.
    pub(super) fn place_for(&self, what: &str) -> Result<PathBuf> {
        self.places.set(self.places.get() + 1);
        let words: Vec<_> =
            what.split(|it: char| !it.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        emptied(self.folder.staged(&format!("{:02}-{}", self.places.get(), words.join("-").to_lowercase())))
    }

    /// It starts with the profiles and the outline in the folder `from`, less those of other layouts than the method's.
    pub(super) fn draft(&self, method: &Method, from: Option<&Path>) -> Result<Draft> {
        let place = self.place_for(&method.title())?;
        let kept = emptied(place.join("kept"))?;
        let is_wanted = |name: &String| match name.as_str() {
            Folder::CLUSTERS | Folder::SYMBOL_ORDER => method.layout == Layout::Propeller,
            name => !name.ends_with(Folder::BOLT_SUFFIX) || method.layout == Layout::Bolt,
        };
        if let Some(from) = from {
            let names = Recipe::profiles_in(from).into_iter().filter(is_wanted).chain([Folder::OUTLINE.to_owned()]);
            names.into_iter().try_for_each(|name| copy_entry(&name, from, &kept))?;
        }
        Ok(Draft { place, kept })
    }

    /// Keeps samples from the compilers that they may harm, other than the main one.
    pub(super) fn spare_other_compilers(&self, draft: &Draft, toolchain: &Toolchain) -> Result<()> {
        for compiler in toolchain.compilers()[1..].iter().filter(|it| it.rules().harm_of_samples(it).is_some()) {
            remove_file_if_there(&draft.kept.join(compiler.sample_file().name)).in_file(&draft.kept)?;
        }
        Ok(())
    }

    fn order<'a>(&'a self, draft: &'a Draft, is_plain: bool, limits: Limits) -> Order<'a> {
        Order {
            kept: &draft.kept,
            is_plain,
            binary: &self.settings.binary,
            folder: self.folder,
            scratch: &self.scratch,
            limits,
        }
    }

    pub(super) fn build_plain(&self) -> Result<Baseline> {
        self.step("Building as it is")?;
        let Settings { builder, binary, output, longest_command, .. } = self.settings;
        let draft = self.draft(&Method::default(), None)?;
        Recipe::plain().write(&draft.kept, &self.folder.shown(""))?;
        // The file system's clock lags behind the system's, so the start is taken from a file.
        let start = draft.kept.join(Folder::RECIPE).metadata().and_then(|it| it.modified()).in_file(&draft.kept)?;
        let limits = Limits { time: *longest_command, output: MOST_OUTPUT_OF_A_BUILD };
        let finished = builder.build(self.order(&draft, true, limits), &self.runner)?;

        let mut products = builder.tree(binary).written_since(start, &real_program(binary));
        let is_not_the_output = |path: &PathBuf| path.canonicalize().ok() != output.canonicalize().ok();
        products.binaries.retain(is_not_the_output);
        products.others.retain(is_not_the_output);
        let mut transaction = self.transaction.borrow_mut();
        transaction.release_unchanged(output)?;
        transaction.protect(products.binaries.iter().chain(&products.others))?;
        let calls = Calls::read(&self.scratch.real)?;
        let plain = Snapshot::take(&products, &calls, &draft.place)?;

        let toolchain = match &calls.toolchain {
            Some(seen) => seen.clone(),
            None => Toolchain::of_binaries(&plain.linked(), &self.runner)?
                .ok_or_else(|| Error::caused_by(OptimizeProblem::UnknownCompiler { binary: binary.clone() }))?,
        };
        let files: Vec<_> =
            products.binaries.iter().map(|file| self.folder.shortened(file).display().to_string()).collect();
        self.observer.detail(&format!("{}, by {toolchain}", files.join(", ")));
        let project = self.project_of(&products.binaries, &calls)?;
        Ok(Baseline {
            plain,
            project,
            toolchain,
            limits: finished.limits_for_another(BUILD_PATIENCE.0, BUILD_PATIENCE.1),
        })
    }

    fn project_of(&self, binaries: &[PathBuf], calls: &Calls) -> Result<Project> {
        let here = std::env::current_dir().unwrap_or_default();
        let covered = |binary: &PathBuf| {
            let link = calls.link_of(binary)?;
            Ok(Covered {
                path: binary.strip_prefix(&here).unwrap_or(binary).to_owned(),
                name: link.map_or_else(|| unversioned_name(binary), |link| link.name.clone()),
                has_debug_info: BuildParts::of_file(link.map_or(binary, |link| &link.copy))?.has_debug_info,
            })
        };
        let kept_threshold = || Recipe::read(self.folder.root()).ok().flatten().map(|recipe| recipe.project.fail_below);
        Ok(Project {
            command: (!self.settings.builder.is_cargo()).then(|| self.settings.builder.describe()),
            binaries: binaries.iter().map(covered).collect::<Result<_>>()?,
            compilations: calls.compilations,
            fail_below: self.settings.fail_below.or_else(kept_threshold).unwrap_or(LEAST_FIT),
        })
    }

    /// The workload with the variables that cargo would give it. The plain build must be the latest.
    pub(super) fn as_cargo_runs_it(&self, workload: &Workload) -> Result<Workload> {
        let Builder::Cargo(target) = &self.settings.builder else { return Ok(workload.clone()) };
        Ok(Workload { environment: target.environment(&self.folder.work("cargo"), &self.runner)?, ..workload.clone() })
    }

    pub(super) fn recipe_for(&self, baseline: &Baseline, method: Method, draft: &Draft) -> Recipe {
        Recipe::new(&baseline.project, &baseline.toolchain, method, Recipe::profiles_in(&draft.kept))
    }

    pub(super) fn build(&self, baseline: &Baseline, method: Method, draft: Draft) -> Result<Candidate> {
        self.build_by(baseline, self.recipe_for(baseline, method, &draft), draft)
    }

    /// All builds but the plain one are made here.
    pub(super) fn build_by(&self, baseline: &Baseline, recipe: Recipe, draft: Draft) -> Result<Candidate> {
        let title = recipe.method.title();
        self.step(&format!("Building: {title}"))?;
        let recipe_id = recipe.write(&draft.kept, &self.folder.shown(""))?;
        let built =
            self.settings.builder.build(self.order(&draft, false, baseline.limits), &self.runner).and_then(|_| {
                let calls = Calls::read(&self.scratch.real)?;
                Ok((Snapshot::take(&baseline.plain.products(), &calls, &draft.place)?, calls))
            });
        // The workload may run other programs of this build, such as a client. Those must be the same for all candidates.
        let restored = baseline.plain.put_back_others();
        let (build, calls) = built?;
        restored?;
        self.tell_of_flags_left_out(&calls);
        if calls.compilations == 0 && !calls.left_out.is_empty() {
            return Err(Error::caused_by(OptimizeProblem::ProfileRejected));
        }
        let has_line_tables = |binary: &PathBuf| {
            Locator::default().open(binary, &BinaryOptions::default()).is_ok_and(|it| it.has_dwarf())
        };
        if !build.linked().iter().any(has_line_tables) {
            return Err(Error::caused_by(OptimizeProblem::FlagsDidNotArrive { binary: self.settings.binary.clone() }));
        }
        Ok(Candidate { title, recipe, recipe_id, kept: draft.kept, build })
    }

    fn tell_of_flags_left_out(&self, calls: &Calls) {
        let mut told = self.flags_left_out.borrow_mut();
        for (flag, files) in &calls.left_out {
            if !told.contains(flag) {
                told.push(flag.clone());
                let (flag, file, others) = (flag.clone(), files[0].clone(), files.len() - 1);
                self.observer.warn_of(OptimizeProblem::FlagLeftOut { flag, file, others }.into());
            }
        }
    }

    /// The user's build with the marks that a profile takes.
    pub(super) fn build_marked(&self, baseline: &Baseline, marks: Marks) -> Result<Candidate> {
        let method = Method { guidance: Guidance::Marked, marks, ..Method::default() };
        let marked = self.build(baseline, method, self.draft(&method, None)?)?;
        marked.build.forget_others();
        let main = baseline.toolchain.main();
        if let Some(why) = main.rules().lack_for_samples_with_lto(main).filter(|_| baseline.project.compilations != 0) {
            self.observer.warn_of(OptimizeProblem::GainsLess { why }.into());
        }
        Ok(marked)
    }

    pub(super) fn check_effect(&self, with_profile: &Candidate, without: &Snapshot) -> Result<()> {
        if with_profile.build.has_the_code_of(without)? {
            let (binary, saw_flags_arrive) =
                (self.settings.binary.clone(), with_profile.recipe.project.compilations != 0);
            return Err(Error::caused_by(OptimizeProblem::ProfileIgnored { binary, saw_flags_arrive }));
        }
        Ok(())
    }
}

/// The size of a file, or 0.
pub(super) fn size_of_file(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |metadata| metadata.len())
}
