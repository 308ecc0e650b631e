//! Stops a thread of the program for the length of one burst, and lets it go again.
//!
//! A stop inside a system call looks like a signal to that call, and no repair afterwards is complete. So threads are
//! stopped by [`traps`], which spring only in user mode. Where perf events are forbidden there are no traps, and an
//! interrupt has to do.
//!
//! A thread that does not stop cannot be detached. The kernel lets go of it when its tracer ends, so each burst has a
//! thread of the recorder to itself, which must end after [`Traced::release`].
//!
//! Being traced changes two things by itself. Signals that the program ignores are no longer dropped: `patience` keeps
//! that time short, `siblings` looks after the other threads, and `woken` repairs what such a signal does. And `exec`
//! grants no rights, which `rights` makes up for. `deadline` frees the thread if the tracer itself is stuck.

mod deadline;
mod patience;
mod release;
mod rights;
mod siblings;
mod transfers;
mod traps;
mod woken;

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::arch::{BREAKPOINT_BYTES, Registers, SIGNAL_STOPS_SHOW_CALLS, call_kind};
use crate::ids::Task;
use crate::linux::alarm::Alarm;
use crate::linux::clock;
use crate::linux::procfs::{self, Sleep, State, Status};
use crate::linux::ptrace::{self, Progress, Stop, Tracee};
use crate::linux::system_call::{CallKind, FinishedCall, SystemCall};
use crate::lookahead::Source;
use deadline::Deadline;
pub use deadline::LONGEST_STANDSTILL;
pub use patience::Exposure;
use patience::Patience;
use siblings::Siblings;
pub use transfers::sleeps_in_long_transfer;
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

/// What one burst did to its thread, and what it has shown about the process.
#[derive(Debug, Default)]
pub struct Effects {
    /// How long the thread stood still, each time.
    pub pauses: Vec<Duration>,
    /// How often our own stop found the thread in a system call.
    pub stops_in_calls: u64,
    /// Whether a call that may have a timeout was begun again, after a signal that the program ignores.
    pub was_woken: bool,
    /// Whether a call failed with `EINTR`, or returned a short count.
    pub was_disturbed: bool,
    /// Whether the process was sent a signal that it ignores.
    pub met_ignored_signal: bool,
    /// Whether the thread came to a transfer that a signal would cut short.
    pub met_long_transfer: bool,
}

/// What is known of a thread that is about to be traced.
pub struct Approach {
    pub task: Task,
    pub method: Method,
    pub status: Status,
    pub exposure: Exposure,
    /// This many attempts at the same burst have failed to stop a thread.
    pub misses: u32,
}

/// A thread that we trace.
pub struct Traced<'a> {
    tracee: Tracee,
    method: Method,
    traps: Option<Traps>,
    siblings: Siblings,
    patience: Patience,
    alarm: Alarm,
    deadline: Deadline,
    is_ending: &'a AtomicBool,
    hold: Option<Hold>,
    /// This is the call that the thread was last seen in, since it last stopped.
    known_call: Option<Sleep>,
    effects: Effects,
}

/// The stop that a thread stands in.
#[derive(Clone, Copy)]
struct Hold {
    /// This is a time of the monotonic clock.
    since: Duration,
    stop: Stop,
    /// The thread is to receive this signal when it goes on.
    signal: Option<libc::c_int>,
}

impl<'a> Traced<'a> {
    /// Attaches to a thread and asks it to stop.
    pub fn attach(approach: Approach, is_ending: &'a AtomicBool) -> io::Result<Self> {
        let Approach { task, method, status, exposure, misses } = approach;
        let alarm = Alarm::new()?;
        let deadline = Deadline::new()?;
        let traps = match method {
            // A trap's `SIGSTOP` would cancel it.
            Method::Traps if status.pending().contains(libc::SIGCONT) => return Err(io::ErrorKind::WouldBlock.into()),
            Method::Traps => Some(Traps::new(task.tid)?),
            Method::Interrupt => None,
        };
        let siblings = if exposure == Exposure::Sheltered { Siblings::default() } else { Siblings::of(task, &status) };
        // Looking again just before the interrupt keeps us from waking a thread that has gone to sleep.
        if traps.is_none() && procfs::stat(task).is_none_or(|stat| stat.state != State::Runnable) {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let tracee = match Tracee::seize(task, rights::are_at_stake()) {
            Ok(tracee) => tracee,
            Err(error) => {
                traps.into_iter().for_each(Traps::close);
                return Err(error);
            }
        };
        // If the thread has ended since, the first wait finds that out.
        let _ = match &traps {
            // The run in which the thread was chosen is over, and any part of its next one should stand in for it.
            Some(traps) if status.state == State::Asleep => traps.arm_clock(random_period(300)),
            Some(traps) => traps.arm_clock(random_period(60)),
            None => tracee.interrupt(),
        };
        Ok(Self {
            tracee,
            method,
            traps,
            patience: Patience::new(exposure, misses, !siblings.is_empty()),
            siblings,
            alarm,
            deadline,
            is_ending,
            hold: None,
            known_call: None,
            effects: Effects::default(),
        })
    }

    /// Waits for the stop that [`Self::attach`] asked for. Like the methods that follow, it returns `None` if the
    /// thread is not about to run its own code, and the burst is then over.
    pub fn first_stop(&mut self) -> Option<Registers> {
        self.wait_for_our_stop()
    }

    /// Whether the thread may make this call while it is traced.
    pub fn may_pass(&mut self, call: &SystemCall, memory: &mut dyn Source) -> bool {
        let is_long_transfer = transfers::interruptible_size(self.tracee.task(), call, memory).is_some();
        self.effects.met_long_transfer |= is_long_transfer;
        match call_kind(call.number) {
            CallKind::Final | CallKind::SignalReturn => false,
            _ => !is_long_transfer || !self.patience.is_exposed(),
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
        let call = before.next_call();
        let mut on_exit = self.run_to_edge_of_call()?;
        let finished = FinishedCall { call, result: on_exit.leave_call(before) };
        if finished.will_be_restarted() || finished.was_interrupted() {
            // The thread stops next for the signal, which may be one that only our tracing has let through.
            self.known_call = Some(Sleep { call, stack_pointer: on_entry.stack_pointer(), return_address });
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
            match self.wait(self.patience.next_check(start.elapsed())) {
                Progress::Stopped(stop) => return self.take_stop(stop),
                Progress::Gone => return None,
                Progress::Running => {}
            }
            let task = self.tracee.task();
            let processor_time = match &self.traps {
                Some(traps) => traps.processor_time(),
                None => procfs::usage(task).unwrap_or_default().processor_time,
            };
            let run = processor_time.saturating_sub(*processor_time_at_first_check.get_or_insert(processor_time));
            let stat = procfs::stat(task)?;
            let sleep = (stat.state == State::Asleep).then(|| procfs::sleep(task)).flatten();
            self.known_call = sleep.or(self.known_call);
            let is_in_long_transfer = sleep.is_some_and(|sleep| transfers::size_of_begun(task, &sleep.call).is_some());
            self.effects.met_long_transfer |= is_in_long_transfer;

            // An interrupt cannot be taken back, and the call that it has woken may need to be restarted.
            let is_interrupted = self.method == Method::Interrupt && self.effects.pauses.is_empty();
            let is_in_exec = stat.image.is_none() && rights::are_at_stake();
            let longest = match stat.state {
                State::Suspended | State::Dead => Duration::ZERO,
                _ if is_interrupted || is_in_exec => patience::LONGEST_WAIT,
                _ if self.is_ending.load(Ordering::Relaxed) || run >= patience::LONGEST_RUN => Duration::ZERO,
                State::Runnable => patience::LONGEST_WAIT,
                State::Asleep => self.patience.longest_sleep(sleep.map(|sleep| sleep.call), is_in_long_transfer),
            };
            if start.elapsed() >= longest {
                return None;
            }
        }
    }

    /// Waits until the thread stops or ends, but no longer than `timeout` or the next stop of a sibling.
    fn wait(&mut self, timeout: Duration) -> Progress {
        self.deadline.allow(timeout);
        match self.alarm.limit(timeout, ptrace::wait_for_any) {
            Some((thread, progress))
                if thread == self.tracee.task().tid || progress == Progress::Stopped(Stop::Exec) =>
            {
                progress
            }
            Some((thread, progress)) => {
                self.siblings.serve(thread, progress, self.method, &mut self.effects);
                self.tracee.check()
            }
            None => self.tracee.check(),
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
        if is_ours && matches!(stop, Stop::Signal(_)) {
            self.tracee.discard_signal();
        }
        let since = self.traps.as_mut().and_then(Traps::disarm).unwrap_or_else(|| clock::monotonic() - USUAL_DELAY);
        if stop == Stop::Exec {
            self.deadline.allow(rights::LONGEST_REPAIR);
            rights::restore(Task::main_thread(self.tracee.task().pid), &self.alarm);
            return None;
        }
        self.hold = Some(Hold { since, stop, signal: stop.signal().filter(|_| !is_ours) });

        let known_call = self.known_call.take();
        if !is_ours {
            woken::settle_if_needless(&self.tracee, stop, self.method, known_call, &mut self.effects);
            return None;
        }
        let registers = Registers::read(&self.tracee)?;
        // Where the kernel does not tell, a trap that springs just after a call must not pass for a stop in it.
        let may_be_in_call = stop == Stop::Interrupt || SIGNAL_STOPS_SHOW_CALLS && stop != Stop::SystemCall;
        let Some(finished) = may_be_in_call.then(|| registers.finished_call(&self.tracee)).flatten() else {
            return Some(registers);
        };
        let outcome = woken::settle(&self.tracee, &registers, &finished, self.method, known_call);
        self.effects.stops_in_calls += 1;
        self.effects.was_disturbed |= outcome == Outcome::Disturbed;
        (outcome == Outcome::Complete).then_some(registers)
    }

    /// This comes before the thread is let go, since it may then take our processor.
    fn end_pause(&mut self) {
        let Some(hold) = self.hold else { return };
        self.look_for_ignored_signals();
        self.hold = None;
        self.effects.pauses.push(clock::monotonic().saturating_sub(hold.since));
    }

    /// One that has come during a pause is a harmless warning that more will. But if our thread took a signal for which
    /// a sibling was woken, that one would return `EINTR` without a stop. So the siblings get time to take it.
    fn look_for_ignored_signals(&mut self) {
        const CHECK_INTERVAL: Duration = Duration::from_micros(100);
        const LONGEST_WAIT: Duration = Duration::from_millis(20);
        let start = Instant::now();
        while self.patience.is_exposed() {
            let is_one_due = siblings::is_ignored_signal_due(&self.tracee);
            self.effects.met_ignored_signal |= is_one_due;
            self.siblings.serve_stopped(self.method, &mut self.effects);
            if !is_one_due || self.siblings.is_empty() || start.elapsed() > LONGEST_WAIT {
                return;
            }
            std::thread::sleep(CHECK_INTERVAL);
        }
    }
}

/// Much less than 20 µs would leave the thread no time between the timer's interrupts.
fn random_period(most_microseconds: u64) -> Duration {
    Duration::from_nanos(fastrand::u64(20_000..most_microseconds * 1000))
}
