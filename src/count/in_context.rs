//! One thread's count of each step under each of its callers.
//!
//! The callers of a step follow from those of the step after it, so one sample's look-ups have to wait for each other,
//! and most of them miss the cache. Therefore several samples wait here, and are then undone side by side, one step of
//! each in turn. While one's slot is on its way from memory, the others are served:
//!
//! ```text
//! sample A   a1       a2       a3
//! sample B      b1       b2
//! sample C         c1       c2    c3 c4
//! ```
//!
//! A slot also remembers the callers at the step's branch, so the [`Unwinder`] is asked only once for each.

use std::ops::Range;

use super::counters::StepInContext;
use super::step_table::{CheckedStep, StepId};
use super::unwind::Unwinder;
use crate::base::HashMap;
use crate::base::table::{Fetched, Key, Table};
use crate::base::trie::PathId;

/// A processor can wait for about this many cache misses at once.
const SAMPLES_AT_ONCE: usize = 16;

/// Callers are [`PathId::NONE`] here once the trace has stopped making sense.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct ContextKey {
    step: StepId,
    callers_in_run: PathId,
}

impl Key for ContextKey {
    #[inline(always)]
    fn bits(self) -> u64 {
        self.step.bits() << 32 | self.callers_in_run.index() as u64
    }
}

#[derive(Clone, Copy, Default)]
struct Slot {
    /// What does not fit in here is in [`SlotCounts::carried`]. So four slots share a cache line.
    count: u32,
    callers_at_branch: PathId,
}

struct WaitingSample {
    next: Fetched<ContextKey>,
    /// Where its steps after that are in [`InContext::waiting_steps`].
    older: Range<usize>,
    weight: u64,
}

#[derive(Default)]
pub(super) struct InContext {
    counts: SlotCounts,
    waiting: Vec<WaitingSample>,
    /// The steps of the waiting samples and of the next one, each sample's newest first.
    waiting_steps: Vec<StepId>,
}

#[derive(Default)]
struct SlotCounts {
    slots: Table<ContextKey, Slot>,
    carried: HashMap<ContextKey, u64>,
}

impl SlotCounts {
    /// Counts a sample's next step, and gives the callers at its branch.
    #[inline(always)]
    fn undo_next_step(&mut self, sample: &WaitingSample, steps: &[CheckedStep], unwinder: &mut Unwinder) -> PathId {
        let slot = self.slots.fetched_entry(sample.next, |key| Slot {
            count: 0,
            callers_at_branch: unwinder.undo(steps[key.step.index()].effect, key.callers_in_run),
        });
        match u32::try_from(sample.weight).ok().and_then(|weight| slot.count.checked_add(weight)) {
            Some(sum) => slot.count = sum,
            None => carry(&mut self.carried, sample.next.key, sample.weight),
        }
        slot.callers_at_branch
    }
}

impl InContext {
    /// Gives the next sample one more step, which is older than its others.
    #[inline(always)]
    pub fn push_step(&mut self, step: StepId) {
        self.waiting_steps.push(step);
    }

    /// Makes a sample of the steps that were pushed since the last one. Returns whether there were any.
    #[inline]
    pub fn end_sample(&mut self, callers: PathId, weight: u64, steps: &[CheckedStep], unwinder: &mut Unwinder) -> bool {
        let newest = self.waiting.last().map_or(0, |previous| previous.older.end);
        let Some(&step) = self.waiting_steps.get(newest) else { return false };
        let next = self.counts.slots.prefetch(ContextKey { step, callers_in_run: callers });
        self.waiting.push(WaitingSample { next, older: newest + 1..self.waiting_steps.len(), weight });
        if self.waiting.len() == SAMPLES_AT_ONCE {
            self.count_waiting(steps, unwinder);
        }
        true
    }

    /// Undoes one step of each waiting sample in turn. A sample leaves the round after its oldest step.
    #[inline(never)]
    fn count_waiting(&mut self, steps: &[CheckedStep], unwinder: &mut Unwinder) {
        let Self { counts, waiting, waiting_steps } = self;
        while !waiting.is_empty() {
            let mut turn = 0;
            while let Some(sample) = waiting.get_mut(turn) {
                let callers = counts.undo_next_step(sample, steps, unwinder);
                if let Some(older) = sample.older.next() {
                    let key = ContextKey { step: waiting_steps[older], callers_in_run: callers };
                    sample.next = counts.slots.prefetch(key);
                    turn += 1;
                } else {
                    unwinder.finish_sample(callers, sample.weight);
                    waiting.swap_remove(turn);
                }
            }
        }
        waiting_steps.clear();
    }

    /// Gives each step's count in each context, in no particular order. The ids of steps and paths are this thread's.
    pub fn into_counts(mut self, steps: &[CheckedStep], unwinder: &mut Unwinder) -> Vec<(StepInContext, u64)> {
        self.count_waiting(steps, unwinder);
        let SlotCounts { slots, carried } = self.counts;
        let known_or_empty = |callers| if callers == PathId::NONE { PathId::EMPTY } else { callers };
        let mut counts = Vec::with_capacity(slots.len());
        for (key, slot) in slots.entries() {
            let count = carried.get(&key).unwrap_or(&0).saturating_add(slot.count.into());
            let callers_in_run = known_or_empty(key.callers_in_run);
            let callers_at_branch = known_or_empty(slot.callers_at_branch);
            if callers_at_branch == callers_in_run && callers_in_run != PathId::EMPTY {
                unwinder.note_unchanged_callers(steps[key.step.index()].effect, count);
            }
            counts.push((StepInContext { callers_in_run, step: key.step.index() as u32, callers_at_branch }, count));
        }
        counts
    }
}

#[cold]
fn carry(carried: &mut HashMap<ContextKey, u64>, key: ContextKey, weight: u64) {
    let count = carried.entry(key).or_default();
    *count = count.saturating_add(weight);
}

#[cfg(test)]
mod tests {
    use super::SAMPLES_AT_ONCE;
    use crate::count::testing::{Fixture, TestSample};

    #[test]
    fn samples_of_unequal_length_are_all_counted_whatever_their_weight() {
        let walk = Fixture::lines();
        let whole = walk.second_call_of_stir();
        let cut_to = |length: usize| TestSample { branches: whole.branches[..length].to_vec(), ..whole.clone() };
        // Some are counted when enough have come together, and the rest at the end.
        let rounds = SAMPLES_AT_ONCE + 1;
        let samples: Vec<_> = (0..rounds).flat_map(|_| [cut_to(3), cut_to(1), cut_to(2)]).collect();
        for weight in [1, u64::from(u32::MAX) / 5, 1 << 40, u64::MAX / 20] {
            let (counters, _) = walk.count_with_weight(&[&samples], weight);
            let mut counts: Vec<_> = counters.contexts.unwrap().steps.into_iter().map(|(_, count)| count).collect();
            counts.sort_unstable();
            // The oldest step is in one sample of the three, the next in two, and the newest in all.
            assert_eq!(counts, [1, 2, 3].map(|samples| weight.saturating_mul(samples * rounds as u64)));
        }
    }
}
