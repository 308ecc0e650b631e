//! `perf_event_attr`: what an event counts, and what its samples hold.

/// The fields of `perf_event_attr` that matter to branch samples. All others are zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attribute {
    /// One of [`event_type`].
    pub event_type: u32,
    /// Which event of that type: one of [`config`].
    pub config: u64,
    /// How many events pass from one sample to the next.
    pub sample_period: u64,
    /// A set of [`sample_type`].
    pub sample_type: u64,
    /// Which counts a sample holds if it has [`sample_type::READ`].
    pub read_format: u64,
    /// A set of [`flag`].
    pub flags: u64,
    /// After how many samples a reader is woken, or with [`flag::WATERMARK`] after how many bytes.
    pub wakeup: u32,
    /// A set of [`branch_sample_type`].
    pub branch_sample_type: u64,
    /// The clock of the timestamps, with [`flag::USE_CLOCKID`].
    pub clockid: i32,
}

/// The places of the fields, in bytes.
mod offset {
    pub const TYPE: usize = 0;
    pub const SIZE: usize = 4;
    pub const CONFIG: usize = 8;
    pub const SAMPLE_PERIOD: usize = 16;
    pub const SAMPLE_TYPE: usize = 24;
    pub const READ_FORMAT: usize = 32;
    pub const FLAGS: usize = 40;
    pub const WAKEUP: usize = 48;
    pub const BRANCH_SAMPLE_TYPE: usize = 72;
    pub const CLOCKID: usize = 92;
}

impl Attribute {
    /// The size of the structure in Linux 4.1. Every later kernel and perf accepts it.
    pub const BYTES: usize = 112;

    /// The size up to the end of [`Self::flags`]. No version of the structure is shorter.
    pub const MIN_BYTES: usize = offset::WAKEUP;

    /// The structure as the kernel takes it and perf.data stores it.
    pub fn to_bytes(&self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        let mut put = |offset: usize, field: &[u8]| bytes[offset..][..field.len()].copy_from_slice(field);
        put(offset::TYPE, &self.event_type.to_le_bytes());
        put(offset::SIZE, &(Self::BYTES as u32).to_le_bytes());
        put(offset::CONFIG, &self.config.to_le_bytes());
        put(offset::SAMPLE_PERIOD, &self.sample_period.to_le_bytes());
        put(offset::SAMPLE_TYPE, &self.sample_type.to_le_bytes());
        put(offset::READ_FORMAT, &self.read_format.to_le_bytes());
        put(offset::FLAGS, &self.flags.to_le_bytes());
        put(offset::WAKEUP, &self.wakeup.to_le_bytes());
        put(offset::BRANCH_SAMPLE_TYPE, &self.branch_sample_type.to_le_bytes());
        put(offset::CLOCKID, &self.clockid.to_le_bytes());
        bytes
    }

    /// Reads a structure of any size. A field that an old, short one lacks is zero, as it is to the kernel.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        fn field<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
            bytes.get(offset..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
        }
        Self {
            event_type: u32::from_le_bytes(field(bytes, offset::TYPE)),
            config: u64::from_le_bytes(field(bytes, offset::CONFIG)),
            sample_period: u64::from_le_bytes(field(bytes, offset::SAMPLE_PERIOD)),
            sample_type: u64::from_le_bytes(field(bytes, offset::SAMPLE_TYPE)),
            read_format: u64::from_le_bytes(field(bytes, offset::READ_FORMAT)),
            flags: u64::from_le_bytes(field(bytes, offset::FLAGS)),
            wakeup: u32::from_le_bytes(field(bytes, offset::WAKEUP)),
            branch_sample_type: u64::from_le_bytes(field(bytes, offset::BRANCH_SAMPLE_TYPE)),
            clockid: i32::from_le_bytes(field(bytes, offset::CLOCKID)),
        }
    }
}

/// `PERF_TYPE_*`.
pub mod event_type {
    /// An event that the processor counts.
    pub const HARDWARE: u32 = 0;
    /// An event that the kernel counts.
    pub const SOFTWARE: u32 = 1;
    /// An event by the processor's own number for it. A hybrid processor has another such type for each kind of core.
    pub const RAW: u32 = 4;
}

/// `PERF_COUNT_*`.
pub mod config {
    /// The processor's cycles.
    pub const HW_CPU_CYCLES: u64 = 0;
    /// Retired instructions.
    pub const HW_INSTRUCTIONS: u64 = 1;
    /// Retired branches.
    pub const HW_BRANCH_INSTRUCTIONS: u64 = 4;
    /// Retired branches that were mispredicted.
    pub const HW_BRANCH_MISSES: u64 = 5;
    /// Nanoseconds on a processor, by a high-resolution timer.
    pub const SW_CPU_CLOCK: u64 = 0;
    /// Nanoseconds that the task has run.
    pub const SW_TASK_CLOCK: u64 = 1;
    /// Nothing. perf opens this event for the records other than samples.
    pub const SW_DUMMY: u64 = 9;
}

/// `PERF_SAMPLE_*`: the fields of a sample.
pub mod sample_type {
    /// The sampled address.
    pub const IP: u64 = 1;
    /// The process and the thread.
    pub const TID: u64 = 1 << 1;
    /// A timestamp.
    pub const TIME: u64 = 1 << 2;
    /// The address of the data that was accessed.
    pub const ADDR: u64 = 1 << 3;
    /// The counts of the event or its group.
    pub const READ: u64 = 1 << 4;
    /// The call stack, leaf first.
    pub const CALLCHAIN: u64 = 1 << 5;
    /// The event's id.
    pub const ID: u64 = 1 << 6;
    /// The processor.
    pub const CPU: u64 = 1 << 7;
    /// The number of events that the sample stands for.
    pub const PERIOD: u64 = 1 << 8;
    /// The id of the event itself, where [`ID`] is that of the one it was inherited from.
    pub const STREAM_ID: u64 = 1 << 9;
    /// Bytes that only the event's driver understands.
    pub const RAW: u64 = 1 << 10;
    /// The latest taken branches, newest first.
    pub const BRANCH_STACK: u64 = 1 << 11;
    /// A copy of the top of the user's stack.
    pub const STACK_USER: u64 = 1 << 13;
    /// The event's id, at a place that does not depend on the other fields.
    pub const IDENTIFIER: u64 = 1 << 16;
}

/// `PERF_SAMPLE_BRANCH_*`: the branches that are recorded.
pub mod branch_sample_type {
    /// Branches to user mode.
    pub const USER: u64 = 1;
    /// Branches of every kind.
    pub const ANY: u64 = 1 << 3;
    /// Calls.
    pub const ANY_CALL: u64 = 1 << 4;
    /// Returns.
    pub const ANY_RETURN: u64 = 1 << 5;
    /// Indirect calls.
    pub const IND_CALL: u64 = 1 << 6;
    /// Conditional branches.
    pub const COND: u64 = 1 << 10;
    /// The calls that have not returned yet, in place of the latest branches.
    pub const CALL_STACK: u64 = 1 << 11;
    /// Indirect jumps.
    pub const IND_JUMP: u64 = 1 << 12;
    /// Direct calls.
    pub const CALL: u64 = 1 << 13;
    /// A word with the hardware's index comes before the branches.
    pub const HW_INDEX: u64 = 1 << 17;
    /// A word of event counts for each branch comes after the branches.
    pub const COUNTERS: u64 = 1 << 19;
}

/// `PERF_FORMAT_*`: the words in a sample's counts, besides the counts themselves.
pub mod read_format {
    /// How long the event was switched on.
    pub const TOTAL_TIME_ENABLED: u64 = 1;
    /// How long it was counted.
    pub const TOTAL_TIME_RUNNING: u64 = 1 << 1;
    /// Each count's event.
    pub const ID: u64 = 1 << 2;
    /// The number of counts, which are those of the whole group.
    pub const GROUP: u64 = 1 << 3;
    /// How many samples each count's event has lost.
    pub const LOST: u64 = 1 << 4;
}

/// The one-bit fields of `perf_event_attr`.
pub mod flag {
    /// The event starts switched off.
    pub const DISABLED: u64 = 1;
    /// New threads and processes get the event too.
    pub const INHERIT: u64 = 1 << 1;
    /// No sample is taken in the kernel.
    pub const EXCLUDE_KERNEL: u64 = 1 << 5;
    /// No sample is taken in the hypervisor.
    pub const EXCLUDE_HV: u64 = 1 << 6;
    /// New mappings of code are reported.
    pub const MMAP: u64 = 1 << 8;
    /// New names of threads are reported.
    pub const COMM: u64 = 1 << 9;
    /// Starts and ends of threads are reported.
    pub const TASK: u64 = 1 << 13;
    /// A reader is woken by bytes, not by samples.
    pub const WATERMARK: u64 = 1 << 14;
    /// Records other than samples end with a sample's identifying fields.
    pub const SAMPLE_ID_ALL: u64 = 1 << 18;
    /// Mappings are reported as `MMAP2`.
    pub const MMAP2: u64 = 1 << 23;
    /// A name that comes from `exec` is marked.
    pub const COMM_EXEC: u64 = 1 << 24;
    /// Timestamps are those of [`Attribute::clockid`](super::Attribute::clockid).
    pub const USE_CLOCKID: u64 = 1 << 25;
    /// Mappings are reported with their build ids.
    pub const BUILD_ID: u64 = 1 << 34;
}
