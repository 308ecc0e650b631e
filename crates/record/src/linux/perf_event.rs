//! Perf events that the kernel counts itself, and their ring buffers. See perf_event_open(2).

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use profgen_perf_format::attribute::{Attribute, config, event_type, flag, sample_type};
use profgen_perf_format::record::HEADER_BYTES;

use super::{checked, new_descriptor};
use crate::ids::{Address, Tid};

const FLAG_FD_CLOEXEC: libc::c_ulong = 8;
const IOC_ENABLE: u32 = 0x2400;
const IOC_DISABLE: u32 = 0x2401;
const IOC_PERIOD: u32 = 0x4008_2404;
const IOC_SET_OUTPUT: u32 = 0x2405;
const IOC_MODIFY_ATTRIBUTES: u32 = 0x4008_240b;

/// Where the page that starts a ring buffer says how far the kernel has written, and how far we have read.
const DATA_HEAD_OFFSET: usize = 1024;
const DATA_TAIL_OFFSET: usize = 1032;

/// An event that overflows after each `period` of a thread's processor time, if the thread is then in user mode.
pub fn user_mode_clock(period: Duration) -> Attribute {
    let mut attribute = Attribute::default();
    attribute.event_type = event_type::SOFTWARE;
    attribute.config = config::SW_CPU_CLOCK;
    attribute.sample_period = period.as_nanos() as u64;
    attribute.sample_type = sample_type::TID | sample_type::TIME;
    attribute.flags = flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV | flag::USE_CLOCKID;
    attribute.clockid = libc::CLOCK_MONOTONIC;
    attribute.wakeup = 1;
    attribute
}

/// An event that overflows whenever a thread is about to execute the instruction at `address`.
fn breakpoint(address: Address, length: u64) -> [u8; Attribute::BYTES] {
    const TYPE_BREAKPOINT: u32 = 5;
    const ON_EXECUTION: u32 = 4;
    const BP_TYPE_OFFSET: usize = 52;

    let mut attribute = user_mode_clock(Duration::ZERO);
    attribute.event_type = TYPE_BREAKPOINT;
    attribute.sample_period = 1;
    let fields = [&ON_EXECUTION.to_le_bytes()[..], &address.0.to_le_bytes(), &length.to_le_bytes()];
    let fields = fields.concat();
    let mut bytes = attribute.to_bytes();
    bytes[BP_TYPE_OFFSET..][..fields.len()].copy_from_slice(&fields);
    bytes
}

pub struct PerfEvent(File);

impl PerfEvent {
    /// Opens an event on a thread, for one processor or for wherever the thread runs.
    pub fn open(attribute: &Attribute, thread: Tid, processor: Option<u32>) -> io::Result<Self> {
        Self::open_bytes(&attribute.to_bytes(), thread, processor)
    }

    /// Sets a hardware breakpoint, which is switched on. It lives in a debug register, not in the program's memory.
    pub fn open_breakpoint(address: Address, length: u64, thread: Tid) -> io::Result<Self> {
        Self::open_bytes(&breakpoint(address, length), thread, None)
    }

    fn open_bytes(attribute: &[u8; Attribute::BYTES], thread: Tid, processor: Option<u32>) -> io::Result<Self> {
        let processor = processor.map_or(-1, |number| number as libc::c_int);
        let no_group = -1;
        // SAFETY: the attribute is as long as it says, and the call makes a new descriptor.
        let descriptor = unsafe {
            let call = libc::SYS_perf_event_open;
            new_descriptor(libc::syscall(call, attribute.as_ptr(), thread.0, processor, no_group, FLAG_FD_CLOEXEC))
        }?;
        Ok(Self(descriptor.into()))
    }

    pub fn enable(&self) -> io::Result<()> {
        self.control(IOC_ENABLE, 0)
    }

    /// Once this returns, the event does not overflow again.
    pub fn disable(&self) -> io::Result<()> {
        self.control(IOC_DISABLE, 0)
    }

    /// Starts a clock's period afresh, with another length.
    pub fn set_period(&self, period: Duration) -> io::Result<()> {
        let nanoseconds = period.as_nanos() as u64;
        self.control(IOC_PERIOD, (&raw const nanoseconds).expose_provenance())
    }

    /// Gives a breakpoint another address, and switches it on.
    pub fn move_breakpoint(&self, address: Address, length: u64) -> io::Result<()> {
        let mut attribute = breakpoint(address, length);
        self.control(IOC_MODIFY_ATTRIBUTES, attribute.as_mut_ptr().expose_provenance())
    }

    /// Sends this event's records to another's ring buffer. Both must be on one processor, or on one thread.
    pub fn write_to(&self, owner: &Self) -> io::Result<()> {
        self.control(IOC_SET_OUTPUT, owner.0.as_raw_fd() as usize)
    }

    /// The processor time that a clock has counted, in the kernel too.
    pub fn counted_time(&self) -> io::Result<Duration> {
        let mut count = [0; 8];
        (&self.0).read_exact(&mut count)?;
        Ok(Duration::from_nanos(u64::from_ne_bytes(count)))
    }

    fn control(&self, request: u32, argument: usize) -> io::Result<()> {
        // SAFETY: each caller above passes a number, or the address of a live value of the type that its request takes.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), request as _, argument) })
    }
}

impl From<PerfEvent> for OwnedFd {
    fn from(event: PerfEvent) -> Self {
        event.0.into()
    }
}

impl From<OwnedFd> for PerfEvent {
    fn from(descriptor: OwnedFd) -> Self {
        Self(descriptor.into())
    }
}

impl AsFd for PerfEvent {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A record from a ring buffer.
pub struct Record<'a> {
    pub kind: u32,
    pub misc: u16,
    pub body: &'a [u8],
}

impl Record<'_> {
    /// The 32-bit process or thread id at `offset` in the body.
    pub fn id_at(&self, offset: usize) -> Option<i32> {
        Some(i32::from_ne_bytes(*self.body.get(offset..)?.first_chunk()?))
    }

    /// The timestamp. With the fields of [`user_mode_clock`], it ends every record that has one.
    pub fn time(&self) -> Option<Duration> {
        Some(Duration::from_nanos(u64::from_ne_bytes(*self.body.last_chunk()?)))
    }
}

/// The buffer to which the kernel writes an event's records.
pub struct RingBuffer {
    start: *mut u8,
    page_bytes: usize,
    data_bytes: usize,
}

// SAFETY: the mapping belongs to this value alone, and to no thread in particular.
unsafe impl Send for RingBuffer {}

impl RingBuffer {
    /// `least_bytes` must be a power of two.
    pub fn of(event: &PerfEvent, least_bytes: usize) -> io::Result<Self> {
        // SAFETY: the call takes no pointer.
        let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let data_bytes = least_bytes.max(page_bytes);
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let length = page_bytes + data_bytes;
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        match unsafe { libc::mmap(std::ptr::null_mut(), length, protection, libc::MAP_SHARED, event.0.as_raw_fd(), 0) }
        {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Self { start: start.cast(), page_bytes, data_bytes }),
        }
    }

    /// Visits the records that have come since the last call, oldest first.
    pub fn drain(&mut self, mut visit: impl FnMut(Record)) {
        let unread = self.take_unread();
        let mut rest = &unread[..];
        while let Some(&[k0, k1, k2, k3, m0, m1, s0, s1]) = rest.first_chunk::<HEADER_BYTES>() {
            let size = usize::from(u16::from_ne_bytes([s0, s1]));
            let Some(body) = rest.get(HEADER_BYTES..size) else { return };
            visit(Record { kind: u32::from_ne_bytes([k0, k1, k2, k3]), misc: u16::from_ne_bytes([m0, m1]), body });
            rest = &rest[size..];
        }
    }

    fn take_unread(&mut self) -> Vec<u8> {
        let head = self.position(DATA_HEAD_OFFSET).load(Ordering::Acquire);
        let tail = self.position(DATA_TAIL_OFFSET).load(Ordering::Relaxed);
        let length = (head.wrapping_sub(tail) as usize).min(self.data_bytes);
        let offset = tail as usize % self.data_bytes;
        let before_wrapping = length.min(self.data_bytes - offset);
        // SAFETY: both pieces lie in the data pages, and the kernel leaves them alone until the tail has moved on.
        let unread = unsafe {
            let data = self.start.add(self.page_bytes);
            let first = std::slice::from_raw_parts(data.add(offset), before_wrapping);
            [first, std::slice::from_raw_parts(data, length - before_wrapping)].concat()
        };
        self.position(DATA_TAIL_OFFSET).store(head, Ordering::Release);
        unread
    }

    fn position(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: both offsets are of aligned words in the first page, which the kernel also treats as atomic.
        unsafe { AtomicU64::from_ptr(self.start.add(offset).cast()) }
    }
}

impl Drop for RingBuffer {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `of`, and nothing borrows from it.
        unsafe { libc::munmap(self.start.cast(), self.page_bytes + self.data_bytes) };
    }
}
