//! What the page says at its top, and what `diff` and `check` lay over a profile: tints for its frames, and a table.

use serde::Serialize;

use crate::base::percent;
use crate::fit::{Misfit, StackLoss};
use crate::report::analysis::Analysis;
use crate::report::check::{Check, words_for};
use crate::report::contexts::FunctionId;
use crate::report::flame;
use crate::report::names::display_name;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Findings {
    is_good: bool,
    /// The answer to the question that the page was made for.
    verdict: String,
    next_step: String,
    /// These stand before the profile's own figures, each with its title.
    pub(in crate::report) figures: Vec<(&'static str, String)>,
    /// What the full tints mean, the positive one first. It is empty if nothing is tinted.
    pub(in crate::report) legend: Vec<&'static str>,
    /// A function, its tint from -1 to 1, and that in words.
    pub(in crate::report) tints: Vec<(FunctionId, f64, String)>,
    /// A frame by its index, how many samples in and under it do not fit, and why.
    misfit_frames: Vec<(usize, u64, String)>,
    /// The title of the view that lists the rows.
    pub(in crate::report) title: &'static str,
    /// The rows are sorted by the size of the first of these.
    pub(in crate::report) columns: Vec<Column>,
    pub(in crate::report) rows: Vec<Row>,
}

/// Each column has one measure.
#[derive(Serialize)]
pub(in crate::report) struct Column {
    pub title: &'static str,
    pub unit: Unit,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub(in crate::report) enum Unit {
    Percent,
    /// A signed difference of percentages.
    Points,
    Count,
}

/// A number for each column, the finding in words, the function's name, and the function if the page's profile has it.
#[derive(Serialize)]
pub(in crate::report) struct Row(pub Vec<f64>, pub String, pub String, pub Option<FunctionId>);

impl Findings {
    pub(in crate::report) fn saying(is_good: bool, verdict: String, next_step: &str) -> Self {
        Self { is_good, verdict, next_step: next_step.to_owned(), ..Self::default() }
    }

    pub fn of_profile(analysis: &Analysis) -> Self {
        let (is_good, verdict, next_step) = match (analysis.has_enough_samples(), analysis.advice().is_empty()) {
            (true, true) if analysis.recording.is_none() => (
                true,
                "This profile has enough samples.",
                "Build with it. Whether the recording lost work is not known without its statistics.",
            ),
            (true, true) => (true, "This profile is good enough.", "Build with it, and time the result."),
            (true, false) => (false, "This profile has enough samples, and it could be better.", "Do this next:"),
            (false, _) => (false, "This profile is not good enough yet.", "Do this next:"),
        };
        Self::saying(is_good, verdict.to_owned(), next_step)
    }

    /// `analysis` is that of the checked profile, and `least` the share in percent that must fit.
    pub fn of_check(check: &Check, least: f64, analysis: &Analysis) -> Self {
        let is_good = check.fit.percent() >= least;
        let next_step = if is_good { "Keep building with it." } else { check.remedy() };
        let mut findings = Self::saying(is_good, check.headline() + ".", next_step);
        findings.legend = vec!["Does not fit"];
        findings.title = "What does not fit";
        findings.columns = vec![
            Column { title: "Share of all samples", unit: Unit::Percent },
            Column { title: "Samples", unit: Unit::Count },
        ];
        for Misfit { function, cause, samples } in &check.fit.misfits {
            let numbers = vec![percent(*samples, check.fit.samples), *samples as f64];
            let row =
                Row(numbers, words_for(*cause).to_owned(), display_name(function), analysis.contexts.find(function));
            findings.rows.push(row);
        }
        let mut stack = Vec::new();
        for (index, frame) in flame::frames(&analysis.contexts).into_iter().enumerate() {
            let name = analysis.contexts[frame.function].name;
            stack.truncate(frame.depth);
            stack.push(name.clone());
            if let Some(StackLoss { samples, culprit, cause }) = check.fit.by_stack.get(&stack) {
                let whose = if culprit == name { String::new() } else { format!(" in {}", display_name(culprit)) };
                findings.misfit_frames.push((index, *samples, format!("{}{whose}", words_for(*cause))));
            }
        }
        findings
    }
}
