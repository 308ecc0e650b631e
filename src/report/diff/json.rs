//! A diff for scripts. `docs/profiles.md` lists the fields.

use serde::Serialize;

use super::comparison::{Change, Comparison};
use super::staleness::{StaleFunction, Staleness};
use crate::base::percent;
use crate::report::json::printable_json;

#[derive(Serialize)]
struct DiffJson<'a> {
    #[serde(flatten)]
    comparison: Option<ComparisonJson<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    stale: Vec<StalenessJson<'a>>,
}

#[derive(Serialize)]
struct ComparisonJson<'a> {
    similarity: f64,
    hotter: Vec<ChangeJson<'a>>,
    colder: Vec<ChangeJson<'a>>,
}

#[derive(Serialize)]
struct ChangeJson<'a> {
    name: String,
    demangled: &'a str,
    before: f64,
    after: f64,
}

#[derive(Serialize)]
struct StalenessJson<'a> {
    profile: String,
    share: f64,
    functions: Vec<StaleFunctionJson<'a>>,
}

#[derive(Serialize)]
struct StaleFunctionJson<'a> {
    name: String,
    demangled: &'a str,
    state: &'static str,
    samples: u64,
}

pub(super) fn render(comparison: Option<&Comparison>, staleness: &[Staleness], top: usize) -> String {
    printable_json(&DiffJson {
        comparison: comparison.map(|comparison| comparison_json(comparison, top)),
        stale: staleness.iter().map(|profile| staleness_json(profile, top)).collect(),
    })
}

fn comparison_json(comparison: &Comparison, top: usize) -> ComparisonJson<'_> {
    ComparisonJson {
        similarity: comparison.similarity,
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

fn staleness_json(staleness: &Staleness, top: usize) -> StalenessJson<'_> {
    StalenessJson {
        profile: staleness.profile.to_string_lossy().into_owned(),
        share: percent(staleness.stale_samples(), staleness.all_samples),
        functions: staleness.functions.iter().take(top).map(stale_function_json).collect(),
    }
}

fn stale_function_json(function: &StaleFunction) -> StaleFunctionJson<'_> {
    StaleFunctionJson {
        name: function.name.to_string(),
        demangled: &function.display_name,
        state: function.reason.word(),
        samples: function.samples,
    }
}
