//! The data that the page's scripts draw. To keep the page small, long lists hold arrays rather than objects, and
//! refer to functions by index.

use serde::Serialize;

use super::findings::Findings;
use crate::base::HashMap;
use crate::report::analysis::Analysis;
use crate::report::calls::IndirectCall;
use crate::report::contexts::{FunctionId, FunctionTotals};
use crate::report::flame;
use crate::report::names::{display_path, one_line};
use crate::report::source::SourceExcerpt;
use crate::report::stats::RecordingStats;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PageData<'a> {
    title: String,
    kind: Vec<&'static str>,
    probes: bool,
    samples: u64,
    density: f64,
    has_enough_samples: bool,
    findings: Findings,
    advice: Vec<String>,
    functions: Vec<FunctionRow<'a>>,
    frames: FrameColumns,
    indirect: Vec<IndirectCallRow>,
    are_surely_indirect: bool,
    decisions: Option<Vec<DecisionRow>>,
    recording: Option<RecordingData<'a>>,
    sources: Vec<SourceData<'a>>,
}

/// A function's name, samples, entries, number of contexts, and whether it has uncounted entries. The last two are its
/// symbol, unless that is its name, and whether other functions have that name too.
#[derive(Serialize)]
struct FunctionRow<'a>(&'a str, u64, u64, usize, bool, Option<String>, bool);

/// A call's caller, location and count, and its targets with their counts.
#[derive(Serialize)]
struct IndirectCallRow(FunctionId, String, u64, Vec<(FunctionId, u64)>);

/// A call's caller, location and callee, how often it is inlined and kept, and the samples that are inlined.
#[derive(Serialize)]
struct DecisionRow(FunctionId, String, FunctionId, u64, u64, u64);

/// The frames of the flame graph, with one list for each field.
#[derive(Serialize)]
struct FrameColumns {
    function: Vec<FunctionId>,
    entered: Vec<u8>,
    depth: Vec<usize>,
    samples: Vec<u64>,
}

#[derive(Serialize)]
struct RecordingData<'a> {
    work: Option<WorkData<'a>>,
    read: u64,
    used: u64,
    unused: Vec<(&'a str, u64)>,
    lost: u64,
    objects: Vec<(&'a str, u64)>,
    warnings: &'a [String],
}

#[derive(Serialize)]
struct WorkData<'a> {
    total: u64,
    kept: u64,
    losses: Vec<(String, u64)>,
    objects: Vec<(&'a str, u64)>,
}

#[derive(Serialize)]
struct SourceData<'a> {
    function: FunctionId,
    file: String,
    line: u32,
    counts: Vec<(&'a u32, &'a u64)>,
    text: &'a [String],
    edited: bool,
}

impl<'a> PageData<'a> {
    pub fn new(analysis: &'a Analysis, findings: Findings, sources: &'a [SourceExcerpt]) -> Self {
        Self {
            title: display_path(analysis.path),
            kind: analysis.kind(),
            probes: analysis.traits.probe_based,
            samples: analysis.contexts.samples,
            density: analysis.density,
            has_enough_samples: analysis.has_enough_samples(),
            findings,
            are_surely_indirect: analysis.calls.are_surely_indirect,
            advice: analysis.advice(),
            functions: function_rows(&analysis.contexts.functions),
            frames: frame_columns(analysis),
            indirect: analysis.calls.indirect.iter().map(indirect_call_row).collect(),
            decisions: analysis.traits.preinlined.then(|| decision_rows(analysis)),
            recording: analysis.recording.as_ref().map(recording_data),
            sources: sources.iter().map(source_data).collect(),
        }
    }
}

fn function_rows<'a>(functions: &'a [FunctionTotals]) -> Vec<FunctionRow<'a>> {
    let mut bearers = HashMap::<&str, usize>::default();
    functions.iter().for_each(|function| *bearers.entry(&function.display_name).or_default() += 1);
    let row = |it: &'a FunctionTotals| {
        let symbol = Some(one_line(&it.name.to_string())).filter(|symbol| *symbol != it.display_name);
        let is_shared = bearers[it.display_name.as_str()] > 1;
        FunctionRow(&it.display_name, it.samples, it.entries, it.contexts, it.has_uncounted_entries, symbol, is_shared)
    };
    functions.iter().map(row).collect()
}

fn frame_columns(analysis: &Analysis) -> FrameColumns {
    let frames = flame::frames(&analysis.contexts);
    FrameColumns {
        function: frames.iter().map(|frame| frame.function).collect(),
        entered: frames.iter().map(|frame| frame.entered as u8).collect(),
        depth: frames.iter().map(|frame| frame.depth).collect(),
        samples: frames.iter().map(|frame| frame.samples).collect(),
    }
}

fn indirect_call_row(call: &IndirectCall) -> IndirectCallRow {
    let targets = call.targets.iter().map(|target| (target.function, target.calls)).collect();
    let place = call.source.clone().unwrap_or_else(|| call.site.location.to_string());
    IndirectCallRow(call.site.caller, place, call.calls, targets)
}

fn decision_rows(analysis: &Analysis) -> Vec<DecisionRow> {
    let mut rows = Vec::new();
    for (site, callees) in &analysis.calls.by_site {
        for (&callee, counts) in callees {
            if counts.kept != 0 || counts.preinlined_samples != 0 {
                let location = site.location.to_string();
                rows.push(DecisionRow(
                    site.caller,
                    location,
                    callee,
                    counts.preinlined,
                    counts.kept,
                    counts.preinlined_samples,
                ));
            }
        }
    }
    rows
}

fn recording_data(recording: &RecordingStats) -> RecordingData<'_> {
    let work = recording.work.map(|work| WorkData {
        total: work.total(),
        kept: work.kept(),
        losses: work.losses().into_iter().map(|loss| (loss.to_string(), work.lost(loss))).collect(),
        objects: recording.work_by_object.iter().map(|object| (object.path.as_str(), object.work)).collect(),
    });
    RecordingData {
        work,
        read: recording.read,
        used: recording.used,
        unused: recording.unused.iter().map(|unused| (unused.reason.as_str(), unused.samples)).collect(),
        lost: recording.lost_by_kernel,
        objects: recording.other_objects.iter().map(|object| (object.path.as_str(), object.samples)).collect(),
        warnings: &recording.warnings,
    }
}

fn source_data<'a>(excerpt: &'a SourceExcerpt) -> SourceData<'a> {
    SourceData {
        function: excerpt.function,
        file: display_path(&excerpt.start.file),
        line: excerpt.start.line,
        counts: excerpt.counts.iter().collect(),
        text: &excerpt.lines,
        edited: excerpt.was_edited,
    }
}
