//! A diff as text.

use super::comparison::{Change, Comparison};
use super::staleness::{StaleFunction, StaleReason, Staleness};
use crate::base::percent;
use crate::report::names::display_path;
use crate::report::table::{table, title, with_commas};

pub(super) fn render(comparison: Option<&Comparison>, staleness: &[Staleness], top: usize) -> String {
    let mut parts = Vec::new();
    if let Some(comparison) = comparison {
        let hotter = change_table("Hotter", comparison.hotter().collect(), top);
        let colder = change_table("Colder", comparison.colder().collect(), top);
        parts.push(format!("Similarity: {:.3}%\n{hotter}{colder}", comparison.similarity));
    }
    parts.extend(staleness.iter().map(|profile| staleness_text(profile, top)));
    parts.join("\n")
}

fn change_table(subject: &str, changes: Vec<&Change>, top: usize) -> String {
    let row = |change: &&Change| {
        [
            format!("{:+.2}", change.points()),
            format!("{:.2}%", change.before),
            format!("{:.2}%", change.after),
            change.display_name.clone(),
        ]
    };
    let header = ["points", "before", "after", "function"];
    table(&title(subject, top, changes.len()), header, changes.iter().take(top).map(row))
}

fn staleness_text(staleness: &Staleness, top: usize) -> String {
    let share = |samples| format!("{:.2}%", percent(samples, staleness.all_samples));
    let row = |StaleFunction { display_name, reason, samples, .. }: &StaleFunction| {
        [share(*samples), with_commas(*samples), reason.word().into(), display_name.clone()]
    };
    let functions = &staleness.functions;
    let header = ["share", "samples", "state", "function"];
    format!(
        "{}: {} of the samples are stale (functions gone: {}, changed: {})\n{}",
        display_path(&staleness.profile),
        share(staleness.stale_samples()),
        staleness.count(StaleReason::Gone),
        staleness.count(StaleReason::Changed),
        table(&title("Stale functions", top, functions.len()), header, functions.iter().take(top).map(row))
    )
}
