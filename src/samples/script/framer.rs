//! Cuts the text between samples, and enters its mappings and forks in the history.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use memchr::{memchr, memmem, memrchr};

use super::columns::Columns;
use super::{branches, events, frames};
use crate::base::number::decimal;
use crate::base::{Error, Result};
use crate::files::Input;
use crate::samples::ReadOptions;
use crate::samples::chunks::{Chunk, Framer};
use crate::samples::event::Event;
use crate::samples::event_budget::EventBudget;
use crate::samples::event_names::Fitness;
use crate::samples::history::{History, Time};

/// How many of the first branch lines decide whether a file has call stacks, and which of its events is used.
const DECIDING_SAMPLES: usize = 64;
/// Less text than this may end within the first sample, and so decides nothing.
const MIN_DECIDING_BYTES: usize = 16 << 10;
/// No more text than this is held back to choose an event.
const MAX_DECIDING_BYTES: usize = 1 << 20;

/// Whole lines, which end where a sample does.
pub(super) struct LineBatch {
    pub chunk: Chunk,
    pub number: u32,
    /// Where in the input it starts.
    pub position: u64,
    /// Whether samples have call stacks as well as branches.
    pub is_hybrid: bool,
    /// The only event whose branch stacks are used, if none was asked for and the text names any.
    pub branch_event: Option<Arc<[u8]>>,
}

pub(super) struct ScriptFramer<'a> {
    path: &'a Path,
    history: &'a History<'a>,
    event_budget: EventBudget,
    list_mappings: bool,
    /// The start of a sample that the next chunk completes.
    unfinished: Vec<u8>,
    batches: u32,
    position: u64,
    is_hybrid: Option<bool>,
    has_to_choose_event: bool,
    pub branch_event: Option<Arc<[u8]>>,
    pub listing: Vec<u8>,
    pub ends_within_sample: bool,
}

impl<'a> ScriptFramer<'a> {
    pub fn new(path: &'a Path, history: &'a History, event_budget: EventBudget, options: ReadOptions) -> Self {
        Self {
            path,
            history,
            event_budget,
            list_mappings: options.list_mappings,
            unfinished: Vec::new(),
            batches: 0,
            position: 0,
            is_hybrid: None,
            has_to_choose_event: options.events.is_empty(),
            branch_event: None,
            listing: Vec::new(),
            ends_within_sample: false,
        }
    }

    /// Learns from the first samples whether there are call stacks, and which event to use. Returns false if that
    /// takes more text than `chunk` has.
    fn decide_on_form(&mut self, chunk: &Chunk) -> bool {
        let may_wait_for = |bytes| !chunk.is_last && chunk.bytes().len() < bytes;
        if self.position == 0 && may_wait_for(MIN_DECIDING_BYTES) {
            return false;
        }
        if self.is_hybrid.is_none() {
            self.is_hybrid = detect_call_stacks(chunk);
        }
        if self.has_to_choose_event && self.is_hybrid.is_some() {
            let events = first_branch_events(chunk.bytes());
            if (1..DECIDING_SAMPLES).contains(&events.len()) && may_wait_for(MAX_DECIDING_BYTES) {
                return false;
            }
            self.branch_event = events.into_iter().min_by_key(|name| Fitness::of(name)).map(Arc::from);
            self.has_to_choose_event = false;
        }
        true
    }

    /// Enters the events of the lines that have the keyword within `text[..searched]`.
    fn enter_events(&mut self, text: &[u8], searched: usize) {
        let mut at = 0;
        while let Some(found) = text.get(at..searched).and_then(|rest| memmem::find(rest, events::KEYWORD)) {
            let start = memrchr(b'\n', &text[..at + found]).map_or(0, |end| end + 1);
            at = memchr(b'\n', &text[start..]).map_or(text.len(), |length| start + length);
            // The parsers complain of the malformed ones, since they know the line numbers.
            let Some(record) = events::record_in(text[start..at].trim_ascii_end()) else { continue };
            for event in events::parse(record).unwrap_or_default() {
                if self.list_mappings
                    && let Event::Map(mapping) = &event
                {
                    mapping.list(&mut self.listing);
                }
                self.event_budget.spend(&text[start..at]);
                self.history.append(Time(self.position + start as u64), &event);
            }
        }
    }
}

impl Framer for ScriptFramer<'_> {
    type Batch = LineBatch;
    /// Whether the chunk holds the keyword of an event.
    type Survey = bool;

    fn frame(&mut self, mut chunk: Chunk, has_events: Self::Survey, ready: &mut VecDeque<LineBatch>) -> Result<()> {
        let is_last = chunk.is_last;
        let unsurveyed = self.unfinished.len() + events::KEYWORD.len();
        chunk.prepend(&self.unfinished);
        if !self.decide_on_form(&chunk) {
            chunk.cut(0, &mut self.unfinished);
            return Ok(());
        }
        let is_hybrid = self.is_hybrid == Some(true);
        let end = if is_last { chunk.bytes().len() } else { end_of_last_sample(chunk.bytes(), is_hybrid) };
        chunk.cut(end, &mut self.unfinished);
        if self.unfinished.len() > Input::MAX_LINE_BYTES {
            let start = self.position + end as u64;
            let limit = Input::MAX_LINE_BYTES;
            return Err(Error::in_file(
                self.path,
                format!("the sample at byte {start} is longer than the limit of {limit} bytes"),
            ));
        }
        let text = chunk.bytes();
        self.enter_events(text, if has_events { end } else { end.min(unsurveyed) });
        self.event_budget.check(self.path)?;
        let last_line = lines_backwards(text).map(|(line, _)| line).find(|line| !line.is_empty());
        self.ends_within_sample =
            is_last && is_hybrid && last_line.is_some_and(|line| frames::parse_line(line).is_some());
        ready.push_back(LineBatch {
            chunk,
            number: self.batches,
            position: self.position,
            is_hybrid,
            branch_event: self.branch_event.clone(),
        });
        self.batches += 1;
        self.position += end as u64;
        Ok(())
    }
}

/// Whether a branch line that starts with its first entry follows a frame; `None` until there is a branch line.
fn detect_call_stacks(chunk: &Chunk) -> Option<bool> {
    let text = chunk.bytes();
    // Timer samples never decide, and must not be slowed down by trying.
    memmem::find(text, b"/0")?;
    let complete = if chunk.is_last { text } else { &text[..memrchr(b'\n', text)?] };
    let mut samples = 0;
    let mut in_stack = false;
    for line in complete
        .split(|&byte| byte == b'\n')
        .map(<[u8]>::trim_ascii_end)
        .filter(|line| !line.is_empty() && !line.starts_with(b"#"))
    {
        match branches::find(line) {
            Some(start) if in_stack && line[..start].trim_ascii().is_empty() => return Some(true),
            Some(_) if samples == DECIDING_SAMPLES => break,
            Some(_) => {
                samples += 1;
                in_stack = false;
            }
            None => in_stack = frames::parse_line(line).is_some() && (in_stack || decimal::<u64>(line).is_none()),
        }
    }
    (samples != 0).then_some(false)
}

/// The event of each of the first samples with branches, as far as they name one.
fn first_branch_events(text: &[u8]) -> Vec<&[u8]> {
    let mut events = Vec::new();
    let mut event_of_stack = None;
    let lines = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end);
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with(b"#") && events::record_in(line).is_none()) {
        match branches::find(line) {
            Some(start) => match Columns::parse(&line[..start]).event.or(event_of_stack.take()) {
                Some(event) if events.len() < DECIDING_SAMPLES => events.push(event),
                _ => break,
            },
            None if frames::parse_line(line).is_none() => event_of_stack = Columns::parse(line).event,
            None => {}
        }
    }
    events
}

/// Each line, last first, with the offset of its end. The first is the unfinished one after the last line feed.
fn lines_backwards(text: &[u8]) -> impl Iterator<Item = (&[u8], usize)> {
    let mut end = text.len();
    let starts = memchr::memrchr_iter(b'\n', text).map(|feed| feed + 1).chain([0]);
    starts.map(move |start| (text[start..end].trim_ascii_end(), std::mem::replace(&mut end, start)))
}

/// Where the text can be cut without parting a sample from its count, its columns or its frames; 0 if nowhere.
fn end_of_last_sample(text: &[u8], is_hybrid: bool) -> usize {
    let mut later: Option<&[u8]> = None;
    for (line, end) in lines_backwards(text).skip(1).filter(|(line, _)| !line.is_empty() && !line.starts_with(b"#")) {
        let is_frame = |line: &[u8]| line.starts_with(b"\t") || (is_hybrid && frames::parse_line(line).is_some());
        let continues = |later: &[u8]| is_frame(later) || decimal::<u64>(line).is_some();
        // Timer samples whose only column is their call stack are parted by blank lines alone.
        let ends_stack = !is_hybrid && is_frame(line) && matches!(text[end..], [b'\n', ..] | [b'\r', b'\n', ..]);
        if branches::find(line).is_some() || ends_stack || later.is_some_and(|later| !continues(later)) {
            return end;
        }
        later = Some(line);
    }
    0
}
