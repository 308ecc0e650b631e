//! Asks the scheduler how much the family has run, which costs the family nothing.

use std::time::Duration;

use super::Family;
use crate::ids::Task;
use crate::linux::procfs;

/// What the threads have done since the last survey.
#[derive(Debug, Default)]
pub struct Survey {
    pub processor_time: Duration,
    pub switches: u64,
    /// This many threads have run.
    pub threads: u32,
    /// Whether some have ended, and taken their last numbers with them.
    pub has_missed_threads: bool,
}

impl Family {
    pub fn survey(&mut self) -> Survey {
        if self.has_rested {
            self.look_for_changes();
        }
        let mut survey = Survey { has_missed_threads: std::mem::take(&mut self.has_lost_threads), ..Survey::default() };
        for (&pid, process) in &mut self.processes {
            for (&tid, thread) in &mut process.threads {
                // Some kernels keep no such numbers, and give zeroes.
                let Some(usage) = procfs::usage(Task { pid, tid }).filter(|usage| usage.switches > 0) else {
                    survey.has_missed_threads = true;
                    continue;
                };
                let before = std::mem::replace(&mut thread.usage, usage);
                survey.processor_time += usage.processor_time.saturating_sub(before.processor_time);
                survey.switches += usage.switches.saturating_sub(before.switches);
                survey.threads += u32::from(usage.processor_time > before.processor_time);
            }
        }
        survey
    }
}
