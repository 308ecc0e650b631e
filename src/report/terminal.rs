//! The report as text.

use super::analysis::Analysis;
use super::calls::IndirectCall;
use super::contexts::FunctionTotals;
use super::names::display_path;
use super::table::{table, title, with_commas};
use crate::base::percent;
use crate::shape::ENOUGH_DENSITY;

/// How many of a call's targets are named.
const MAX_TARGETS: usize = 3;

impl Analysis<'_> {
    /// Lists end after `top` entries.
    pub fn text(&self, top: usize) -> String {
        let hottest = self.contexts.hottest();
        let mut text = format!("{}: {}\n", display_path(self.path), self.kind().join(", "));
        text += &self.overview(&hottest);
        text += &self.function_table(&hottest, top);
        text += &self.indirect_call_table(top);
        let advice: String = self.advice().iter().map(|piece| format!("  - {piece}\n")).collect();
        if advice.is_empty() { text } else { format!("{text}\nAdvice\n{advice}") }
    }

    fn overview(&self, hottest: &[&FunctionTotals]) -> String {
        let samples = with_commas(self.contexts.samples);
        let functions = with_commas(hottest.len() as u64);
        let contexts = with_commas(hottest.iter().map(|function| function.contexts as u64).sum());
        let amount = if self.has_enough_samples() { "enough" } else { "too few" };
        let mut text = format!("  samples    {samples} in {functions} functions and {contexts} contexts\n");
        text += &format!("  density    {:.1}: {amount} samples ({ENOUGH_DENSITY} or more is enough)\n", self.density);
        if let Some(work) = self.work() {
            text += &format!("  work       {:.1}% of what was recorded is in the profile\n", work.percent(work.kept()));
        } else if let Some(recording) = &self.recording {
            let read = with_commas(recording.read);
            let used = with_commas(recording.used);
            let share = percent(recording.used, recording.read);
            text += &format!("  recording  {read} samples read, {used} used ({share:.1}%)\n");
        }
        text
    }

    fn function_table(&self, hottest: &[&FunctionTotals], top: usize) -> String {
        let row = |function: &&FunctionTotals| {
            let share = format!("{:.1}%", percent(function.samples, self.contexts.samples));
            let entries = with_commas(function.entries) + if function.has_uncounted_entries { "+" } else { "" };
            [share, with_commas(function.samples), entries, function.display_name.clone()]
        };
        let header = ["share", "samples", "entries", "function"];
        table(&title("Hottest functions", top, hottest.len()), header, hottest.iter().take(top).map(row))
    }

    fn indirect_call_table(&self, top: usize) -> String {
        let rows = |call: &IndirectCall| {
            let place = call.source.clone().unwrap_or_else(|| call.site.location.to_string());
            let site = format!("at {place} in {}", self.contexts[call.site.caller].display_name);
            let mut rows = vec![[with_commas(call.calls), String::new(), site]];
            for target in call.targets.iter().take(MAX_TARGETS) {
                let share = format!("{:.1}%", percent(target.calls, call.calls));
                rows.push([String::new(), share, format!("  {}", self.contexts[target.function].display_name)]);
            }
            let others = call.targets.len().saturating_sub(MAX_TARGETS);
            if others != 0 {
                rows.push([String::new(), String::new(), format!("  and {others} more")]);
            }
            rows
        };
        let subject = if self.calls.are_surely_indirect { "Indirect calls" } else { "Lines with several call targets" };
        let calls = &self.calls.indirect;
        let header = ["calls", "share", "site and targets"];
        table(&title(subject, top, calls.len()), header, calls.iter().take(top).flat_map(rows))
    }
}
