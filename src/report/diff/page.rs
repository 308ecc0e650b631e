//! What a diff lays over the page of the later profile.

use std::path::Path;

use super::comparison::Comparison;
use super::work::Absent;
use crate::base::{HashSet, Name};
use crate::report::analysis::Analysis;
use crate::report::html::{Findings, Row};
use crate::report::names::{display_name, display_path};

/// Profiles that are at least this similar, in percent, are taken to be of one workload.
const SAME_WORK: f64 = 85.0;

impl Findings {
    /// `analysis` is that of the later profile.
    pub(super) fn of_comparison(comparison: &Comparison, before: &Path, analysis: &Analysis) -> Self {
        let (before, after) = (display_path(before), display_path(analysis.path));
        let similarity = comparison.work_similarity;
        let has_gaps = !comparison.only_before.is_empty() || !comparison.only_after.is_empty();
        let next_step = match (similarity >= SAME_WORK, has_gaps) {
            (true, false) => "They show the same work, so either will do.",
            (true, true) => "Some functions are in only one. If the changes list any that matter, merge the two.",
            (false, _) => {
                "They show different work. Merge them if both workloads matter, or else record the one that does."
            }
        };
        let verdict = format!("The work in {after} is {similarity:.1}% like that in {before}.");
        let mut findings = Self::saying(similarity >= SAME_WORK && !has_gaps, verdict, next_step);
        findings.legend = vec!["Hotter than before", "Colder than before"];
        findings.title = "Changes";
        let row = |share, what: String, name: &Name| Row(share, what, display_name(name), analysis.contexts.find(name));
        let mut listed = HashSet::default();
        for (list, side) in [(&comparison.only_before, &before), (&comparison.only_after, &after)] {
            for Absent { name, share_of_samples, share_of_calls, .. } in list {
                findings.rows.push(row(share_of_samples.max(*share_of_calls), format!("only in {side}"), name));
                listed.insert(name);
            }
        }
        for change in comparison.hotter().chain(comparison.colder()) {
            let words = format!("from {:.2}% to {:.2}%", change.before, change.after);
            let tint = change.points() / change.before.max(change.after);
            findings.tints.extend(analysis.contexts.find(&change.name).map(|id| (id, tint, words.clone())));
            if !listed.contains(&change.name) {
                findings.rows.push(row(change.points().abs(), words, &change.name));
            }
        }
        findings
    }
}
