//! The recorded events (`struct perf_event_attr`), which decide the layout of their records.

use profgen_perf_format::attribute::{
    Attribute, branch_sample_type as branches, config, event_type, flag, sample_type as field,
};

use crate::base::bytes::Cursor;
use crate::base::{Error, HashMap, Result};
use crate::recording::ReadOptions;
use crate::recording::history::Time;
use crate::recording::problems::RecordingProblem;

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
        self.branch_filter & branches::HW_INDEX != 0
    }

    /// Whether the code between two entries ran straight through, which takes a record of every taken branch.
    pub fn has_all_branches(self) -> bool {
        const SOME_KINDS: u64 = branches::ANY_CALL
            | branches::ANY_RETURN
            | branches::IND_CALL
            | branches::COND
            | branches::IND_JUMP
            | branches::CALL;
        let has_every_kind = self.branch_filter & branches::ANY != 0 || self.branch_filter & SOME_KINDS == 0;
        self.has(field::BRANCH_STACK) && self.branch_filter & branches::CALL_STACK == 0 && has_every_kind
    }

    pub fn sample_time(self, body: &[u8]) -> Option<Time> {
        if !self.has(field::TIME) {
            return None;
        }
        word_at(body, self.bytes_of(field::IDENTIFIER | field::IP | field::TID)).map(Time)
    }
}

fn word_at(bytes: &[u8], position: usize) -> Option<u64> {
    Cursor::at(bytes, position)?.u64()
}

/// What an event counts.
#[derive(Clone, Copy, PartialEq, Eq)]
struct EventKind {
    event_type: u32,
    /// This is the low half only. The high half tells apart the cores of a hybrid processor.
    config: u64,
}

impl EventKind {
    /// Whether its samples fall evenly over time or work.
    fn is_timer(self) -> bool {
        match self.event_type {
            event_type::HARDWARE => matches!(self.config, config::HW_CPU_CYCLES | config::HW_INSTRUCTIONS),
            event_type::SOFTWARE => matches!(self.config, config::SW_CPU_CLOCK | config::SW_TASK_CLOCK),
            _ => false,
        }
    }
}

#[derive(Clone)]
struct RecordedEvent {
    layout: SampleLayout,
    kind: EventKind,
    /// Whether its records other than samples end with a sample's identifying fields.
    has_trailers: bool,
    name: Option<Box<[u8]>>,
}

#[derive(Clone, Default)]
pub(super) struct Attributes {
    events: Vec<RecordedEvent>,
    /// The index of the event that each id stands for.
    by_id: HashMap<u64, usize>,
}

impl Attributes {
    /// Adds an event with its ids, unless its attribute is too short to be one.
    pub fn add(&mut self, attribute: &[u8], ids: &[u8]) -> Option<()> {
        if attribute.len() < Attribute::MIN_BYTES {
            return None;
        }
        let attribute = Attribute::from_bytes(attribute);
        self.events.push(RecordedEvent {
            layout: SampleLayout {
                fields: attribute.sample_type,
                read_format: attribute.read_format,
                branch_filter: attribute.branch_sample_type,
            },
            kind: EventKind { event_type: attribute.event_type, config: attribute.config & u64::from(u32::MAX) },
            has_trailers: attribute.flags & flag::SAMPLE_ID_ALL != 0,
            name: None,
        });
        self.by_id.extend(ids.as_chunks().0.iter().map(|id| (u64::from_le_bytes(*id), self.events.len() - 1)));
        Some(())
    }

    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    pub fn name(&mut self, names: &[Box<[u8]>]) {
        for (event, name) in self.events.iter_mut().zip(names) {
            event.name = Some(name.clone());
        }
    }

    /// For each event, its layout if its samples are wanted. Without branches, samples of different events do not
    /// measure the same thing, so only one kind is used.
    pub fn select(&self, options: ReadOptions) -> Vec<Option<SampleLayout>> {
        let picks_one_timer =
            options.events.is_empty() && !self.events.iter().any(|event| event.layout.has_all_branches());
        let timer = self.events.iter().find(|event| picks_one_timer && event.kind.is_timer());
        let is_wanted = |event: &RecordedEvent| match timer {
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
        let mut event = first;
        if first.layout.has(field::IDENTIFIER)
            && let Some(id) = body.last_chunk()
            && let Some(&index) = self.by_id.get(&u64::from_le_bytes(*id))
        {
            event = &self.events[index];
        }
        if !event.has_trailers || !event.layout.has(field::TIME) {
            return None;
        }
        let from_end =
            event.layout.bytes_of(field::TIME | field::ID | field::STREAM_ID | field::CPU | field::IDENTIFIER);
        word_at(body, body.len().checked_sub(from_end)?).map(Time)
    }

    /// Warnings about the choice of events, or why there is nothing to choose.
    pub fn notes(&self, options: ReadOptions) -> Result<Vec<&'static str>> {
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
        let is_partial =
            |event: &RecordedEvent| event.layout.has(field::BRANCH_STACK) && !event.layout.has_all_branches();
        let dumps_stacks =
            |event: &RecordedEvent| event.layout.has_all_branches() && event.layout.has(field::STACK_USER);
        let mut notes = Vec::new();
        if self.events.iter().any(is_partial) {
            notes.push(
                "its branch stacks hold only some kinds of branch, and cannot be used; record with `-b` or `-j any,u`",
            );
        }
        if self.events.iter().any(dumps_stacks) {
            notes.push(
                "its stack dumps are not unwound, so the profile is flat; for contexts, record with `--call-graph fp`",
            );
        }
        Ok(notes)
    }
}
