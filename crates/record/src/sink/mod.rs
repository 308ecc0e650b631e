//! Where samples go. A destination implements [`Sink`], and a [`Feed`] turns bursts into what that takes.

mod perf_data;

use std::sync::Arc;

use foldhash::HashMap;

use crate::Error;
use crate::burst::Burst;
use crate::family::Change;
use crate::ids::{Pid, Task};
use crate::lookahead::{Branch, CallStack};
use crate::space::{CodeMapping, overlap};
pub use perf_data::{Destination, PerfData, STANDARD_OUTPUT};

/// What branch hardware would report just after the last of `branches`.
pub struct Sample<'a> {
    pub task: Task,
    /// These are oldest first. There are at least two, and at most [`Sample::DEPTH`].
    pub branches: &'a [Branch],
    pub call_stack: Option<&'a CallStack>,
}

impl Sample<'_> {
    /// This is the depth of current Intel processors.
    pub const DEPTH: usize = 32;
}

/// Why a sink takes no more.
#[derive(Debug)]
pub enum Closed {
    /// It has reached the size that it was allowed. What it holds is valid.
    Full,
    Failed(Error),
}

/// A destination. Every address of a sample lies in a mapping that it was given before, for the same process.
pub trait Sink {
    fn add_change(&mut self, change: &Change) -> Result<(), Closed>;

    /// The mapping replaces whatever the process had at its addresses.
    fn add_mapping(&mut self, task: Task, mapping: &CodeMapping) -> Result<(), Closed>;

    fn add_sample(&mut self, sample: &Sample) -> Result<(), Closed>;

    /// Completes the destination. One that is dropped instead leaves nothing behind, if it can.
    fn finish(self: Box<Self>) -> Result<(), Error>;
}

pub struct Feed {
    sink: Box<dyn Sink>,
    /// These are the mappings that the sink believes each process to have.
    announced: HashMap<Pid, Vec<Arc<CodeMapping>>>,
    /// This is the part of a sample that the weights so far have left over.
    samples_owed: f64,
    pub samples: u64,
    pub branches: u64,
}

impl Feed {
    pub fn new(sink: Box<dyn Sink>) -> Self {
        Self { sink, announced: HashMap::default(), samples_owed: 0.5, samples: 0, branches: 0 }
    }

    pub fn add_change(&mut self, change: &Change) -> Result<(), Closed> {
        match change {
            Change::Executed { task, .. } => drop(self.announced.remove(&task.pid)),
            Change::Started { task, .. } if task.is_main_thread() => drop(self.announced.remove(&task.pid)),
            Change::ProcessEnded(pid) => drop(self.announced.remove(pid)),
            _ => {}
        }
        self.sink.add_change(change)
    }

    /// Each sample is written `weight` times, on average.
    pub fn add_burst(&mut self, burst: &Burst, weight: f64) -> Result<(), Closed> {
        for trace in &burst.traces {
            for mapping in &trace.mappings {
                self.announce(burst.task, mapping)?;
            }
            let mut call_stack = trace.call_stack.clone();
            // A single branch bounds no range.
            for branches in burst.branches_of(trace).chunks(Sample::DEPTH).filter(|branches| branches.len() > 1) {
                if let Some(call_stack) = &mut call_stack {
                    branches.iter().for_each(|branch| call_stack.follow(branch));
                }
                self.samples_owed += weight;
                while self.samples_owed >= 1.0 {
                    self.samples_owed -= 1.0;
                    self.sink.add_sample(&Sample { task: burst.task, branches, call_stack: call_stack.as_ref() })?;
                    self.samples += 1;
                    self.branches += branches.len() as u64;
                }
            }
        }
        Ok(())
    }

    fn announce(&mut self, task: Task, mapping: &Arc<CodeMapping>) -> Result<(), Closed> {
        let announced = self.announced.entry(task.pid).or_default();
        if announced.contains(mapping) {
            return Ok(());
        }
        announced.retain(|old| !overlap(&old.addresses, &mapping.addresses));
        announced.push(mapping.clone());
        self.sink.add_mapping(task, mapping)
    }

    pub fn finish(self) -> Result<(), Error> {
        self.sink.finish()
    }
}
