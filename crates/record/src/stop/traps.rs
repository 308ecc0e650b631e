//! Makes a traced thread stop itself in user mode.
//!
//! A *trap* is a perf event that overflows only in user mode, and then sends its thread a signal. The thread takes the
//! signal before its next instruction, and as it is traced, it stops. The tracer discards the signal. There are two
//! traps: a clock of the thread's processor time, and a hardware breakpoint.

use std::ffi::c_int;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::time::Duration;

use profgen_perf_format::attribute::flag;

use crate::ids::{Address, Tid};
use crate::linux::perf_event::{self, PerfEvent, RingBuffer};
use crate::linux::ptrace::SignalInfo;
use crate::linux::signal_driven;

/// Any other signal could be blocked at the last moment, and the program could then see it or take it.
pub const SIGNAL: c_int = libc::SIGSTOP;

/// The order of the fields is that in which they are dropped: the guard's `SIGCONT` must come last.
pub struct Traps {
    breakpoint: Option<PerfEvent>,
    /// Both traps write the time of each overflow here.
    overflows: RingBuffer,
    clock: PerfEvent,
    has_sprung: bool,
    guard: DeathGuard,
}

impl Traps {
    /// The traps start disarmed.
    pub fn new(thread: Tid) -> io::Result<Self> {
        let mut guard = DeathGuard::new(thread)?;
        let mut attribute = perf_event::user_mode_clock(Duration::from_secs(1));
        attribute.flags |= flag::DISABLED;
        let clock = guard.adopt(PerfEvent::open(&attribute, thread, None)?)?;
        let overflows = RingBuffer::of(&clock, 1)?;
        guard.is_armed = true;
        Ok(Self { breakpoint: None, overflows, clock, has_sprung: false, guard })
    }

    /// The thread will stop at the first multiple of `period`, in processor time, that finds it in user mode.
    pub fn arm_clock(&self, period: Duration) -> io::Result<()> {
        self.clock.set_period(period)?;
        self.clock.enable()
    }

    /// The thread, which must stand still, will stop before the instruction at `address`.
    pub fn arm_breakpoint(&mut self, address: Address, length: u64) -> io::Result<()> {
        if let Some(breakpoint) = &self.breakpoint {
            return breakpoint.move_breakpoint(address, length);
        }
        let breakpoint = PerfEvent::open_breakpoint(address, length, self.guard.thread)?;
        breakpoint.write_to(&self.clock)?;
        self.breakpoint = Some(self.guard.adopt(breakpoint)?);
        Ok(())
    }

    /// Returns when a trap first sprang, if one has since the last call.
    pub fn disarm(&mut self) -> Option<Duration> {
        for event in self.events() {
            // This fails only if the thread has ended.
            let _ = event.disable();
        }
        let mut first = None;
        self.overflows.drain(|record| first = first.or(record.time()));
        self.has_sprung |= first.is_some();
        first
    }

    /// Whether a signal can have been sent, as of the last [`Self::disarm`].
    pub fn has_sprung(&self) -> bool {
        self.has_sprung
    }

    /// The processor time that the thread has used while the clock was armed.
    pub fn processor_time(&self) -> Duration {
        self.clock.counted_time().unwrap_or(Duration::MAX)
    }

    pub fn have_sent(&self, info: &SignalInfo) -> bool {
        let is_source = |event: &PerfEvent| info.descriptor() == Some(event.as_fd().as_raw_fd());
        info.signal == SIGNAL && self.events().any(is_source)
    }

    /// Closes traps of which no signal is left. Merely dropping them undoes a `SIGSTOP` that may be.
    pub fn close(mut self) {
        self.guard.is_armed = false;
    }

    fn events(&self) -> impl Iterator<Item = &PerfEvent> {
        std::iter::once(&self.clock).chain(&self.breakpoint)
    }
}

/// Has the kernel send the thread `SIGCONT` if the tracing process dies, so that a `SIGSTOP` of ours cannot outlive us.
///
/// Closing one end of a pipe signals the owner of the other, and a dying process's descriptors are all closed. The
/// kernel does that in the order of their numbers, up or down by its version. So each trap gets a number between
/// those of two such pipes, and one `SIGCONT` comes after the trap is gone.
struct DeathGuard {
    thread: Tid,
    /// These are in rising order of their numbers.
    pipe_ends: Vec<OwnedFd>,
    /// Whether dropping the guard signals too.
    is_armed: bool,
}

impl DeathGuard {
    fn new(thread: Tid) -> io::Result<Self> {
        let mut guard = Self { thread, pipe_ends: Vec::new(), is_armed: false };
        guard.add_pipe_above(0)?;
        Ok(guard)
    }

    /// Makes the event a trap, with a new number and a pipe above that.
    fn adopt(&mut self, event: PerfEvent) -> io::Result<PerfEvent> {
        let highest = self.pipe_ends.last().map_or(0, AsRawFd::as_raw_fd);
        let descriptor = signal_driven::renumber_above(highest, event.into())?;
        self.add_pipe_above(descriptor.as_raw_fd())?;
        signal_driven::send_to(self.thread, SIGNAL, &descriptor)?;
        Ok(descriptor.into())
    }

    fn add_pipe_above(&mut self, number: RawFd) -> io::Result<()> {
        let (reader, writer) = io::pipe()?;
        let reader = signal_driven::renumber_above(number, reader.into())?;
        let writer = signal_driven::renumber_above(reader.as_raw_fd(), writer.into())?;
        self.pipe_ends.extend([reader, writer]);
        self.pipe_ends.iter().rev().take(2).try_for_each(|end| signal_driven::send_to(self.thread, libc::SIGCONT, end))
    }
}

impl Drop for DeathGuard {
    fn drop(&mut self) {
        if !self.is_armed {
            self.pipe_ends.iter().for_each(signal_driven::cancel);
        }
    }
}
