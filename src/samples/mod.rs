//! Recordings: perf.data and perf script text in, samples out, each with its process's mappings at that moment.
//! Knows nothing of binaries or profiles.
//!
//! Input is read in chunks by all threads. Each thread hands its samples to a [`SampleSink`] of its own, in no
//! particular order.
//!
//! `perf_data` and `script` read the two formats, both by way of `chunks`. They enter each `event` in the `history`,
//! which gives the `address_space` of any process at any time.

mod address_space;
mod build_ids;
mod chunks;
mod event;
mod event_budget;
mod event_names;
mod history;
mod mapping;
mod perf_data;
mod period;
mod problems;
mod range_map;
mod script;
mod shrinking;
mod single_branch;

use std::ops::AddAssign;
use std::path::Path;
use std::sync::Arc;

pub(crate) use address_space::{AddressSpace, SpaceId};
pub(crate) use build_ids::BuildIdTable;
pub(crate) use mapping::{
    ArchiveMember, Device, FileId, FileIdentity, FileLookup, Inode, MappedFile, Mapping, MappingKind, NoFiles,
};
pub(crate) use perf_data::is_one_recording;
pub(crate) use period::Period;
pub(crate) use problems::RecordingProblem;
pub(crate) use range_map::{Piece, RangeMap};
pub(crate) use script::read_data_accesses;

use self::shrinking::FilesAtStart;
use crate::base::{Message, Pid, Result, RuntimeAddress};
use crate::files::Input;

/// The deepest call stack that is accepted. The kernel's default limit is 127.
pub(crate) const MAX_STACK_DEPTH: usize = 8192;

/// A taken branch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct Branch {
    pub source: RuntimeAddress,
    pub target: RuntimeAddress,
}

/// A sample's call stack.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Stack<'a> {
    /// The recording has no call stacks.
    NotRecorded,
    /// The sampled address, then return addresses.
    Addresses(&'a [RuntimeAddress]),
    /// The same as offsets into files that are not named, as some versions of `perf script` print them.
    FileOffsets(&'a [RuntimeAddress]),
}

impl<'a> Stack<'a> {
    /// The frames, leaf first, whichever kind of number they are.
    #[inline]
    pub fn frames(self) -> &'a [RuntimeAddress] {
        match self {
            Self::NotRecorded => &[],
            Self::Addresses(frames) | Self::FileOffsets(frames) => frames,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample<'a> {
    /// How many samples this one stands for.
    pub weight: u64,
    pub address: Option<RuntimeAddress>,
    pub stack: Stack<'a>,
    /// The newest comes first.
    pub branches: &'a [Branch],
    /// Those of the branches that the processor mispredicted, if they were asked for.
    pub mispredicted: &'a [Branch],
    /// For a single branch, where the last taken one before it led.
    pub run_start: Option<RuntimeAddress>,
}

/// What one thread hands its samples to.
pub(crate) trait SampleSink: Send {
    fn sample(&mut self, sample: &Sample, space: &AddressSpace);
}

/// A sink for those who want only the mappings.
pub(crate) struct Discard;

impl SampleSink for Discard {
    fn sample(&mut self, _: &Sample, _: &AddressSpace) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RecordingFormat {
    PerfData,
    PerfScript,
}

/// Which samples are wanted, and how to read them.
#[derive(Clone, Copy)]
pub(crate) struct ReadOptions<'a> {
    pub pid: Option<Pid>,
    /// The events whose samples are wanted. If there are none, all are.
    pub events: &'a [String],
    pub files: &'a dyn FileLookup,
    pub threads: usize,
    pub list_mappings: bool,
    pub wants_mispredictions: bool,
    /// Whether the sinks can use Arm SPE's samples, each of one branch that may not have been taken.
    pub wants_single_branches: bool,
    /// This is told of each further chunk of bytes that was read.
    pub progress: &'a (dyn Fn(u64) + Sync),
}

impl ReadOptions<'_> {
    /// Modifiers and the kind of core may be left out: `cycles` selects `cycles:u` and `cpu_atom/cycles/u`.
    fn wants_event(&self, name: &[u8]) -> bool {
        let selects = |wanted: &String| {
            matches!(name.strip_prefix(wanted.as_bytes()), Some([] | [b':', ..]))
                || event_names::bare(name) == wanted.as_bytes()
        };
        self.events.is_empty() || self.events.iter().any(selects)
    }
}

/// The samples that never reached a sink.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Skipped {
    pub other_process: u64,
    /// They were taken in a virtual machine's guest.
    pub guest: u64,
    pub other_event: u64,
    pub malformed: u64,
    /// Their address is an offset into a file that the text does not name.
    pub ambiguous_address: u64,
    /// These two are records of Arm SPE.
    pub no_retired_branch: u64,
    pub unknown_process: u64,
}

/// What the kernel reported to have lost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct KernelLosses {
    /// How many samples it had no room for.
    pub samples: u64,
    /// How many of Arm SPE's buffers were full or cut short. The number of samples that this cost is unknown.
    pub truncated_buffers: u64,
    /// How many were written while samples collided with earlier ones.
    pub buffers_with_collisions: u64,
}

impl AddAssign for KernelLosses {
    fn add_assign(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.truncated_buffers = self.truncated_buffers.saturating_add(other.truncated_buffers);
        self.buffers_with_collisions = self.buffers_with_collisions.saturating_add(other.buffers_with_collisions);
    }
}

impl AddAssign for Skipped {
    fn add_assign(&mut self, other: Self) {
        self.other_process = self.other_process.saturating_add(other.other_process);
        self.guest = self.guest.saturating_add(other.guest);
        self.other_event = self.other_event.saturating_add(other.other_event);
        self.malformed = self.malformed.saturating_add(other.malformed);
        self.ambiguous_address = self.ambiguous_address.saturating_add(other.ambiguous_address);
        self.no_retired_branch = self.no_retired_branch.saturating_add(other.no_retired_branch);
        self.unknown_process = self.unknown_process.saturating_add(other.unknown_process);
    }
}

/// What is left when a recording has been read.
pub(crate) struct ReadRecording<Sink> {
    pub sinks: Vec<Sink>,
    pub skipped: Skipped,
    pub lost: KernelLosses,
    pub period: Period,
    /// The latest mapping of every file, in the order of their ids.
    pub last_mappings: Vec<Arc<Mapping>>,
    /// That of a stream comes last, too late for its ids to be in the mappings.
    pub build_ids: BuildIdTable,
    pub warnings: Vec<Message>,
    /// A line for each mapping, if they were to be listed.
    pub listing: Vec<u8>,
}

/// A recording that is ready to be read.
pub(crate) struct Recording {
    input: Input,
    format: RecordingFormat,
    files: FilesAtStart,
}

impl Recording {
    /// `path` may be a folder that `perf record --threads` made.
    pub fn open(path: &Path, format: RecordingFormat) -> Result<Self> {
        let files = FilesAtStart::of(path);
        let input = match format {
            RecordingFormat::PerfData if path.is_dir() => perf_data::open_directory(path),
            RecordingFormat::PerfData | RecordingFormat::PerfScript => Input::open(path),
        };
        Ok(Self { input: files.check_unchanged().and(input)?, format, files })
    }

    pub fn of_input(input: Input, format: RecordingFormat) -> Self {
        Self { files: FilesAtStart::of(&input.path), input, format }
    }

    pub fn read<Sink: SampleSink>(
        self,
        options: ReadOptions,
        new_sink: &(dyn Fn() -> Sink + Sync),
    ) -> Result<ReadRecording<Sink>> {
        let recording = match self.format {
            RecordingFormat::PerfData => perf_data::read(self.input, options, new_sink),
            RecordingFormat::PerfScript => script::read(self.input, options, new_sink),
        };
        // A file that changed explains whatever else went wrong.
        self.files.check_unchanged().and(recording)
    }
}
