//! Decodes one buffer of SPE records, and finds the time and the thread of each.

use super::packets::{Damaged, Records};
use super::schedule::{Clock, Switches};
use crate::base::{Pid, RuntimeAddress};
use crate::samples::history::Time;
use crate::samples::{Branch, Skipped};

/// Whole records, with all that it takes to place them.
pub(in crate::samples::perf_data) struct SpeBatch {
    pub(super) packets: Vec<u8>,
    /// This is present if the buffer is one thread's.
    pub(super) thread: Option<Pid>,
    pub(super) switches: Switches,
    /// This is present if the recording has just one process.
    pub(super) only_process: Option<Pid>,
    pub(super) clock: Option<Clock>,
    /// The latest time that the recording had reached before the buffer. It stands in for a record's own.
    pub(super) written: Time,
}

pub(in crate::samples::perf_data) struct SampledBranch {
    pub branch: Branch,
    pub is_mispredicted: bool,
    pub run_start: Option<RuntimeAddress>,
    /// A thread or a process. Only a branch in the kernel may lack it.
    pub task: Option<Pid>,
    pub time: Time,
}

impl SpeBatch {
    /// Calls `visit` with each branch that retired. Gives the number of the other records.
    #[inline]
    pub fn for_each_branch(&self, mut visit: impl FnMut(SampledBranch)) -> Skipped {
        let mut skipped = Skipped::default();
        for record in Records::new(&self.packets) {
            if record.as_ref().is_ok_and(|record| !record.is_retired_branch()) {
                skipped.no_retired_branch += 1;
                continue;
            }
            let Ok::<_, Damaged>((record, branch)) = record.and_then(|record| Ok((record, record.branch()?))) else {
                skipped.malformed += 1;
                continue;
            };
            let time = self.clock.zip(record.timer_count).map(|(clock, count)| clock.time_of(count));
            let task = record.thread.or(self.thread).or_else(|| self.switches.process_at(time?)).or(self.only_process);
            if task.is_none() && !branch.source.is_kernel() {
                skipped.unknown_process += 1;
                continue;
            }
            visit(SampledBranch {
                branch,
                is_mispredicted: record.is_mispredicted(),
                run_start: record.previous_target,
                task,
                time: time.unwrap_or(self.written),
            });
        }
        skipped
    }
}
