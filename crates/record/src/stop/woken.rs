//! Deals with a thread that was woken in a system call only because it is traced.
//!
//! With traps, that takes a signal which the program ignores: the kernel drops those at once, but not for a traced
//! thread. Without traps, our own interrupt does it.

use super::{Effects, Method, transfers};
use crate::arch::{Registers, SIGNAL_STOPS_SHOW_CALLS, call_kind, restart_call};
use crate::linux::procfs::{self, Sleep};
use crate::linux::ptrace::{Stop, Tracee};
use crate::linux::system_call::{CallKind, FinishedCall};

/// What became of the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It was complete anyway.
    Complete,
    /// The kernel takes it up again, with the rest of its timeout.
    Resumed,
    /// It is made again, with its whole timeout.
    Restarted,
    /// The program sees `EINTR` or a short count, as it would after `SIGSTOP` and `SIGCONT`.
    Disturbed,
}

/// Handles a stop that is not ours, if it is for a signal that would not have reached an untraced thread.
pub fn settle_if_needless(tracee: &Tracee, stop: Stop, method: Method, known: Option<Sleep>, effects: &mut Effects) {
    let signal = match stop {
        Stop::Signal(signal) => signal,
        Stop::Interrupt => libc::SIGCONT,
        Stop::SystemCall | Stop::JobControl | Stop::Exec => return,
    };
    if !procfs::status(tracee.task()).is_some_and(|status| status.ignores(signal)) {
        return;
    }
    // A thread's own failed write brings the first of these, and the second mostly ends a suspension.
    effects.met_ignored_signal |= !matches!(signal, libc::SIGPIPE | libc::SIGCONT);
    let Some(registers) = Registers::read(tracee) else { return };
    let Some(finished) = registers.finished_call(tracee).filter(|_| signal != libc::SIGPIPE) else { return };
    let outcome = settle(tracee, &registers, &finished, method, known);
    effects.was_woken |= outcome == Outcome::Restarted;
    effects.was_disturbed |= outcome == Outcome::Disturbed;
}

/// Has the call made again if it has done nothing. No other repair is complete, so none is tried. `known` is the call
/// that the thread was last seen in.
pub fn settle(
    tracee: &Tracee,
    registers: &Registers,
    finished: &FinishedCall,
    method: Method,
    known: Option<Sleep>,
) -> Outcome {
    let task = tracee.task();
    let restart = || restart_call(tracee, &finished.call).map_or(Outcome::Disturbed, |()| Outcome::Restarted);
    if finished.needs_restart_syscall() && procfs::status(task).is_some_and(|status| status.has_own_seccomp_filter()) {
        // Lists of allowed calls tend to forget that one.
        return restart();
    }
    if finished.will_be_restarted() {
        return Outcome::Resumed;
    }
    if finished.was_interrupted() {
        // An interrupt can catch a socket's timeout just as it runs out, and would double it.
        let may_restart = match call_kind(finished.call.number) {
            CallKind::FragileWait(_) => true,
            CallKind::Close => false,
            _ => method == Method::Traps,
        };
        return if may_restart && is_truly_in_call(tracee, registers, known) { restart() } else { Outcome::Disturbed };
    }
    let is_short = |bytes| (finished.result as u64) < bytes;
    if finished.result > 0 && transfers::size_of_begun(task, &finished.call).is_some_and(is_short) {
        Outcome::Disturbed
    } else {
        Outcome::Complete
    }
}

/// Where the kernel does not tell, a thread that has just returned from a signal handler looks the same, and its call's
/// first argument is lost. So the thread must have been seen in this very call, or have no handler to return from.
fn is_truly_in_call(tracee: &Tracee, registers: &Registers, known: Option<Sleep>) -> bool {
    let is_here = |sleep: Sleep| {
        (sleep.return_address, sleep.stack_pointer) == (registers.instruction_pointer(), registers.stack_pointer())
    };
    SIGNAL_STOPS_SHOW_CALLS
        || known.is_some_and(is_here)
        || procfs::status(tracee.task()).is_some_and(|status| status.caught.0 == 0)
}
