//! What is where in a recorded process: which memory may be read, which file each piece of code comes from, and how
//! to unwind through it.

mod code;
mod code_pages;
mod memory;
mod regions;
mod sanitizers;
mod unwind;

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::ids::{Address, Tid};
pub use code::CodeMapping;
use code_pages::CodePages;
pub use memory::{ClockData, ProcessMemory};
use regions::{Region, Regions};
pub use sanitizers::Sanitizers;
pub use unwind::unwind;

/// The kernel does not report mappings of data to us, so the list is read again when it is this old.
const LIFETIME: Duration = Duration::from_secs(1);

/// Counts the reports that a process has mapped code or called `exec`. It is `None` where nothing reports that.
pub type Generation = Option<u64>;

/// A process's regions as last read, and what has been worked out from them.
#[derive(Default)]
pub struct AddressSpace {
    regions: Regions,
    generation: Generation,
    reading: Option<Reading>,
    has_devices: bool,
    has_sanitizer: Option<bool>,
    /// A look-ahead has met an address that the list does not explain.
    is_outdated: bool,
    /// The key is the start of the region.
    code: HashMap<Address, KnownCode>,
    code_pages: CodePages,
    unwind_entries: unwind::Entries,
}

#[derive(Clone, Copy)]
struct Reading {
    finished: Instant,
    duration: Duration,
}

struct KnownCode {
    region: Region,
    mapping: Arc<CodeMapping>,
}

impl AddressSpace {
    /// Prepares for a burst: reads the regions again unless they are fresh, and their code is known to be the same.
    pub fn update(&mut self, thread: Tid, generation: Generation) {
        self.code_pages.expire();
        let is_fresh = |reading: Reading| reading.finished.elapsed() < LIFETIME.max(reading.duration * 200);
        if generation.is_none() || generation != self.generation {
            self.start_afresh(thread, generation);
        } else if self.is_outdated || self.has_devices || !self.reading.is_some_and(is_fresh) {
            self.read_regions(thread);
        }
    }

    /// Like [`Self::update`] for a thread that is waiting for us: only a report of new code is a reason to read.
    /// Returns whether the code is the same as before.
    pub fn update_code(&mut self, thread: Tid, generation: Generation) -> bool {
        let is_same = generation == self.generation;
        if !is_same {
            self.start_afresh(thread, generation);
        }
        is_same
    }

    /// Whether the process would fail if we traced it, because it traces itself.
    pub fn has_sanitizer(&mut self, thread: Tid, sanitizers: &mut Sanitizers) -> bool {
        *self.has_sanitizer.get_or_insert_with(|| sanitizers.are_used_by(thread, &self.regions))
    }

    /// Nothing is kept, because a file can be rewritten and mapped again with the same inode at the same address.
    fn start_afresh(&mut self, thread: Tid, generation: Generation) {
        *self = Self { generation, ..Self::default() };
        self.read_regions(thread);
    }

    fn read_regions(&mut self, thread: Tid) {
        let start = Instant::now();
        self.regions = Regions::read(thread);
        self.has_devices = self.regions.all().iter().any(Region::may_be_device);
        let is_unchanged = |start: &Address, known: &mut KnownCode| self.regions.find(*start) == Some(&known.region);
        self.code.retain(is_unchanged);
        self.is_outdated = false;
        self.reading = Some(Reading { finished: Instant::now(), duration: start.elapsed() });
    }
}

/// Whether two ranges have an address in common.
pub fn overlap(one: &Range<Address>, other: &Range<Address>) -> bool {
    one.start < other.end && other.start < one.end
}
