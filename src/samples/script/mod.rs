//! The text that `perf script` prints, with any of its usual columns. It is in time order already, so a line's
//! position serves as its time.

mod branches;
mod columns;
mod data_accesses;
mod events;
mod framer;
mod frames;
mod parser;
mod vector;

use std::collections::BTreeSet;

pub(crate) use data_accesses::read_data_accesses;

use self::framer::ScriptFramer;
use self::parser::{Complaint, MAX_COMPLAINTS, ScriptParser};
use super::chunks::{self, Extent};
use super::event_budget::EventBudget;
use super::history::{History, Precision};
use super::problems::RecordingProblem;
use super::{BuildIdTable, KernelLosses, Period, ReadOptions, ReadRecording, SampleSink, Skipped};
use crate::base::{Error, Message, Result};
use crate::files::Input;

pub(super) fn read<Sink: SampleSink>(
    mut input: Input,
    options: ReadOptions,
    new_sink: &(dyn Fn() -> Sink + Sync),
) -> Result<ReadRecording<Sink>> {
    let path = input.path.clone();
    if input.is_binary() || input.head.is_empty() {
        return Err(input.wrong_kind("Invalid perf script input! The file"));
    }
    let history = History::new(Precision::Text { only_process: options.pid }, options.files);
    let mut framer = ScriptFramer::new(&path, &history, EventBudget::new(&input.stored_size), options);
    let mut parsers: Vec<_> =
        (0..options.threads).map(|_| ScriptParser::new(&path, &history, options, new_sink())).collect();
    chunks::read(&path, Extent::whole(&mut input.source), &mut framer, &mut parsers, options.progress)?;

    // Any text has a few lines that pass for a bare address.
    let samples: u64 = parsers.iter().map(|parser| parser.samples).sum();
    let is_other_text = samples < parsers.iter().map(|parser| parser.complaint_count).sum()
        && !parsers.iter().any(|parser| parser.saw_branches)
        && history.last_mappings().is_empty();
    if samples == 0 || is_other_text {
        return Err(Error::caused_by(RecordingProblem::ScriptWithoutSamples).about(&path));
    }
    let mut warnings = complaints(&mut parsers);
    if framer.ends_within_sample {
        warnings.push(Message::new(format!(
            "{}: the text stops within a sample, so it was probably cut short",
            path.display()
        )));
    }
    if let Some(problem) = framer.branch_event.and_then(|used| choice_of_branch_event(&used, &parsers)) {
        warnings.push(Message::from(problem).prefixed(format_args!("{}: ", path.display())));
    }
    let mut skipped = Skipped::default();
    for parser in &parsers {
        skipped += parser.skipped;
    }
    let listing = framer.listing;
    let sinks = parsers.into_iter().map(|parser| parser.sink).collect();
    Ok(ReadRecording {
        sinks,
        skipped,
        lost: KernelLosses::default(),
        period: Period::default(),
        last_mappings: history.last_mappings(),
        build_ids: BuildIdTable::default(),
        warnings,
        listing,
    })
}

/// The warning that samples of other events than `used` were left out, if any were.
fn choice_of_branch_event<Sink>(used: &[u8], parsers: &[ScriptParser<Sink>]) -> Option<RecordingProblem> {
    let text = |name: &[u8]| String::from_utf8_lossy(name).into_owned();
    let others: BTreeSet<_> = parsers.iter().flat_map(|parser| &parser.other_branch_events).collect();
    let left_out: Vec<_> = others.into_iter().take(MAX_COMPLAINTS).map(|name| text(name)).collect();
    (!left_out.is_empty()).then(|| RecordingProblem::SeveralBranchEvents { used: text(used), left_out })
}

/// Words the first few complaints of all threads. Their line numbers are known only now.
fn complaints<Sink>(parsers: &mut [ScriptParser<Sink>]) -> Vec<Message> {
    let mut complaints: Vec<_> = parsers.iter_mut().flat_map(|parser| parser.complaints.drain(..)).collect();
    complaints.sort_by_key(|complaint| (complaint.batch, complaint.line));
    complaints.truncate(MAX_COMPLAINTS);
    let word = |Complaint { batch, line, problem, text }| {
        let earlier = parsers.iter().flat_map(|parser| &parser.batch_lengths).filter(|earlier| earlier.batch < batch);
        let lines_before: u64 = earlier.map(|earlier| u64::from(earlier.lines)).sum();
        problem.word(lines_before + u64::from(line), &text)
    };
    let mut warnings: Vec<_> = complaints.into_iter().map(word).collect();
    let more = parsers.iter().map(|parser| parser.complaint_count).sum::<u64>() - warnings.len() as u64;
    warnings.extend((more != 0).then(|| Message::new(format!("{more} more lines have such problems"))));
    warnings
}
