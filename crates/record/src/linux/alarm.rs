//! Timers that send signals: timeouts for `waitid`, which has none of its own, and deadlines for the whole process.

use std::cell::RefCell;
use std::ffi::c_int;
use std::io;
use std::os::unix::thread::JoinHandleExt;
use std::thread::JoinHandle;
use std::time::Duration;

use nix::sys::pthread::pthread_kill;
use nix::sys::signal::{SaFlags, SigAction, SigEvent, SigHandler, SigSet, SigevNotify, Signal, sigaction};
use nix::sys::timer::{self, Expiration, TimerSetTimeFlags};
use nix::time::ClockId;
use nix::unistd::gettid;

/// Nobody else sends this signal, so the threads that unblock it take none that is meant for the program.
const ALARM_SIGNAL: Signal = Signal::SIGSTKFLT;

/// Lets alarms interrupt system calls from now on.
pub fn install_handler() {
    extern "C" fn do_nothing(_: c_int) {}
    let action = SigAction::new(SigHandler::Handler(do_nothing), SaFlags::empty(), SigSet::empty());
    // SAFETY: a handler that does nothing is async-signal-safe.
    let _ = unsafe { sigaction(ALARM_SIGNAL, &action) };
}

/// A timer that sends a signal to the thread which made it. The kernel sends it, whatever state that thread is in.
pub struct Timer(RefCell<timer::Timer>);

impl Timer {
    pub fn new(signal: Signal) -> io::Result<Self> {
        let event = SigEvent::new(SigevNotify::SigevThreadId { signal, thread_id: gettid().as_raw(), si_value: 0 });
        Ok(Self(timer::Timer::new(ClockId::CLOCK_MONOTONIC, event)?.into()))
    }

    /// The signal comes after each `period` from now. A period of zero switches the timer off.
    pub fn set(&self, period: Duration) {
        let _ = self.0.borrow_mut().set(Expiration::Interval(period.into()), TimerSetTimeFlags::empty());
    }
}

/// A timer that interrupts the thread which made it.
pub struct Alarm(Timer);

impl Alarm {
    pub fn new() -> io::Result<Self> {
        SigSet::from(ALARM_SIGNAL).thread_unblock()?;
        Timer::new(ALARM_SIGNAL).map(Self)
    }

    /// Runs `wait`, and interrupts it after `timeout`. The alarm repeats, in case it rings before the wait has begun.
    pub fn limit<T>(&self, timeout: Duration, wait: impl FnOnce() -> T) -> T {
        self.0.set(timeout);
        let result = wait();
        self.0.set(Duration::ZERO);
        result
    }
}

/// Interrupts another thread's wait, as its alarm would.
pub fn interrupt<T>(thread: &JoinHandle<T>) {
    let _ = pthread_kill(thread.as_pthread_t() as _, ALARM_SIGNAL);
}
