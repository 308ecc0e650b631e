//! The records of perf.data, as perf_event_open(2) describes them.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use profgen_perf_format::attribute::Attribute;
use profgen_perf_format::record::{CONTEXT_USER, MAX_BUILD_ID_BYTES, kind, misc};

use crate::ids::{Pid, Task};
use crate::lookahead::CallStack;
use crate::sink::Sample;
use crate::space::CodeMapping;

/// A time of the monotonic clock, in nanoseconds.
pub type Timestamp = u64;

/// A record that is being put together.
pub struct Record(Vec<u8>);

impl Record {
    pub fn sample(sample: &Sample, time: Timestamp) -> Self {
        let ip = sample.branches.last().map_or(0, |newest| newest.to.0);
        let count = sample.branches.len() as u64;
        let period = count;
        let mut record = Self::new(kind::SAMPLE, misc::USER).word(ip).task_and_time(sample.task, time).word(period);
        if let Some(callers) = sample.call_stack.map(CallStack::return_addresses) {
            record = record.word(callers.len() as u64 + 2).word(CONTEXT_USER).word(ip);
            for caller in callers {
                record = record.word(caller.0);
            }
        }
        // We cannot know whether a branch was predicted, or how many cycles it took.
        let flags = 0;
        let mut entries = [[[0; 8]; 3]; Sample::DEPTH];
        for (entry, branch) in entries.iter_mut().zip(sample.branches.iter().rev()) {
            *entry = [branch.from.0, branch.to.0, flags].map(u64::to_le_bytes);
        }
        record.word(count).bytes(entries[..sample.branches.len()].as_flattened().as_flattened())
    }

    pub fn mmap2(task: Task, mapping: &CodeMapping, time: Timestamp) -> Self {
        let protection = libc::PROT_READ | libc::PROT_EXEC | if mapping.writable { libc::PROT_WRITE } else { 0 };
        let sharing = if mapping.shared { libc::MAP_SHARED } else { libc::MAP_PRIVATE };
        let flags = if mapping.build_id.is_some() { misc::USER | misc::MMAP_BUILD_ID } else { misc::USER };
        let record = Self::new(kind::MMAP2, flags)
            .pair(task.pid.0, task.tid.0)
            .word(mapping.addresses.start.0)
            .word(mapping.addresses.end.0 - mapping.addresses.start.0)
            .word(mapping.file_offset);
        let record = match mapping.build_id.as_deref().map(PaddedBuildId::new) {
            Some(id) => record.bytes(&id.length.to_le_bytes()).bytes(&id.bytes),
            None => {
                let file = mapping.file;
                let inode_generation = 0;
                record.pair(file.device_major as i32, file.device_minor as i32).word(file.inode).word(inode_generation)
            }
        };
        record.pair(protection, sharing).name(recorded_path(mapping).as_os_str().as_bytes()).task_and_time(task, time)
    }

    pub fn name_of_thread(task: Task, name: &[u8], time: Timestamp) -> Self {
        Self::new(kind::COMM, 0).pair(task.pid.0, task.tid.0).name(name).task_and_time(task, time)
    }

    pub fn exec(task: Task, name: &[u8], time: Timestamp) -> Self {
        Self::new(kind::COMM, misc::COMM_EXEC).pair(task.pid.0, task.tid.0).name(name).task_and_time(task, time)
    }

    /// A new process gets mappings of its own as its samples need them, and none of its parent's.
    pub fn fork(task: Task, parent: Pid, time: Timestamp) -> Self {
        Self::new(kind::FORK, if task.pid == parent { 0 } else { misc::FORK_EXEC }).lineage(task, parent, time)
    }

    pub fn exit(task: Task, parent: Pid, time: Timestamp) -> Self {
        Self::new(kind::EXIT, 0).lineage(task, parent, time)
    }

    pub fn finished_round() -> Self {
        Self::new(kind::FINISHED_ROUND, 0)
    }

    /// Unlike other records, this one is not padded.
    pub fn compressed(piece: &[u8]) -> Self {
        Self::new(kind::COMPRESSED, 0).bytes(piece)
    }

    pub fn attribute(attribute: &Attribute) -> Self {
        Self::new(kind::HEADER_ATTR, 0).bytes(&attribute.to_bytes())
    }

    pub fn feature(number: u64, contents: &[u8]) -> Self {
        Self::new(kind::HEADER_FEATURE, 0).word(number).bytes(contents).padded()
    }

    /// An entry of the table of build ids.
    pub fn build_id(path: &Path, id: &[u8]) -> Self {
        let host_machine = -1_i32;
        let id = PaddedBuildId::new(id);
        Self::new(kind::HEADER_BUILD_ID, misc::USER | misc::BUILD_ID_SIZE)
            .bytes(&host_machine.to_le_bytes())
            .bytes(&id.bytes)
            .bytes(&id.length.to_le_bytes())
            .name(path.as_os_str().as_bytes())
    }

    pub fn into_bytes(mut self) -> Vec<u8> {
        let size = self.0.len() as u16;
        self.0[6..8].copy_from_slice(&size.to_le_bytes());
        self.0
    }

    fn new(kind: u32, misc: u16) -> Self {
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

    fn name(self, name: &[u8]) -> Self {
        self.bytes(&name[..name.len().min(libc::PATH_MAX as usize - 1)]).bytes(&[0]).padded()
    }

    fn padded(mut self) -> Self {
        self.0.resize(self.0.len().next_multiple_of(8), 0);
        self
    }

    /// These fields are part of a sample, and end every other record of the kernel's.
    fn task_and_time(self, task: Task, time: Timestamp) -> Self {
        self.pair(task.pid.0, task.tid.0).word(time)
    }

    fn lineage(self, task: Task, parent: Pid, time: Timestamp) -> Self {
        self.pair(task.pid.0, parent.0).pair(task.tid.0, parent.0).word(time).task_and_time(task, time)
    }
}

/// Tools find a binary by its name, so a file that was replaced loses its mark if its build id can tell it apart.
pub fn recorded_path(mapping: &CodeMapping) -> &Path {
    let path = mapping.path.as_os_str().as_bytes();
    let path = match path.strip_suffix(b" (deleted)") {
        Some(name) if mapping.build_id.is_some() => name,
        _ if path.is_empty() => b"//anon",
        _ => path,
    };
    Path::new(std::ffi::OsStr::from_bytes(path))
}

struct PaddedBuildId {
    bytes: [u8; MAX_BUILD_ID_BYTES],
    length: u32,
}

impl PaddedBuildId {
    fn new(id: &[u8]) -> Self {
        let length = id.len().min(MAX_BUILD_ID_BYTES);
        let mut bytes = [0; MAX_BUILD_ID_BYTES];
        bytes[..length].copy_from_slice(&id[..length]);
        Self { bytes, length: length as u32 }
    }
}
