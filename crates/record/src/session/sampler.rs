//! Turns a stopped thread into samples.

use foldhash::HashMap;

use super::tally::Tally;
use crate::ids::{Pid, Task};
use crate::lookahead::{Branch, Burst, CallStack, Interpreter};
use crate::output::{PerfData, Sample};
use crate::process::family::Event;
use crate::process::mappings::Mappings;
use crate::process::mend::{Position, mend};
use crate::process::trace::Stopped;
use crate::{Error, Summary};

/// Instructions in a burst. The start of one is dear, with nothing copied and the caches cold, so longer bursts give
/// more branches for the overhead; shorter ones give more independent samples and shorter stops.
const BURST_LENGTH: u32 = 160_000;
const CODE_SEGMENT_64_BIT: u64 = 0x33;
/// Set in RFLAGS when the processor leaves an instruction unfinished, as at a page fault.
const RESUME_FLAG: u64 = 1 << 16;

/// All that must be learnt while the thread stands still.
pub struct Observation {
    task: Task,
    burst: Burst,
    call_stack: Option<CallStack>,
    /// Present if the known mappings did not explain the burst.
    fresh_mappings: Option<Mappings>,
}

pub struct Sampler {
    interpreter: Interpreter,
    output: PerfData,
    call_stacks: bool,
    /// The mappings as the output has them.
    announced: HashMap<Pid, Mappings>,
    pub tally: Tally,
}

impl Sampler {
    pub fn new(output: PerfData, call_stacks: bool) -> Self {
        Self { interpreter: Interpreter::default(), output, call_stacks, announced: HashMap::default(), tally: Tally::default() }
    }

    pub fn has_failed(&self) -> bool {
        self.output.has_failed()
    }

    pub fn note(&mut self, event: &Event) {
        if let Event::Named { task: Task { pid, .. }, exec: true, .. } | Event::ProcessEnded(pid) = event {
            self.announced.remove(pid);
        }
        self.output.add_event(event);
    }

    /// Repairs what the stop did to the thread, and looks ahead if it is about to run its own code.
    pub fn observe(&mut self, thread: &Stopped) -> Option<Observation> {
        let user = thread.user_registers().ok().filter(|user| user.cs == CODE_SEGMENT_64_BIT)?;
        let position = mend(thread, &user);
        self.tally.short_transfers += u64::from(position == Position::AfterShortTransfer);
        // Time spent on a page fault says nothing of how often the code after it runs.
        let after_fault = user.eflags & RESUME_FLAG != 0;
        if position == Position::InCall || after_fault || thread.signal().is_some() || thread.is_suspended() {
            return None;
        }
        let (task, memory) = (thread.task(), thread.memory());
        let mut registers = thread.all_registers(&user).ok()?;
        let burst = self.interpreter.look_ahead(&mut registers, &memory, BURST_LENGTH);
        let call_stack = self.call_stacks.then(|| self.interpreter.call_stack(&burst, &registers, &memory));
        let addresses = burst.branches.iter().flat_map(|branch| [branch.from, branch.to]);
        let is_explained = self.announced.entry(task.pid).or_default().still_cover(addresses, task.tid);
        Some(Observation { task, burst, call_stack, fresh_mappings: (!is_explained).then(|| Mappings::read(task.tid)) })
    }

    pub fn write(&mut self, observation: Observation) {
        let Observation { task, burst, mut call_stack, fresh_mappings } = observation;
        let mut branches = &burst.branches[..];
        if let Some(mappings) = fresh_mappings {
            // A jump to where there is no code ends in a crash, or follows from memory that another thread changed.
            let is_real = |branch: &&Branch| mappings.find(branch.from).and(mappings.find(branch.to)).is_some();
            branches = &branches[..branches.iter().take_while(is_real).count()];
            self.announce(task, mappings);
        }
        self.tally.count_burst(burst.end);
        // A single branch bounds no range.
        for branches in branches.chunks(Sample::DEPTH).filter(|branches| branches.len() > 1) {
            if let Some(call_stack) = &mut call_stack {
                branches.iter().for_each(|branch| call_stack.follow(branch));
            }
            self.output.add_sample(&Sample { task, branches, call_stack: call_stack.as_ref() });
            self.tally.count_sample(branches.len());
        }
        self.interpreter.recycle(burst);
    }

    fn announce(&mut self, task: Task, mappings: Mappings) {
        let announced = self.announced.entry(task.pid).or_default();
        for mapping in mappings.iter().filter(|&mapping| announced.find(mapping.addresses.start) != Some(mapping)) {
            self.output.add_mapping(task, mapping);
        }
        *announced = mappings;
    }

    pub fn finish(self) -> Result<Summary, Error> {
        self.output.finish()?;
        Ok(self.tally.into_summary())
    }
}
