//! Walks the records in file order: finds the samples, unpacks compressed records and keeps the history.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::path::{Path, PathBuf};

use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use super::attributes::{Attributes, SampleLayout};
use super::features::Features;
use super::header::Header;
use super::records::{Broken, HEADER_BYTES, Record, kind};
use crate::base::bytes::Cursor;
use crate::base::{Error, Message, Result};
use crate::recording::ReadOptions;
use crate::recording::chunks::{Chunk, Framer};
use crate::recording::history::{Event, History, Time};

/// How many bytes of samples may wait for earlier mappings. Two rounds of a machine with 128 CPUs fit.
const MAX_HELD_BYTES: usize = if cfg!(test) { 8 << 10 } else { 128 << 20 };
/// The most that the compressed records in one chunk may expand to: about a thousandfold.
const MAX_EXPANSION_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Everything,
    /// The first of two passes.
    EventsOnly,
    /// The history is complete already.
    SamplesOnly,
}

pub(super) struct FoundSample {
    pub body: Range<usize>,
    pub layout: SampleLayout,
    pub time: Time,
}

pub(super) struct Block {
    pub chunk: Chunk,
    pub samples: Vec<FoundSample>,
    latest: Time,
}

/// What a pass learns besides samples.
#[derive(Default)]
pub(super) struct Facts {
    pub attributes: Attributes,
    pub features: Features,
    /// All of them, for a second pass.
    pub events: Vec<(Time, Event)>,
    pub late_events: u64,
    pub branch_samples: u64,
    pub unwanted_samples: u64,
    /// Their event is unknown.
    pub orphan_samples: u64,
    pub lost_records: u64,
    pub lost_samples: u64,
    pub has_raw_trace: bool,
    pub warnings: Vec<Message>,
    pub listing: Vec<u8>,
}

/// The state within one file.
#[derive(Default)]
struct Part {
    path: PathBuf,
    /// The part of the file that is still to be walked.
    left: Range<u64>,
    unfinished: Vec<u8>,
    /// Bytes to pass over before the next record.
    payload: u64,
    is_broken: bool,
    /// One stream runs through all compressed records, and a record may straddle two of them.
    decoder: Option<Decoder<'static>>,
    expanded: Vec<u8>,
    expanded_in_chunk: usize,
}

pub(super) struct DataFramer<'a> {
    history: &'a History,
    options: ReadOptions<'a>,
    role: Role,
    is_unfinished: bool,
    part: Part,
    /// By event; `None` after the events changed.
    selection: Option<Vec<Option<SampleLayout>>>,
    /// Events that wait for earlier ones, as indexes into the facts.
    pending: BTreeSet<(Time, usize)>,
    held: VecDeque<Block>,
    held_bytes: usize,
    /// The latest time seen; that at the last round marker; and that up to which nothing more can come.
    latest: Time,
    latest_of_round: Time,
    settled: Time,
    /// The latest time of a sample or event that was acted on.
    released: Option<Time>,
    pub facts: Facts,
}

impl<'a> DataFramer<'a> {
    pub fn new(header: &Header, history: &'a History, options: ReadOptions<'a>, role: Role) -> Self {
        let facts =
            Facts { attributes: header.attributes.clone(), features: header.features.clone(), ..Facts::default() };
        let (part, pending, held, latest, latest_of_round, settled) = Default::default();
        let is_unfinished = header.is_unfinished;
        Self {
            history,
            options,
            role,
            is_unfinished,
            part,
            selection: None,
            pending,
            held,
            held_bytes: 0,
            latest,
            latest_of_round,
            settled,
            released: None,
            facts,
        }
    }

    /// Starts on the records in `extent` of a file.
    pub fn begin(&mut self, path: &Path, extent: Range<u64>) {
        self.part = Part { path: path.to_owned(), left: extent, ..Part::default() };
    }

    /// Walks the whole records of `chunk`, holds it as a block, and leaves the rest in `rest`.
    fn walk(&mut self, mut chunk: Chunk, is_expanded: bool, rest: &mut Vec<u8>) -> Result<usize> {
        let (bytes, mut samples, mut at) = (chunk.bytes(), Vec::new(), 0);
        while !self.part.is_broken {
            if !is_expanded {
                let skipped = self.part.payload.min((bytes.len() - at) as u64);
                self.part.payload -= skipped;
                at += skipped as usize;
            }
            let record = match Record::first(&bytes[at..]) {
                Ok(Some(record)) => record,
                Ok(None) => break,
                Err(Broken) => {
                    self.part.is_broken = true;
                    break;
                }
            };
            let body = at + HEADER_BYTES..at + HEADER_BYTES + record.body.len();
            at = body.end;
            match record.kind {
                kind::SAMPLE => {
                    samples.extend(self.sample(record.body).map(|(layout, time)| FoundSample { body, layout, time }))
                }
                kind::COMPRESSED | kind::COMPRESSED2 if !is_expanded => self.expand(&record)?,
                _ => self.other(&record),
            }
        }
        chunk.cut(at, rest);
        self.hold(chunk, samples);
        Ok(at)
    }

    #[inline]
    fn sample(&mut self, body: &[u8]) -> Option<(SampleLayout, Time)> {
        let selection = self.selection.get_or_insert_with(|| self.facts.attributes.select(self.options));
        let Some(event) = self.facts.attributes.event_of_sample(body) else {
            self.facts.orphan_samples += 1;
            return None;
        };
        let Some(layout) = selection[event] else {
            self.facts.unwanted_samples += 1;
            return None;
        };
        self.facts.branch_samples += u64::from(layout.has_all_branches());
        let time = self.note_time(layout.sample_time(body).filter(|time| time.0 != 0));
        (self.role != Role::EventsOnly).then_some((layout, time))
    }

    /// A record without a time counts as the latest so far.
    #[inline]
    fn note_time(&mut self, time: Option<Time>) -> Time {
        let time = time.filter(|time| time.0 != u64::MAX).unwrap_or(Time(self.latest.0.saturating_add(1)));
        self.latest = self.latest.max(time);
        time
    }

    fn other(&mut self, record: &Record) {
        let (facts, mut cursor) = (&mut self.facts, Cursor::new(record.body));
        self.part.payload += record.payload_bytes().min(u64::MAX - self.part.payload);
        match record.kind {
            kind::FINISHED_ROUND => self.settled = std::mem::replace(&mut self.latest_of_round, self.latest),
            kind::LOST => {
                facts.lost_records = facts.lost_records.saturating_add(cursor.u64().and(cursor.u64()).unwrap_or(0))
            }
            kind::LOST_SAMPLES => facts.lost_samples = facts.lost_samples.saturating_add(cursor.u64().unwrap_or(0)),
            kind::AUXTRACE => facts.has_raw_trace = true,
            kind::HEADER_BUILD_ID => {
                facts.features.damaged |= facts.features.add_build_id(record.misc, record.body).is_none()
            }
            kind::HEADER_ATTR => {
                let size = cursor.u32().and(cursor.u32()).unwrap_or(0);
                record
                    .body
                    .split_at_checked(size as usize)
                    .and_then(|(attribute, ids)| facts.attributes.add(attribute, ids));
                self.selection = None;
            }
            kind::HEADER_FEATURE => {
                facts.features.damaged |=
                    cursor.u64().and_then(|feature| facts.features.add(feature, cursor.rest())).is_none();
                facts.attributes.name(&facts.features.event_names);
                self.selection = None;
            }
            _ => record.event().into_iter().for_each(|event| self.event(event, record.body)),
        }
    }

    fn event(&mut self, mut event: Event, body: &[u8]) {
        // perf gives time 0 to what it makes up. At the start that means "since before the recording".
        let time = self.facts.attributes.trailer_time(body).filter(|time| time.0 != 0 || self.latest.0 == 0);
        let time = self.note_time(time);
        if self.role == Role::SamplesOnly {
            return;
        }
        if let Event::Map(mapping) = &mut event {
            mapping.build_id =
                mapping.build_id.take().or_else(|| self.facts.features.build_id_of(mapping.file_path()).cloned());
            if self.options.list_mappings {
                mapping.list(&mut self.facts.listing);
            }
            if !mapping.executable {
                return;
            }
        }
        self.facts.late_events += u64::from(self.released.is_some_and(|released| time < released));
        self.pending.insert((time, self.facts.events.len()));
        self.facts.events.push((time, event));
    }

    fn expand(&mut self, record: &Record) -> Result<()> {
        let mut cursor = Cursor::new(record.body);
        let packed = if record.kind == kind::COMPRESSED {
            Some(record.body)
        } else {
            cursor.u64().and_then(|size| cursor.take(size))
        };
        let mut expanded = std::mem::take(&mut self.part.expanded);
        let before = expanded.len();
        let room = MAX_EXPANSION_BYTES.saturating_sub(self.part.expanded_in_chunk);
        let is_whole =
            packed.is_some_and(|packed| decompress(&mut self.part.decoder, packed, &mut expanded, room).is_ok());
        self.part.expanded_in_chunk += expanded.len() - before;
        if self.part.expanded_in_chunk > MAX_EXPANSION_BYTES {
            let why = format!(
                "the records after byte {} expand past the limit of {MAX_EXPANSION_BYTES} bytes",
                self.part.left.start
            );
            return Err(Error::in_file(&self.part.path, why));
        }
        let mut rest = Vec::new();
        expanded.shrink_to_fit();
        self.walk(expanded.into(), true, &mut rest)?;
        self.part.expanded = rest;
        self.part.is_broken |= !is_whole;
        Ok(())
    }

    fn hold(&mut self, chunk: Chunk, samples: Vec<FoundSample>) {
        if let Some(latest) = samples.iter().map(|sample| sample.time).max() {
            self.held_bytes += chunk.bytes().len();
            self.held.push_back(Block { chunk, samples, latest });
        }
    }

    /// Passes on the blocks whose mappings are all known, or which can wait no longer.
    fn release(&mut self, everything: bool, ready: &mut VecDeque<Block>) {
        let must_go =
            |framer: &Self| everything || framer.role != Role::Everything || framer.held_bytes > MAX_HELD_BYTES;
        while self.held.front().is_some_and(|block| block.latest <= self.settled || must_go(self))
            && let Some(block) = self.held.pop_front()
        {
            self.held_bytes -= block.chunk.bytes().len();
            self.apply_events_until(block.latest);
            ready.push_back(block);
        }
        if everything {
            self.apply_events_until(self.latest);
        }
    }

    fn apply_events_until(&mut self, limit: Time) {
        self.released = self.released.max(Some(limit));
        for (time, index) in self.pending.extract_if(..=(limit, usize::MAX), |_| true) {
            self.history.append(time, &self.facts.events[index].1);
        }
    }

    fn warn_of_early_end(&mut self) {
        let Part { path, left, unfinished, payload, is_broken, .. } = &self.part;
        let is_short = !unfinished.is_empty() || *payload != 0 || (left.end != u64::MAX && left.start < left.end);
        let what = match (is_broken, self.is_unfinished, is_short) {
            (true, ..) => "is damaged",
            (_, true, _) => "was left unfinished by perf, and ends",
            (.., true) => "is cut short",
            _ => return,
        };
        self.facts.warnings.push(Message::new(format!(
            "{} {what} at byte {}; using the samples before that",
            path.display(),
            left.start
        )));
    }
}

/// Appends what `packed` expands to, and stops once that is more than `room`.
fn decompress(
    decoder: &mut Option<Decoder<'static>>,
    packed: &[u8],
    out: &mut Vec<u8>,
    room: usize,
) -> std::io::Result<()> {
    let decoder = match decoder {
        Some(decoder) => decoder,
        None => decoder.insert(Decoder::new()?),
    };
    let (mut input, limit) = (InBuffer::around(packed), out.len() + room);
    while out.len() <= limit {
        out.reserve(packed.len() * 8 + 4096);
        decoder.run(&mut input, &mut OutBuffer::around_pos(out, out.len()))?;
        if input.pos() == packed.len() && out.len() < out.capacity() {
            break;
        }
    }
    Ok(())
}

impl Framer for DataFramer<'_> {
    type Block = Block;
    type Survey = ();

    fn survey(_: &[u8]) {}

    fn frame(&mut self, mut chunk: Chunk, (): (), is_last: bool, ready: &mut VecDeque<Block>) -> Result<()> {
        if !self.part.is_broken {
            let mut unfinished = std::mem::take(&mut self.part.unfinished);
            chunk.prepend(&unfinished);
            self.part.expanded_in_chunk = 0;
            self.part.left.start += self.walk(chunk, false, &mut unfinished)? as u64;
            self.part.unfinished = unfinished;
        }
        if is_last {
            self.warn_of_early_end();
        }
        self.release(is_last, ready);
        Ok(())
    }
}
