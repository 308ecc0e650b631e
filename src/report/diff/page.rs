//! What a diff lays over the page of the later profile.

use std::path::Path;

use super::comparison::Comparison;
use super::work::Absent;
use crate::base::{HashMap, Name};
use crate::report::analysis::Analysis;
use crate::report::contexts::Contexts;
use crate::report::html::{Column, Findings, Row, Unit};
use crate::report::names::display_path;

/// Profiles that are at least this similar, in percent, are taken to be of one workload.
const SAME_WORK: f64 = 85.0;

impl Findings {
    /// The earlier profile comes as its path and its contexts. `analysis` is that of the later one.
    pub(super) fn of_comparison(
        comparison: &Comparison,
        (before, earlier): (&Path, &Contexts),
        analysis: &Analysis,
    ) -> Self {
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
        findings.figures =
            vec![("Same work", format!("{similarity:.1}%")), ("Similarity", format!("{:.1}%", comparison.similarity))];
        findings.legend = vec!["Hotter than before, or new", "Colder than before"];
        findings.title = "Changes";
        findings.columns = vec![
            Column { title: "Change in share", unit: Unit::Points },
            Column { title: "Share before", unit: Unit::Percent },
            Column { title: "Share after", unit: Unit::Percent },
        ];

        let mut only_in = HashMap::default();
        for (list, side) in [(&comparison.only_before, &before), (&comparison.only_after, &after)] {
            for Absent { name, share_of_samples: samples, share_of_calls: calls, .. } in list {
                let words = format!(
                    "only in {side}: {samples:.2}% of the samples are in or under it, and {calls:.2}% of the calls"
                );
                only_in.insert(name, words);
            }
        }
        for change in &comparison.changes {
            let id = analysis.contexts.find(&change.name);
            let Some(direction) = only_in.remove(&change.name).or(change.direction().map(str::to_owned)) else {
                continue;
            };
            let numbers = vec![change.points(), change.before, change.after];
            findings.rows.push(Row(numbers, direction, change.display_name.clone(), id));
            if let Some(id) = id.filter(|_| earlier.has_run(&change.name)) {
                let words = format!("its function went from {:.2}% to {:.2}%", change.before, change.after);
                findings.tints.push((id, change.points() / change.before.max(change.after), words));
            }
        }
        let is_new = |name: &&Name| analysis.contexts.has_run(name) && !earlier.has_run(name);
        for name in analysis.contexts.functions.iter().map(|function| function.name).filter(is_new) {
            findings.tints.push((analysis.contexts.id_of(name), 1.0, format!("only in {after}")));
        }
        findings
    }
}
