//! How the functions' shares of the samples differ between two profiles.

use std::collections::BTreeMap;

use super::work::{self, Absent};
use crate::base::{Name, percent};
use crate::report::contexts::{Contexts, FunctionTotals};

/// A smaller change, in percentage points, would be shown as none.
const LEAST_CHANGE: f64 = 0.005;

pub(super) struct Comparison {
    /// This is blind to inlining. It is in percent, and rounded as the other.
    pub work_similarity: f64,
    pub only_before: Vec<Absent>,
    pub only_after: Vec<Absent>,
    /// This is in percent, rounded to the three decimals that are shown.
    pub similarity: f64,
    /// The largest change comes first, whichever way it goes.
    pub changes: Vec<Change>,
}

/// A function's shares of the samples, in percent.
pub(super) struct Change {
    pub name: Name,
    pub display_name: String,
    pub before: f64,
    pub after: f64,
}

impl Comparison {
    /// `similarity` is from 0 to 1.
    pub(super) fn new(similarity: Option<f64>, before: &Contexts, after: &Contexts) -> Self {
        let mut by_name = BTreeMap::new();
        for function in before.hottest() {
            let change = by_name.entry(function.name).or_insert_with(|| Change::none(function));
            change.before = percent(function.samples, before.samples);
        }
        for function in after.hottest() {
            let change = by_name.entry(function.name).or_insert_with(|| Change::none(function));
            change.after = percent(function.samples, after.samples);
        }
        let mut changes: Vec<_> = by_name.into_values().collect();
        changes.sort_by(|a, b| b.points().abs().total_cmp(&a.points().abs()));
        let rounded = |share: f64| (share * 100_000.0).round() / 1000.0;
        Self {
            work_similarity: rounded(work::similarity(before, after)),
            only_before: work::absent_from(after, before),
            only_after: work::absent_from(before, after),
            similarity: rounded(similarity.unwrap_or(0.0)),
            changes,
        }
    }

    pub fn hotter(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.points() >= LEAST_CHANGE)
    }

    pub fn colder(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.points() <= -LEAST_CHANGE)
    }
}

impl Change {
    fn none(function: &FunctionTotals) -> Self {
        Self { name: function.name.clone(), display_name: function.display_name.clone(), before: 0.0, after: 0.0 }
    }

    /// Gives `None` for a change that is too small to show.
    pub fn direction(&self) -> Option<&'static str> {
        (self.points().abs() >= LEAST_CHANGE).then_some(if self.points() > 0.0 { "hotter" } else { "colder" })
    }

    /// The change in percentage points.
    pub fn points(&self) -> f64 {
        self.after - self.before
    }
}
