//! The records of a ring buffer or a perf.data file.
//!
//! A record starts with its [`kind`] in 32 bits, its [`misc`] flags in 16, and its whole size in 16.

/// The size of the start that all records share.
pub const HEADER_BYTES: usize = 8;
/// The room for a build id in a record. A longer id is cut short.
pub const MAX_BUILD_ID_BYTES: usize = 20;
/// In a call chain, this value says that the addresses after it are in user mode.
pub const CONTEXT_USER: u64 = -512_i64 as u64;
/// In a call chain, this value is followed by a cookie. The user's frames are in the [`kind::CALLCHAIN_DEFERRED`] record
/// of the same thread that has the same cookie.
pub const CONTEXT_USER_DEFERRED: u64 = -640_i64 as u64;
/// In a call chain, this value and all above it are no addresses. They say what mode the following addresses are in.
pub const CONTEXT_MAX: u64 = -4095_i64 as u64;
/// The size of the field that holds a build id with its length, or in a mapping a device and an inode instead.
pub const FILE_IDENTITY_BYTES: usize = 24;

/// `perf_branch_entry`: a word each for the source, the target and the flags.
pub mod branch_entry {
    /// The size of an entry.
    pub const BYTES: usize = 24;
    /// The flag of a branch that the processor mispredicted.
    pub const MISPREDICTED: u64 = 1;
    /// The flags that say what became of a speculated branch.
    pub const SPEC_MASK: u64 = 3 << 24;
    /// The branch was speculated, and never retired.
    pub const SPEC_WRONG_PATH: u64 = 1 << 24;
    /// The branch retired without having been speculated.
    pub const NON_SPEC_CORRECT_PATH: u64 = 2 << 24;
    /// The flags that say what kind of branch it is.
    pub const TYPE_MASK: u64 = 0xf << 20;
    /// The branch is a conditional jump.
    pub const TYPE_CONDITIONAL: u64 = 1 << 20;
    /// The branch was not taken. Only perf sets this, in the entries that it makes of Arm SPE's records.
    pub const NOT_TAKEN: u64 = 1 << 33;
}

/// `PERF_RECORD_*`. The kinds from 64 up are perf's own, and never come from the kernel.
pub mod kind {
    /// A file was mapped.
    pub const MMAP: u32 = 1;
    /// The ring buffer was full, and records were dropped.
    pub const LOST: u32 = 2;
    /// A thread was named.
    pub const COMM: u32 = 3;
    /// A thread ended.
    pub const EXIT: u32 = 4;
    /// A thread or a process was started.
    pub const FORK: u32 = 7;
    /// A sample, with the fields that its event's `sample_type` names.
    pub const SAMPLE: u32 = 9;
    /// A file was mapped; with its protection, and its inode or build id.
    pub const MMAP2: u32 = 10;
    /// A hardware trace's buffer has new data: its offset, its size and its [`aux`](super::aux) flags.
    pub const AUX: u32 = 11;
    /// A hardware trace began, in the process and the thread that follow.
    pub const ITRACE_START: u32 = 12;
    /// The hardware dropped samples.
    pub const LOST_SAMPLES: u32 = 13;
    /// A recorded thread came onto a processor, or left it.
    pub const SWITCH: u32 = 14;
    /// Like [`SWITCH`] for any thread, with the process and the thread that it follows or is followed by.
    pub const SWITCH_CPU_WIDE: u32 = 15;
    /// A cookie, a count and that many user frames, which the kernel read only as the thread left it.
    pub const CALLCHAIN_DEFERRED: u32 = 22;
    /// An event's attributes and ids, in pipe mode.
    pub const HEADER_ATTR: u32 = 64;
    /// The formats of tracepoints, which follow the record and are not counted in its size.
    pub const HEADER_TRACING_DATA: u32 = 66;
    /// The build id of one file, in pipe mode.
    pub const HEADER_BUILD_ID: u32 = 67;
    /// No later record is older than any record before the previous one of this kind.
    pub const FINISHED_ROUND: u32 = 68;
    /// What kind of hardware trace the recording has.
    pub const AUXTRACE_INFO: u32 = 70;
    /// A hardware trace, which follows the record and is not counted in its size.
    pub const AUXTRACE: u32 = 71;
    /// How a hardware timer's count becomes the time of the records.
    pub const TIME_CONV: u32 = 79;
    /// A feature's number and contents, in pipe mode.
    pub const HEADER_FEATURE: u32 = 80;
    /// A piece of a zstd stream of records.
    pub const COMPRESSED: u32 = 81;
    /// Like [`COMPRESSED`], but the piece follows its length and is padded to whole words.
    pub const COMPRESSED2: u32 = 83;
}

/// `PERF_AUX_FLAG_*`.
pub mod aux {
    /// The buffer was full, and the trace has a gap.
    pub const TRUNCATED: u64 = 1;
    /// The buffer's last record may be cut short.
    pub const PARTIAL: u64 = 4;
    /// Samples were dropped because the one before was still in flight.
    pub const COLLISION: u64 = 8;
}

/// `PERF_RECORD_MISC_*`. The meaning of the upper bits depends on the kind of record.
pub mod misc {
    /// The bits that hold the processor's mode.
    pub const CPUMODE_MASK: u16 = 7;
    /// The mode of the kernel.
    pub const KERNEL: u16 = 1;
    /// The mode of a user's program.
    pub const USER: u16 = 2;
    /// The mode of a virtual machine's kernel.
    pub const GUEST_KERNEL: u16 = 4;
    /// The mode of a program in a virtual machine.
    pub const GUEST_USER: u16 = 5;
    /// On a mapping: it holds data, not code.
    pub const MMAP_DATA: u16 = 1 << 13;
    /// On a name: it comes from `exec`.
    pub const COMM_EXEC: u16 = 1 << 13;
    /// On a fork: the new process does not get its parent's mappings.
    pub const FORK_EXEC: u16 = 1 << 13;
    /// On a switch: the thread leaves the processor.
    pub const SWITCH_OUT: u16 = 1 << 13;
    /// On a mapping: it has a build id in place of a device and an inode.
    pub const MMAP_BUILD_ID: u16 = 1 << 14;
    /// On an entry of the table of build ids: the id's length is given.
    pub const BUILD_ID_SIZE: u16 = 1 << 15;
}
