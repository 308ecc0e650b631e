//! Arm's Statistical Profiling Extension (SPE), which samples single operations and writes its own records.
//!
//! perf copies the processor's buffers into the recording as they are, each after an `AUXTRACE` record. The framer gives
//! those to a [`SpeCollector`], which makes a `batch` of each. Any thread then decodes its `packets`, and looks up the
//! processes in the `schedule`.

mod batch;
mod packets;
mod schedule;

use std::collections::VecDeque;

use profgen_perf_format::record::{kind, misc};

pub(super) use self::batch::{SampledBranch, SpeBatch};
use self::packets::Records;
use self::schedule::{Clock, Schedule};
use super::attributes::Attributes;
use super::records::Record;
use crate::base::Pid;
use crate::base::bytes::Cursor;
use crate::samples::history::Time;

/// The kind that an `AUXTRACE_INFO` record gives for SPE.
const SPE_TRACE: u32 = 4;
/// A buffer is cut into batches of about this size.
const BATCH_BYTES: usize = if cfg!(debug_assertions) { 3000 } else { 4 << 20 };
const MAX_WAITING_BYTES: usize = 64 << 20;

/// The mappings that a buffer's records need can come as late as the round after it, and are sure to be in order at the
/// end of the one after that.
const ROUNDS_TO_WAIT: u64 = 3;

/// The part of a buffer that has arrived.
#[derive(Default)]
struct Buffer {
    packets: Vec<u8>,
    thread: Option<Pid>,
    processor: u32,
    written: Time,
    /// The number of rounds that had ended before it.
    round: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Processes {
    #[default]
    None,
    One(Pid),
    Several,
}

/// Gathers the buffers of one recording, and holds them back until their mappings are known.
#[derive(Default)]
pub(super) struct SpeCollector {
    /// The type of the SPE event. This is present once the recording has said that its trace is SPE's.
    pub event_type: Option<u32>,
    clock: Option<Clock>,
    schedule: Schedule,
    processes: Processes,
    arriving: Option<Buffer>,
    waiting: VecDeque<Buffer>,
    waiting_bytes: usize,
    round: u64,
}

impl SpeCollector {
    /// Takes in any record that is no sample. `now` is the latest time that the recording has reached.
    pub fn note(&mut self, record: &Record, attributes: &Attributes, now: Time) -> Option<()> {
        let mut cursor = Cursor::new(record.body);
        match record.kind {
            kind::AUXTRACE_INFO if cursor.u32()? == SPE_TRACE => self.event_type = event_type_in(record.body),
            kind::TIME_CONV => self.clock = Clock::read(record.body),
            kind::FINISHED_ROUND => self.round += 1,
            _ if self.event_type.is_none() => {}
            kind::AUXTRACE => {
                let size = cursor.u64()?;
                let _offset_reference_and_queue = cursor.take(20)?;
                let thread = Some(Pid(cursor.u32()?));
                let processor = cursor.u32()?;
                self.end_buffer();
                self.arriving = Some(Buffer {
                    packets: Vec::with_capacity(size.min(BATCH_BYTES as u64) as usize),
                    // A processor's buffer can name the recorded command, though other threads ran there too.
                    thread: thread.filter(|thread| processor == u32::MAX && thread.0 != u32::MAX),
                    processor,
                    written: now,
                    round: self.round,
                });
            }
            kind::ITRACE_START | kind::SWITCH | kind::SWITCH_CPU_WIDE => {
                let is_leaving = record.kind != kind::ITRACE_START && record.has(misc::SWITCH_OUT);
                let process = match record.kind {
                    kind::SWITCH if is_leaving => return None,
                    kind::SWITCH_CPU_WIDE if is_leaving => Pid(cursor.u32()?),
                    kind::ITRACE_START => Pid(cursor.u32()?),
                    _ => attributes.trailer_process(record.body)?,
                };
                let processor = attributes.trailer_processor(record.body)?;
                self.schedule.add(processor, attributes.trailer_time(record.body)?, process);
            }
            kind::MMAP | kind::MMAP2 | kind::FORK => self.note_process(Pid(cursor.u32()?)),
            _ => {}
        }
        Some(())
    }

    fn note_process(&mut self, process: Pid) {
        self.processes = match self.processes {
            known if process == Pid::KERNEL || known == Processes::One(process) => known,
            Processes::None => Processes::One(process),
            Processes::One(_) | Processes::Several => Processes::Several,
        };
    }

    /// Takes the next bytes that follow a record. They are packets if that was an `AUXTRACE` record of SPE.
    pub fn add_payload(&mut self, bytes: &[u8]) {
        let Some(buffer) = &mut self.arriving else { return };
        if buffer.packets.len() >= BATCH_BYTES {
            let rest = buffer.packets.split_off(end_of_whole_records(&buffer.packets));
            let whole_records = Buffer { packets: std::mem::replace(&mut buffer.packets, rest), ..*buffer };
            self.waiting_bytes += whole_records.packets.len();
            self.waiting.push_back(whole_records);
        }
        buffer.packets.extend_from_slice(bytes);
    }

    pub fn end_buffer(&mut self) {
        if let Some(buffer) = self.arriving.take() {
            self.waiting_bytes += buffer.packets.len();
            self.waiting.push_back(buffer);
        }
    }

    /// Whether the oldest buffer has waited for long enough.
    pub fn is_due(&self) -> bool {
        self.waiting.front().is_some_and(|buffer| self.round - buffer.round >= ROUNDS_TO_WAIT)
    }

    /// Whether the oldest buffer must go, even if its mappings may be still to come.
    pub fn is_overfull(&self) -> bool {
        self.waiting_bytes + self.waiting.len() * size_of::<Buffer>() > MAX_WAITING_BYTES
    }

    pub fn take_oldest(&mut self) -> Option<SpeBatch> {
        let Buffer { packets, thread, processor, written, .. } = self.waiting.pop_front()?;
        self.waiting_bytes -= packets.len();
        let first_count = Records::new(&packets).take(8).find_map(|record| record.ok()?.timer_count);
        let start = self.clock.zip(first_count).map_or(written, |(clock, count)| clock.time_of(count));
        let switches = self.schedule.take_since(processor, start);
        let only_process = if let Processes::One(process) = self.processes { Some(process) } else { None };
        Some(SpeBatch { packets, thread, switches, only_process, clock: self.clock, written })
    }
}

/// An `AUXTRACE_INFO` record of the first version has two words, of which the first is the type. Later ones start with
/// their version and their size.
fn event_type_in(info: &[u8]) -> Option<u32> {
    let (words, _) = info.get(8..)?.as_chunks();
    let word = if words.len() == 2 { words.first() } else { words.get(2) };
    word.map(|&word| u64::from_le_bytes(word) as u32)
}

/// Where the last whole record ends, or else all of `packets` do.
fn end_of_whole_records(packets: &[u8]) -> usize {
    let mut records = Records::new(packets);
    let mut end = packets.len();
    while let Some(record) = records.next() {
        if record.is_ok() {
            end = packets.len() - records.bytes_left();
        }
    }
    end
}
