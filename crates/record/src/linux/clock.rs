//! The clocks that `std` does not expose.

use std::time::Duration;

use nix::time::ClockId;

/// The time since boot. Perf events and the recording's timestamps use this clock too.
pub fn monotonic() -> Duration {
    ClockId::CLOCK_MONOTONIC.now().map(Duration::from).unwrap_or_default()
}

/// The processor time that the calling thread has used.
pub fn own_processor_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from).unwrap_or_default()
}
