//! Frees a traced thread whose tracer is stuck, without any help from the recorder's threads.
//!
//! The tracer keeps putting off two of the kernel's timers. The first sends `SIGCONT`, which is all that a suspended
//! process needs. The second sends `SIGKILL`, and the kernel lets go of every thread that a dying process traces.

use std::io;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal::{SIGCONT, SIGKILL};

use crate::linux::alarm::Timer;

const LONGEST_SUSPENSION: Duration = Duration::from_millis(100);
/// This costs the recording, so it leaves room for a machine that is merely overloaded.
pub const LONGEST_STANDSTILL: Duration = Duration::from_secs(2);
/// The timers are set this much later than they need be, so that most waits can leave them as they are.
const SLACK: Duration = Duration::from_millis(20);

pub struct Deadline {
    waking: Timer,
    killing: Timer,
    /// The timers count a standstill from this moment.
    start: Instant,
}

impl Deadline {
    pub fn new() -> io::Result<Self> {
        let mut deadline = Self { waking: Timer::new(SIGCONT)?, killing: Timer::new(SIGKILL)?, start: Instant::now() };
        deadline.allow(Duration::ZERO);
        Ok(deadline)
    }

    /// Tells that the tracer is well, and is about to wait for up to this long.
    pub fn allow(&mut self, wait: Duration) {
        let now = Instant::now();
        if !(now + wait < self.start && self.start <= now + wait + SLACK) {
            self.start = now + wait + SLACK;
            self.waking.set(wait + SLACK + LONGEST_SUSPENSION);
            self.killing.set(wait + SLACK + LONGEST_STANDSTILL);
        }
    }
}
