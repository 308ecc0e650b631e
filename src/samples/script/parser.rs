//! Turns a batch's lines into samples.
//!
//! A sample is an optional count, and then either one line of columns and branches, or a line of columns, a line for
//! each frame and a line of branches. Any part may be missing.

use std::collections::BTreeSet;
use std::path::Path;

use memchr::{memchr, memmem};

use super::columns::{ADDRESS_WIDTH, Columns};
use super::framer::{LineBatch, ScriptFramer};
use super::frames::{self, FrameTail, Frames};
use super::vector::{FRAME_LINE, VectorParser};
use super::{branches, events};
use crate::base::bytes::excerpt;
use crate::base::number::{decimal, hex};
use crate::base::{Error, Message, Pid, Result, RuntimeAddress};
use crate::samples::chunks::{Chunk, Parser};
use crate::samples::history::{History, Time, Viewer};
use crate::samples::problems::RecordingProblem;
use crate::samples::{
    Branch, MAX_STACK_DEPTH, ReadOptions, Sample, SampleSink, Skipped, Stack, event_names, single_branch,
};

/// How many lines are quoted in warnings.
pub(super) const MAX_COMPLAINTS: usize = 20;

#[derive(Clone, Copy)]
pub(super) enum LineFault {
    Mapping,
    Branch,
    NoEvent,
    Unrecognized,
}

impl LineFault {
    pub fn word(self, line: u64, text: &str) -> Message {
        match self {
            Self::Mapping => Message::new(format!("Cannot parse mmap event: {text} ")),
            Self::Branch => Message::new(format!("Invalid address in LBR record at line {line}: {text}")),
            Self::NoEvent => RecordingProblem::LineWithoutEvent { line, text: text.to_owned() }.into(),
            Self::Unrecognized => Message::new(format!("Line {line} is not part of a sample: {text}")),
        }
    }
}

pub(super) struct Complaint {
    pub batch: u32,
    /// This counts from 1 at the start of the batch.
    pub line: u32,
    pub problem: LineFault,
    pub text: String,
}

/// One thread's state.
pub(super) struct ScriptParser<'a, Sink> {
    path: &'a Path,
    history: &'a History<'a>,
    viewer: Viewer<'a>,
    options: ReadOptions<'a>,
    vector: VectorParser,
    frames: Frames,
    branches: Vec<Branch>,
    pub sink: Sink,
    pub samples: u64,
    pub saw_branches: bool,
    pub skipped: Skipped,
    /// The first few, by name, of the events whose branch stacks were left out unasked.
    pub other_branch_events: BTreeSet<Box<[u8]>>,
    pub complaints: Vec<Complaint>,
    pub complaint_count: u64,
    pub batch_lengths: Vec<BatchLength>,
}

/// How many lines a batch had. A line's number in the input follows from those of all earlier batches.
pub(super) struct BatchLength {
    pub batch: u32,
    pub lines: u32,
}

impl<'a, Sink> ScriptParser<'a, Sink> {
    pub fn new(path: &'a Path, history: &'a History, options: ReadOptions<'a>, sink: Sink) -> Self {
        Self {
            path,
            history,
            viewer: Viewer::new(history),
            options,
            vector: VectorParser::detect(),
            frames: Frames::default(),
            branches: Vec::new(),
            sink,
            samples: 0,
            saw_branches: false,
            skipped: Skipped::default(),
            other_branch_events: BTreeSet::new(),
            complaints: Vec::new(),
            complaint_count: 0,
            batch_lengths: Vec::new(),
        }
    }
}

impl<Sink: SampleSink> Parser<ScriptFramer<'_>> for ScriptParser<'_, Sink> {
    fn survey(&mut self, bytes: &[u8]) -> bool {
        // Plain samples have no underscore, and one byte is found faster than several.
        memchr(b'_', bytes).is_some() && memmem::find(bytes, events::KEYWORD).is_some()
    }

    fn parse(&mut self, batch: LineBatch) -> Result<Chunk> {
        let text = batch.chunk.bytes();
        let mut reader =
            BatchReader { parser: self, batch: &batch, text, start: 0, next: 0, lines: 0, weight: None, header: None };
        reader.run()?;
        let lines = reader.lines;
        self.batch_lengths.push(BatchLength { batch: batch.number, lines });
        Ok(batch.chunk)
    }
}

#[inline(never)]
fn note_event(events: &mut BTreeSet<Box<[u8]>>, event: &[u8]) {
    if !events.contains(event) {
        events.insert(event.into());
        if events.len() > MAX_COMPLAINTS {
            events.pop_last();
        }
    }
}

/// The state within one batch.
struct BatchReader<'p, 'a, 'b, Sink> {
    parser: &'p mut ScriptParser<'a, Sink>,
    batch: &'b LineBatch,
    text: &'b [u8],
    /// Where the current line and the next one start.
    start: usize,
    next: usize,
    lines: u32,
    /// What was read of the current sample, besides its frames.
    weight: Option<u64>,
    header: Option<Columns<'b>>,
}

impl<'b, Sink: SampleSink> BatchReader<'_, '_, 'b, Sink> {
    fn run(&mut self) -> Result<()> {
        while self.next < self.text.len() {
            self.start = self.next;
            let rest = &self.text[self.start..];
            let frames =
                if rest[0] == b'\t' { self.parser.vector.frames(rest, &mut self.parser.frames.addresses) } else { 0 };
            if frames != 0 {
                self.lines += frames as u32;
                self.next += frames * FRAME_LINE;
            } else {
                let length = memchr(b'\n', rest).unwrap_or(rest.len());
                self.lines += 1;
                self.next += length + 1;
                self.line(&rest[..length]);
            }
            if self.parser.frames.addresses.len() > MAX_STACK_DEPTH {
                let position = self.batch.position + self.start as u64;
                let why =
                    format!("the call stack at byte {position} is deeper than the limit of {MAX_STACK_DEPTH} frames");
                return Err(Error::in_file(self.parser.path, why));
            }
        }
        self.end_without_branches();
        Ok(())
    }

    #[inline]
    fn line(&mut self, raw: &'b [u8]) {
        let line = raw.trim_ascii_end();
        let in_stack = !self.parser.frames.addresses.is_empty();
        if !in_stack && let Some(columns) = self.usual_sample(line) {
            return self.emit(columns, line);
        }
        match line.trim_ascii_start().first() {
            // perf ends a hybrid sample with its branches, so a blank line before them is an editor's.
            None if in_stack && self.batch.is_hybrid && self.sample_goes_on() => {}
            None => self.end_without_branches(),
            Some(b'#') => {}
            Some(_) => match branches::find(line) {
                Some(start) => self.branch_line(line, start),
                None if !in_stack && self.count_or_process(raw, line) => {}
                None => self.other_line(line),
            },
        }
    }

    /// A shortcut for the lines of `-F ip,brstack`, which reads their branches too.
    #[inline]
    fn usual_sample(&mut self, line: &[u8]) -> Option<Columns<'b>> {
        const START: usize = ADDRESS_WIDTH + 2;
        let [b' ', padded @ .., b' ', b'0', b'x'] = line.first_chunk::<{ START + 2 }>()? else { return None };
        let address = Some(RuntimeAddress(hex(padded.trim_ascii_start())?));
        let entries = &self.batch.chunk.bytes_and_slack()[self.offset_of(line) + START..];
        self.parser.branches.clear();
        self.parser.vector.branches(entries, line.len() - START, &mut self.parser.branches).then(|| {
            self.parser.saw_branches = true;
            Columns { address, recognized: true, ..Columns::default() }
        })
    }

    /// Whether the next line that says anything is a frame, or branches without columns.
    fn sample_goes_on(&self) -> bool {
        let mut lines =
            self.text.get(self.next..).unwrap_or_default().split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end);
        lines
            .find(|line| !line.is_empty() && !line.starts_with(b"#"))
            .is_some_and(|line| line.trim_ascii_start().starts_with(b"0x") || self.as_frame(line).is_some())
    }

    fn as_frame(&self, line: &'b [u8]) -> Option<(RuntimeAddress, &'b [u8])> {
        frames::parse_line(line).filter(|_| self.batch.is_hybrid || line.starts_with(b"\t"))
    }

    /// Takes a line that is one decimal number, unless it is an address.
    fn count_or_process(&mut self, raw: &[u8], line: &[u8]) -> bool {
        let Some(number) = decimal::<u64>(line.trim_ascii_start()).filter(|_| !line.starts_with(b"\t")) else {
            return false;
        };
        let is_indented = line[0] == b' ';
        let id = u32::try_from(number).ok().map(Pid);
        let heads_stack = self.text.get(self.next) == Some(&b'\t');
        if heads_stack && (is_indented || (raw.contains(&b' ') && id.is_some_and(|id| self.parser.history.knows(id)))) {
            self.header = Some(Columns { id, ..Columns::default() });
        } else if !is_indented {
            self.weight = Some(number);
        } else if line.len() < ADDRESS_WIDTH && !self.batch.is_hybrid {
            // An indented count and a short address look alike.
            self.complain(LineFault::Unrecognized, line);
        } else {
            return false;
        }
        true
    }

    fn other_line(&mut self, line: &'b [u8]) {
        if let Some((address, tail)) = self.as_frame(line) {
            let frames = &mut self.parser.frames;
            if tail.ends_with(b"(inlined)") && !frames.addresses.is_empty() {
                return;
            }
            if tail.ends_with(b")") {
                let end = self.offset_of(line) + line.len();
                self.parser
                    .frames
                    .tails
                    .push(FrameTail { frame: self.parser.frames.addresses.len(), text: end - tail.len()..end });
            }
            return self.parser.frames.addresses.push(address);
        }
        self.end_without_branches();
        if let Some(record) = events::record_in(line) {
            if events::parse(record).is_err() {
                self.complain(LineFault::Mapping, line);
            }
            return;
        }
        let columns = Columns::parse(line);
        let is_whole_sample = match columns.address {
            Some(_) => columns.recognized || !line.trim_ascii_start().contains(&b' '),
            // Its call stack is empty.
            None => columns.id.is_some() && columns.event.is_some(),
        };
        let may_be_header = columns.recognized && columns.address.is_none();
        if self.text.get(self.next) == Some(&b'\t') || (may_be_header && self.sample_goes_on()) {
            self.header = Some(Columns { address: None, ..columns });
        } else if is_whole_sample {
            self.parser.branches.clear();
            self.emit(columns, line);
        } else {
            self.complain(LineFault::Unrecognized, line);
            self.weight = None;
        }
    }

    #[inline]
    fn branch_line(&mut self, line: &'b [u8], start: usize) {
        let mut columns = Columns::parse(&line[..start]);
        self.parser.saw_branches = true;
        if columns.recognized {
            self.end_without_branches();
        } else if let Some(header) = self.header {
            columns = header;
        }
        let entries = &self.batch.chunk.bytes_and_slack()[self.offset_of(line) + start..];
        if !branches::parse(self.parser.vector, entries, line.len() - start, &mut self.parser.branches) {
            self.complain(LineFault::Branch, line);
            if self.parser.branches.is_empty() {
                self.parser.skipped += Skipped { malformed: self.weight.unwrap_or(1), ..Skipped::default() };
                return self.reset();
            }
        }
        self.emit(columns, line);
    }

    /// Ends a sample that has frames and no branch line, if one is open.
    #[inline]
    fn end_without_branches(&mut self) {
        if !self.parser.frames.addresses.is_empty() {
            self.parser.branches.clear();
            self.emit(self.header.unwrap_or_default(), b"");
        }
    }

    #[inline]
    fn emit(&mut self, columns: Columns, line: &[u8]) {
        if columns.event.is_none() && !self.parser.options.events.is_empty() {
            self.complain(LineFault::NoEvent, line);
        }
        let ScriptParser { viewer, options, frames, branches, sink, samples, skipped, other_branch_events, .. } =
            &mut *self.parser;
        let weight = self.weight.unwrap_or(1);
        let view = viewer.view(columns.id, Time(self.batch.position + self.start as u64));
        let stack = frames.resolve(self.text, branches.first().map(|newest| newest.target), &view.space);
        *samples += 1;
        if options.pid.zip(view.process).is_some_and(|(wanted, process)| wanted != process) {
            *skipped += Skipped { other_process: weight, ..Skipped::default() };
        } else if columns.event.is_some_and(|event| !options.wants_event(event)) {
            *skipped += Skipped { other_event: weight, ..Skipped::default() };
        } else if let Some((event, chosen)) = columns.event.zip(self.batch.branch_event.as_deref())
            && !branches.is_empty()
            && !event_names::are_alike(event, chosen)
        {
            *skipped += Skipped { other_event: weight, ..Skipped::default() };
            note_event(other_branch_events, event);
        } else if columns.is_from_guest {
            *skipped += Skipped { guest: weight, ..Skipped::default() };
        } else if branches.is_empty() && matches!(stack, Stack::FileOffsets([leaf, ..]) if !leaf.is_kernel()) {
            *skipped += Skipped { ambiguous_address: weight, ..Skipped::default() };
        } else {
            let address = match stack {
                Stack::Addresses([leaf, ..]) => Some(*leaf),
                Stack::FileOffsets([leaf, ..]) if leaf.is_kernel() => Some(*leaf),
                _ => columns.address,
            };
            let stack = if self.batch.is_hybrid { stack } else { Stack::NotRecorded };
            let mispredicted =
                &mut if options.wants_mispredictions { branches::mispredicted(line) } else { Vec::new() };
            let mut run_start = None;
            if options.wants_single_branches {
                run_start = single_branch::normalize(branches, mispredicted, || branches::first_was_not_taken(line));
            }
            sink.sample(&Sample { weight, address, stack, branches, mispredicted, run_start }, &view.space);
        }
        self.reset();
    }

    fn reset(&mut self) {
        self.weight = None;
        self.header = None;
        self.parser.frames.clear();
    }

    fn offset_of(&self, line: &[u8]) -> usize {
        line.as_ptr().addr() - self.text.as_ptr().addr()
    }

    #[cold]
    fn complain(&mut self, problem: LineFault, line: &[u8]) {
        self.parser.complaint_count += 1;
        if self.parser.complaints.len() < MAX_COMPLAINTS {
            self.parser.complaints.push(Complaint {
                batch: self.batch.number,
                line: self.lines,
                problem,
                text: excerpt(line),
            });
        }
    }
}
