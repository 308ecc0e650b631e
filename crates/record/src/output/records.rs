//! The records of perf.data, as perf_event_open(2) describes them.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::ids::{Pid, Task};
use crate::lookahead::{Branch, CallStack};
use crate::process::clock;
use crate::process::mappings::Mapping;

#[derive(Clone, Copy)]
enum Kind {
    /// In the table of build ids, where the kind is not looked at.
    BuildId = 0,
    Comm = 3,
    Exit = 4,
    Fork = 7,
    Sample = 9,
    Mmap2 = 10,
    FinishedRound = 68,
}

const MISC_USER: u16 = 2;
const MISC_COMM_EXEC: u16 = 1 << 13;
/// Tells perf not to give a new process its parent's mappings.
const MISC_FORK_EXEC: u16 = 1 << 13;
const MISC_BUILD_ID_SIZE: u16 = 1 << 15;
const CONTEXT_USER: u64 = -512i64 as u64;
pub const MAX_BUILD_ID_BYTES: usize = 20;

/// What branch hardware would report just after the last of `branches`.
pub struct Sample<'a> {
    pub task: Task,
    /// Oldest first; at least one and at most [`Sample::DEPTH`].
    pub branches: &'a [Branch],
    pub call_stack: Option<&'a CallStack>,
}

impl Sample<'_> {
    /// As on current Intel processors.
    pub const DEPTH: usize = 32;
}

pub struct Record(Vec<u8>);

impl Record {
    pub fn sample(sample: &Sample) -> Self {
        let ip = sample.branches.last().map_or(0, |newest| newest.to.0);
        let count = sample.branches.len() as u64;
        let mut record = Self::new(Kind::Sample, MISC_USER).word(ip).task_and_time(sample.task).word(count);
        if let Some(callers) = sample.call_stack.map(CallStack::return_addresses) {
            record = record.word(callers.len() as u64 + 2).word(CONTEXT_USER).word(ip);
            record = callers.fold(record, |record, caller| record.word(caller.0));
        }
        // Neither "predicted" nor "mispredicted", and no cycle count: we cannot know.
        let flags = 0;
        let mut entries = [[[0; 8]; 3]; Sample::DEPTH];
        for (entry, branch) in entries.iter_mut().zip(sample.branches.iter().rev()) {
            *entry = [branch.from.0, branch.to.0, flags].map(u64::to_le_bytes);
        }
        record.word(count).bytes(entries[..sample.branches.len()].as_flattened().as_flattened())
    }

    pub fn mmap2(task: Task, mapping: &Mapping) -> Self {
        let protection = libc::PROT_READ | libc::PROT_EXEC | if mapping.writable { libc::PROT_WRITE } else { 0 };
        let sharing = if mapping.shared { libc::MAP_SHARED } else { libc::MAP_PRIVATE };
        let path = mapping.path.as_os_str().as_bytes();
        let inode_generation = 0;
        Self::new(Kind::Mmap2, MISC_USER)
            .pair(task.pid.0, task.tid.0)
            .word(mapping.addresses.start.0)
            .word(mapping.addresses.end.0 - mapping.addresses.start.0)
            .word(mapping.file_offset)
            .pair(mapping.device.0 as i32, mapping.device.1 as i32)
            .word(mapping.inode)
            .word(inode_generation)
            .pair(protection, sharing)
            .name(if path.is_empty() { b"//anon" } else { path })
            .task_and_time(task)
    }

    pub fn comm(task: Task, name: &[u8], exec: bool) -> Self {
        let misc = if exec { MISC_COMM_EXEC } else { 0 };
        Self::new(Kind::Comm, misc).pair(task.pid.0, task.tid.0).name(name).task_and_time(task)
    }

    pub fn fork(task: Task, parent: Pid) -> Self {
        Self::new(Kind::Fork, if task.pid == parent { 0 } else { MISC_FORK_EXEC }).lineage(task, parent)
    }

    pub fn exit(task: Task, parent: Pid) -> Self {
        Self::new(Kind::Exit, 0).lineage(task, parent)
    }

    pub fn finished_round() -> Self {
        Self::new(Kind::FinishedRound, 0)
    }

    /// `id` has at most [`MAX_BUILD_ID_BYTES`].
    pub fn build_id(path: &Path, id: &[u8]) -> Self {
        let host_machine = -1i32;
        let mut field = [0; 24];
        field[..id.len()].copy_from_slice(id);
        field[MAX_BUILD_ID_BYTES] = id.len() as u8;
        let record = Self::new(Kind::BuildId, MISC_USER | MISC_BUILD_ID_SIZE);
        record.bytes(&host_machine.to_le_bytes()).bytes(&field).name(path.as_os_str().as_bytes())
    }

    pub fn into_bytes(mut self) -> Vec<u8> {
        let size = self.0.len() as u16;
        self.0[6..8].copy_from_slice(&size.to_le_bytes());
        self.0
    }

    fn new(kind: Kind, misc: u16) -> Self {
        Self(Vec::with_capacity(1024)).pair(kind as i32, misc.into())
    }

    fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn word(self, word: u64) -> Self {
        self.bytes(&word.to_le_bytes())
    }

    fn pair(self, first: i32, second: i32) -> Self {
        self.bytes(&first.to_le_bytes()).bytes(&second.to_le_bytes())
    }

    /// Terminated, and padded to a whole word.
    fn name(self, name: &[u8]) -> Self {
        let name = &name[..name.len().min(libc::PATH_MAX as usize - 1)];
        let mut record = self.bytes(name);
        record.0.resize((record.0.len() + 1).next_multiple_of(8), 0);
        record
    }

    /// Part of a sample, and the trailer of every other record. Times never decrease along the file.
    fn task_and_time(self, task: Task) -> Self {
        self.pair(task.pid.0, task.tid.0).time()
    }

    fn time(self) -> Self {
        self.word(clock::monotonic().as_nanos() as u64)
    }

    fn lineage(self, task: Task, parent: Pid) -> Self {
        self.pair(task.pid.0, parent.0).pair(task.tid.0, parent.0).time().task_and_time(task)
    }
}
