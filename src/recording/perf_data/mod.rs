//! perf.data: files, pipes and `--threads` directories, compressed or not.
//!
//! Records are in time order only per CPU, so a sample can come before the mapping that explains it. Blocks of samples
//! are therefore held back until perf's round markers show that nothing earlier can follow. If a mapping turns up
//! late all the same, a file is read again with all mappings known, and a pipe gets a warning.

mod attributes;
mod features;
mod framer;
mod header;
mod records;
mod samples;

use std::io::Read;
use std::path::{Path, PathBuf};

use self::framer::{DataFramer, Facts, Role};
use self::header::Header;
use self::samples::SampleParser;
use super::chunks::{self, Extent};
use super::history::History;
use super::{ReadOptions, ReadRecording, SampleSink, Skipped};
use crate::base::number::decimal;
use crate::base::{Error, InFile, Message, Result};
use crate::files::{Input, Source};

pub(super) fn read<Sink: SampleSink>(
    mut input: Input,
    options: ReadOptions,
    new_sink: &(dyn Fn() -> Sink + Sync),
) -> Result<ReadRecording<Sink>> {
    let header = Header::read(&mut input)?;
    let parts = if header.is_directory { thread_files(&input.path)? } else { Vec::new() };
    let mut reader = Reader { input, header, parts, options, new_sink };
    let first =
        reader.pass(&History::default(), if reader.parts.is_empty() { Role::Everything } else { Role::EventsOnly })?;
    let can_reread = matches!(reader.input.source, Source::File { .. });
    if reader.parts.is_empty() && (first.1.late_events == 0 || !can_reread) {
        return reader.finish(first);
    }
    let (ReadRecording { listing, .. }, mut facts) = first;
    let history = History::default();
    facts.events.sort_by_key(|&(time, _)| time);
    facts.events.iter().for_each(|(time, event)| history.append(*time, event));
    let (outcome, facts) = reader.pass(&history, Role::SamplesOnly)?;
    reader.finish((ReadRecording { listing, ..outcome }, facts))
}

pub(super) fn read_directory<Sink: SampleSink>(
    path: &Path,
    options: ReadOptions,
    new_sink: &(dyn Fn() -> Sink + Sync),
) -> Result<ReadRecording<Sink>> {
    if !path.join("data").is_file() {
        return Err(Error::in_file(
            path,
            "is a folder, but not one from `perf record --threads`: it has no file named data",
        ));
    }
    read(Input::open(&path.join("data"))?, options, new_sink)
}

/// The files `data.0`, `data.1` and so on, beside `data`.
fn thread_files(data: &Path) -> Result<Vec<PathBuf>> {
    let folder = data.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let paths =
        std::fs::read_dir(folder).and_then(|it| it.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>());
    let mut paths = paths.in_file(folder)?;
    paths.retain(|it| {
        it.file_stem() == Some("data".as_ref())
            && it.extension().is_some_and(|it| decimal::<u32>(it.as_encoded_bytes()).is_some())
    });
    paths.sort();
    Ok(paths)
}

struct Reader<'a, Sink> {
    input: Input,
    header: Header,
    parts: Vec<PathBuf>,
    options: ReadOptions<'a>,
    new_sink: &'a (dyn Fn() -> Sink + Sync),
}

impl<Sink: SampleSink> Reader<'_, Sink> {
    fn pass(&mut self, history: &History, role: Role) -> Result<(ReadRecording<Sink>, Facts)> {
        let (options, header, path) = (self.options, &self.header, self.input.path.as_path());
        let mut parsers: Vec<_> =
            (0..options.threads).map(|_| SampleParser::new(history, options.pid, (self.new_sink)())).collect();
        let mut framer = DataFramer::new(header, history, options, role);
        framer.begin(path, header.data.clone());
        match &mut self.input.source {
            Source::File { file, length } => {
                let extent = Extent::File(file, header.data.start..header.data.end.min(*length));
                chunks::read(path, extent, &mut framer, &mut parsers, options.progress)?;
            }
            Source::Stream(stream) => {
                let mut data = stream.take(header.data.end - header.data.start);
                chunks::read(path, Extent::Stream(&mut data), &mut framer, &mut parsers, options.progress)?;
                framer.facts.features.extend(header.read_trailing_features(stream));
            }
        }
        for part in &self.parts {
            let file = std::fs::File::open(part).in_file(part)?;
            let length = file.metadata().in_file(part)?.len();
            framer.begin(part, 0..length);
            chunks::read(part, Extent::File(&file, 0..length), &mut framer, &mut parsers, options.progress)?;
        }
        let mut facts = framer.facts;
        let mut skipped =
            Skipped { other_event: facts.unwanted_samples, malformed: facts.orphan_samples, ..Skipped::default() };
        parsers.iter().for_each(|parser| skipped += parser.skipped);
        let outcome = ReadRecording {
            sinks: parsers.into_iter().map(|parser| parser.sink).collect(),
            skipped,
            lost: facts.lost_records.max(facts.lost_samples),
            last_mappings: history.last_mappings(),
            build_ids: std::mem::take(&mut facts.features.build_ids),
            warnings: std::mem::take(&mut facts.warnings),
            listing: std::mem::take(&mut facts.listing),
        };
        Ok((outcome, facts))
    }

    fn finish(&self, (mut outcome, facts): (ReadRecording<Sink>, Facts)) -> Result<ReadRecording<Sink>> {
        let path = &self.input.path;
        if facts.has_raw_trace && facts.branch_samples == 0 {
            return Err(Error::in_file(
                path,
                format!(
                    "holds a raw processor trace (Intel PT, ETM or SPE), which perf must first turn into branch stacks: \
                     run `perf inject --itrace=i1000il64 --strip -i {} -o branches.data` (for SPE, `--itrace=bl2`) and \
                     convert branches.data",
                    path.display()
                ),
            ));
        }
        let mut notes = facts.attributes.notes(self.options).in_file(path)?;
        if facts.features.damaged {
            notes
                .push("its feature sections are damaged or cut off, so binaries may have to be matched by name".into());
        }
        if facts.late_events != 0 {
            notes.push(format!(
                "{} mappings or forks came after samples that needed them; give it as a file, not a pipe, to use those",
                facts.late_events
            ));
        }
        outcome.warnings.extend(notes.into_iter().map(|note| Message::new(format!("{}: {note}", path.display()))));
        Ok(outcome)
    }
}
