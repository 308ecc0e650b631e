//! A diff as text.

use super::comparison::{Change, Comparison};
use super::state_of;
use super::work::Absent;
use crate::fit::Misfit;
use crate::report::check::Check;
use crate::report::names::{display_name, display_path};
use crate::report::table::{table, title, with_commas};

pub(super) fn render(comparison: Option<&Comparison>, staleness: &[Check], top: usize) -> String {
    let mut parts = Vec::new();
    if let Some(comparison) = comparison {
        let hotter = change_table("Hotter", comparison.hotter().collect(), top);
        let colder = change_table("Colder", comparison.colder().collect(), top);
        let only_before = absent_table("Only before", &comparison.only_before, top);
        let only_after = absent_table("Only after", &comparison.only_after, top);
        let Comparison { work_similarity, similarity, .. } = comparison;
        parts.push(format!(
            "Same work:  {work_similarity:.3}%\nSimilarity: {similarity:.3}%\n{only_before}{only_after}{hotter}{colder}"
        ));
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

fn absent_table(subject: &str, absent: &[Absent], top: usize) -> String {
    let row = |it: &Absent| {
        [format!("{:.2}%", it.share_of_samples), format!("{:.2}%", it.share_of_calls), it.display_name.clone()]
    };
    table(&title(subject, top, absent.len()), ["samples", "calls", "function"], absent.iter().take(top).map(row))
}

fn staleness_text(check: &Check, top: usize) -> String {
    let row = |Misfit { function, cause, samples }: &Misfit| {
        [check.share(*samples), with_commas(*samples), state_of(*cause).into(), display_name(function)]
    };
    let misfits = &check.fit.misfits;
    let count = |state| misfits.iter().filter(|misfit| state_of(misfit.cause) == state).count();
    let header = ["share", "samples", "state", "function"];
    format!(
        "{}: {} of the samples are stale (functions gone: {}, changed: {})\n{}",
        display_path(&check.profile),
        check.share(check.fit.lost_samples()),
        count("gone"),
        count("changed"),
        table(&title("Stale functions", top, misfits.len()), header, misfits.iter().take(top).map(row))
    )
}
