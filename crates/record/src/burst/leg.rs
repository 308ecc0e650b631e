//! Runs the legs of a burst, each while its thread stands still, and joins them into traces.

use std::fs::File;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::timing::Effort;
use super::{Burst, Sampler, Tools, Trace, WORK, lock};
use crate::CallGraph;
use crate::arch::{Registers, call_kind, frame_of};
use crate::ids::{Address, Task};
use crate::linux::system_call::CallKind;
use crate::lookahead::{Allowance, Branch, CallStack, End, Memory, Pointers};
use crate::space::{self, AddressSpace, CodeMapping, ProcessMemory};
use crate::stop::Traced;

/// Copying a page takes about as long as interpreting this many instructions.
const WORK_PER_PAGE: u32 = 100;
/// Each further leg is charged this much, which bounds their number.
const WORK_PER_LEG: u32 = 800;
/// A leg ends after this long, and the thread gets to run before the next.
const LONGEST_LEG: Duration = Duration::from_micros(1500);

/// Where a burst goes on after a leg.
pub enum Sequel {
    None,
    /// It goes on when the thread has made the system call that it will have these registers for.
    AfterCall(Box<Registers>),
    /// It goes on wherever the thread is a moment later.
    Soon,
}

pub struct Legs<'a> {
    sampler: &'a Sampler,
    space: Arc<Mutex<AddressSpace>>,
    memory_file: File,
    burst: Burst,
    work_left: u32,
    effort: Effort,
    /// A leg that starts with this instruction pointer and stack pointer continues the last trace.
    joint: Option<[Address; 2]>,
}

impl<'a> Legs<'a> {
    pub fn new(sampler: &'a Sampler, task: Task, space: Arc<Mutex<AddressSpace>>, memory_file: File) -> Self {
        let burst = Burst {
            task,
            branches: Vec::new(),
            traces: Vec::new(),
            end: End::FullLength,
            is_cut_short: false,
            duration: 0,
            unpredictable: None,
            met_withheld_page: false,
        };
        Self { sampler, space, memory_file, burst, work_left: WORK, effort: Effort::default(), joint: None }
    }

    /// Returns `None` if no leg was run.
    pub fn into_burst(self) -> Option<Burst> {
        let Self { sampler, burst, effort, work_left, .. } = self;
        if burst.traces.is_empty() {
            return None;
        }
        let duration = lock(&sampler.timing).estimate(&burst, &effort);
        // A large copy or a spin wait takes up the rest of the burst's time, with hardly a branch that matters.
        Some(if matches!(burst.end, End::LargeCopy | End::SpinWait) {
            Burst { duration: duration + work_left, ..burst }
        } else {
            Burst { duration, is_cut_short: work_left > WORK / 2, ..burst }
        })
    }

    pub fn run(&mut self, mut registers: Registers, thread: &mut Traced) -> Sequel {
        let deadline = Instant::now() + LONGEST_LEG;
        let task = self.burst.task;
        if self.burst.traces.is_empty() {
            self.burst.branches = std::mem::take(&mut lock(&self.sampler.spare_branches));
            self.burst.branches.reserve(WORK as usize / 4);
        }
        let mut space = lock(&self.space);
        let Tools { interpreter, overlay, clock_data } = &mut *lock(&self.sampler.tools);
        let generation = self.sampler.family().generation(task.pid);
        let is_same_code = space.update_code(task.tid, generation);
        let mut process = ProcessMemory::new(&mut space, task.tid, &self.memory_file, clock_data);

        let first_branch = self.burst.branches.len();
        let continued = self.burst.traces.pop_if(|_| {
            is_same_code && self.joint == Some([registers.instruction_pointer(), registers.stack_pointer()])
        });
        let mut trace = continued.unwrap_or_else(|| {
            let call_stack =
                (self.sampler.call_graph == Some(CallGraph::Dwarf)).then(|| space::unwind(&registers, &mut process));
            Trace { branches: first_branch..first_branch, call_stack, mappings: Vec::new() }
        });

        overlay.clear();
        let allowance = Allowance { work: self.work_left, work_per_page: WORK_PER_PAGE, deadline: Some(deadline) };
        let branches = &mut self.burst.branches;
        let prediction =
            interpreter.look_ahead(&mut registers, Memory::new(overlay, &mut process), branches, allowance);
        self.burst.met_withheld_page |= process.met_withheld_page;
        self.work_left = self.work_left.saturating_sub(prediction.work + WORK_PER_LEG);
        self.effort.instructions += prediction.work - overlay.pages_copied() * WORK_PER_PAGE;
        self.effort.legs += 1;
        self.effort.pages.extend(overlay.unforeseen_pages());

        // A jump to where there is no code ends in a crash, or follows from memory that another thread has changed.
        let real = count_in_code(&branches[first_branch..], &mut process, &mut trace.mappings);
        let end = if first_branch + real < branches.len() { End::Fault } else { prediction.end };
        branches.truncate(first_branch + real);
        trace.branches.end = branches.len();

        let mut predicted_memory = Memory::new(overlay, &mut process);
        let sequel = match end {
            _ if self.work_left == 0 => Sequel::None,
            End::SystemCall if thread.may_pass(&registers.next_call(), &mut predicted_memory) => {
                Sequel::AfterCall(Box::new(registers.clone()))
            }
            End::SystemCall if call_kind(registers.next_call().number) == CallKind::SignalReturn => Sequel::Soon,
            // Another leg would have to copy all pages again.
            End::Deadline if self.work_left <= WORK / 2 => Sequel::None,
            End::Deadline | End::Fault | End::Unpredictable(_) => Sequel::Soon,
            End::FullLength | End::SystemCall | End::LargeCopy | End::SpinWait => Sequel::None,
        };
        if self.sampler.call_graph == Some(CallGraph::FramePointers) {
            let path = &branches[trace.branches.clone()];
            let at_end = Pointers { stack: registers.stack_pointer(), frame: registers.frame_pointer() };
            trace.call_stack = Some(CallStack::by_frame_pointers(path, at_end, &mut predicted_memory, frame_of));
        }
        for caller in trace.call_stack.iter().flat_map(CallStack::all_return_addresses) {
            find_or_add_code(caller, &mut process, &mut trace.mappings);
        }

        if let End::Unpredictable(kind) = end {
            self.burst.unpredictable.get_or_insert(kind);
        }
        self.burst.traces.push(trace);
        self.burst.end = if self.work_left == 0 { End::FullLength } else { end };
        self.joint =
            matches!(sequel, Sequel::AfterCall(_)).then(|| [registers.after_next_call(), registers.stack_pointer()]);
        sequel
    }
}

/// How many of the first branches lie in code. Adds the mappings that they lie in.
fn count_in_code(branches: &[Branch], process: &mut ProcessMemory, mappings: &mut Vec<Arc<CodeMapping>>) -> usize {
    let mut latest = Address(0)..Address(0);
    for (index, branch) in branches.iter().enumerate() {
        for address in [branch.from, branch.to] {
            if !latest.contains(&address) {
                let Some(mapping) = find_or_add_code(address, process, mappings) else { return index };
                latest = mapping.addresses.clone();
            }
        }
    }
    branches.len()
}

fn find_or_add_code<'a>(
    address: Address,
    process: &mut ProcessMemory,
    mappings: &'a mut Vec<Arc<CodeMapping>>,
) -> Option<&'a CodeMapping> {
    let index = match mappings.iter().position(|mapping| mapping.addresses.contains(&address)) {
        Some(index) => index,
        None => {
            mappings.push(process.code_at(address)?);
            mappings.len() - 1
        }
    };
    Some(&mappings[index])
}
