//! Reads a stopped thread's memory, without effects on the program.
//!
//! `/proc/PID/mem` fails on a page that a `userfaultfd` has yet to supply, where `process_vm_readv` would wait for a
//! pager that may need the stopped thread. But it ignores protections and reaches devices, so every address is first
//! looked up among the process's regions.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use super::AddressSpace;
use super::code_pages::CodePages;
use super::regions::{Region, Regions};
use crate::ids::{Address, Task, Tid};
use crate::lookahead::{PAGE, Source};

/// A thread is not kept waiting for a list of regions that takes longer than this to read.
const QUICK_READING: Duration = Duration::from_millis(1);

/// The memory of a process during one stop.
pub struct ProcessMemory<'a> {
    pub(super) space: &'a mut AddressSpace,
    thread: Tid,
    file: &'a File,
    clock_data: &'a ClockData,
    has_looked_again: bool,
    /// Whether a page was mapped, but could not be had at once.
    pub met_withheld_page: bool,
}

impl<'a> ProcessMemory<'a> {
    /// `file` is the thread's `mem`.
    pub fn new(space: &'a mut AddressSpace, thread: Tid, file: &'a File, clock_data: &'a ClockData) -> Self {
        Self { space, thread, file, clock_data, has_looked_again: false, met_withheld_page: false }
    }

    /// The region at `address`, if it is `suitable`. If the list has no such region, it may be out of date.
    pub(super) fn region_at(&mut self, address: Address, suitable: fn(&Region) -> bool) -> Option<&Region> {
        // Where a process maps devices, one may since have taken the place of plain memory.
        if self.space.has_devices || !self.space.regions.find(address).is_some_and(suitable) {
            self.look_again()?;
        }
        self.space.regions.find(address).filter(|region| suitable(region))
    }

    /// Reads the list once in a stop. Returns `None` if that would take too long, and leaves it for the next burst.
    fn look_again(&mut self) -> Option<()> {
        let reading = self.space.reading?;
        if self.has_looked_again || self.space.has_devices && reading.finished.elapsed() < QUICK_READING * 10 {
            return Some(());
        }
        if reading.duration > QUICK_READING {
            self.space.is_outdated = true;
            return None;
        }
        self.has_looked_again = true;
        self.space.read_regions(self.thread);
        Some(())
    }
}

impl Source for ProcessMemory<'_> {
    fn read(&mut self, address: Address, buffer: &mut [u8]) -> bool {
        let clock_data = self.clock_data;
        let Some(region) = self.region_at(address, |region| region.readable) else { return false };
        if region.may_be_device() || address.plus(buffer.len() as u64) > region.addresses.end {
            return false;
        }
        if region.is_clock_data() {
            return clock_data.read(region, address, buffer).is_some();
        }
        let may_be_kept = buffer.len() == PAGE && CodePages::may_hold(region) && self.space.generation.is_some();
        if may_be_kept && self.space.code_pages.read(address, buffer) {
            return true;
        }
        let is_read = self.file.read_exact_at(buffer, address.0).is_ok();
        if may_be_kept && is_read {
            self.space.code_pages.keep(address, buffer);
        }
        self.met_withheld_page |= !is_read;
        is_read
    }
}

/// The pages from which the vDSO reads the time. No tracer can read a process's own, but ours hold the same.
pub struct ClockData {
    own_regions: Vec<Region>,
    pipe_reader: PipeReader,
    pipe_writer: PipeWriter,
}

impl ClockData {
    pub fn new() -> io::Result<Self> {
        let regions = Regions::read(Task::ours().tid);
        let own_regions = regions.all().iter().filter(|region| region.is_clock_data()).cloned().collect();
        let (pipe_reader, pipe_writer) = io::pipe()?;
        Ok(Self { own_regions, pipe_reader, pipe_writer })
    }

    /// Some of these pages are absent, and touching one would kill us. So the kernel copies them, through a pipe.
    fn read(&self, region: &Region, address: Address, buffer: &mut [u8]) -> Option<()> {
        let own = self.own_regions.iter().find(|own| own.path == region.path)?;
        let start = own.addresses.start.plus(address.0 - region.addresses.start.0);
        if buffer.len() > libc::PIPE_BUF || start.plus(buffer.len() as u64) > own.addresses.end {
            return None;
        }
        let pointer = std::ptr::without_provenance(start.0 as usize);
        // SAFETY: the kernel only reads, from one of its own regions, and fails where it cannot.
        let written = unsafe { libc::write(self.pipe_writer.as_raw_fd(), pointer, buffer.len()) };
        let written = usize::try_from(written).ok()?;
        (&self.pipe_reader).read_exact(&mut buffer[..written]).ok()?;
        (written == buffer.len()).then_some(())
    }
}
