//! Counts what became of the attempts to take a burst, and puts it into words.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use crate::arch::instruction_name;
use crate::burst::{Attempt, Refusal};
use crate::lookahead::{End, InstructionKind};
use crate::{Pauses, Summary};

/// Pauses are counted by their length in steps of this size, rounded up.
const PAUSE_STEP: Duration = Duration::from_micros(10);

/// A bias is named if it touches this share of the work, and the weight of this many bursts.
const LARGE_BIAS: f64 = 0.1;
const LEAST_BIAS_WEIGHT: f64 = 5.0;

#[derive(Default)]
pub struct Statistics {
    pub ticks: u64,
    burst_ends: BTreeMap<End, u64>,
    bursts_by_unpredictable: BTreeMap<InstructionKind, u64>,
    refusals: BTreeMap<Refusal, u64>,
    pauses_by_length: BTreeMap<Duration, u64>,
    stops_in_calls: u64,
    woken_calls: u64,
    disturbed_threads: u64,
    bursts_at_withheld_pages: u64,
    /// This is the weight of all turns. The next three are parts of it.
    pub chosen_weight: f64,
    /// No thread could be stopped for these.
    pub missed_weight: f64,
    cut_short_weight: f64,
    left_alone_weight: f64,
    /// These are the notes that do not follow from the counts.
    pub notes: Vec<String>,
}

impl Statistics {
    pub fn add_attempt(&mut self, attempt: &Attempt, weight: f64) {
        if let Some(burst) = &attempt.burst {
            *self.burst_ends.entry(burst.end).or_default() += 1;
            if let Some(kind) = burst.unpredictable {
                *self.bursts_by_unpredictable.entry(kind).or_default() += 1;
            }
            if burst.is_cut_short {
                self.cut_short_weight += weight;
            }
            self.bursts_at_withheld_pages += u64::from(burst.met_withheld_page);
        }
        if let Some(refusal) = attempt.refusal {
            self.add_refusal(refusal, weight);
        }
        for pause in &attempt.effects.pauses {
            let steps = pause.div_duration_f64(PAUSE_STEP).ceil() as u32;
            *self.pauses_by_length.entry(PAUSE_STEP * steps).or_default() += 1;
        }
        self.stops_in_calls += attempt.effects.stops_in_calls;
        self.woken_calls += u64::from(attempt.effects.was_woken);
        self.disturbed_threads += u64::from(attempt.effects.was_disturbed);
    }

    pub fn add_refusal(&mut self, refusal: Refusal, weight: f64) {
        if refusal == Refusal::TooDelicate {
            self.left_alone_weight += weight;
        }
        *self.refusals.entry(refusal).or_default() += 1;
    }

    /// Fills in the parts of a summary that are counted here. Its samples must be known.
    pub fn complete(mut self, summary: &mut Summary) {
        summary.burst_ends =
            self.burst_ends.iter().map(|(end, &count)| (end.describe(instruction_name), count)).collect();
        summary.burst_ends.sort_by_key(|&(_, count)| Reverse(count));
        summary.pauses = self.pauses();
        summary.notes = std::mem::take(&mut self.notes);
        summary.notes.extend(self.refusals.iter().filter_map(|(&refusal, &count)| describe_refusal(refusal, count)));
        summary.notes.extend(self.notes_on_effects());
        summary.notes.extend(self.notes_on_bias());
        summary.notes.extend(self.notes_on_instructions());
        if summary.samples == 0 && self.refusals.keys().all(|&refusal| refusal == Refusal::NotNow) {
            summary.notes.push(if self.ticks < 100 {
                "the program hardly ran in user mode while it was recorded; give it work for some seconds".into()
            } else {
                "the program ran, but never for long enough to be stopped; give it more work at a time".into()
            });
        }
        if has_branch_hardware() {
            summary
                .notes
                .push("this machine has branch hardware, which costs less: `perf record -j any,u -- PROGRAM`".into());
        }
    }

    fn pauses(&self) -> Pauses {
        let count = self.pauses_by_length.values().sum();
        let mut longer = 0;
        let mut percentile_99 = Duration::ZERO;
        for (&length, &pauses) in self.pauses_by_length.iter().rev() {
            percentile_99 = length;
            longer += pauses;
            if longer * 100 > count {
                break;
            }
        }
        let longest = self.pauses_by_length.keys().next_back().copied().unwrap_or_default();
        Pauses { count, percentile_99, longest, in_system_calls: self.stops_in_calls }
    }

    fn notes_on_bias(&self) -> impl Iterator<Item = String> {
        let losses = [
            (
                self.missed_weight,
                "is missing, because its threads ended or slept for long before they could be stopped; code that \
                 runs only briefly at a time gets too few samples",
            ),
            (
                self.left_alone_weight,
                "is missing, because its threads were left alone so as not to spoil their system calls; their code \
                 gets too few samples",
            ),
            (
                self.cut_short_weight,
                "is from bursts that a long sleep, a large transfer, a signal or a thread's end cut short; the code \
                 just before those gets too many samples, and the code after them too few",
            ),
        ];
        let shares = losses.into_iter().map(|(weight, what)| (weight, weight / self.chosen_weight, what));
        let large = shares.filter(|&(weight, share, _)| weight >= LEAST_BIAS_WEIGHT && share >= LARGE_BIAS);
        large.map(|(_, share, what)| format!("{:.0}% of the sampled work {what}", 100.0 * share))
    }

    /// A few such bursts are to be expected, as where the dynamic linker binds a function.
    fn notes_on_instructions(&self) -> impl Iterator<Item = String> {
        let bursts: u64 = self.burst_ends.values().sum();
        let frequent =
            self.bursts_by_unpredictable.iter().filter(move |&(_, &count)| count >= 5 && count * 100 >= bursts);
        frequent.map(move |(&kind, &count)| {
            format!(
                "{}% of the bursts met {} instructions, which the recorder cannot look past; the code after those gets \
                 too few samples",
                count * 100 / bursts,
                instruction_name(kind)
            )
        })
    }

    fn notes_on_effects(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if self.disturbed_threads > 0 {
            notes.push(format!(
                "{} threads got EINTR or a short count from a system call, as they would after SIGSTOP and SIGCONT, \
                 and were left alone from then on",
                self.disturbed_threads
            ));
        }
        if self.woken_calls > 0 {
            notes.push(format!(
                "{} times, a signal that the program ignores woke a traced thread in a system call, which was then \
                 made again",
                self.woken_calls
            ));
        }
        if self.bursts_at_withheld_pages > 0 {
            notes.push(format!(
                "{} bursts met pages that were not there to read, such as those that a userfaultfd has yet to supply; \
                 the pages were left alone",
                self.bursts_at_withheld_pages
            ));
        }
        notes
    }
}

fn describe_refusal(refusal: Refusal, count: u64) -> Option<String> {
    Some(match refusal {
        Refusal::NotNow | Refusal::IsRecorder | Refusal::TooDelicate => return None,
        Refusal::Forbidden => format!(
            "{count} stops were refused: a process that is being debugged, is not dumpable or has more rights than the \
             recorder cannot be sampled"
        ),
        Refusal::OutOfResources => format!(
            "{count} bursts were missed for lack of threads, descriptors or memory; check `ulimit -u`, `ulimit -n` and \
             `ulimit -v`"
        ),
        Refusal::Is32Bit => "32-bit processes were not sampled; build them for 64 bits".into(),
        Refusal::HasSanitizer => "processes with AddressSanitizer or LeakSanitizer were left alone, because the leak \
                                  check fails under a tracer; record a build without them"
            .into(),
        Refusal::HasSeccompFilter => "processes with a seccomp filter of their own were left alone, because it may \
                                      kill them when an interrupted call is restarted; allow perf events to record them"
            .into(),
    })
}

fn has_branch_hardware() -> bool {
    ["cpu", "cpu_core"].iter().any(|unit| {
        let depth = fs::read_to_string(format!("/sys/bus/event_source/devices/{unit}/caps/branches"));
        depth.is_ok_and(|depth| depth.trim().parse::<u32>().is_ok_and(|depth| depth > 0))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_pause_in_a_hundred_may_exceed_the_percentile() {
        let mut attempt = Attempt::default();
        attempt.effects.pauses = (1..=200).map(Duration::from_millis).collect();
        let mut statistics = Statistics::default();
        statistics.add_attempt(&attempt, 1.0);
        let pauses = statistics.pauses();
        assert_eq!(pauses.count, 200);
        assert_eq!(pauses.percentile_99, Duration::from_millis(198));
        assert_eq!(pauses.longest, Duration::from_millis(200));
    }
}
