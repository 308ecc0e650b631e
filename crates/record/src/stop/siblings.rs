//! Looks after the other threads of a process while an exposed one is traced.
//!
//! A signal that the program ignores is kept if the thread that it is addressed to is traced. If that thread stands
//! still, the kernel wakes another one for it, whose `epoll_wait` then fails. So the others are traced too. They are
//! never asked to stop, but the one that was woken stops for the signal, and its call can be made again.

use foldhash::HashMap;

use super::{Effects, Method, rights, woken};
use crate::ids::{Task, Tid};
use crate::linux::procfs::{self, Status};
use crate::linux::ptrace::{Progress, Queue, Stop, Tracee};

#[derive(Default)]
pub struct Siblings(HashMap<Tid, Tracee>);

impl Siblings {
    /// A thread that refuses has ended, or is in a burst of its own, whose tracer does the same for it.
    pub fn of(task: Task, status: &Status) -> Self {
        if status.threads_in_process == 1 {
            return Self::default();
        }
        let others = procfs::threads(task.pid).filter(|&other| other != task);
        Self(others.filter_map(|other| Some((other.tid, Tracee::seize(other, rights::are_at_stake()).ok()?))).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Lets a thread that has stopped go on, if it is a sibling.
    pub fn serve(&mut self, thread: Tid, progress: Progress, method: Method, effects: &mut Effects) {
        let Some(sibling) = self.0.get(&thread) else { return };
        // These requests fail only if the thread has been killed.
        match progress {
            Progress::Running => {}
            Progress::Stopped(Stop::JobControl | Stop::Exec) => {
                let _ = sibling.detach(None);
                self.0.remove(&thread);
            }
            Progress::Stopped(stop) => {
                woken::settle_if_needless(sibling, stop, method, None, effects);
                let _ = sibling.resume(stop.signal());
            }
            Progress::Gone => {
                sibling.collect_unless_main_thread();
                self.0.remove(&thread);
            }
        }
    }

    /// Lets all go on that have stopped.
    pub fn serve_stopped(&mut self, method: Method, effects: &mut Effects) {
        let stopped = self.0.iter().map(|(&thread, sibling)| (thread, sibling.check()));
        for (thread, progress) in Vec::from_iter(stopped.filter(|&(_, progress)| progress != Progress::Running)) {
            self.serve(thread, progress, method, effects);
        }
    }
}

/// Whether a signal that the program ignores waits for any thread of a stopped thread's process.
pub fn is_ignored_signal_due(tracee: &Tracee) -> bool {
    let pending = tracee.pending_signals(Queue::Process).unwrap_or_default();
    let has_ignored_one = |status: Status| {
        pending.iter().any(|info| status.ignores(info.signal) && !status.blocked.contains(info.signal))
    };
    !pending.is_empty() && procfs::status(tracee.task()).is_some_and(has_ignored_one)
}
