//! Writes perf.data, as a file or in pipe mode, plain or compressed.

mod destination;
mod records;

use std::collections::BTreeSet;
use std::time::SystemTime;

use profgen_perf_format::attribute::{Attribute, branch_sample_type, config, event_type, flag, sample_type};
use profgen_perf_format::file::{self, feature};

use super::{Closed, Sample, Sink};
use crate::family::Change;
use crate::ids::Task;
use crate::linux::clock;
use crate::space::CodeMapping;
use crate::{Error, Settings};
pub use destination::{Destination, STANDARD_OUTPUT};
use records::{Record, Timestamp};

const ATTRIBUTE_ENTRY_BYTES: u64 = Attribute::BYTES as u64 + file::SECTION_BYTES;
const DATA_OFFSET: u64 = file::HEADER_BYTES + ATTRIBUTE_ENTRY_BYTES;
/// Records are written in batches of at most this size, which fit one compressed record however badly they shrink.
const BATCH_BYTES: usize = 60 << 10;
/// perf holds records in memory, to sort them, until a round ends.
const BATCHES_PER_ROUND: u64 = 16;
/// This covers a batch's framing and all that ends a recording, except for the build ids.
const RESERVED_BYTES: u64 = 1 << 10;
/// This is perf's default too.
const ZSTD_LEVEL: i32 = 1;

pub struct PerfData {
    destination: Destination,
    attribute: Attribute,
    /// Each compressed record is a zstd frame of its own, so that readers can unpack them in parallel.
    compressor: Option<zstd::bulk::Compressor<'static>>,
    batch: Vec<u8>,
    batches: u64,
    written_bytes: u64,
    max_bytes: u64,
    /// These are the entries of the table that ends a file, for tools that do not read build ids from mappings.
    build_ids: BTreeSet<Vec<u8>>,
    build_id_bytes: u64,
    latest_time: Timestamp,
}

/// A section that describes the recording.
struct Feature {
    number: u64,
    contents: Vec<u8>,
}

impl PerfData {
    pub fn create(settings: &Settings, destination: Destination) -> Result<Self, Error> {
        let compressor = settings.compress.then(|| zstd::bulk::Compressor::new(ZSTD_LEVEL)).transpose();
        let mut output = Self {
            destination,
            attribute: attribute(settings),
            compressor: compressor.map_err(Error::out_of_resources)?,
            batch: Vec::with_capacity(BATCH_BYTES),
            batches: 0,
            written_bytes: 0,
            max_bytes: settings.max_size.unwrap_or(u64::MAX),
            build_ids: BTreeSet::new(),
            build_id_bytes: 0,
            latest_time: 0,
        };
        // A file's header is known only at the end.
        let start = if output.destination.is_pipe() { output.pipe_header() } else { vec![0; DATA_OFFSET as usize] };
        output.write(&start)?;
        Ok(output)
    }

    /// No two records have the same time, so that sorting them keeps their order.
    fn next_time(&mut self) -> Timestamp {
        self.latest_time = (clock::monotonic().as_nanos() as u64).max(self.latest_time + 1);
        self.latest_time
    }

    fn add(&mut self, record: Record) -> Result<(), Closed> {
        let bytes = record.into_bytes();
        if self.batch.len() + bytes.len() > BATCH_BYTES || !self.has_room_for(bytes.len()) {
            self.write_batch().map_err(Closed::Failed)?;
        }
        if !self.has_room_for(bytes.len()) {
            return Err(Closed::Full);
        }
        self.batch.extend_from_slice(&bytes);
        Ok(())
    }

    fn has_room_for(&self, bytes: usize) -> bool {
        self.written_bytes + (self.batch.len() + bytes) as u64 + self.build_id_bytes + RESERVED_BYTES <= self.max_bytes
    }

    fn write_batch(&mut self) -> Result<(), Error> {
        if self.batch.is_empty() {
            return Ok(());
        }
        let mut bytes = std::mem::take(&mut self.batch);
        if let Some(compressor) = &mut self.compressor {
            let frame = compressor.compress(&bytes).map_err(Error::out_of_resources)?;
            bytes.clear();
            bytes.extend(Record::compressed(&frame).into_bytes());
        }
        self.batches += 1;
        if self.batches.is_multiple_of(BATCHES_PER_ROUND) {
            bytes.extend(Record::finished_round().into_bytes());
        }
        self.write(&bytes)?;
        bytes.clear();
        self.batch = bytes;
        Ok(())
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.written_bytes += bytes.len() as u64;
        self.destination.write(bytes)
    }

    /// The features come in order of their numbers.
    fn features(&self) -> Vec<Feature> {
        let mut features = Vec::new();
        if !self.destination.is_pipe() {
            features.push(Feature {
                number: feature::BUILD_ID,
                contents: self.build_ids.iter().flatten().copied().collect(),
            });
        }
        if self.compressor.is_some() {
            let [version, method_zstd, unknown_ratio] = [0, 1, 0];
            // perf unpacks each record into a buffer of this size.
            let buffer_bytes = 2 * BATCH_BYTES.next_power_of_two() as u32;
            let fields = [version, method_zstd, ZSTD_LEVEL as u32, unknown_ratio, buffer_bytes];
            features.push(Feature { number: feature::COMPRESSED, contents: fields.map(u32::to_le_bytes).concat() });
        }
        features.push(Feature { number: feature::CLOCK_DATA, contents: clock_data() });
        features
    }

    fn pipe_header(&self) -> Vec<u8> {
        let mut header = [file::MAGIC, file::PIPE_HEADER_BYTES.to_le_bytes()].concat();
        header.extend(Record::attribute(&self.attribute).into_bytes());
        for feature in self.features() {
            header.extend(Record::feature(feature.number, &feature.contents).into_bytes());
        }
        header
    }

    /// The header and the table of attributes, when all records have been written.
    fn file_header(&self, features: &[Feature]) -> Vec<u8> {
        let attributes_section = [file::HEADER_BYTES, ATTRIBUTE_ENTRY_BYTES];
        let data_section = [DATA_OFFSET, self.written_bytes - DATA_OFFSET];
        let empty_section = [0, 0];
        let feature_bits = [features.iter().map(|feature| 1 << feature.number).sum(), 0, 0, 0];
        let parts = [
            &file::MAGIC[..],
            &words(&[file::HEADER_BYTES, ATTRIBUTE_ENTRY_BYTES]),
            &words(&attributes_section),
            &words(&data_section),
            &words(&empty_section),
            &words(&feature_bits),
            &self.attribute.to_bytes(),
            &words(&empty_section),
        ];
        parts.concat()
    }

    /// The features follow the records: first where each one is, then their contents.
    fn write_features(&mut self, features: &[Feature]) -> Result<(), Error> {
        let mut offset = self.written_bytes + features.len() as u64 * file::SECTION_BYTES;
        for feature in features {
            self.write(&words(&[offset, feature.contents.len() as u64]))?;
            offset += feature.contents.len() as u64;
        }
        features.iter().try_for_each(|feature| self.write(&feature.contents))
    }
}

/// Says which date the timestamps stand for.
fn clock_data() -> Vec<u8> {
    const VERSION: u32 = 1;
    let date = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let moment = [date, clock::monotonic()].map(|time| time.as_nanos() as u64);
    [&VERSION.to_le_bytes()[..], &libc::CLOCK_MONOTONIC.to_le_bytes(), &words(&moment)].concat()
}

impl Sink for PerfData {
    fn add_change(&mut self, change: &Change) -> Result<(), Closed> {
        let time = self.next_time();
        match *change {
            Change::Started { task, parent } => self.add(Record::fork(task, parent, time)),
            Change::Named { task, ref name } => self.add(Record::name_of_thread(task, name, time)),
            Change::Executed { task, ref name } => self.add(Record::exec(task, name, time)),
            Change::Ended { task, parent } => self.add(Record::exit(task, parent, time)),
            Change::ProcessEnded(_) => Ok(()),
        }
    }

    fn add_mapping(&mut self, task: Task, mapping: &CodeMapping) -> Result<(), Closed> {
        if let Some(id) = mapping.build_id.as_ref().filter(|_| !self.destination.is_pipe()) {
            let entry = Record::build_id(records::recorded_path(mapping), id).into_bytes();
            if !self.build_ids.contains(&entry) {
                self.write_batch().map_err(Closed::Failed)?;
                if !self.has_room_for(entry.len()) {
                    return Err(Closed::Full);
                }
                self.build_id_bytes += entry.len() as u64;
                self.build_ids.insert(entry);
            }
        }
        let time = self.next_time();
        self.add(Record::mmap2(task, mapping, time))
    }

    fn add_sample(&mut self, sample: &Sample) -> Result<(), Closed> {
        let time = self.next_time();
        self.add(Record::sample(sample, time))
    }

    fn finish(mut self: Box<Self>) -> Result<(), Error> {
        self.write_batch()?;
        self.write(&Record::finished_round().into_bytes())?;
        if self.destination.is_pipe() {
            return Ok(());
        }
        let features = self.features();
        let header = self.file_header(&features);
        self.write_features(&features)?;
        self.destination.seal(&header)
    }
}

/// Describes the samples as `perf record -e branches:u -j any,u -k monotonic` would.
fn attribute(settings: &Settings) -> Attribute {
    let mut attribute = Attribute::default();
    attribute.event_type = event_type::HARDWARE;
    attribute.config = config::HW_BRANCH_INSTRUCTIONS;
    attribute.sample_period = Sample::DEPTH as u64;
    attribute.sample_type =
        sample_type::IP | sample_type::TID | sample_type::TIME | sample_type::PERIOD | sample_type::BRANCH_STACK;
    if settings.call_stacks {
        attribute.sample_type |= sample_type::CALLCHAIN;
    }
    attribute.flags = flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV | flag::SAMPLE_ID_ALL | flag::USE_CLOCKID;
    attribute.flags |= flag::MMAP | flag::MMAP2 | flag::BUILD_ID | flag::COMM | flag::COMM_EXEC | flag::TASK;
    attribute.branch_sample_type = branch_sample_type::USER | branch_sample_type::ANY;
    attribute.clockid = libc::CLOCK_MONOTONIC;
    attribute
}

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}
