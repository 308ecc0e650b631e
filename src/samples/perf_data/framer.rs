//! Walks the records in file order: finds the samples, unpacks compressed records and keeps the history.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use profgen_perf_format::record::{HEADER_BYTES, kind};

use super::attributes::SampleLayout;
use super::batch::{Batch, FoundSample, SampleBatch};
use super::compression::{Decompressor, UnpackedAhead};
use super::deferred::{ChainKey, DeferredChains};
use super::features::is_from_guest;
use super::findings::Findings;
use super::header::Header;
use super::records::{Broken, Record};
use super::spe::SpeCollector;
use crate::base::{Error, Message, Result};
use crate::samples::ReadOptions;
use crate::samples::chunks::{Chunk, Framer};
use crate::samples::event::Event;
use crate::samples::event_budget::EventBudget;
use crate::samples::history::{History, Time};
use crate::samples::mapping::MappingKind;
use crate::samples::problems::RecordingProblem;

/// How many bytes of samples may wait for earlier mappings. Two rounds of a machine with 128 CPUs fit.
const MAX_HELD_BYTES: usize = 128 << 20;
/// The most that the compressed records in one chunk may expand to: about a thousandfold.
const MAX_EXPANSION_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PassKind {
    Everything,
    /// This is the first of two passes, which only collects the mappings, forks and execs.
    EventsOnly,
    /// The history is complete already.
    SamplesOnly,
}

/// Where the bytes of some records come from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    File,
    CompressedRecord,
}

struct HeldBatch {
    batch: SampleBatch,
    /// The time of its latest sample.
    latest: Time,
}

/// The state within one file.
#[derive(Default)]
struct FileState {
    path: PathBuf,
    /// The part of the file that is still to be walked.
    left: Range<u64>,
    unfinished: Vec<u8>,
    /// Bytes to pass over before the next record.
    payload: u64,
    is_broken: bool,
    /// Whether no other file of the recording follows.
    is_last: bool,
    decompressor: Decompressor,
    /// The start of a record that straddles two compressed ones.
    expanded: Vec<u8>,
    expanded_in_chunk: usize,
    unpacked_ahead: UnpackedAhead,
}

pub(super) struct DataFramer<'a> {
    history: &'a History<'a>,
    event_budget: EventBudget,
    /// This tells the parsers that compressed records can be unpacked ahead of their turn.
    has_whole_frames: &'a AtomicBool,
    options: ReadOptions<'a>,
    pass: PassKind,
    is_unfinished: bool,
    file: FileState,
    /// Each recorded event's layout, if its samples are wanted. This is worked out again when the events change.
    selection: Option<Vec<Option<SampleLayout>>>,
    /// Events that wait for earlier ones, as indexes into the findings.
    pending: BTreeSet<(Time, usize)>,
    deferred: DeferredChains,
    spe: SpeCollector,
    held: VecDeque<HeldBatch>,
    held_bytes: usize,
    /// The latest time seen so far.
    latest: Time,
    /// What `latest` was at the last round marker.
    latest_of_round: Time,
    /// What it was at the marker before that. No earlier record can follow.
    settled: Time,
    /// The latest time of a sample or event that was acted on.
    released: Option<Time>,
    pub findings: Findings,
}

impl<'a> DataFramer<'a> {
    pub fn new(
        header: &Header,
        history: &'a History,
        event_budget: EventBudget,
        has_whole_frames: &'a AtomicBool,
        options: ReadOptions<'a>,
        pass: PassKind,
    ) -> Self {
        let findings = Findings {
            attributes: header.attributes.clone(),
            features: header.features.clone(),
            ..Findings::default()
        };
        Self {
            history,
            event_budget,
            has_whole_frames,
            options,
            pass,
            is_unfinished: header.is_unfinished,
            file: FileState::default(),
            selection: None,
            pending: BTreeSet::new(),
            deferred: DeferredChains::default(),
            spe: SpeCollector::default(),
            held: VecDeque::new(),
            held_bytes: 0,
            latest: Time(0),
            latest_of_round: Time(0),
            settled: Time(0),
            released: None,
            findings,
        }
    }

    /// Starts on the records in `extent` of a file, which `files_left` more will follow.
    pub fn begin(&mut self, path: &Path, extent: Range<u64>, files_left: usize) {
        self.file = FileState { path: path.to_owned(), left: extent, is_last: files_left == 0, ..FileState::default() };
    }

    /// Walks the whole records of `chunk`, holds it as a batch, and leaves the rest in `rest`.
    fn walk(&mut self, mut chunk: Chunk, origin: Origin, rest: &mut Vec<u8>) -> Result<usize> {
        let bytes = chunk.bytes();
        let mut samples = Vec::new();
        let mut at = 0;
        while !self.file.is_broken {
            if origin == Origin::File && self.file.payload != 0 {
                at += self.take_payload(&bytes[at..]);
            }
            let record = match Record::first(&bytes[at..]) {
                Ok(Some(record)) => record,
                Ok(None) => break,
                Err(Broken) => {
                    self.file.is_broken = true;
                    break;
                }
            };
            let body = at + HEADER_BYTES..at + HEADER_BYTES + record.body.len();
            at = body.end;
            match record.kind {
                kind::SAMPLE => {
                    samples.extend(self.sample(&record).map(|(layout, time)| FoundSample { body, layout, time }))
                }
                kind::COMPRESSED | kind::COMPRESSED2 if origin == Origin::File => {
                    self.expand(&record, bytes.len() - at)?
                }
                _ => {
                    self.other(&record);
                    self.event_budget.check(&self.file.path)?;
                }
            }
        }
        chunk.cut(at, rest);
        self.hold(SampleBatch { chunk, samples, user_frames: Vec::new() });
        Ok(at)
    }

    /// Takes as many of `bytes` as belong to the data after the last record, and gives their number.
    fn take_payload(&mut self, bytes: &[u8]) -> usize {
        let length = self.file.payload.min(bytes.len() as u64) as usize;
        self.file.payload -= length as u64;
        self.spe.add_payload(&bytes[..length]);
        if self.file.payload == 0 {
            self.spe.end_buffer();
        }
        length
    }

    /// Gives the layout and the time of a sample that is to be parsed with its chunk.
    #[inline]
    fn sample(&mut self, record: &Record) -> Option<(SampleLayout, Time)> {
        let body = record.body;
        let selection = self.selection.get_or_insert_with(|| self.findings.attributes.select(self.options));
        let Some(event) = self.findings.attributes.event_of_sample(body) else {
            self.findings.orphan_samples += 1;
            return None;
        };
        let Some(layout) = selection[event] else {
            self.findings.unwanted_samples += 1;
            self.findings.unwanted_events.insert(event);
            return None;
        };
        if is_from_guest(record.misc) {
            self.findings.guest_samples += 1;
            return None;
        }
        self.findings.branch_samples += u64::from(layout.has_all_branches());
        let stated_time = layout.sample_time(body).filter(|time| time.0 != 0 && time.0 != u64::MAX);
        if let Some(time) = stated_time {
            self.findings.note_sample_time(time);
        }
        let time = self.note_time(stated_time);
        if self.pass == PassKind::EventsOnly {
            return None;
        }
        // Call stacks are of use only beside branches.
        if let Some(cookie) = layout.deferred_cookie(body)
            && layout.has_all_branches()
        {
            let thread = layout.sample_thread(body).filter(|_| self.findings.attributes.have_threads_in_trailers());
            self.deferred.add_sample(ChainKey { thread, cookie }, body, layout, time);
            return None;
        }
        Some((layout, time))
    }

    fn deferred_chain(&mut self, body: &[u8]) {
        let attributes = &self.findings.attributes;
        let (thread, time) = (attributes.trailer_thread(body), attributes.trailer_time(body));
        let time = self.note_time(time.filter(|time| time.0 != 0));
        self.deferred.add_chain(body, thread, time);
    }

    /// A record without a time counts as the latest so far.
    #[inline]
    fn note_time(&mut self, time: Option<Time>) -> Time {
        let time = time.filter(|time| time.0 != u64::MAX).unwrap_or(Time(self.latest.0.saturating_add(1)));
        self.latest = self.latest.max(time);
        time
    }

    fn other(&mut self, record: &Record) {
        self.file.payload += record.payload_bytes().min(u64::MAX - self.file.payload);
        self.spe.note(record, &self.findings.attributes, self.latest);
        // SPE's records can name threads, where samples name processes.
        if let Some(thread) = self.spe.event_type.and_then(|_| record.thread()) {
            self.event(thread, record.body);
        }
        match record.kind {
            kind::AUXTRACE => self.findings.has_raw_trace |= self.spe.event_type.is_none(),
            kind::FINISHED_ROUND => self.settled = std::mem::replace(&mut self.latest_of_round, self.latest),
            kind::CALLCHAIN_DEFERRED => self.deferred_chain(record.body),
            kind::HEADER_ATTR | kind::HEADER_FEATURE => {
                self.findings.note(record);
                self.selection = None;
            }
            _ => match record.event() {
                Some(event) => self.event(event, record.body),
                None => self.findings.note(record),
            },
        }
    }

    fn event(&mut self, mut event: Event, body: &[u8]) {
        // perf gives time 0 to what it makes up. At the start that means "since before the recording".
        let time = self.findings.attributes.trailer_time(body).filter(|time| time.0 != 0 || self.latest.0 == 0);
        let time = self.note_time(time);
        if self.pass == PassKind::SamplesOnly {
            return;
        }
        // It takes a second pass to make up for a late event, which a name or a mapping of data is not worth.
        let mut is_late = self.released.is_some_and(|released| time < released);
        is_late &= !matches!(event, Event::Named { is_exec: false, .. });
        if let Event::Map(mapping) = &mut event {
            mapping.listed_build_id = self.findings.features.build_ids.only_id_of(&mapping.file).cloned();
            if self.options.list_mappings {
                mapping.list(&mut self.findings.listing);
            }
            let Some(kind) = mapping.kind() else { return };
            is_late &= kind != MappingKind::Data;
        }
        self.findings.late_events += u64::from(is_late);
        self.pending.insert((time, self.findings.events.len()));
        self.event_budget.spend(body);
        self.findings.events.push((time, event));
    }

    /// `bytes_after` follow the record in its chunk.
    fn expand(&mut self, record: &Record, bytes_after: usize) -> Result<()> {
        let mut expanded = std::mem::take(&mut self.file.expanded);
        let before = expanded.len();
        let FileState { decompressor, unpacked_ahead, expanded_in_chunk, .. } = &mut self.file;
        let mut is_whole = true;
        match unpacked_ahead.take(record, bytes_after).filter(|_| !decompressor.is_within_frame()) {
            Some(contents) if expanded.is_empty() => expanded = contents,
            Some(contents) => expanded.extend(contents),
            None => {
                let room = MAX_EXPANSION_BYTES.saturating_sub(*expanded_in_chunk);
                is_whole = decompressor.expand(record, &mut expanded, room).is_some();
                self.has_whole_frames.store(!decompressor.is_within_frame(), Relaxed);
            }
        }
        self.file.expanded_in_chunk += expanded.len() - before;
        if self.file.expanded_in_chunk > MAX_EXPANSION_BYTES {
            let why = format!(
                "the records after byte {} expand past the limit of {MAX_EXPANSION_BYTES} bytes",
                self.file.left.start
            );
            return Err(Error::in_file(&self.file.path, why));
        }
        let mut rest = Vec::new();
        expanded.shrink_to_fit();
        self.walk(expanded.into(), Origin::CompressedRecord, &mut rest)?;
        self.file.expanded = rest;
        self.file.is_broken |= !is_whole;
        Ok(())
    }

    fn hold(&mut self, batch: SampleBatch) {
        if let Some(latest) = batch.samples.iter().map(|sample| sample.time).max() {
            self.held_bytes += batch.bytes();
            self.held.push_back(HeldBatch { batch, latest });
        }
    }

    /// Passes on the batches whose mappings are all known, or which can wait no longer.
    fn release(&mut self, ready: &mut VecDeque<Batch>) {
        let cannot_wait = |framer: &Self| framer.pass != PassKind::Everything || framer.held_bytes > MAX_HELD_BYTES;
        while self.held.front().is_some_and(|held| held.latest <= self.settled || cannot_wait(self))
            && let Some(HeldBatch { batch, latest }) = self.held.pop_front()
        {
            self.held_bytes -= batch.bytes();
            self.apply_events_until(latest);
            ready.push_back(Batch::Samples(batch));
        }
    }

    /// Does the same for SPE's buffers, or passes on all of them `at_end`.
    fn release_spe(&mut self, at_end: bool, ready: &mut VecDeque<Batch>) -> Result<()> {
        let Some(event_type) = self.spe.event_type else { return Ok(()) };
        if !self.options.wants_single_branches {
            return Err(Error::caused_by(RecordingProblem::SpeIsUnwanted).about(&self.file.path));
        }
        let is_wanted = self.findings.attributes.is_type_wanted(event_type, self.options);
        while at_end || self.spe.is_due() || self.spe.is_overfull() {
            let mappings_until = if self.spe.is_due() { self.settled } else { self.latest };
            let Some(batch) = self.spe.take_oldest() else { break };
            self.apply_events_until(mappings_until);
            if self.pass != PassKind::EventsOnly {
                ready.push_back(Batch::Spe { batch, is_wanted });
            }
        }
        Ok(())
    }

    /// Passes on all that is left at the end of a file.
    fn release_everything(&mut self, ready: &mut VecDeque<Batch>) {
        while let Some(HeldBatch { batch, latest }) = self.held.pop_front() {
            self.apply_events_until(latest);
            ready.push_back(Batch::Samples(batch));
        }
        self.held_bytes = 0;
        self.apply_events_until(self.latest);
    }

    fn apply_events_until(&mut self, limit: Time) {
        self.released = self.released.max(Some(limit));
        for (time, index) in self.pending.extract_if(..=(limit, usize::MAX), |_| true) {
            self.history.append(time, &self.findings.events[index].1);
        }
    }

    fn warn_of_early_end(&mut self) {
        let FileState { path, left, unfinished, payload, is_broken, .. } = &self.file;
        let is_short = !unfinished.is_empty() || *payload != 0 || (left.end != u64::MAX && left.start < left.end);
        let what = if *is_broken {
            "is damaged"
        } else if self.is_unfinished {
            "was left unfinished by perf, and ends"
        } else if is_short {
            "is cut short"
        } else {
            return;
        };
        self.findings.warnings.push(Message::new(format!(
            "{} {what} at byte {}; using the samples before that",
            path.display(),
            left.start
        )));
    }
}

impl Framer for DataFramer<'_> {
    type Batch = Batch;
    type Survey = UnpackedAhead;

    fn frame(&mut self, mut chunk: Chunk, unpacked: UnpackedAhead, ready: &mut VecDeque<Batch>) -> Result<()> {
        let is_last = chunk.is_last;
        if !self.file.is_broken {
            let mut unfinished = std::mem::take(&mut self.file.unfinished);
            chunk.prepend(&unfinished);
            self.file.expanded_in_chunk = 0;
            self.file.unpacked_ahead = unpacked;
            self.file.left.start += self.walk(chunk, Origin::File, &mut unfinished)? as u64;
            self.file.unfinished = unfinished;
        }
        if is_last && self.file.is_last {
            self.findings.samples_without_user_frames = self.deferred.finish();
        }
        for batch in self.deferred.take_batches() {
            self.hold(batch);
        }
        if is_last {
            self.warn_of_early_end();
            self.spe.end_buffer();
            self.release_everything(ready);
        } else {
            self.release(ready);
        }
        self.release_spe(is_last, ready)
    }
}
