//! What the page says at its top, and what `diff` and `check` lay over a profile: a tint for each function, and tables.

use serde::Serialize;

use crate::base::percent;
use crate::report::analysis::Analysis;
use crate::report::check::{Check, words_for};
use crate::report::contexts::FunctionId;
use crate::report::names::display_name;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Findings {
    is_good: bool,
    /// The answer to the question that the page was made for.
    verdict: String,
    next_step: String,
    /// What the full tints mean, the positive one first. It is empty if nothing is tinted.
    pub(in crate::report) legend: Vec<&'static str>,
    /// A function, its tint from -1 to 1, and that in words.
    pub(in crate::report) tints: Vec<(FunctionId, f64, String)>,
    /// The title of the view that lists the rows.
    pub(in crate::report) title: &'static str,
    pub(in crate::report) rows: Vec<Row>,
}

/// A share in percent, what it is of, the function's name, and the function if the page's profile has it.
#[derive(Serialize)]
pub(in crate::report) struct Row(pub f64, pub String, pub String, pub Option<FunctionId>);

impl Findings {
    pub(in crate::report) fn saying(is_good: bool, verdict: String, next_step: &str) -> Self {
        let next_step = next_step.to_owned();
        Self { is_good, verdict, next_step, legend: Vec::new(), tints: Vec::new(), title: "", rows: Vec::new() }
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
        for misfit in &check.fit.misfits {
            let function = analysis.contexts.find(&misfit.function);
            let cause = words_for(misfit.cause).to_owned();
            let tint = |id: FunctionId| {
                (id, (misfit.samples as f64 / analysis.contexts[id].samples as f64).min(1.0), cause.clone())
            };
            findings.tints.extend(function.map(tint));
            let share = percent(misfit.samples, check.fit.samples);
            findings.rows.push(Row(share, cause, display_name(&misfit.function), function));
        }
        findings
    }
}
