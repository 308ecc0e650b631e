//! The frame of a perf.data file.
//!
//! A file holds a header, a table of event attributes, the records, and then one section for each *feature* whose bit
//! is set in the header. In *pipe mode* the header is only the magic number and its own size, and attributes and
//! features come as records.

/// The first eight bytes.
pub const MAGIC: [u8; 8] = *b"PERFILE2";
/// The size of the header, which is also its second word.
pub const HEADER_BYTES: u64 = 104;
/// The size of the header in pipe mode.
pub const PIPE_HEADER_BYTES: u64 = 16;
/// The size of a reference to a section: an offset and a size.
pub const SECTION_BYTES: u64 = 16;

/// The numbers of the features, which are also their bits in the header.
pub mod feature {
    /// The build ids of the sampled files, by path.
    pub const BUILD_ID: u64 = 2;
    /// The names of the events.
    pub const EVENT_DESC: u64 = 12;
    /// Has no contents, and says that samples have branch stacks.
    pub const BRANCH_STACK: u64 = 15;
    /// The recording is a folder of files.
    pub const DIR_FORMAT: u64 = 24;
    /// How records are compressed: five 32-bit numbers for the version, method, level, ratio and buffer size.
    pub const COMPRESSED: u64 = 27;
    /// Ties the timestamps to the date: a version and the clock's id in 32 bits each, and then one moment as nanoseconds
    /// since 1970 and as nanoseconds of that clock.
    pub const CLOCK_DATA: u64 = 29;
}
