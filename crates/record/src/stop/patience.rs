//! Decides how long to wait for a traced thread to stop.
//!
//! A thread that has gone to sleep stops only when it next runs. Giving up on it would favour threads that run for
//! long at a time. But while it is traced, a signal that it ignores wakes it. Signals for a whole process are
//! addressed to its main thread, and `SIGCHLD` to a child's parent. Those threads are *exposed*, and are waited for
//! only in calls that can be made again.

use std::time::Duration;

use crate::arch::call_kind;
use crate::ids::Task;
use crate::linux::procfs::{self, Status};
use crate::linux::system_call::{CallKind, SystemCall};

const FIRST_CHECK: Duration = Duration::from_micros(400);
const RAREST_CHECK: Duration = Duration::from_millis(20);
pub const LONGEST_WAIT: Duration = Duration::from_secs(2);
/// A thread may sleep this long. The time doubles with each miss.
const USUAL_SLEEP: Duration = Duration::from_millis(250);
/// A wait that is begun again with its whole timeout is late by no more than this.
const SHORT_SLEEP: Duration = Duration::from_millis(20);
/// A thread that has run for this long without stopping is in a long system call.
pub const LONGEST_RUN: Duration = Duration::from_millis(2);

/// Whether signals that the program ignores are addressed to a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exposure {
    Sheltered,
    /// Another process may send one.
    MainThread,
    /// One comes whenever a child ends.
    Parent,
}

impl Exposure {
    pub fn of(task: Task, status: &Status) -> Self {
        // The kernel sends no `SIGCHLD` to a process that has set it to be ignored.
        let has_default_action =
            [status.caught, status.ignored, status.blocked].iter().all(|set| !set.contains(libc::SIGCHLD));
        if has_default_action && procfs::children(task).is_none_or(|children| !children.is_empty()) {
            Self::Parent
        } else if task.is_main_thread() {
            Self::MainThread
        } else {
            Self::Sheltered
        }
    }
}

pub struct Patience {
    exposure: Exposure,
    usual_sleep: Duration,
}

impl Patience {
    /// Siblings that are traced along with a thread can have no burst of their own meanwhile.
    pub fn new(exposure: Exposure, misses: u32, has_traced_siblings: bool) -> Self {
        let usual_sleep = USUAL_SLEEP.saturating_mul(2_u32.saturating_pow(misses)).min(LONGEST_WAIT);
        Self { exposure, usual_sleep: if has_traced_siblings { SHORT_SLEEP } else { usual_sleep } }
    }

    pub fn is_exposed(&self) -> bool {
        self.exposure != Exposure::Sheltered
    }

    /// When to look at the thread again, after waiting for so long.
    pub fn next_check(&self, waited: Duration) -> Duration {
        waited.clamp(if self.is_exposed() { FIRST_CHECK } else { LONGEST_RUN }, RAREST_CHECK)
    }

    /// How long the thread may sleep in this call. It is in none if it has just woken, or waits for a page.
    pub fn longest_sleep(&self, call: Option<SystemCall>, is_long_transfer: bool) -> Duration {
        let Some(call) = call.filter(|_| self.is_exposed()) else { return self.usual_sleep };
        match call_kind(call.number) {
            _ if is_long_transfer => Duration::ZERO,
            CallKind::FragileWait(timeout) if timeout.is_set_in(&call) => SHORT_SLEEP,
            _ => self.usual_sleep,
        }
    }
}
