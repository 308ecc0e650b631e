//! Builds the plan's candidates, and lets the workload choose among them.

use std::path::{Path, PathBuf};

use super::Optimizer;
use super::building::{Baseline, Candidate};
use super::outcome::Outcome;
use super::running::Bench;
use crate::base::{Error, Result};
use crate::optimize::compilers::CountsTool;
use crate::optimize::layout::bolt::{self, InstalledBolt};
use crate::optimize::layout::propeller;
use crate::optimize::method::{Guidance, Layout, Marks, Method, Opener, Topping};
use crate::optimize::plan::Plan;
use crate::optimize::problems::OptimizeProblem;
use crate::optimize::settings::LayoutChoice;
use crate::optimize::workload::Workload;

/// The first sample profile, which every candidate starts from.
pub(super) struct FirstProfile {
    /// The folder that has it.
    pub profiles: PathBuf,
    /// The build that it fits.
    pub marked: Candidate,
    /// Whether it has come from production.
    pub is_given: bool,
}

struct Contest<'a> {
    optimizer: &'a Optimizer<'a>,
    baseline: &'a Baseline,
    bench: &'a Bench<'a>,
    first: &'a FirstProfile,
    counts_tool: Option<Box<dyn CountsTool>>,
}

impl Optimizer<'_> {
    pub(super) fn optimize_by(&self, workload: &Workload) -> Result<Outcome> {
        let baseline = self.build_plain()?;
        self.require_wanted_layout(&baseline)?;
        let bench = self.try_workload(self.as_cargo_runs_it(workload)?, &baseline.plain)?;
        let test_limits = self.test_plain(&baseline.plain)?;
        let marked = self.build_marked(&baseline, Marks::default())?;
        let first = FirstProfile { profiles: self.sample(&baseline, &bench, &marked)?, marked, is_given: false };
        let ranking = self.hold_contest(&baseline, &bench, &first)?;
        self.finish(&baseline.plain, ranking, Some(&bench), test_limits, true)
    }

    /// Fails early if a layout that the user has asked for cannot be had.
    pub(super) fn require_wanted_layout(&self, baseline: &Baseline) -> Result<()> {
        let main = baseline.toolchain.main();
        match (self.settings.field.layout, main.rules().lack_for_propeller(main)) {
            (LayoutChoice::Bolt, _) => InstalledBolt::find(&self.runner).map(drop),
            (LayoutChoice::Propeller, Some(why)) => Err(Error::caused_by(OptimizeProblem::LayoutUnavailable { why })),
            _ => Ok(()),
        }
    }

    /// Gives the candidates that are right, the best first.
    pub(super) fn hold_contest(
        &self,
        baseline: &Baseline,
        bench: &Bench,
        first: &FirstProfile,
    ) -> Result<Vec<Candidate>> {
        let plan_with =
            |can_instrument| Plan::new(&self.settings.field, &baseline.toolchain, first.is_given, can_instrument);
        let would_instrument = plan_with(true).openers.iter().any(|opener| matches!(opener, Opener::Instrumented(_)));
        let main = baseline.toolchain.main();
        let counts_tool = match would_instrument.then(|| main.rules().counts_tool(main, &self.runner)) {
            Some(Err(why)) => {
                self.observer.warn_of(OptimizeProblem::CannotInstrument { why }.into());
                None
            }
            found => found.and_then(Result::ok),
        };
        let plan = plan_with(counts_tool.is_some());
        Contest { optimizer: self, baseline, bench, first, counts_tool }.follow(&plan)
    }
}

impl Contest<'_> {
    fn follow(&self, plan: &Plan) -> Result<Vec<Candidate>> {
        let Self { optimizer, bench, .. } = *self;
        let mut field = Vec::new();
        for &opener in &plan.openers {
            let title = self.method_of(opener).title();
            field.extend(optimizer.unless_dropped(&title, self.open_with(opener).and_then(|it| self.checked(it)))?);
        }
        // Production can renew samples, so they win a tie.
        field.sort_by_key(|candidate| candidate.recipe.method.guidance != Guidance::Samples);
        let mut ranking = optimizer.heat(bench, field, false)?;

        let mut spare_builds = plan.spare_builds;
        for &topping in &plan.toppings {
            let suits = ranking.first().is_some_and(|best| topping.suits(&best.recipe.method));
            if suits && topping.builds() <= spare_builds {
                spare_builds -= topping.builds();
                ranking = self.challenge(ranking, topping, false)?;
            }
        }
        plan.wanted_layout.into_iter().try_fold(ranking, |ranking, layout| self.challenge(ranking, layout, true))
    }

    /// Puts a topping on the best candidate, and times the two.
    fn challenge(&self, mut ranking: Vec<Candidate>, topping: Topping, is_wanted: bool) -> Result<Vec<Candidate>> {
        let Some(best) = ranking.first() else { return Ok(ranking) };
        // A layout takes the place of another.
        let below = best.title.trim_end_matches(Topping::Propeller.title()).trim_end_matches(", ");
        let title = format!("{below}, {}", topping.title());
        let built = self.top(best, topping).and_then(|it| self.checked(Candidate { title: title.clone(), ..it }));
        let Some(challenger) = self.optimizer.unless_dropped(&title, built)? else { return Ok(ranking) };
        let duel = vec![ranking.remove(0), challenger];
        Ok([self.optimizer.heat(self.bench, duel, is_wanted)?, ranking].concat())
    }

    fn checked(&self, candidate: Candidate) -> Result<Candidate> {
        self.optimizer.check_effect(&candidate, &self.first.marked.build)?;
        self.optimizer.run_checked(self.bench, &candidate.build)?;
        Ok(candidate)
    }

    fn method_of(&self, opener: Opener) -> Method {
        match opener {
            Opener::Samples(_) => Method { marks: self.first.marked.recipe.method.marks, ..opener.method() },
            Opener::Probes | Opener::Instrumented(_) => opener.method(),
        }
    }

    fn build_from(&self, profiles: &Path, method: Method) -> Result<Candidate> {
        self.optimizer.build(self.baseline, method, self.optimizer.draft(&method, Some(profiles))?)
    }

    fn train(&self, method: Method, from: &Path) -> Result<PathBuf> {
        let tool = self.counts_tool.as_deref().expect("a plan has instrumented builds only if they can be made");
        self.optimizer.train(self.baseline, self.bench, method, from, tool)
    }

    fn open_with(&self, opener: Opener) -> Result<Candidate> {
        let Self { optimizer, baseline, bench, first, .. } = *self;
        let method = self.method_of(opener);
        let profiles = match opener {
            Opener::Samples(_) => first.profiles.clone(),
            Opener::Probes => optimizer.sample(baseline, bench, &optimizer.build_marked(baseline, method.marks)?)?,
            Opener::Instrumented(_) => self.train(method.with(Guidance::Instrumenting), &first.profiles)?,
        };
        self.build_from(&profiles, method)
    }

    fn top(&self, best: &Candidate, topping: Topping) -> Result<Candidate> {
        let Self { optimizer, baseline, bench, .. } = *self;
        let mut method = best.recipe.method;
        match topping {
            Topping::Lto => {
                method.tuning.lto = true;
                self.build_from(&best.kept, method)
            }
            Topping::SecondRound => self.build_from(&optimizer.sample(baseline, bench, best)?, method),
            Topping::Contexts => {
                self.build_from(&self.train(method.with(Guidance::InstrumentingContexts), &best.kept)?, method)
            }
            Topping::Split => self.build_from(&best.kept, method.laid_out(Layout::Split)),
            Topping::Propeller => {
                let mapped = self.build_from(&best.kept, method.laid_out(Layout::ForPropeller))?;
                mapped.build.forget_others();
                let counters = optimizer.record(bench, &mapped)?;
                propeller::write_files(&mapped.build, &counters, &mapped.kept, &optimizer.converter())?;
                self.build_from(&mapped.kept, method.laid_out(Layout::Propeller))
            }
            Topping::Bolt => self.lay_out_with_bolt(best),
        }
    }

    fn lay_out_with_bolt(&self, best: &Candidate) -> Result<Candidate> {
        let Self { optimizer, baseline, bench, .. } = *self;
        let installed = InstalledBolt::find(&optimizer.runner)?;
        let relocatable = self.build_from(&best.kept, best.recipe.method.laid_out(Layout::ForBolt))?;
        relocatable.build.forget_others();
        bolt::refuse_hazards(&relocatable.build)?;
        let counters = optimizer.record(bench, &relocatable)?;
        let method = best.recipe.method.laid_out(Layout::Bolt);
        let draft = optimizer.draft(&method, Some(&relocatable.kept))?;
        installed.write_profiles(
            &relocatable.build,
            &baseline.project.binaries,
            &counters,
            &draft.kept,
            &optimizer.converter(),
        )?;
        let recipe = optimizer.recipe_for(baseline, method, &draft).with_bolt(installed.tools);
        optimizer.build_by(baseline, recipe, draft)
    }
}
