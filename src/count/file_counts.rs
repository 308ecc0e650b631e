//! One thread's counts for one mapped file that may be a target binary.

use std::sync::Arc;

use super::counters::StepInContext;
use super::in_context::InContext;
use super::placement::{Placement, Translator};
use super::step_table::StepTable;
use super::tally::{DropReason, SampleTally};
use super::target::TargetBinary;
use super::unwind::{UnusableStack, Unwinder};
use crate::account::{Balance, Loss};
use crate::base::trie::PathId;
use crate::base::{HashMap, RuntimeAddress};
use crate::binary::{Image, Place};
use crate::samples::{Branch, FileId, Sample, Stack};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CountOptions {
    /// Make flat counters from samples with call stacks.
    pub ignore_stacks: bool,
    /// Count each sample's own address, and none of its branches.
    pub leading_address_only: bool,
    /// Scale counts to stand for all events, of which one in this many was sampled.
    pub sample_period: Option<u64>,
    /// Make [`RawCounters`](super::RawCounters): keep every address in the binary's code, pass over the
    /// branches of the kernel, and count the branches of a sample whose stack is unreliable.
    pub as_recorded: bool,
}

/// What one binary made of a sample that touches it. The better outcomes come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SampleOutcome {
    CountedBranches,
    CountedAddress,
    InPrologOrEpilog,
    NoCallStack,
}

pub(crate) struct FileCounts {
    pub target: Arc<TargetBinary>,
    /// The mapped file that was taken for the binary. There is none if it was assumed to be at its link-time address.
    pub file: Option<FileId>,
    pub(super) counts: Counts,
    /// For each [`SampleOutcome`], how many samples this file answers for in the tally.
    claimed: [u64; 4],
    /// What became of the branches that lead into this file's code.
    pub branches: Balance,
    /// How many samples without branches lie in its code.
    pub sampled_addresses: u64,
    /// How many of the current sample's branches lead into its code, or 1 if that has only an address and lies there.
    pub(super) work_in_sample: u64,
}

impl FileCounts {
    pub(super) fn new(target: Arc<TargetBinary>, file: Option<FileId>) -> Self {
        Self {
            target,
            file,
            counts: Counts::default(),
            claimed: [0; 4],
            branches: Balance::default(),
            sampled_addresses: 0,
            work_in_sample: 0,
        }
    }

    /// Counts a sample, or gives `None` if it is not in this file. `index` is what `placement` knows this file by.
    #[inline]
    pub(super) fn count(
        &mut self,
        sample: &Sample,
        placement: &Placement,
        index: usize,
        options: CountOptions,
    ) -> Option<SampleOutcome> {
        let translator = &mut Translator::new(&self.target.image.code, placement, index);
        let counts = &mut self.counts;
        if sample.branches.is_empty() {
            let weight = sample.weight.saturating_mul(options.sample_period.unwrap_or(1));
            let place = translator.place(sample.address?);
            if place == Place::EXTERNAL || (!options.as_recorded && translator.code.instruction_at(place).is_external())
            {
                counts.stray_addresses.add(place, weight);
                return None;
            }
            return Some(counts.add_address(place, weight));
        }
        if options.as_recorded {
            return counts.add_as_recorded(sample, &self.target.image, translator, options);
        }
        if matches!(sample.stack, Stack::NotRecorded) {
            let weight = flat_weight(sample, options, translator);
            return counts.add_flat(sample.branches, None, translator, weight);
        }
        if !sample.branches.iter().any(|branch| has_end_inside(branch, translator)) {
            if self.work_in_sample != 0 {
                for branch in sample.branches {
                    counts.stray_targets.add(translator.place(branch.target), sample.weight);
                }
            }
            return None;
        }
        // As in llvm-profgen, a sample with an unusable stack is dropped even if the stacks are to be ignored.
        match counts.unwinder.callers(sample, &self.target, translator) {
            Ok(_) if options.ignore_stacks => counts.add_flat(sample.branches, None, translator, sample.weight),
            Ok(callers) => counts.add_in_contexts(sample.branches, None, translator, callers, sample.weight),
            Err(UnusableStack::InPrologOrEpilog { .. }) => Some(SampleOutcome::InPrologOrEpilog),
            Err(UnusableStack::Empty) => Some(SampleOutcome::NoCallStack),
        }
    }

    /// Books the current sample's work in this file, after [`Self::count`] has given `outcome`.
    #[inline]
    pub(super) fn book_work(&mut self, sample: &Sample, outcome: Option<SampleOutcome>) {
        let work = std::mem::take(&mut self.work_in_sample).saturating_mul(sample.weight);
        match outcome {
            _ if sample.branches.is_empty() => self.sampled_addresses = self.sampled_addresses.saturating_add(work),
            Some(SampleOutcome::InPrologOrEpilog) => self.branches.lose(Loss::InPrologOrEpilog, work),
            Some(SampleOutcome::NoCallStack) => self.branches.lose(Loss::NoCallStack, work),
            // Without an outcome, the work is in the counters as strays.
            _ => self.branches.keep(work),
        }
    }

    /// Makes this file the one that answers for a sample in the tally.
    #[inline]
    pub(super) fn claim(&mut self, outcome: SampleOutcome, weight: u64) {
        self.claimed[outcome as usize] = self.claimed[outcome as usize].saturating_add(weight);
    }

    /// How many samples this file answers for.
    pub fn samples(&self) -> u64 {
        self.claimed.into_iter().fold(0, u64::saturating_add)
    }

    /// How many of them have only an address. Whether those are used depends on the whole input.
    pub fn samples_without_branches(&self) -> u64 {
        self.claimed[SampleOutcome::CountedAddress as usize]
    }

    /// Enters the samples with branches in the tally.
    pub fn tally_branches(&self, tally: &mut SampleTally) {
        tally.add_used(self.claimed[SampleOutcome::CountedBranches as usize]);
        tally.add_dropped(DropReason::InPrologOrEpilog, self.claimed[SampleOutcome::InPrologOrEpilog as usize]);
        tally.add_dropped(DropReason::NoCallStack, self.claimed[SampleOutcome::NoCallStack as usize]);
    }
}

#[inline]
fn has_end_inside(branch: &Branch, translator: &mut Translator) -> bool {
    !translator.locate(branch.target).is_external() || !translator.locate(branch.source).is_external()
}

/// A sample may stand for a period of events, which its runs then share equally.
#[inline]
fn flat_weight(sample: &Sample, options: CountOptions, translator: &mut Translator) -> u64 {
    let Some(period) = options.sample_period else { return sample.weight };
    let branches = sample.branches.iter().filter(|branch| has_end_inside(branch, translator)).count();
    let runs = branches.saturating_sub(1).max(1);
    sample.weight.saturating_mul(period) / runs as u64
}

/// Counts of places in the binary's code at which no instruction is known to start.
#[derive(Default)]
pub(super) struct Strays(pub HashMap<Place, u64>);

impl Strays {
    pub fn add(&mut self, place: Place, weight: u64) {
        if place != Place::EXTERNAL {
            let count = self.0.entry(place).or_default();
            *count = count.saturating_add(weight);
        }
    }
}

#[derive(Default)]
pub(super) struct Counts {
    /// This has each step's count in all contexts together.
    pub steps: StepTable,
    in_context: InContext,
    /// How often each place was sampled, by the samples that have no branches.
    pub addresses: HashMap<Place, u64>,
    /// How often the branch from the first place to the second was mispredicted.
    pub mispredictions: HashMap<[Place; 2], u64>,
    /// The source, the target and the start of the run of the branches that were sampled singly.
    pub single_branches: HashMap<[Place; 3], u64>,
    pub stray_targets: Strays,
    pub stray_addresses: Strays,
    pub unwinder: Unwinder,
    pub has_flat_samples: bool,
    pub has_contexts: bool,
}

impl Counts {
    #[inline]
    fn add_address(&mut self, place: Place, weight: u64) -> SampleOutcome {
        let count = self.addresses.entry(place).or_default();
        *count = count.saturating_add(weight);
        SampleOutcome::CountedAddress
    }

    /// An interrupt or a system call leaves branches from or to the kernel amid a program's own. Without them, the run
    /// that it broke off is whole again.
    #[inline]
    fn add_as_recorded(
        &mut self,
        sample: &Sample,
        image: &Image,
        translator: &mut Translator,
        options: CountOptions,
    ) -> Option<SampleOutcome> {
        let all_bits = sample.branches.iter().fold(0, |bits, branch| bits | branch.source.0 | branch.target.0);
        if !RuntimeAddress(all_bits).is_kernel() || translator.is_of_kernel() {
            return self.add_branches_as_recorded(sample, image, translator, options);
        }
        let of_program = |branches: &[Branch]| -> Vec<Branch> {
            branches.iter().filter(|branch| !branch.source.is_kernel() && !branch.target.is_kernel()).copied().collect()
        };
        let sample = Sample {
            branches: &of_program(sample.branches),
            mispredicted: &of_program(sample.mispredicted),
            ..*sample
        };
        self.add_branches_as_recorded(&sample, image, translator, options)
    }

    #[inline]
    fn add_branches_as_recorded(
        &mut self,
        sample: &Sample,
        image: &Image,
        translator: &mut Translator,
        options: CountOptions,
    ) -> Option<SampleOutcome> {
        // The start of its run makes a single branch count twice, as `single_branches` explains.
        let samples = if sample.run_start.is_some() { sample.weight.saturating_mul(2) } else { sample.weight };
        for branch in sample.mispredicted {
            let places = [translator.place(branch.source), translator.place(branch.target)];
            if places != [Place::EXTERNAL; 2] {
                let count = self.mispredictions.entry(places).or_default();
                *count = count.saturating_add(samples);
            }
        }
        if let [branch] = *sample.branches
            && matches!(sample.stack, Stack::NotRecorded)
            && image.code.is_aarch64()
        {
            let weight = sample.weight.saturating_mul(options.sample_period.unwrap_or(1));
            return self.add_single(branch, sample.run_start, translator, weight);
        }
        if options.ignore_stacks || matches!(sample.stack, Stack::NotRecorded) {
            let weight = flat_weight(sample, options, translator);
            return self.add_flat(sample.branches, Some(image), translator, weight);
        }
        let mut ends = sample.branches.iter().flat_map(|branch| [branch.target, branch.source]);
        ends.find(|&address| translator.place(address) != Place::EXTERNAL)?;
        let callers = self.unwinder.reliable_callers(sample, image, translator);
        self.add_in_contexts(sample.branches, Some(image), translator, callers, sample.weight)
    }

    #[inline]
    fn add_single(
        &mut self,
        branch: Branch,
        run_start: Option<RuntimeAddress>,
        translator: &mut Translator,
        weight: u64,
    ) -> Option<SampleOutcome> {
        let [source, target] = [branch.source, branch.target].map(|address| translator.place(address));
        if [source, target] == [Place::EXTERNAL; 2] {
            return None;
        }
        let run_start = run_start.map_or(Place::NONE, |address| translator.place(address));
        let count = self.single_branches.entry([source, target, run_start]).or_default();
        *count = count.saturating_add(weight);
        self.has_flat_samples = true;
        Some(SampleOutcome::CountedBranches)
    }

    /// With an image, this and the next count the steps as recorded.
    #[inline(never)]
    fn add_flat(
        &mut self,
        branches: &[Branch],
        as_recorded: Option<&Image>,
        translator: &mut Translator,
        weight: u64,
    ) -> Option<SampleOutcome> {
        let mut has_steps = false;
        match as_recorded {
            Some(image) => self.steps.count_as_recorded(branches, translator, image, weight, |_| has_steps = true),
            None => self.steps.count(branches, translator, weight, |_| has_steps = true),
        }
        self.has_flat_samples |= has_steps;
        has_steps.then_some(SampleOutcome::CountedBranches)
    }

    #[inline(never)]
    fn add_in_contexts(
        &mut self,
        branches: &[Branch],
        as_recorded: Option<&Image>,
        translator: &mut Translator,
        callers_at_sample: PathId,
        weight: u64,
    ) -> Option<SampleOutcome> {
        let push = |step| self.in_context.push_step(step);
        match as_recorded {
            Some(image) => self.steps.count_as_recorded(branches, translator, image, weight, push),
            None => self.steps.count(branches, translator, weight, push),
        }
        let has_steps = self.in_context.end_sample(callers_at_sample, weight, self.steps.steps(), &mut self.unwinder);
        self.has_contexts |= has_steps;
        has_steps.then_some(SampleOutcome::CountedBranches)
    }

    /// Gives each step's count in each context, in no particular order. The ids of steps and paths are this thread's.
    pub fn take_steps_in_context(&mut self) -> Vec<(StepInContext, u64)> {
        std::mem::take(&mut self.in_context).into_counts(self.steps.steps(), &mut self.unwinder)
    }
}
