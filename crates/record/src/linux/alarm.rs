//! Timeouts for `waitid`, which has none of its own: a timer's signal interrupts it.

use std::ffi::c_int;
use std::mem::zeroed;
use std::os::unix::thread::JoinHandleExt;
use std::thread::JoinHandle;
use std::time::Duration;
use std::{io, ptr};

use super::{checked, clock, signals};

/// This signal is ignored by default, so one that outlives its handler does nothing.
const ALARM_SIGNAL: c_int = libc::SIGURG;

/// Lets alarms interrupt system calls, until it is dropped.
pub struct AlarmHandler {
    previous: libc::sigaction,
}

impl AlarmHandler {
    pub fn install() -> Self {
        extern "C" fn do_nothing(_: c_int) {}
        // SAFETY: all zeroes is a valid `sigaction`, and a handler that does nothing is async-signal-safe.
        unsafe {
            let mut action: libc::sigaction = zeroed();
            let mut previous = zeroed();
            action.sa_sigaction = do_nothing as extern "C" fn(c_int) as usize;
            libc::sigaction(ALARM_SIGNAL, &action, &mut previous);
            Self { previous }
        }
    }
}

impl Drop for AlarmHandler {
    fn drop(&mut self) {
        // SAFETY: the action came from `sigaction`.
        unsafe { libc::sigaction(ALARM_SIGNAL, &self.previous, ptr::null_mut()) };
    }
}

/// A timer that interrupts the thread which made it.
pub struct Alarm(libc::timer_t);

impl Alarm {
    pub fn new() -> io::Result<Self> {
        signals::unblock(ALARM_SIGNAL);
        // SAFETY: all zeroes is a valid `sigevent`, and both pointers are to live values.
        unsafe {
            let mut event: libc::sigevent = zeroed();
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_signo = ALARM_SIGNAL;
            event.sigev_notify_thread_id = libc::gettid();
            let mut timer = zeroed();
            checked(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer))?;
            Ok(Self(timer))
        }
    }

    /// Runs `wait`, and interrupts it after `timeout`. The alarm repeats, in case it rings before the wait has begun.
    pub fn limit<T>(&self, timeout: Duration, wait: impl FnOnce() -> T) -> T {
        self.set(timeout);
        let result = wait();
        self.set(Duration::ZERO);
        result
    }

    /// A period of zero switches the timer off.
    fn set(&self, period: Duration) {
        let setting = libc::itimerspec { it_value: clock::timespec(period), it_interval: clock::timespec(period) };
        // SAFETY: the timer exists, and the setting is only read.
        unsafe { libc::timer_settime(self.0, 0, &setting, ptr::null_mut()) };
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        // SAFETY: the timer exists, and is not used again.
        unsafe { libc::timer_delete(self.0) };
    }
}

/// Interrupts another thread's wait, as its alarm would.
pub fn interrupt<T>(thread: &JoinHandle<T>) {
    // SAFETY: a thread's id stays valid until it is joined, which takes the handle.
    unsafe { libc::pthread_kill(thread.as_pthread_t() as _, ALARM_SIGNAL) };
}
