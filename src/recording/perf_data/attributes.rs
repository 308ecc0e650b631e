//! The recorded events (`struct perf_event_attr`), which decide the layout of their records.

use crate::base::bytes::Cursor;
use crate::base::{Error, HashMap, Result};
use crate::recording::ReadOptions;
use crate::recording::history::Time;
use crate::recording::problems::RecordingProblem;

/// `PERF_SAMPLE_*`: the fields that samples have.
pub(super) mod field {
    pub const IP: u64 = 1;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const STREAM_ID: u64 = 1 << 9;
    pub const RAW: u64 = 1 << 10;
    pub const BRANCH_STACK: u64 = 1 << 11;
    pub const STACK_USER: u64 = 1 << 13;
    pub const IDENTIFIER: u64 = 1 << 16;
}

/// `PERF_SAMPLE_BRANCH_*`: which branches were recorded.
mod filter {
    pub const ANY: u64 = 1 << 3;
    /// Calls, returns, indirect calls, conditionals, indirect jumps and direct calls.
    pub const SOME_KINDS: u64 = 1 << 4 | 1 << 5 | 1 << 6 | 1 << 10 | 1 << 12 | 1 << 13;
    pub const CALL_STACK: u64 = 1 << 11;
    pub const HARDWARE_INDEX: u64 = 1 << 17;
}

const SAMPLE_ID_ALL: u64 = 1 << 18;

/// What it takes to parse one event's samples.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct SampleLayout {
    fields: u64,
    pub read_format: u64,
    branch_filter: u64,
}

impl SampleLayout {
    pub fn has(self, field: u64) -> bool {
        self.fields & field != 0
    }

    /// The bytes that those of the one-word `fields` take which samples have.
    pub fn bytes_of(self, fields: u64) -> usize {
        (self.fields & fields).count_ones() as usize * 8
    }

    /// Under `--call-graph dwarf` the call chain stops at the kernel's edge, and a dump of the stack stands for the rest.
    pub fn has_call_stacks(self) -> bool {
        self.has(field::CALLCHAIN) && !self.has(field::STACK_USER)
    }

    pub fn has_hardware_index(self) -> bool {
        self.branch_filter & filter::HARDWARE_INDEX != 0
    }

    /// Whether the code between two entries ran straight through, which takes a record of every taken branch.
    pub fn has_all_branches(self) -> bool {
        self.has(field::BRANCH_STACK)
            && self.branch_filter & filter::CALL_STACK == 0
            && (self.branch_filter & filter::ANY != 0 || self.branch_filter & filter::SOME_KINDS == 0)
    }

    pub fn sample_time(self, body: &[u8]) -> Option<Time> {
        self.has(field::TIME)
            .then(|| word_at(body, self.bytes_of(field::IDENTIFIER | field::IP | field::TID)).map(Time))?
    }
}

fn word_at(bytes: &[u8], position: usize) -> Option<u64> {
    Cursor::at(bytes, position)?.u64()
}

#[derive(Clone)]
pub(super) struct Attribute {
    pub layout: SampleLayout,
    /// Its type and the low half of its configuration; the high half tells apart the cores of a hybrid processor.
    kind: (u32, u32),
    has_trailers: bool,
    name: Option<Box<[u8]>>,
}

impl Attribute {
    /// Whether its samples fall evenly over time or work: cycles, instructions, cpu-clock or task-clock.
    fn is_timer(&self) -> bool {
        matches!(self.kind, (0 | 1, 0 | 1))
    }
}

#[derive(Clone, Default)]
pub(super) struct Attributes {
    events: Vec<Attribute>,
    by_id: HashMap<u64, usize>,
}

impl Attributes {
    /// Fields that a short, old attribute lacks are zero, and those of a long, new one are passed over.
    pub fn add(&mut self, attribute: &[u8], ids: &[u8]) -> Option<()> {
        let word = |position| word_at(attribute, position);
        self.events.push(Attribute {
            layout: SampleLayout { fields: word(24)?, read_format: word(32)?, branch_filter: word(72).unwrap_or(0) },
            kind: (word(0)? as u32, word(8)? as u32),
            has_trailers: word(40)? & SAMPLE_ID_ALL != 0,
            name: None,
        });
        self.by_id.extend(ids.as_chunks().0.iter().map(|id| (u64::from_le_bytes(*id), self.events.len() - 1)));
        Some(())
    }

    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    pub fn name(&mut self, names: &[Box<[u8]>]) {
        self.events.iter_mut().zip(names).for_each(|(event, name)| event.name = Some(name.clone()));
    }

    /// For each event, its layout if its samples are wanted. Without branches, samples of different events do not
    /// measure the same thing, so only one kind is used.
    pub fn select(&self, options: ReadOptions) -> Vec<Option<SampleLayout>> {
        let unaided = options.events.is_empty() && !self.events.iter().any(|event| event.layout.has_all_branches());
        let timer = self.events.iter().find(|event| unaided && event.is_timer());
        let is_wanted = |event: &Attribute| match timer {
            Some(timer) => event.kind == timer.kind,
            None => event.name.as_ref().is_none_or(|name| options.wants_event(name)),
        };
        self.events.iter().map(|event| is_wanted(event).then_some(event.layout)).collect()
    }

    /// The index of a sample's event. All events put the id in the same place.
    #[inline]
    pub fn event_of_sample(&self, body: &[u8]) -> Option<usize> {
        let first = self.events.first()?.layout;
        let id = match self.events.len() {
            1 => return Some(0),
            _ if first.has(field::IDENTIFIER) => word_at(body, 0)?,
            _ if first.has(field::ID) => {
                word_at(body, first.bytes_of(field::IP | field::TID | field::TIME | field::ADDR))?
            }
            _ => return Some(0),
        };
        self.by_id.get(&id).copied().or((id == 0).then_some(0))
    }

    /// The time in the trailer of a record that is no sample.
    pub fn trailer_time(&self, body: &[u8]) -> Option<Time> {
        let first = self.events.first()?;
        let identified = body.last_chunk().filter(|_| first.layout.has(field::IDENTIFIER));
        let event = identified
            .and_then(|id| self.by_id.get(&u64::from_le_bytes(*id)))
            .map_or(first, |&index| &self.events[index]);
        let from_end =
            event.layout.bytes_of(field::TIME | field::ID | field::STREAM_ID | field::CPU | field::IDENTIFIER);
        (event.has_trailers && event.layout.has(field::TIME))
            .then(|| word_at(body, body.len().checked_sub(from_end)?).map(Time))?
    }

    /// Warnings about the choice of events, or why there is nothing to choose.
    pub fn notes(&self, options: ReadOptions) -> Result<Vec<String>> {
        let names: Vec<_> = self.events.iter().filter_map(|event| event.name.as_deref()).collect();
        if self.events.is_empty() {
            return Err(Error::new("it describes no event, so it was cut short at its start; record it again"));
        }
        if !options.events.is_empty() && !names.iter().any(|name| options.wants_event(name)) {
            let names: Vec<_> = names.into_iter().map(|name| String::from_utf8_lossy(name).into_owned()).collect();
            let problem = if names.is_empty() {
                RecordingProblem::EventsHaveNoNames
            } else {
                RecordingProblem::NoSuchEvent { names }
            };
            return Err(Error::caused_by(problem));
        }
        let is_partial = |event: &Attribute| event.layout.has(field::BRANCH_STACK) && !event.layout.has_all_branches();
        let dumps_stacks = |event: &Attribute| event.layout.has_all_branches() && event.layout.has(field::STACK_USER);
        let notes = [
            (
                self.events.iter().any(is_partial),
                "its branch stacks hold only some kinds of branch, and cannot be used; record with `-b` or `-j any,u`",
            ),
            (
                self.events.iter().any(dumps_stacks),
                "its stack dumps are not unwound, so the profile is flat; for contexts, record with `--call-graph fp`",
            ),
        ];
        Ok(notes.into_iter().filter(|&(applies, _)| applies).map(|(_, note)| note.to_owned()).collect())
    }
}
