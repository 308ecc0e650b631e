//! Builds by the kept recipe, and says how well its profile fits today's source.

use std::path::{Path, PathBuf};

use super::Optimizer;
use super::building::{Baseline, Candidate};
use super::outcome::Outcome;
use crate::base::{Error, Result};
use crate::fit::{Fit, LEAST_FIT};
use crate::locate::own_libraries;
use crate::optimize::copying::copy_as_it_is;
use crate::optimize::folder::Folder;
use crate::optimize::layout::bolt::InstalledBolt;
use crate::optimize::method::{Guidance, Layout, Method};
use crate::optimize::problems::OptimizeProblem;
use crate::optimize::process::on_path;
use crate::optimize::products::unversioned_name;
use crate::optimize::recipe::{Recipe, method_of_old_folder};
use crate::optimize::settings::LayoutChoice;
use crate::optimize::upkeep::{self, Carried, LEAST_GAIN};

/// What a kept folder says of its build. One from before there were recipes has only a method.
struct Kept {
    method: Method,
    recipe: Option<Recipe>,
}

/// How well a kept folder fits a build.
pub(crate) struct Gate {
    /// The sample profile, by which functions are weighed.
    pub profile: PathBuf,
    pub fit: Fit,
    /// The percentage that the recipe wants to fit.
    pub least: f64,
    pub is_of_counts: bool,
}

impl Kept {
    fn of(folder: &Folder) -> Result<Self> {
        let recipe = Recipe::read(folder.root())?;
        let method = match &recipe {
            Some(recipe) => recipe.method,
            None => method_of_old_folder(folder)?.ok_or_else(|| Error::caused_by(OptimizeProblem::NothingRecorded))?,
        };
        if let Some(missing) = recipe.iter().flat_map(|recipe| &recipe.files).find(|file| !folder.file(file).exists()) {
            return Err(Error::in_file(
                &folder.shown(missing),
                "it is missing; commit the whole folder, or optimize again",
            ));
        }
        Ok(Self { method, recipe })
    }
}

impl Gate {
    /// `binaries` have debug information. For instrumented counts, they must have been built by the recipe.
    pub fn of(folder: &Folder, binaries: &[PathBuf]) -> Result<Self> {
        let Kept { method, recipe } = Kept::of(folder)?;
        let libraries = binaries.iter().flat_map(|binary| own_libraries(binary));
        let binaries: Vec<_> = binaries.iter().cloned().chain(libraries.filter(|it| !is_among(it, binaries))).collect();
        let (profile, fit) = upkeep::fit_of(&folder.shown(""), method.guidance, &binaries)?;
        let least = recipe.map_or(LEAST_FIT, |recipe| recipe.project.fail_below);
        Ok(Self { profile, fit, least, is_of_counts: method.guidance == Guidance::Counts })
    }
}

/// A library that is given stands for any other version of it.
fn is_among(library: &Path, binaries: &[PathBuf]) -> bool {
    binaries.iter().any(|binary| unversioned_name(binary) == unversioned_name(library))
}

impl Optimizer<'_> {
    /// Builds today's source by the kept recipe, and changes nothing.
    pub fn check(&self) -> Result<Gate> {
        let kept = Kept::of(self.folder)?;
        let baseline = self.build_plain()?;
        let built = self.build_as_kept(&baseline, &kept, kept.method, self.folder.root())?;
        Gate::of(self.folder, &built.build.readable()?)
    }

    pub(super) fn follow_kept_recipe(&self) -> Result<Outcome> {
        let kept = Kept::of(self.folder)?;
        let baseline = self.build_plain()?;
        let test_limits = self.test_plain(&baseline.plain)?;
        let method = kept.method.laid_out(self.layout_without_a_workload(&kept));
        let mut best = self.build_as_kept(&baseline, &kept, method, self.folder.root())?;

        let as_it_is = upkeep::fit_of(&best.kept, method.guidance, &best.build.readable()?)?.1.percent();
        let mut carried = Carried { as_they_were: as_it_is, remapped: None, under_new_names: 0.0 };
        let remapped = self.place_for("remapped")?;
        if method.guidance == Guidance::Samples && as_it_is <= 100.0 - LEAST_GAIN {
            let (sources, files) = ([best.kept.clone()], baseline.toolchain.sample_files());
            carried = upkeep::carry(&sources, &files, &best.build.readable()?, &remapped)?;
        }
        self.require_fit(&carried, &baseline)?;
        // Nothing is timed here, so a likeness of code is trusted only if the user asks for that.
        if !self.settings.updates_kept && carried.percent() - carried.under_new_names < baseline.project.fail_below {
            return Err(Error::caused_by(OptimizeProblem::StaleByNames { percent: carried.under_new_names }));
        }
        if carried.remapped.is_some() {
            best.build.forget_others();
            let method = self.without_a_stale_layout(method);
            for name in Recipe::profiles_in(&best.kept).iter().filter(|name| !remapped.join(name).exists()) {
                copy_as_it_is(&best.kept.join(name), &remapped.join(name))?;
            }
            best = self.build_as_kept(&baseline, &kept, method, &remapped)?;
        }
        self.check_effect(&best, &baseline.plain)?;
        self.finish(&baseline.plain, vec![best], None, test_limits, self.settings.updates_kept)
    }

    /// Says how much of an earlier profile fits, and fails if that is too little.
    pub(super) fn require_fit(&self, carried: &Carried, baseline: &Baseline) -> Result<()> {
        let remapping = carried.remapped.map(|share| format!(", and {share:.1}% now that it is remapped"));
        self.observer.detail(&format!(
            "{:.1}% of the profile fits{}",
            carried.as_they_were,
            remapping.unwrap_or_default()
        ));
        let (percent, least) = (carried.percent(), baseline.project.fail_below);
        if percent < least { Err(Error::caused_by(OptimizeProblem::Stale { percent, least })) } else { Ok(()) }
    }

    /// Propeller's layout goes by the numbers of blocks, which another profile changes.
    fn without_a_stale_layout(&self, method: Method) -> Method {
        if method.layout != Layout::Propeller {
            return method;
        }
        self.observer.warn_of(OptimizeProblem::LayoutLeftOut { why: "Propeller's was made for other code" }.into());
        method.laid_out(Layout::None)
    }

    /// A folder from before there were recipes may have a layout by BOLT that nobody has asked for.
    fn layout_without_a_workload(&self, kept: &Kept) -> Layout {
        let files = Recipe::profiles_in(self.folder.root());
        let has_files_for_bolt = files.iter().any(|name| name.ends_with(Folder::BOLT_SUFFIX));
        let has_files_for_propeller = files.iter().any(|name| name == Folder::CLUSTERS);
        match self.settings.field.layout {
            LayoutChoice::None => Layout::None,
            LayoutChoice::Bolt if has_files_for_bolt => Layout::Bolt,
            LayoutChoice::Propeller if has_files_for_propeller => Layout::Propeller,
            LayoutChoice::Bolt | LayoutChoice::Propeller => {
                self.observer.warn_of(OptimizeProblem::LayoutLeftOut { why: "making one takes a workload" }.into());
                Layout::None
            }
            LayoutChoice::Safe => {
                if kept.recipe.is_none() && has_files_for_bolt {
                    self.observer.warn_of(OptimizeProblem::OldBoltLayoutLeftOut.into());
                }
                kept.method.layout
            }
        }
    }

    /// The recipe's flags are taken as they stand, unless the method or the compilers have changed.
    fn build_as_kept(&self, baseline: &Baseline, kept: &Kept, method: Method, profiles: &Path) -> Result<Candidate> {
        let main = baseline.toolchain.main();
        let was_main = kept.recipe.as_ref().map(|recipe| recipe.compilers[0].family);
        let has_its_profile = profiles.join(main.sample_file().name).exists();
        if !has_its_profile || (method.guidance == Guidance::Counts && was_main != Some(main.family)) {
            return Err(Error::caused_by(OptimizeProblem::NoProfileFor { compiler: main.to_string() }));
        }
        let draft = self.draft(&method, Some(profiles))?;
        // Before there were recipes, BOLT's profiles were named after the finished files.
        for covered in baseline.project.binaries.iter().filter(|_| kept.recipe.is_none()) {
            let names = [covered.path.file_name().unwrap_or_default().to_string_lossy(), covered.name.as_str().into()];
            let [old, new] = names.map(|name| draft.kept.join(format!("{name}{}", Folder::BOLT_SUFFIX)));
            let _ = std::fs::rename(old, new);
        }
        let mut recipe = self.recipe_for(baseline, method, &draft);
        let same = kept.recipe.as_ref().filter(|recipe| recipe.method == method && recipe.is_for(&baseline.toolchain));
        if let Some(same) = same {
            recipe.compilers = same.compilers.clone();
        }
        if method.layout == Layout::Bolt {
            let installed = same.and_then(|same| same.bolt.clone()).filter(|bolt| on_path(&bolt.program).is_some());
            recipe =
                recipe.with_bolt(installed.map_or_else(|| InstalledBolt::find(&self.runner).map(|it| it.tools), Ok)?);
        }
        self.build_by(baseline, recipe, draft)
    }
}
