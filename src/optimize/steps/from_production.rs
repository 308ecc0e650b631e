//! Builds with what production has given: recordings, counters or finished profiles, of this source or of older source.

use std::path::{Path, PathBuf};

use profgen_profile::Format;

use super::Optimizer;
use super::building::{Baseline, Candidate};
use super::contest::FirstProfile;
use super::outcome::Outcome;
use crate::account::Balance;
use crate::base::{Diagnostics, Error, Result};
use crate::convert::on_workers;
use crate::files::write_output;
use crate::fit::{Fit, Outline};
use crate::optimize::copying::copy_as_it_is;
use crate::optimize::deployed::{self, RecordedBuild, Search};
use crate::optimize::folder::Folder;
use crate::optimize::method::{Guidance, Layout, Marks, Method};
use crate::optimize::plan::best_guess;
use crate::optimize::problems::OptimizeProblem;
use crate::optimize::products::real_program;
use crate::optimize::profiles::Converter;
use crate::optimize::recipe::Recipe;
use crate::optimize::settings::{LayoutChoice, Production, Settings};
use crate::optimize::upkeep;
use crate::profile_tools::{self, samples_of};

/// A folder with the profiles of one earlier build, and with that build's outline if it is known.
struct Source {
    folder: PathBuf,
    /// What to call it in a message.
    origin: PathBuf,
    marks: Marks,
    samples: u64,
}

impl Source {
    fn of(folder: PathBuf, origin: &Path) -> Result<Self> {
        let first = upkeep::sample_profiles(&folder).into_iter().next().unwrap_or_default();
        let (marks, samples) = on_workers(|| profile_tools::read(&first).map(|it| (Marks::of(&it), samples_of(&it))))?;
        Ok(Self { folder, origin: origin.to_owned(), marks, samples })
    }
}

impl Optimizer<'_> {
    pub(super) fn optimize_from(&self, production: &Production) -> Result<Outcome> {
        let Settings { builder, binary, output, workload, .. } = self.settings;
        // The recorded builds may be the very files that the first build replaces.
        self.step("Looking for the builds that were recorded")?;
        let in_the_tree = [vec![real_program(binary), output.clone()], builder.tree(binary).libraries()].concat();
        let search = Search::new(self.settings, production, in_the_tree.clone())?;
        let converter = Converter { stores: search.stores(), ..self.converter() };
        let mut recorded = Vec::new();
        if !production.recordings.is_empty() {
            recorded = search.builds_in(&production.recordings, self.settings, &converter)?;
        }
        let mut sources =
            production.profiles.iter().map(|it| self.take_profile(it, &search)).collect::<Result<Vec<_>>>()?;

        let baseline = self.build_plain()?;
        let main = baseline.toolchain.main();
        if !production.recordings.is_empty() {
            let ours = [baseline.plain.products().binaries, vec![output.clone()]].concat();
            sources.extend(self.convert_recorded(deployed::select(recorded, &ours)?, &baseline, &converter)?);
        }
        if sources.iter().any(|source| !source.folder.join(main.sample_file().name).exists()) {
            return Err(Error::caused_by(OptimizeProblem::NoProfileFor { compiler: main.to_string() }));
        }
        let bench = match (workload, main.rules().harm_of_samples(main)) {
            (Some(workload), _) => {
                self.require_wanted_layout(&baseline)?;
                Some(self.try_workload(self.as_cargo_runs_it(workload)?, &baseline.plain)?)
            }
            (None, Some(why)) if !self.settings.accepts_unproven => {
                return Err(Error::caused_by(OptimizeProblem::MayBeSlower { why }));
            }
            (None, _) => None,
        };
        let test_limits = self.test_plain(&baseline.plain)?;
        let first = self.carry_over(sources, &baseline)?;
        let ranking = match &bench {
            Some(bench) => self.hold_contest(&baseline, bench, &first)?,
            None => vec![self.build_untimed(&baseline, &first)?],
        };
        self.finish(&baseline.plain, ranking, bench.as_ref(), test_limits, true)
    }

    fn convert_recorded(
        &self,
        recorded: Vec<RecordedBuild>,
        baseline: &Baseline,
        converter: &Converter,
    ) -> Result<Vec<Source>> {
        self.step("Making the profile")?;
        let mut sources = Vec::new();
        let mut balance = Balance::default();
        for RecordedBuild { counters, path, binary, .. } in recorded {
            let Some(binary) = binary else {
                let why = "it was not found with its debug information";
                self.observer.warn_of(OptimizeProblem::RecordedBuildLeftOut { path, why }.into());
                continue;
            };
            let (folder, binaries) = (self.place_for("profile")?, [binary]);
            balance = balance.plus(converter.make_profiles(
                &[counters],
                &binaries,
                &baseline.toolchain.sample_files(),
                &folder,
            )?);
            upkeep::keep_outline(&binaries, &converter.stores, &folder)?;
            sources.push(Source::of(folder, &path)?);
        }
        if balance.kept() == 0 {
            let path = sources.first().map(|source| source.origin.clone()).unwrap_or_default();
            return Err(Error::caused_by(OptimizeProblem::RecordedBuildLacksSymbols { path }));
        }
        self.tell_of(balance);
        Ok(sources)
    }

    /// A finished profile does not say which build it is of. It is taken to be of the one that it fits best.
    fn take_profile(&self, path: &Path, search: &Search) -> Result<Source> {
        let folder = self.place_for("profile")?;
        let kept_outline = Some(self.folder.file(Folder::OUTLINE)).filter(|outline| outline.exists());
        let builds = search.likely_builds();
        on_workers(|| {
            let (profile, mut encoding) = profile_tools::read_with_encoding(path)?;
            let mut profiles = [profile];
            let mut best: Option<(f64, &PathBuf, Outline)> = None;
            for build in builds.iter().chain(&kept_outline) {
                let Ok(outline) = Outline::read(build, &mut profiles, &mut Diagnostics::default()) else { continue };
                let fit = Fit::of(&profiles[0], &outline).percent();
                best = best.filter(|(known, ..)| *known >= fit).or(Some((fit, build, outline)));
            }
            let place = folder.join(Folder::OUTLINE);
            match best {
                Some((_, build, _)) if Some(build) == kept_outline.as_ref() => copy_as_it_is(build, &place)?,
                Some((.., outline)) => write_output(&place, &outline.narrowed_to(&profiles).encode())?,
                None => {}
            }
            encoding.md5_names = profiles[0].has_hashed_names();
            let name = if encoding.format == Format::Gcc { Folder::GCC_PROFILE } else { Folder::LLVM_PROFILE };
            write_output(&folder.join(name), &profiles[0].encode(encoding)?)
        })?;
        Source::of(folder, path)
    }

    /// Adds the sources up, each as it fits today's source. Those that count other things than the largest cannot be added.
    fn carry_over(&self, mut sources: Vec<Source>, baseline: &Baseline) -> Result<FirstProfile> {
        sources.retain(|source| source.samples != 0);
        let largest = sources.iter().max_by_key(|source| source.samples);
        let largest =
            largest.ok_or_else(|| Error::new("the profile has no samples; record the program while it is busy"))?;
        // Remapping takes the hashes of paths out of the names, if it knows the earlier build.
        let needs_unique_names = largest.marks.unique_names && !largest.folder.join(Folder::OUTLINE).exists();
        let marks = Marks { unique_names: needs_unique_names, ..largest.marks };
        let mut folders = Vec::new();
        for Source { folder, origin: path, marks: own, .. } in sources {
            if (own.probes, own.flow_sensitive) == (marks.probes, marks.flow_sensitive) {
                folders.push(folder);
            } else {
                let why = "only some of the builds have pseudo probes or flow-sensitive discriminators";
                self.observer.warn_of(OptimizeProblem::RecordedBuildLeftOut { path, why }.into());
            }
        }
        let marked = self.build_marked(baseline, marks)?;
        let profiles = self.place_for("profile")?;
        let carried =
            upkeep::carry(&folders, &baseline.toolchain.sample_files(), &marked.build.readable()?, &profiles)?;
        self.require_fit(&carried, baseline)?;
        Ok(FirstProfile { profiles, marked, is_given: true })
    }

    /// What an earlier contest has found for this program beats a guess. Its layout goes only if it needs no recording.
    fn build_untimed(&self, baseline: &Baseline, first: &FirstProfile) -> Result<Candidate> {
        let main = baseline.toolchain.main().family;
        let earlier = Recipe::read(self.folder.root())?.filter(|recipe| recipe.compilers[0].family == main);
        let earlier = earlier.map(|recipe| recipe.method);
        let layout = match (self.settings.field.layout, earlier.map(|method| method.layout).unwrap_or_default()) {
            (LayoutChoice::None, _) => Layout::None,
            (LayoutChoice::Safe, layout @ (Layout::None | Layout::Split)) => layout,
            _ => {
                self.observer.warn_of(OptimizeProblem::LayoutLeftOut { why: "making one takes a workload" }.into());
                Layout::None
            }
        };
        let tuning = earlier.map_or_else(|| best_guess(&baseline.toolchain), |method| method.tuning);
        let method = Method { guidance: Guidance::Samples, marks: first.marked.recipe.method.marks, tuning, layout };
        let draft = self.draft(&method, Some(&first.profiles))?;
        if !self.settings.accepts_unproven {
            self.spare_other_compilers(&draft, &baseline.toolchain)?;
        }
        let candidate = self.build(baseline, method, draft)?;
        self.check_effect(&candidate, &first.marked.build)?;
        Ok(candidate)
    }
}
