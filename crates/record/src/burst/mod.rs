//! Takes one *burst*: the branches of about [`WORK`] instructions that a thread is about to execute.
//!
//! Ticks fall by time, and a profile counts executions. So each burst is weighed by the time that it covers, which
//! `timing` estimates. A burst that ended at each system call would still give too little to the code after those, so
//! it has several *legs* where it must. At the end of a leg the thread runs on and is stopped again:
//!
//! ```text
//! leg 1   from the first stop, up to a `read`, whose result cannot be known
//!         the thread runs that far itself, makes the call, and stops at the next instruction
//! leg 2   from there, up to a `rdrand`
//!         the thread runs for some microseconds
//! leg 3   from wherever it is then, for the rest of the work
//! ```
//!
//! Legs 1 and 2 join into one *trace*, an unbroken path. Leg 3 is a second trace.

mod leg;
mod screening;
mod timing;

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::arch::Interpreter;
use crate::family::Family;
use crate::ids::Task;
use crate::linux::{clock, resources};
use crate::lookahead::{Branch, CallStack, End, InstructionKind, Overlay};
use crate::space::{ClockData, CodeMapping, Sanitizers};
use crate::stop::{Effects, Method, Traced};
use crate::{CallGraph, Error};
use leg::{Legs, Sequel};
pub use screening::Refusal;
use timing::Timing;

/// The start of a burst is dear, with nothing copied and the caches cold, so longer bursts give more branches for the
/// overhead. Shorter ones give more independent samples and shorter pauses.
const WORK: u32 = 30_000;

/// A stretch of a thread's future.
pub struct Burst {
    pub task: Task,
    /// These are oldest first.
    branches: Vec<Branch>,
    pub traces: Vec<Trace>,
    pub end: End,
    /// Whether it has less than half of its work done, because the thread did not stop again.
    pub is_cut_short: bool,
    /// This is about how long the thread takes for it, in plain instructions. It is above 0.
    pub duration: u32,
    /// The first instruction at which a leg ended.
    pub unpredictable: Option<InstructionKind>,
    /// Whether it met a page that a `userfaultfd` had yet to supply, or the like.
    pub met_withheld_page: bool,
}

/// An unbroken path within a burst.
pub struct Trace {
    /// This is its part of the burst's branches.
    branches: Range<usize>,
    /// This is the stack before its first branch.
    pub call_stack: Option<CallStack>,
    /// Its branches and callers lie in these.
    pub mappings: Vec<Arc<CodeMapping>>,
}

impl Burst {
    pub fn branches_of(&self, trace: &Trace) -> &[Branch] {
        &self.branches[trace.branches.clone()]
    }
}

/// What came of trying to take a burst.
#[derive(Default)]
pub struct Attempt {
    pub burst: Option<Burst>,
    pub refusal: Option<Refusal>,
    pub effects: Effects,
    /// The recorder used this much processor time.
    pub processor_time: Duration,
}

impl Attempt {
    /// Whether the thread slept or ended before it could be stopped.
    pub fn has_missed(&self) -> bool {
        self.effects.pauses.is_empty() && matches!(self.refusal, None | Some(Refusal::NotNow))
    }
}

/// What all bursts of a recording share. Its locks are taken in the order: an address space, `tools`, `family`.
pub struct Sampler {
    pub method: Method,
    call_graph: Option<CallGraph>,
    family: Mutex<Family>,
    tools: Mutex<Tools>,
    sanitizers: Mutex<Sanitizers>,
    timing: Mutex<Timing>,
    /// The last burst's memory, for the next one: fresh pages are dear in a virtual machine.
    spare_branches: Mutex<Vec<Branch>>,
    /// While this is set, bursts end as soon as they can.
    pub is_ending: AtomicBool,
}

/// What a leg needs to itself.
struct Tools {
    interpreter: Interpreter,
    overlay: Overlay,
    clock_data: ClockData,
}

impl Sampler {
    pub fn new(family: Family, method: Method, call_graph: Option<CallGraph>) -> Result<Self, Error> {
        let clock_data = ClockData::new().map_err(Error::out_of_resources)?;
        Ok(Self {
            method,
            call_graph,
            family: Mutex::new(family),
            tools: Mutex::new(Tools { interpreter: Interpreter::default(), overlay: Overlay::default(), clock_data }),
            sanitizers: Mutex::default(),
            timing: Mutex::default(),
            spare_branches: Mutex::default(),
            is_ending: AtomicBool::new(false),
        })
    }

    pub fn family(&self) -> MutexGuard<'_, Family> {
        lock(&self.family)
    }

    /// The calling thread becomes the tracer, and must end afterwards. The more `misses` the burst has had, the longer
    /// it waits for a sleeping thread.
    pub fn take_burst(&self, task: Task, misses: u32) -> Attempt {
        // Whatever takes the processor from a tracer holds up the program too.
        resources::hurry();
        let mut attempt = Attempt::default();
        match screening::attach(self, task, misses) {
            Ok((mut thread, mut legs)) => {
                run_legs(&mut thread, &mut legs);
                attempt.effects = thread.release();
                attempt.burst = legs.into_burst();
            }
            Err(refusal) => attempt.refusal = Some(refusal),
        }
        attempt.processor_time = clock::own_processor_time();
        attempt
    }

    pub fn recycle(&self, mut burst: Burst) {
        burst.branches.clear();
        *lock(&self.spare_branches) = burst.branches;
    }
}

/// Returns when the work is done, or when the thread does not stop again.
fn run_legs(thread: &mut Traced, legs: &mut Legs) -> Option<()> {
    // Time spent on a page fault says nothing of how often the code after it runs.
    let mut registers = thread.first_stop().filter(|registers| !registers.is_mid_instruction())?;
    loop {
        registers = match legs.run(registers, thread) {
            Sequel::None => return Some(()),
            Sequel::AfterCall(before) => thread.pass_call(&before)?,
            Sequel::Soon => thread.run_briefly()?,
        };
    }
}

/// A panic in one burst's thread is passed on when that is joined, so its locks need not report it too.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
