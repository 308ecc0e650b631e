//! Deals with a thread that was woken in a system call only because it is traced.
//!
//! With traps, that takes a signal which the program ignores: the kernel drops those at once, but not for a traced
//! thread. Without traps, our own interrupt does it.

use super::{Method, transfers};
use crate::arch::{call_kind, restart_call};
use crate::linux::procfs;
use crate::linux::ptrace::Tracee;
use crate::linux::system_call::{CallKind, FinishedCall};
use crate::lookahead::MemoryFile;

/// What became of the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It was complete anyway.
    Complete,
    /// It will be made again, and the program sees nothing.
    Restarted,
    /// The program sees `EINTR` or a short count, as it would after `SIGSTOP` and `SIGCONT`.
    Disturbed,
}

/// Has the call made again if it has done nothing. No other repair is complete, so none is tried.
pub fn settle(tracee: &Tracee, finished: &FinishedCall, method: Method) -> Outcome {
    if finished.will_be_restarted() {
        return Outcome::Restarted;
    }
    if finished.was_interrupted() {
        // A restarted call gets its whole timeout again. With traps, the thread was in user mode a moment ago, so that
        // adds little. An interrupt can catch a socket's timeout just as it runs out, and would double it.
        let may_restart = match call_kind(finished.call.number) {
            CallKind::FragileWait => true,
            CallKind::Accept | CallKind::Read(_) | CallKind::Receive { .. } | CallKind::Write(_) => {
                method == Method::Traps
            }
            _ => false,
        };
        return if may_restart && restart_call(tracee, &finished.call).is_ok() {
            Outcome::Restarted
        } else {
            Outcome::Disturbed
        };
    }
    let asked_for = || {
        // The kernel has just read what the arguments point to, so that is safe to read.
        let mut memory = MemoryFile(procfs::open_memory(tracee.task().tid).ok()?);
        transfers::interruptible_size(tracee.task(), &finished.call, &mut memory)
    };
    let is_short = finished.result > 0 && asked_for().is_some_and(|bytes| (finished.result as u64) < bytes);
    if is_short { Outcome::Disturbed } else { Outcome::Complete }
}
