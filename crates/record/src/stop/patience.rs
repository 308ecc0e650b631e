//! Decides how long to wait for a traced thread to stop.
//!
//! A thread that has gone to sleep stops only when it next runs. Giving up on it would favour threads that run for
//! long at a time. But while it is traced, a signal that it ignores wakes it. Signals for a whole process are
//! addressed to its main thread, and `SIGCHLD` to a child's parent; so those threads are *exposed*, and get little time.

use std::time::Duration;

use crate::arch::call_kind;
use crate::ids::Task;
use crate::linux::procfs::{self, State};
use crate::linux::system_call::CallKind;

const FIRST_CHECK: Duration = Duration::from_micros(400);
pub const LONGEST_WAIT: Duration = Duration::from_secs(2);
/// An exposed thread may sleep this long in a call that can be taken up again. For a sheltered one, the time doubles
/// with each miss.
const SHORT_SLEEP: Duration = Duration::from_millis(20);
/// A thread that has run for this long without stopping is in a long system call, or has blocked the traps' signal.
pub const LONGEST_RUN: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exposure {
    Exposed,
    Sheltered { longest_sleep: Duration },
}

impl Exposure {
    pub fn of(task: Task, misses: u32) -> Self {
        let has_children = || procfs::children(task).is_none_or(|children| !children.is_empty());
        if task.is_main_thread() || has_children() {
            return Self::Exposed;
        }
        Self::Sheltered { longest_sleep: SHORT_SLEEP.saturating_mul(2_u32.saturating_pow(misses)).min(LONGEST_WAIT) }
    }

    /// When to look at the thread again, after waiting for so long.
    pub fn next_check(self, waited: Duration) -> Duration {
        match self {
            Self::Exposed => (waited / 2).clamp(FIRST_CHECK, Duration::from_millis(4)),
            Self::Sheltered { .. } if waited < LONGEST_RUN => LONGEST_RUN,
            Self::Sheltered { longest_sleep } => longest_sleep / 2,
        }
    }

    pub fn allows_waiting_on(self, task: Task, waited: Duration) -> bool {
        let Some(stat) = procfs::stat(task) else { return false };
        match (stat.state, self) {
            (State::Asleep, Self::Exposed) => {
                let is_wait = |number| matches!(call_kind(number), CallKind::RobustWait | CallKind::FragileWait);
                // It may have woken, or be waiting for a page, and is then in no call.
                let call = procfs::sleeping_call(task).filter(|&number| number >= 0);
                waited < SHORT_SLEEP && call.is_none_or(is_wait)
            }
            (State::Asleep, Self::Sheltered { longest_sleep }) => waited < longest_sleep,
            (State::Runnable, _) => waited < LONGEST_WAIT,
            (State::Suspended | State::Dead, _) => false,
        }
    }
}
