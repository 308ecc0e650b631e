//! Stops a thread of the program for the length of one burst, and lets it go again.
//!
//! A stop inside a system call looks like a signal to that call, and no repair afterwards is complete. So threads are
//! stopped by [`traps`], which spring only in user mode. Where perf events are forbidden there are no traps, and an
//! interrupt has to do.
//!
//! A thread that does not stop cannot be detached. The kernel lets go of it when its tracer ends, so each burst has a
//! thread of the recorder to itself, which must end after [`Traced::release`].

mod patience;
mod release;
mod transfers;
mod traps;
mod woken;

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::arch::{BREAKPOINT_BYTES, Registers, SIGNAL_STOPS_SHOW_CALLS, call_kind};
use crate::ids::{Address, Task};
use crate::linux::alarm::Alarm;
use crate::linux::clock;
use crate::linux::procfs::{self, State, Status};
use crate::linux::ptrace::{Progress, Stop, Tracee};
use crate::linux::signals::SignalSet;
use crate::linux::system_call::{CallKind, FinishedCall, SystemCall};
use crate::lookahead::Source;
use patience::Exposure;
use traps::Traps;
use woken::Outcome;

/// If a thread does not come to its breakpoint, because another changed what it read, the clock stops it after this.
const BACKSTOP: Duration = Duration::from_micros(500);
/// Without traps, nothing says when a thread stopped. It is taken to be this long before we hear of it.
const USUAL_DELAY: Duration = Duration::from_micros(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Traps,
    Interrupt,
}

/// What one burst did to its thread.
#[derive(Debug, Default)]
pub struct Effects {
    /// How long the thread stood still, each time.
    pub pauses: Vec<Duration>,
    /// How often our own stop found the thread in a system call.
    pub stops_in_calls: u64,
    /// Whether a signal that the program ignores woke the thread in a system call.
    pub was_woken: bool,
    /// Whether a call failed with `EINTR`, or returned a short count.
    pub was_disturbed: bool,
    /// The signals that the thread was seen to block.
    pub blocked: SignalSet,
}

/// What is known of a thread that is about to be traced.
pub struct Approach {
    pub task: Task,
    pub method: Method,
    pub status: Status,
    /// This comes from [`survey_blocked_signals`].
    pub blocked: SignalSet,
    /// This many attempts at the same burst have failed to stop a thread.
    pub misses: u32,
}

/// A thread that we trace.
pub struct Traced<'a> {
    tracee: Tracee,
    method: Method,
    traps: Option<Traps>,
    exposure: Exposure,
    alarm: Alarm,
    is_ending: &'a AtomicBool,
    hold: Option<Hold>,
    effects: Effects,
}

/// The stop that a thread stands in.
#[derive(Clone, Copy)]
struct Hold {
    /// This is a time of the monotonic clock.
    since: Duration,
    stop: Stop,
    cause: Cause,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    Ours,
    /// The thread is to receive this signal when it goes on.
    Signal(libc::c_int),
    JobControl,
}

/// The signals that a thread may be blocking when a trap springs. A thread that blocks them only now and then is
/// usually caught doing so by one of several looks.
pub fn survey_blocked_signals(task: Task, status: &Status, known: Option<SignalSet>) -> SignalSet {
    const FIRST_LOOKS: usize = 4;
    // While a thread waits for signals, the kernel shows them as unblocked.
    if status.state == State::Asleep && procfs::sleeping_call(task) == Some(libc::SYS_rt_sigtimedwait) {
        return SignalSet(u64::MAX);
    }
    let earlier = known.unwrap_or_else(|| {
        let looks = (0..FIRST_LOOKS).filter_map(|_| procfs::status(task));
        looks.fold(SignalSet::default(), |blocked, status| blocked.union(status.blocked))
    });
    earlier.union(status.blocked)
}

impl<'a> Traced<'a> {
    /// Attaches to a thread and asks it to stop.
    pub fn attach(approach: Approach, is_ending: &'a AtomicBool) -> io::Result<Self> {
        let Approach { task, method, status, blocked, misses } = approach;
        let alarm = Alarm::new()?;
        let exposure = Exposure::of(task, misses);
        let traps = match method {
            Method::Traps => {
                let signal = traps::choose_signal(blocked, status.caught);
                if signal == libc::SIGSTOP && status.pending_for_process.contains(libc::SIGCONT) {
                    // Sending `SIGSTOP` would cancel it.
                    return Err(io::ErrorKind::WouldBlock.into());
                }
                Some(Traps::new(task.tid, signal)?)
            }
            // Looking again just before the interrupt keeps us from waking a thread that has gone to sleep.
            Method::Interrupt if procfs::stat(task).is_some_and(|stat| stat.state == State::Runnable) => None,
            Method::Interrupt => return Err(io::ErrorKind::WouldBlock.into()),
        };
        let tracee = match Tracee::seize(task) {
            Ok(tracee) => tracee,
            Err(error) => {
                traps.into_iter().for_each(Traps::close);
                return Err(error);
            }
        };
        // If the thread has ended since, the first wait finds that out.
        let _ = match &traps {
            // The run in which the thread was chosen is over, and any part of its next one should stand in for it.
            Some(traps) if status.state == State::Asleep && exposure != Exposure::Exposed => {
                traps.arm_clock(random_period(300))
            }
            Some(traps) => traps.arm_clock(random_period(60)),
            None => tracee.interrupt(),
        };
        let effects = Effects { blocked, ..Effects::default() };
        Ok(Self { tracee, method, traps, exposure, alarm, is_ending, hold: None, effects })
    }

    /// Waits for the stop that [`Self::attach`] asked for. Like the methods that follow, it returns `None` if the
    /// thread is not about to run its own code, and the burst is then over.
    pub fn first_stop(&mut self) -> Option<Registers> {
        self.wait_for_our_stop()
    }

    /// Whether the thread may make this call while it is traced.
    pub fn may_pass(&self, call: &SystemCall, memory: &mut dyn Source) -> bool {
        match call_kind(call.number) {
            CallKind::Other => false,
            CallKind::SignalMask => {
                let is_blockable = |signal: &libc::c_int| *signal != libc::SIGSTOP;
                let Some(signal) = self.traps.as_ref().map(Traps::signal).filter(is_blockable) else { return true };
                let set = Address(call.arguments[1]);
                set.0 == 0 || memory.read_word(set).is_some_and(|set| !SignalSet(set).contains(signal))
            }
            _ => {
                self.exposure != Exposure::Exposed
                    || transfers::interruptible_size(self.tracee.task(), call, memory).is_none()
            }
        }
    }

    /// Lets the thread run through its next system call, which it is expected to make with the registers `before`.
    pub fn pass_call(&mut self, before: &Registers) -> Option<Registers> {
        let return_address = before.after_next_call();
        match (&mut self.traps, BREAKPOINT_BYTES) {
            (Some(traps), Some(length)) => {
                // Some virtual machines have no debug registers, and a debugger may have taken them all.
                let is_armed = traps.arm_breakpoint(return_address, length).is_ok();
                return self.run_for(if is_armed { BACKSTOP } else { random_period(60) });
            }
            (Some(traps), None) => traps.arm_clock(BACKSTOP).ok()?,
            (None, _) => {}
        }
        let on_entry = self.run_to_edge_of_call()?;
        if self.hold?.stop != Stop::SystemCall {
            return Some(on_entry);
        }
        if on_entry.instruction_pointer() != return_address {
            return None;
        }
        let mut on_exit = self.run_to_edge_of_call()?;
        let finished = FinishedCall { call: before.next_call(), result: on_exit.leave_call(before) };
        if finished.will_be_restarted() || finished.was_interrupted() {
            // The thread stops next for the signal, which may be one that only our tracing has let through.
            return self.run_briefly();
        }
        Some(on_exit)
    }

    /// Lets the thread run for a moment. Without traps there is no harmless way to stop it again.
    pub fn run_briefly(&mut self) -> Option<Registers> {
        self.run_for(random_period(60))
    }

    fn run_for(&mut self, period: Duration) -> Option<Registers> {
        self.traps.as_ref()?.arm_clock(period).ok()?;
        self.end_pause();
        self.tracee.resume(None).ok()?;
        self.wait_for_our_stop()
    }

    fn run_to_edge_of_call(&mut self) -> Option<Registers> {
        self.end_pause();
        self.tracee.resume_until_system_call().ok()?;
        self.wait_for_our_stop()
    }

    fn wait_for_our_stop(&mut self) -> Option<Registers> {
        let start = Instant::now();
        let mut processor_time_at_first_check = None;
        loop {
            match self.alarm.limit(self.exposure.next_check(start.elapsed()), || self.tracee.wait()) {
                Progress::Stopped(stop) => return self.take_stop(stop),
                Progress::Gone => return None,
                Progress::Running => {}
            }
            let processor_time = match &self.traps {
                Some(traps) => traps.processor_time(),
                None => procfs::processor_time(self.tracee.task()).unwrap_or_default(),
            };
            let run = processor_time.saturating_sub(*processor_time_at_first_check.get_or_insert(processor_time));
            // An interrupt cannot be taken back, and the call that it has woken may need to be restarted.
            let is_interrupted = self.method == Method::Interrupt && self.effects.pauses.is_empty();
            let is_worth_it = if is_interrupted {
                Exposure::Sheltered { longest_sleep: patience::LONGEST_WAIT }
                    .allows_waiting_on(self.tracee.task(), start.elapsed())
            } else {
                !self.is_ending.load(Ordering::Relaxed)
                    && run < patience::LONGEST_RUN
                    && self.exposure.allows_waiting_on(self.tracee.task(), start.elapsed())
            };
            if !is_worth_it {
                return None;
            }
        }
    }

    /// Notes why the thread has stopped. Returns its registers if we stopped it, and it goes on with its own code.
    fn take_stop(&mut self, stop: Stop) -> Option<Registers> {
        let is_ours = match (stop, &self.traps) {
            (Stop::Signal(_), Some(traps)) => self.tracee.signal_info().is_ok_and(|info| traps.have_sent(&info)),
            (Stop::Interrupt, None) => self.effects.pauses.is_empty(),
            (Stop::SystemCall, _) => true,
            _ => false,
        };
        let cause = match stop {
            _ if is_ours => Cause::Ours,
            Stop::Signal(signal) => Cause::Signal(signal),
            _ => Cause::JobControl,
        };
        if is_ours && matches!(stop, Stop::Signal(_)) {
            self.tracee.discard_signal();
        }
        let sprung = self.traps.as_mut().and_then(Traps::disarm);
        self.hold = Some(Hold { since: sprung.unwrap_or_else(|| clock::monotonic() - USUAL_DELAY), stop, cause });

        let registers = Registers::read(&self.tracee)?;
        let finished = self.may_be_in_call(stop, is_ours).then(|| registers.finished_call(&self.tracee));
        let Some(finished) = finished.flatten() else {
            return is_ours.then_some(registers);
        };
        if !is_ours && !self.is_needless(stop) {
            return None;
        }
        let outcome = woken::settle(&self.tracee, &finished, self.method);
        // A trap that sprang while the thread blocked its signal is heard of when the call that unblocks it returns.
        let was_held_back = self.traps.is_some() && matches!(call_kind(finished.call.number), CallKind::SignalMask);
        self.effects.stops_in_calls += u64::from(is_ours && !was_held_back);
        self.effects.was_woken |= !is_ours && outcome != Outcome::Complete;
        self.effects.was_disturbed |= outcome == Outcome::Disturbed;
        (is_ours && outcome == Outcome::Complete).then_some(registers)
    }

    /// A trap's signal comes in a call only if the thread blocks it, and the call has a mask of its own that does not.
    fn may_be_in_call(&self, stop: Stop, is_ours: bool) -> bool {
        match stop {
            Stop::SystemCall => false,
            Stop::Signal(signal) if is_ours && !SIGNAL_STOPS_SHOW_CALLS => {
                self.tracee.blocked_signals().is_ok_and(|usually_blocked| usually_blocked.contains(signal))
            }
            _ => true,
        }
    }

    /// Whether a stop that is not ours is for a signal that would not have reached an untraced thread.
    fn is_needless(&self, stop: Stop) -> bool {
        let signal = match stop {
            Stop::Signal(libc::SIGSTOP | libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU) => return false,
            Stop::Signal(signal) => signal,
            Stop::Interrupt => libc::SIGCONT,
            Stop::SystemCall | Stop::JobControl => return false,
        };
        procfs::status(self.tracee.task()).is_some_and(|status| !status.caught.contains(signal))
    }

    /// This comes before the thread is let go, since it may then take our processor.
    fn end_pause(&mut self) {
        if let Some(hold) = self.hold.take() {
            self.effects.pauses.push(clock::monotonic().saturating_sub(hold.since));
        }
    }
}

/// Much less than 20 µs would leave the thread no time between the timer's interrupts.
fn random_period(most_microseconds: u64) -> Duration {
    Duration::from_nanos(fastrand::u64(20_000..most_microseconds * 1000))
}
