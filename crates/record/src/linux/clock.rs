//! The clocks that `std` does not expose.

use std::time::Duration;

/// The time since boot. Perf events and the recording's timestamps use this clock too.
pub fn monotonic() -> Duration {
    read(libc::CLOCK_MONOTONIC)
}

/// The processor time that the calling thread has used.
pub fn own_processor_time() -> Duration {
    read(libc::CLOCK_THREAD_CPUTIME_ID)
}

pub(super) fn timespec(duration: Duration) -> libc::timespec {
    libc::timespec { tv_sec: duration.as_secs() as _, tv_nsec: duration.subsec_nanos().into() }
}

fn read(clock: libc::clockid_t) -> Duration {
    let mut time = timespec(Duration::ZERO);
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(clock, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
