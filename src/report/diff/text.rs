//! A diff as text.

use super::comparison::{Change, Comparison};
use super::work::Absent;
use crate::report::table::{table, title};

pub(super) fn render(comparison: &Comparison, top: usize) -> String {
    let hotter = change_table("Hotter", comparison.hotter().collect(), top);
    let colder = change_table("Colder", comparison.colder().collect(), top);
    let only_before = absent_table("Only before", &comparison.only_before, top);
    let only_after = absent_table("Only after", &comparison.only_after, top);
    let Comparison { work_similarity, similarity, .. } = comparison;
    format!(
        "Same work:  {work_similarity:.3}%\nSimilarity: {similarity:.3}%\n{only_before}{only_after}{hotter}{colder}"
    )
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
