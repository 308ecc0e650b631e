//! Which candidates an optimization builds, within its number of builds; and that plan in words, for a dry run.

use super::compilers::{Family, Toolchain};
use super::folder::Folder;
use super::method::{Entry, Guidance, Method, Opener, Topping, Tuning};
use super::process::Runner;
use super::recipe::{Project, Recipe, method_of_old_folder};
use super::sampler::Sampler;
use super::settings::{Field, LayoutChoice, Settings};
use super::shell::command_line;
use crate::base::Result;

/// The plain build, and the one that is recorded or that an earlier profile is held against.
const BUILDS_BEFORE_THE_CONTEST: usize = 2;

pub(super) struct Plan {
    pub openers: Vec<Opener>,
    /// Each is tried if it suits the best candidate so far, and if there are builds left for it.
    pub toppings: Vec<Topping>,
    /// The layout that the user has asked for. Its builds are set aside.
    pub wanted_layout: Option<Topping>,
    /// What the openers and the wanted layout leave for the toppings.
    pub spare_builds: usize,
}

impl Opener {
    fn builds(self) -> usize {
        if matches!(self, Self::Samples(_)) { 1 } else { 2 }
    }

    pub(super) fn method(self) -> Method {
        let mut method = Method::default().with(Guidance::Samples);
        match self {
            Self::Samples(tuning) => method.tuning = tuning,
            Self::Probes => method.marks.probes = true,
            Self::Instrumented(tuning) => (method.guidance, method.tuning) = (Guidance::Counts, tuning),
        }
        method
    }
}

impl Topping {
    pub(super) fn builds(self) -> usize {
        match self {
            Self::Lto | Self::SecondRound | Self::Split => 1,
            Self::Contexts | Self::Propeller | Self::Bolt => 2,
        }
    }

    pub(super) fn suits(self, best: &Method) -> bool {
        match self {
            Self::SecondRound => best.guidance == Guidance::Samples && !best.marks.probes,
            Self::Contexts => best.guidance == Guidance::Counts,
            // clang 22 cannot always encode the probes of a function that is split over sections: SQLite does not build.
            Self::Split | Self::Propeller => !best.marks.probes,
            Self::Lto | Self::Bolt => true,
        }
    }

    pub(super) fn title(self) -> &'static str {
        match self {
            Self::Lto => "LTO",
            Self::SecondRound => "second round",
            Self::Contexts => "counts by context",
            Self::Split => "split and ordered",
            Self::Propeller => "Propeller",
            Self::Bolt => "BOLT",
        }
    }
}

impl Plan {
    /// If the profile `is_given`, no other is made from the workload. That still serves for layouts.
    pub fn new(field: &Field, toolchain: &Toolchain, is_given: bool, can_instrument: bool) -> Self {
        let wanted_layout = match field.layout {
            LayoutChoice::Bolt => Some(Topping::Bolt),
            LayoutChoice::Propeller => Some(Topping::Propeller),
            LayoutChoice::Safe | LayoutChoice::None => None,
        };
        let main = toolchain.main();
        let is_allowed = |entry: &Entry| match entry {
            Entry::Opener(Opener::Samples(_)) | Entry::Topping(Topping::Lto) => true,
            Entry::Opener(Opener::Probes) => !is_given,
            Entry::Opener(Opener::Instrumented(_)) | Entry::Topping(Topping::Contexts) => {
                can_instrument && !is_given && !field.only_samples
            }
            Entry::Topping(Topping::SecondRound) => field.second_round && !is_given,
            Entry::Topping(Topping::Propeller) if main.rules().lack_for_propeller(main).is_some() => false,
            Entry::Topping(Topping::Split | Topping::Propeller | Topping::Bolt) => field.layout == LayoutChoice::Safe,
        };
        let set_aside = BUILDS_BEFORE_THE_CONTEST + wanted_layout.map_or(0, Topping::builds);
        let mut left = field.most_builds.saturating_sub(set_aside).max(1);
        let mut plan = Self { openers: Vec::new(), toppings: Vec::new(), wanted_layout, spare_builds: 0 };
        // Toppings that do not suit the best leave their builds to later toppings, but not to later openers.
        let mut promised = 0;
        for entry in toolchain.entries().into_iter().filter(is_allowed) {
            match entry {
                Entry::Opener(opener) if promised + opener.builds() <= left => {
                    left -= opener.builds();
                    plan.openers.push(opener);
                }
                Entry::Topping(topping) if topping.builds() <= left => {
                    promised += topping.builds();
                    plan.toppings.push(topping);
                }
                _ => {}
            }
        }
        Self { spare_builds: left, ..plan }
    }

    fn most_builds(&self) -> usize {
        let openers: usize = self.openers.iter().map(|opener| opener.builds()).sum();
        let toppings: usize = self.toppings.iter().map(|topping| topping.builds()).sum();
        BUILDS_BEFORE_THE_CONTEST
            + openers
            + toppings.min(self.spare_builds)
            + self.wanted_layout.map_or(0, Topping::builds)
    }
}

/// The tuning of a build that cannot be timed.
pub(super) fn best_guess(toolchain: &Toolchain) -> Tuning {
    let of_samples = |entry| if let Entry::Opener(Opener::Samples(tuning)) = entry { Some(tuning) } else { None };
    toolchain.entries().into_iter().find_map(of_samples).unwrap_or_default()
}

/// What an optimization would do, worked out without building.
pub(crate) fn describe_plan(settings: &Settings) -> Result<String> {
    let runner = Runner::without_log()?;
    let kept = Recipe::read(settings.folder.root())?;
    let mut steps = vec![format!("Build {}: {}", settings.binary.display(), settings.builder.describe())];
    let production = &settings.production;
    match &settings.workload {
        _ if settings.resumes => steps = vec!["Take the plain build and the best build of the latest run".to_owned()],
        None if production.is_empty() => steps.push(describe_kept(kept, settings, &runner)?),
        workload => {
            steps.push(match workload.as_ref().filter(|_| production.is_empty()) {
                Some(workload) => format!(
                    "Build it with line tables, and record that {}, for up to {:.0} s: {}",
                    Sampler::find(&runner).describe(),
                    settings.longest_recording.as_secs_f64(),
                    workload.describe()
                ),
                None => format!(
                    "Build it with line tables, and carry over to that the profile of {}",
                    command_line(production.recordings.iter().chain(&production.profiles))
                ),
            });
            for toolchain in likely_toolchains(kept.as_ref(), settings, &runner) {
                steps.push(describe_candidates(&toolchain, kept.as_ref(), settings));
            }
        }
    }
    steps.extend(
        settings.tests.as_ref().map(|tests| format!("Test the plain build and the best: {}", tests.describe())),
    );
    let output = settings.output.display();
    steps.push(match settings.workload {
        Some(_) => format!("Time the best afresh, and write it to {output} if it beats the plain build"),
        None => format!("Write it to {output}, untimed"),
    });
    if settings.workload.is_some() || !production.is_empty() || settings.updates_kept {
        steps.push(format!("Keep its recipe and its profiles in {}", settings.folder.shown("").display()));
    }
    Ok(steps.iter().zip(1..).map(|(step, number)| format!("{number}. {step}\n")).collect())
}

/// Only a build shows its compilers. Until there has been one, the plans for all are shown.
fn likely_toolchains(kept: Option<&Recipe>, settings: &Settings, runner: &Runner) -> Vec<Toolchain> {
    let of_recipe =
        kept.map(|recipe| &recipe.compilers[0]).map(|it| Toolchain::assumed(it.family, it.version.clone(), runner));
    let of_binary = || Toolchain::of_binaries(std::slice::from_ref(&settings.binary), runner).ok().flatten();
    let families = if settings.builder.is_cargo() { &[Family::Rustc][..] } else { &Family::ALL };
    match of_recipe.or_else(of_binary) {
        Some(known) => vec![known],
        None => families.iter().map(|&family| Toolchain::assumed(family, None, runner)).collect(),
    }
}

fn indented(recipe: &Recipe, settings: &Settings) -> String {
    recipe.listing(&settings.folder.shown("")).lines().map(|line| format!("\n       {line}")).collect()
}

fn assumed_recipe(toolchain: &Toolchain, method: Method) -> Recipe {
    Recipe::new(&Project::unknown(), toolchain, method, vec![Folder::LLVM_PROFILE.into(), Folder::GCC_PROFILE.into()])
}

fn describe_kept(kept: Option<Recipe>, settings: &Settings, runner: &Runner) -> Result<String> {
    let recipe = match (kept, method_of_old_folder(&settings.folder)?) {
        (Some(recipe), _) => recipe,
        (None, Some(method)) => assumed_recipe(&likely_toolchains(None, settings, runner)[0], method),
        (None, None) => return Ok("Fail, since no profile is kept".to_owned()),
    };
    Ok(format!(
        "Build it by the kept recipe ({}), and again if its profile has to be remapped; at most 3 builds in all:{}",
        recipe.method.title(),
        indented(&recipe, settings)
    ))
}

fn describe_candidates(toolchain: &Toolchain, kept: Option<&Recipe>, settings: &Settings) -> String {
    let with_flags =
        |method: Method| format!("\n     {}{}", method.title(), indented(&assumed_recipe(toolchain, method), settings));
    if settings.workload.is_none() {
        let tuning = kept.map_or_else(|| best_guess(toolchain), |recipe| recipe.method.tuning);
        return format!(
            "With {toolchain}, build it so; 3 builds in all:{}",
            with_flags(Opener::Samples(tuning).method())
        );
    }
    let plan = Plan::new(&settings.field, toolchain, !settings.production.is_empty(), true);
    let openers: String = plan.openers.iter().map(|opener| with_flags(opener.method())).collect();
    let toppings: Vec<_> = plan.toppings.iter().chain(&plan.wanted_layout).map(|topping| topping.title()).collect();
    let on_top =
        if toppings.is_empty() { String::new() } else { format!("\n     on top of the best: {}", toppings.join("; ")) };
    format!(
        "With {toolchain}, build and time these candidates; at most {} builds in all:{openers}{on_top}",
        plan.most_builds()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_plan_passes_its_number_of_builds_or_is_empty() {
        let runner = Runner::without_log().unwrap();
        for family in Family::ALL {
            let toolchain = Toolchain::assumed(family, None, &runner);
            for most_builds in Settings::FEWEST_BUILDS..20 {
                for only_samples in [false, true] {
                    let field = Field { only_samples, second_round: true, layout: LayoutChoice::Safe, most_builds };
                    let plan = Plan::new(&field, &toolchain, false, true);
                    assert!(!plan.openers.is_empty() && plan.most_builds() <= most_builds, "{family} {field:?}");
                    let instruments = plan.openers.iter().any(|opener| matches!(opener, Opener::Instrumented(_)));
                    assert!(!(only_samples && instruments), "{family} {field:?}");
                }
            }
        }
    }
}
