//! One thread's counts for one binary.

use super::placement::{Subject, Translator};
use super::step::{Effect, Step};
use super::step_table::{StepId, StepTable};
use super::unwind::Unwinder;
use super::{Account, CountOptions, Fate};
use crate::base::HashMap;
use crate::base::table::{Fetched, Key, Table};
use crate::base::trie::PathId;
use crate::binary::{CodeOffset, Functions};
use crate::recording::{Branch, FileId, Sample, Stack};

/// A step, and the callers during its run: [`PathId::NONE`] after the trace stopped making sense.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct StepInContext(StepId, PathId);

impl Key for StepInContext {
    #[inline(always)]
    fn bits(self) -> u64 {
        self.0.bits() << 32 | self.1.index() as u64
    }
}

/// What a binary made of a sample that touches it, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verdict {
    Branches,
    AddressOnly,
    InPrologOrEpilog,
    NoCallStack,
}

pub(crate) struct Tally {
    pub subject: Subject,
    /// The mapped file that was taken for the binary; `None` if it was assumed to be at its link-time address.
    pub file: Option<FileId>,
    pub(super) counts: Counts,
    /// By [`Verdict`]: the samples that this tally answers for in the account.
    pub(super) booked: [u64; 4],
}

impl Tally {
    pub(super) fn new(subject: Subject, file: Option<FileId>) -> Self {
        Self { subject, file, counts: Counts::default(), booked: [0; 4] }
    }

    pub fn samples(&self) -> u64 {
        self.booked.into_iter().fold(0, u64::saturating_add)
    }

    /// Enters the fates of the samples, but for those with an address only, whose number it returns: whether they
    /// are used depends on the whole input.
    pub fn book(&self, account: &mut Account) -> u64 {
        account.add(Fate::Used, self.booked[Verdict::Branches as usize]);
        account.add(Fate::InPrologOrEpilog, self.booked[Verdict::InPrologOrEpilog as usize]);
        account.add(Fate::NoCallStack, self.booked[Verdict::NoCallStack as usize]);
        self.booked[Verdict::AddressOnly as usize]
    }
}

#[derive(Default)]
pub(super) struct Counts {
    /// With their counts in all contexts together.
    pub steps: StepTable,
    in_context: Table<StepInContext, u64>,
    /// The last sample's. They are counted a sample later, when their slots have reached the cache.
    waiting: Vec<Fetched<StepInContext>>,
    waiting_weight: u64,
    /// Of the samples without branches.
    pub addresses: HashMap<CodeOffset, u64>,
    pub unwinder: Unwinder,
    pub has_flat_samples: bool,
}

impl Counts {
    /// Returns `None` if the sample is not in this binary.
    #[inline]
    pub fn add(
        &mut self,
        sample: &Sample,
        mut translator: Translator,
        options: CountOptions,
        with_functions: impl FnOnce(&mut dyn FnMut(&Functions)),
    ) -> Option<Verdict> {
        if sample.branches.is_empty() {
            let address = Some(translator.locate(sample.address?)).filter(|it| !it.is_external())?;
            let count = self.addresses.entry(address).or_default();
            *count = count.wrapping_add(sample.weight.wrapping_mul(options.sample_period.unwrap_or(1)));
            return Some(Verdict::AddressOnly);
        }
        let mut is_inside =
            |branch: &Branch| [branch.target, branch.source].into_iter().any(|it| !translator.locate(it).is_external());
        let (weight, callers) = match (sample.stack, options.sample_period) {
            (Stack::NotRecorded, None) => (sample.weight, None),
            (Stack::NotRecorded, Some(period)) => {
                let runs = sample.branches.iter().filter(|branch| is_inside(branch)).count().saturating_sub(1);
                (sample.weight.wrapping_mul(period) / runs.max(1) as u64, None)
            }
            _ if !sample.branches.iter().any(is_inside) => return None,
            _ => match self.unwinder.callers(sample, &mut translator, with_functions) {
                Ok(callers) => (sample.weight, Some(callers).filter(|_| !options.ignore_stacks)),
                Err(verdict) => return Some(verdict),
            },
        };
        let has_steps = match callers {
            Some(callers) => self.add_in_contexts(sample.branches, &mut translator, callers, weight),
            None => self.add_flat(sample.branches, &mut translator, weight),
        };
        has_steps.then_some(Verdict::Branches)
    }

    /// Returns whether any of the branches is in this binary.
    #[inline(never)]
    fn add_flat(&mut self, branches: &[Branch], translator: &mut Translator, weight: u64) -> bool {
        let mut has_steps = false;
        self.steps.count(branches, translator, weight, |_, _| has_steps = true);
        self.has_flat_samples |= has_steps;
        has_steps
    }

    /// Replays the steps backwards in time, from the callers that the sample's stack shows.
    #[inline(never)]
    fn add_in_contexts(
        &mut self,
        branches: &[Branch],
        translator: &mut Translator,
        callers: PathId,
        weight: u64,
    ) -> bool {
        let mut callers = Some(callers);
        self.count_waiting();
        self.waiting_weight = weight;
        self.steps.count(branches, translator, weight, |id, effect| {
            self.waiting.push(self.in_context.prefetch(StepInContext(id, callers.unwrap_or(PathId::NONE))));
            callers = self.unwinder.step_back(callers, effect, weight);
        });
        if !self.waiting.is_empty() {
            self.unwinder.finish_sample(callers, weight);
        }
        !self.waiting.is_empty()
    }

    fn count_waiting(&mut self) {
        for step in self.waiting.drain(..) {
            let count = self.in_context.fetched_entry(step, |_| 0);
            *count = count.wrapping_add(self.waiting_weight);
        }
    }

    /// About how many counts [`Self::drain_contexts`] takes.
    pub fn distinct(&self) -> usize {
        self.steps.len().max(self.in_context.len() + self.waiting.len())
    }

    /// Takes each step's count in each context, with the callers at its branch and those during its run.
    pub fn drain_contexts(&mut self, mut visit: impl FnMut((Step, Effect), [PathId; 2], u64)) {
        self.count_waiting();
        if !self.unwinder.statistics.has_contexts {
            return self.steps.counts().for_each(|(step, count)| visit(step, [PathId::EMPTY; 2], count));
        }
        for (StepInContext(id, callers), count) in std::mem::take(&mut self.in_context).entries() {
            let step = self.steps.get(id);
            let callers = Some(callers).filter(|&it| it != PathId::NONE);
            visit(step, [self.unwinder.step_back(callers, step.1, 0), callers].map(Option::unwrap_or_default), count);
        }
    }
}
