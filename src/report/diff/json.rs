//! A diff for scripts. `docs/profiles.md` lists the fields.

use serde::Serialize;

use super::comparison::{Change, Comparison};
use super::work::Absent;
use crate::report::json::printable_json;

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

pub(super) fn render(comparison: &Comparison, top: usize) -> String {
    printable_json(&ComparisonJson {
        work_similarity: comparison.work_similarity,
        similarity: comparison.similarity,
        only_before: comparison.only_before.iter().take(top).map(absent_json).collect(),
        only_after: comparison.only_after.iter().take(top).map(absent_json).collect(),
        hotter: comparison.hotter().take(top).map(change_json).collect(),
        colder: comparison.colder().take(top).map(change_json).collect(),
    })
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
