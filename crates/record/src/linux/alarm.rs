//! Timers that send signals: timeouts for `waitid`, which has none of its own, and deadlines for the whole process.

use std::ffi::c_int;
use std::mem::zeroed;
use std::os::unix::thread::JoinHandleExt;
use std::thread::JoinHandle;
use std::time::Duration;
use std::{io, ptr};

use super::{checked, clock, signals};

/// Nobody else sends this signal, so the threads that unblock it take none that is meant for the program.
const ALARM_SIGNAL: c_int = libc::SIGSTKFLT;

/// Lets alarms interrupt system calls from now on.
pub fn install_handler() {
    extern "C" fn do_nothing(_: c_int) {}
    // SAFETY: all zeroes is a valid `sigaction`, and a handler that does nothing is async-signal-safe.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        action.sa_sigaction = do_nothing as extern "C" fn(c_int) as usize;
        libc::sigaction(ALARM_SIGNAL, &action, ptr::null_mut());
    }
}

/// A timer that sends a signal to the thread which made it. The kernel sends it, whatever state that thread is in.
pub struct Timer(libc::timer_t);

impl Timer {
    pub fn new(signal: c_int) -> io::Result<Self> {
        // SAFETY: all zeroes is a valid `sigevent`, and both pointers are to live values.
        unsafe {
            let mut event: libc::sigevent = zeroed();
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_signo = signal;
            event.sigev_notify_thread_id = libc::gettid();
            let mut timer = zeroed();
            checked(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer))?;
            Ok(Self(timer))
        }
    }

    /// The signal comes after each `period` from now. A period of zero switches the timer off.
    pub fn set(&self, period: Duration) {
        let setting = libc::itimerspec { it_value: clock::timespec(period), it_interval: clock::timespec(period) };
        // SAFETY: the timer exists, and the setting is only read.
        unsafe { libc::timer_settime(self.0, 0, &setting, ptr::null_mut()) };
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: the timer exists, and is not used again.
        unsafe { libc::timer_delete(self.0) };
    }
}

/// A timer that interrupts the thread which made it.
pub struct Alarm(Timer);

impl Alarm {
    pub fn new() -> io::Result<Self> {
        signals::unblock(ALARM_SIGNAL);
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
    // SAFETY: a thread's id stays valid until it is joined, which takes the handle.
    unsafe { libc::pthread_kill(thread.as_pthread_t() as _, ALARM_SIGNAL) };
}
