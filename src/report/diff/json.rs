//! A diff for scripts. `docs/profiles.md` lists the fields.

use serde::Serialize;

use super::comparison::{Change, Comparison};
use super::state_of;
use super::work::Absent;
use crate::base::percent;
use crate::fit::Misfit;
use crate::report::check::Check;
use crate::report::json::printable_json;
use crate::report::names::display_name;

#[derive(Serialize)]
struct DiffJson<'a> {
    #[serde(flatten)]
    comparison: Option<ComparisonJson<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    stale: Vec<StalenessJson>,
}

#[derive(Serialize)]
struct ComparisonJson<'a> {
    work_similarity: f64,
    similarity: f64,
    only_before: Vec<AbsentJson<'a>>,
    only_after: Vec<AbsentJson<'a>>,
    hotter: Vec<ChangeJson<'a>>,
    colder: Vec<ChangeJson<'a>>,
}

#[derive(Serialize)]
struct AbsentJson<'a> {
    name: String,
    demangled: &'a str,
    share_of_samples: f64,
    share_of_calls: f64,
}

#[derive(Serialize)]
struct ChangeJson<'a> {
    name: String,
    demangled: &'a str,
    before: f64,
    after: f64,
}

#[derive(Serialize)]
struct StalenessJson {
    profile: String,
    share: f64,
    functions: Vec<StaleFunctionJson>,
}

#[derive(Serialize)]
struct StaleFunctionJson {
    name: String,
    demangled: String,
    state: &'static str,
    samples: u64,
}

pub(super) fn render(comparison: Option<&Comparison>, staleness: &[Check], top: usize) -> String {
    printable_json(&DiffJson {
        comparison: comparison.map(|comparison| comparison_json(comparison, top)),
        stale: staleness.iter().map(|profile| staleness_json(profile, top)).collect(),
    })
}

fn comparison_json(comparison: &Comparison, top: usize) -> ComparisonJson<'_> {
    ComparisonJson {
        work_similarity: comparison.work_similarity,
        similarity: comparison.similarity,
        only_before: comparison.only_before.iter().take(top).map(absent_json).collect(),
        only_after: comparison.only_after.iter().take(top).map(absent_json).collect(),
        hotter: comparison.hotter().take(top).map(change_json).collect(),
        colder: comparison.colder().take(top).map(change_json).collect(),
    }
}

fn change_json(change: &Change) -> ChangeJson<'_> {
    ChangeJson {
        name: change.name.to_string(),
        demangled: &change.display_name,
        before: change.before,
        after: change.after,
    }
}

fn absent_json(absent: &Absent) -> AbsentJson<'_> {
    AbsentJson {
        name: absent.name.to_string(),
        demangled: &absent.display_name,
        share_of_samples: absent.share_of_samples,
        share_of_calls: absent.share_of_calls,
    }
}

fn staleness_json(check: &Check, top: usize) -> StalenessJson {
    StalenessJson {
        profile: check.profile.to_string_lossy().into_owned(),
        share: percent(check.fit.lost_samples(), check.fit.samples),
        functions: check.fit.misfits.iter().take(top).map(stale_function_json).collect(),
    }
}

fn stale_function_json(misfit: &Misfit) -> StaleFunctionJson {
    StaleFunctionJson {
        name: misfit.function.to_string(),
        demangled: display_name(&misfit.function),
        state: state_of(misfit.cause),
        samples: misfit.samples,
    }
}
