//! perf.data: files, pipes and `--threads` directories, compressed or not.
//!
//! Records are in time order only per CPU, so a sample can come before the mapping that explains it. Batches of samples
//! are therefore held back until perf's round markers show that nothing earlier can follow. If a mapping turns up
//! late all the same, a file is read again with all mappings known, and a pipe gets a warning.

mod attributes;
mod batch;
mod compression;
mod deferred;
mod features;
mod findings;
mod framer;
mod header;
mod records;
mod samples;
mod spe;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use self::findings::Findings;
use self::framer::{DataFramer, PassKind};
use self::header::Header;
use self::samples::SampleParser;
use super::chunks::{self, Extent};
use super::event_budget::EventBudget;
use super::history::{History, Precision};
use super::{KernelLosses, Period, ReadOptions, ReadRecording, SampleSink, Skipped};
use crate::base::number::decimal;
use crate::base::{Error, InFile, Message, Result};
use crate::files::{Input, Source};

pub(super) fn read<Sink: SampleSink>(
    mut input: Input,
    options: ReadOptions,
    new_sink: &(dyn Fn() -> Sink + Sync),
) -> Result<ReadRecording<Sink>> {
    let header = Header::read(&mut input)?;
    let thread_files = if header.is_directory { thread_files(&input.path)? } else { Vec::new() };
    input.stored_size.add(thread_files.iter().filter_map(|file| Some(file.metadata().ok()?.len())).sum());
    let mut reader = Reader { input, header, thread_files, options, new_sink };
    let new_history = || History::new(Precision::Exact, options.files);
    // The files of several threads overlap in time, so all their mappings are needed before any sample.
    let has_thread_files = !reader.thread_files.is_empty();
    let mut first =
        reader.pass(&new_history(), if has_thread_files { PassKind::EventsOnly } else { PassKind::Everything })?;
    let can_reread = matches!(reader.input.source, Source::File { .. });
    let needs_second_pass = has_thread_files || (first.findings.late_events != 0 && can_reread);
    if !needs_second_pass {
        return reader.finish(first);
    }
    drop(first.recording.sinks);
    let history = new_history();
    first.findings.events.sort_by_key(|&(time, _)| time);
    for (time, event) in first.findings.events {
        history.append(time, &event);
    }
    let mut second = reader.pass(&history, PassKind::SamplesOnly)?;
    second.recording.listing = first.recording.listing;
    reader.finish(second)
}

pub(super) fn open_directory(path: &Path) -> Result<Input> {
    if !path.join("data").is_file() {
        return Err(Error::in_file(
            path,
            "is a folder, but not one from `perf record --threads`: it has no file named data",
        ));
    }
    Input::open(&path.join("data"))
}

/// Whether `perf record --threads` made this folder.
pub(crate) fn is_one_recording(folder: &Path) -> bool {
    open_directory(folder).and_then(|mut input| Header::read(&mut input)).is_ok_and(|header| header.is_directory)
}

/// The files `data.0`, `data.1` and so on, beside `data`.
fn thread_files(data: &Path) -> Result<Vec<PathBuf>> {
    let folder = match data.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    };
    let mut paths = Vec::new();
    for entry in std::fs::read_dir(folder).in_file(folder)? {
        let path = entry.in_file(folder)?.path();
        let is_numbered = path.extension().is_some_and(|number| decimal::<u32>(number.as_encoded_bytes()).is_some());
        if is_numbered && path.file_stem() == Some("data".as_ref()) {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

/// What one pass over the input came to.
struct FinishedPass<Sink> {
    recording: ReadRecording<Sink>,
    findings: Findings,
}

struct Reader<'a, Sink> {
    input: Input,
    header: Header,
    thread_files: Vec<PathBuf>,
    options: ReadOptions<'a>,
    new_sink: &'a (dyn Fn() -> Sink + Sync),
}

impl<Sink: SampleSink> Reader<'_, Sink> {
    fn pass(&mut self, history: &History, kind: PassKind) -> Result<FinishedPass<Sink>> {
        let options = self.options;
        let header = &self.header;
        let path = self.input.path.as_path();
        let has_whole_frames = &AtomicBool::new(false);
        let mut parsers: Vec<_> = (0..options.threads)
            .map(|_| SampleParser::new(history, has_whole_frames, options, (self.new_sink)()))
            .collect();
        let event_budget = EventBudget::new(&self.input.stored_size);
        let mut framer = DataFramer::new(header, history, event_budget, has_whole_frames, options, kind);
        framer.begin(path, header.data.clone(), self.thread_files.len());
        match &mut self.input.source {
            Source::File { file, length } => {
                let extent = Extent::File(file, header.data.start..header.data.end.min(*length));
                chunks::read(path, extent, &mut framer, &mut parsers, options.progress)?;
            }
            Source::Stream(stream) => {
                let mut data = stream.take(header.data.end - header.data.start);
                chunks::read(path, Extent::Stream(&mut data), &mut framer, &mut parsers, options.progress)?;
                framer.findings.features.extend(header.read_trailing_features(stream));
            }
        }
        for (index, path) in self.thread_files.iter().enumerate() {
            let file = std::fs::File::open(path).in_file(path)?;
            let length = file.metadata().in_file(path)?.len();
            framer.begin(path, 0..length, self.thread_files.len() - index - 1);
            chunks::read(path, Extent::File(&file, 0..length), &mut framer, &mut parsers, options.progress)?;
        }
        let mut findings = framer.findings;
        let mut skipped = Skipped {
            other_event: findings.unwanted_samples,
            guest: findings.guest_samples,
            malformed: findings.orphan_samples,
            ..Skipped::default()
        };
        for parser in &parsers {
            skipped += parser.skipped;
            parser.spe_times.into_iter().flatten().for_each(|time| findings.note_sample_time(time));
        }
        let recording = ReadRecording {
            sinks: parsers.into_iter().map(|parser| parser.sink).collect(),
            skipped,
            lost: KernelLosses {
                samples: findings.lost_records.max(findings.lost_samples),
                truncated_buffers: findings.truncated_buffers,
                buffers_with_collisions: findings.buffers_with_collisions,
            },
            period: Period::of_samples(findings.sample_times.clone(), findings.features.date_of_time_zero),
            last_mappings: history.last_mappings(),
            build_ids: std::mem::take(&mut findings.features.build_ids),
            warnings: std::mem::take(&mut findings.warnings),
            listing: std::mem::take(&mut findings.listing),
        };
        Ok(FinishedPass { recording, findings })
    }

    fn finish(&self, FinishedPass { mut recording, findings }: FinishedPass<Sink>) -> Result<ReadRecording<Sink>> {
        let path = &self.input.path;
        if findings.has_raw_trace && findings.branch_samples == 0 {
            return Err(Error::in_file(
                path,
                format!(
                    "holds a raw processor trace (Intel PT or ETM), which perf must first turn into branch stacks: run \
                     `perf inject --itrace=i1000il64 --strip -i {} -o branches.data` and convert branches.data",
                    path.display()
                ),
            ));
        }
        let mut notes: Vec<_> =
            findings.attributes.notes(self.options).in_file(path)?.into_iter().map(String::from).collect();
        if findings.features.damaged {
            notes
                .push("its feature sections are damaged or cut off, so binaries may have to be matched by name".into());
        }
        if findings.late_events != 0 {
            notes.push(format!(
                "{} mappings or forks came after samples that needed them; give it as a file, not a pipe, to use those",
                findings.late_events
            ));
        }
        if findings.samples_without_user_frames != 0 {
            notes.push(format!(
                "the deferred call chains of {} samples are missing, so those lack their callers; if they are many, \
                 record with a larger buffer (`perf record -m`), or without deferring",
                findings.samples_without_user_frames
            ));
        }
        if let Some(choice) = findings.attributes.choice_of_branch_event(self.options, &findings.unwanted_events) {
            recording.warnings.push(Message::from(choice).prefixed(format_args!("{}: ", path.display())));
        }
        recording.warnings.extend(notes.into_iter().map(|note| Message::new(format!("{}: {note}", path.display()))));
        Ok(recording)
    }
}
