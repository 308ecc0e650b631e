//! The recorded events (`struct perf_event_attr`), which decide the layout of their records.

use std::collections::BTreeSet;

use profgen_perf_format::attribute::{
    Attribute, branch_sample_type as branches, config, event_type, flag, read_format, sample_type as field,
};
use profgen_perf_format::record::CONTEXT_USER_DEFERRED;

use crate::base::bytes::Cursor;
use crate::base::{Error, HashMap, Pid, Result};
use crate::samples::ReadOptions;
use crate::samples::event_names::{self, Fitness};
use crate::samples::history::Time;
use crate::samples::problems::RecordingProblem;

/// The fields of a trailer that follow the thread.
const TRAILER_FROM_TIME: u64 = field::TIME | field::ID | field::STREAM_ID | field::CPU | field::IDENTIFIER;

/// What it takes to parse one event's samples.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct SampleLayout {
    fields: u64,
    read_format: u64,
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

    pub fn sample_thread(self, body: &[u8]) -> Option<Pid> {
        if self.has(field::TID) { thread_at(body, self.bytes_of(field::IDENTIFIER | field::IP)) } else { None }
    }

    /// A cursor at a sample's call chain, or at what follows in its place.
    #[inline]
    pub fn at_call_chain(self, body: &[u8]) -> Option<Cursor<'_>> {
        const FIXED: u64 = field::IDENTIFIER
            | field::IP
            | field::TID
            | field::TIME
            | field::ADDR
            | field::ID
            | field::STREAM_ID
            | field::CPU
            | field::PERIOD;
        let mut cursor = Cursor::at(body, self.bytes_of(FIXED))?;
        if self.has(field::READ) {
            skip_counters(&mut cursor, self.read_format)?;
        }
        Some(cursor)
    }

    /// The cookie that ends a sample's call chain, if the user's frames come in a record of their own.
    #[inline]
    pub fn deferred_cookie(self, body: &[u8]) -> Option<u64> {
        if !self.has(field::CALLCHAIN) {
            return None;
        }
        let mut chain = self.at_call_chain(body)?;
        let words_before_marker = chain.u64()?.checked_sub(2)?;
        chain.take(words_before_marker.checked_mul(8)?)?;
        if chain.u64()? == CONTEXT_USER_DEFERRED { chain.u64() } else { None }
    }
}

fn word_at(bytes: &[u8], position: usize) -> Option<u64> {
    Cursor::at(bytes, position)?.u64()
}

/// The word at `position` holds a process and then a thread.
fn thread_at(bytes: &[u8], position: usize) -> Option<Pid> {
    word_at(bytes, position).map(|ids| Pid((ids >> 32) as u32))
}

fn skip_counters(cursor: &mut Cursor, format: u64) -> Option<()> {
    let counters = if format & read_format::GROUP == 0 { 1 } else { cursor.u64()? };
    let words_per_counter = 1 + (format & (read_format::ID | read_format::LOST)).count_ones();
    let times = (format & (read_format::TOTAL_TIME_ENABLED | read_format::TOTAL_TIME_RUNNING)).count_ones();
    let words = counters.checked_mul(words_per_counter.into())?.checked_add(times.into())?;
    cursor.take(words.checked_mul(8)?).map(drop)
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
    /// Whether it takes samples of its own. The members of a group that only its leader samples do not.
    takes_samples: bool,
    name: Option<Box<[u8]>>,
}

impl RecordedEvent {
    /// A hybrid processor has an event once for each kind of core, under one name and often with different numbers.
    fn counts_the_same_as(&self, other: &Self) -> bool {
        let are_raw = self.kind.event_type.min(other.kind.event_type) >= event_type::RAW;
        let are_alike = match self.name.as_ref().zip(other.name.as_ref()) {
            Some((one, other)) => event_names::are_alike(one, other),
            None => are_raw && self.kind.config == other.kind.config,
        };
        self.kind == other.kind || are_alike
    }

    fn fitness(&self) -> Fitness {
        match (self.kind.event_type, self.kind.config) {
            (event_type::HARDWARE, config::HW_BRANCH_INSTRUCTIONS) => Fitness::Branches,
            (event_type::HARDWARE, config::HW_BRANCH_MISSES) => Fitness::Misses,
            _ => self.name.as_deref().map_or(Fitness::Other, Fitness::of),
        }
    }

    fn description(&self) -> String {
        match &self.name {
            Some(name) => String::from_utf8_lossy(name).into_owned(),
            None => format!("event {:#x} of type {}", self.kind.config, self.kind.event_type),
        }
    }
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
            takes_samples: attribute.sample_period != 0
                && (attribute.event_type, attribute.config) != (event_type::SOFTWARE, config::SW_DUMMY),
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

    /// For each event, its layout if its samples are wanted. Samples of different events do not measure the same thing,
    /// so only one kind is used unless others were asked for.
    pub fn select(&self, options: ReadOptions) -> Vec<Option<SampleLayout>> {
        let branch_event = self.branch_event(options);
        let picks_one_timer = options.events.is_empty() && branch_event.is_none();
        let timer = self.events.iter().find(|event| picks_one_timer && event.kind.is_timer());
        let is_wanted = |event: &RecordedEvent| match (branch_event, timer) {
            (Some(chosen), _) => !event.layout.has_all_branches() || event.counts_the_same_as(chosen),
            (None, Some(timer)) => event.kind == timer.kind,
            (None, None) => event.name.as_ref().is_none_or(|name| options.wants_event(name)),
        };
        self.events.iter().map(|event| is_wanted(event).then_some(event.layout)).collect()
    }

    /// The event whose branch stacks are used, if none was asked for.
    fn branch_event(&self, options: ReadOptions) -> Option<&RecordedEvent> {
        let with_branches =
            self.events.iter().filter(|event| options.events.is_empty() && event.layout.has_all_branches());
        with_branches.min_by_key(|event| (!event.takes_samples, event.fitness()))
    }

    /// The warning that samples of the events with these indexes were left out, if that was our own choice.
    pub fn choice_of_branch_event(&self, options: ReadOptions, left_out: &BTreeSet<usize>) -> Option<RecordingProblem> {
        let used = self.branch_event(options).filter(|_| !left_out.is_empty())?.description();
        let left_out = left_out.iter().map(|&index| self.events[index].description()).collect();
        Some(RecordingProblem::SeveralBranchEvents { used, left_out })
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

    /// The layout of the trailer of a record that is no sample, if it has one.
    fn trailer_layout(&self, body: &[u8]) -> Option<SampleLayout> {
        let first = self.events.first()?;
        let mut event = first;
        if first.layout.has(field::IDENTIFIER)
            && let Some(id) = body.last_chunk()
            && let Some(&index) = self.by_id.get(&u64::from_le_bytes(*id))
        {
            event = &self.events[index];
        }
        event.has_trailers.then_some(event.layout)
    }

    pub fn trailer_time(&self, body: &[u8]) -> Option<Time> {
        let layout = self.trailer_layout(body).filter(|layout| layout.has(field::TIME))?;
        word_at(body, body.len().checked_sub(layout.bytes_of(TRAILER_FROM_TIME))?).map(Time)
    }

    pub fn trailer_thread(&self, body: &[u8]) -> Option<Pid> {
        let layout = self.trailer_layout(body).filter(|layout| layout.has(field::TID))?;
        thread_at(body, body.len().checked_sub(layout.bytes_of(field::TID | TRAILER_FROM_TIME))?)
    }

    pub fn trailer_process(&self, body: &[u8]) -> Option<Pid> {
        let layout = self.trailer_layout(body).filter(|layout| layout.has(field::TID))?;
        let ids = word_at(body, body.len().checked_sub(layout.bytes_of(field::TID | TRAILER_FROM_TIME))?)?;
        Some(Pid(ids as u32))
    }

    pub fn trailer_processor(&self, body: &[u8]) -> Option<u32> {
        let layout = self.trailer_layout(body).filter(|layout| layout.has(field::CPU))?;
        Some(word_at(body, body.len().checked_sub(layout.bytes_of(field::CPU | field::IDENTIFIER))?)? as u32)
    }

    /// Whether the event of this type is among those that are wanted.
    pub fn is_type_wanted(&self, event_type: u32, options: ReadOptions) -> bool {
        let event = self.events.iter().find(|event| event.kind.event_type == event_type);
        event.and_then(|event| event.name.as_ref()).is_none_or(|name| options.wants_event(name))
    }

    /// Whether the records other than samples say which thread they are of.
    pub fn have_threads_in_trailers(&self) -> bool {
        self.events.first().is_some_and(|event| event.has_trailers && event.layout.has(field::TID))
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
