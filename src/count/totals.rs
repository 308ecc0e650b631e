//! Adds up all threads' and all recordings' counts for one binary, and makes its [`Counters`].

use rayon::prelude::*;

use super::counters::{CallPaths, Caller, Contexts, Counters, StackStatistics, Step, StepInContext, StepParts};
use super::effect::{CallSite, Effect};
use super::file_counts::{CountOptions, Counts, FileCounts};
use super::raw::{RawCounters, RawStep, RecordedBranch, SingleBranch};
use super::sink::SampleContents;
use super::step_table::CheckedStep;
use super::sums::{Ranked, Sums};
use crate::base::Address;
use crate::base::parallel::add_up;
use crate::base::trie::TrieSum;
use crate::binary::{Code, Place};

/// The counters while they are still being added up, in the compact forms that counting uses.
#[derive(Default)]
pub(crate) struct Totals {
    steps: Sums<CheckedStep>,
    paths: TrieSum<CallSite>,
    steps_in_context: Sums<StepInContext>,
    /// These five are sorted, with each key once.
    addresses: Vec<(Place, u64)>,
    mispredictions: Vec<([Place; 2], u64)>,
    single_branches: Vec<([Place; 3], u64)>,
    stray_targets: Vec<(Place, u64)>,
    stray_addresses: Vec<(Place, u64)>,
    stacks: StackStatistics,
    has_flat_samples: bool,
    has_contexts: bool,
}

impl Ranked for CheckedStep {
    /// The effect follows from the places.
    #[inline(always)]
    fn rank(self) -> u128 {
        let run = self.step.target.bits() << 32 | self.step.next_source.bits();
        u128::from(run) << 64 | u128::from(self.step.source.bits() << 32 | self.step.origin.bits())
    }
}

impl Ranked for StepInContext {
    #[inline(always)]
    fn rank(self) -> u128 {
        let run = (self.callers_in_run.index() as u64) << 32 | u64::from(self.step);
        u128::from(run) << 64 | self.callers_at_branch.index() as u128
    }
}

impl Totals {
    /// Adds the counts that the threads made of one recording.
    pub fn add(&mut self, files: Vec<FileCounts>) {
        let mut threads: Vec<Counts> = files.into_iter().map(|file| file.counts).collect();
        self.add_steps(&mut threads);
        self.add_contexts(&mut threads);
        for counts in threads {
            self.addresses.extend(counts.addresses);
            self.mispredictions.extend(counts.mispredictions);
            self.single_branches.extend(counts.single_branches);
            self.stray_targets.extend(counts.stray_targets.0);
            self.stray_addresses.extend(counts.stray_addresses.0);
            self.stacks.add(counts.unwinder.statistics);
            self.has_flat_samples |= counts.has_flat_samples;
            self.has_contexts |= counts.has_contexts;
        }
        add_up(&mut self.addresses);
        add_up(&mut self.mispredictions);
        add_up(&mut self.single_branches);
        add_up(&mut self.stray_targets);
        add_up(&mut self.stray_addresses);
    }

    fn add_steps(&mut self, threads: &mut [Counts]) {
        let sorted = threads
            .par_iter_mut()
            .map(|counts| Sums::new(counts.steps.take_counts(|target, count| counts.stray_targets.add(target, count))));
        let added = sorted.reduce(Sums::default, Sums::plus);
        let earlier = std::mem::take(&mut self.steps);
        if !self.has_contexts {
            self.steps = earlier.plus(added);
            return;
        }
        // The contexts of earlier recordings know steps by index. The new steps move those, but keep their order.
        let earlier_steps: Vec<_> = earlier.0.iter().map(|&(step, _)| step).collect();
        self.steps = earlier.plus(added);
        let new_indexes = Vec::from_iter(earlier_steps.into_iter().map(self.steps.indexer()));
        for (in_context, _) in &mut self.steps_in_context.0 {
            in_context.step = new_indexes[in_context.step as usize];
        }
    }

    /// The threads' steps must have been added already.
    fn add_contexts(&mut self, threads: &mut [Counts]) {
        if !threads.iter().any(|counts| counts.has_contexts) {
            return;
        }
        let index_of = self.steps.indexer();
        let take = |counts: &mut Counts| {
            let entries = counts.take_steps_in_context();
            let steps = std::mem::take(&mut counts.steps);
            let new_steps: Vec<_> = steps.steps().iter().map(|&step| index_of(step)).collect();
            ((entries, new_steps), std::mem::take(&mut counts.unwinder.paths))
        };
        let (entries, paths): (Vec<_>, Vec<_>) = threads.par_iter_mut().map(take).unzip();
        let new_paths: Vec<_> = paths.into_iter().map(|paths| self.paths.add(paths)).collect();
        let sorted = entries.into_par_iter().zip(new_paths).map(|((mut entries, new_steps), new_paths)| {
            for (in_context, _) in &mut entries {
                *in_context = in_context.renumbered(&new_steps, &new_paths);
            }
            Sums::new(entries)
        });
        let added = sorted.reduce(Sums::default, Sums::plus);
        self.steps_in_context = std::mem::take(&mut self.steps_in_context).plus(added);
    }

    /// Whether no sample was counted.
    pub fn is_empty(&self) -> bool {
        !self.has_flat_samples && !self.has_contexts && self.addresses.is_empty()
    }

    /// `richest_sample` is the most that any sample of the recordings held.
    pub fn into_counters(self, code: &Code, richest_sample: SampleContents, options: CountOptions) -> Counters {
        // A binary without samples gets the kind of counters that it would have had with some.
        let would_have_contexts = richest_sample == SampleContents::BranchesAndStack && !options.ignore_stacks;
        let has_contexts = self.has_contexts || (self.is_empty() && would_have_contexts);
        let contexts =
            has_contexts.then(|| Contexts { paths: expand_paths(&self.paths, code), steps: self.steps_in_context.0 });
        let recorded_branches = richest_sample != SampleContents::Address;
        let strays = if recorded_branches { self.stray_targets } else { self.stray_addresses };
        Counters {
            steps: self.steps.0.par_iter().map(|&(step, count)| (expand_step(step, code), count)).collect(),
            contexts,
            has_flat_samples: self.has_flat_samples,
            addresses: with_addresses(self.addresses, code),
            strays: with_addresses(strays, code),
            recorded_branches,
            has_single_branches: false,
            stacks: self.stacks,
        }
    }

    /// This is for samples that were counted as recorded.
    pub fn into_recorded(self, code: &Code) -> RawCounters {
        let branch = |places: [Place; 2]| {
            let [source, target] = places.map(|place| code.address_of_place(place));
            RecordedBranch { source, target }
        };
        let single = |[source, target, run_start]: [Place; 3]| SingleBranch {
            branch: branch([source, target]),
            run_start: (run_start != Place::NONE).then(|| code.address_of_place(run_start)),
        };
        RawCounters {
            single_branches: self.single_branches.into_iter().map(|(places, count)| (single(places), count)).collect(),
            steps: self.steps.0.par_iter().map(|&(checked, count)| (checked.step.expand(code), count)).collect(),
            contexts: Contexts { paths: expand_paths(&self.paths, code), steps: self.steps_in_context.0 },
            addresses: with_addresses(self.addresses, code),
            mispredictions: self.mispredictions.into_iter().map(|(places, count)| (branch(places), count)).collect(),
            stacks: self.stacks,
        }
    }
}

fn with_addresses(counts: Vec<(Place, u64)>, code: &Code) -> Vec<(Address, u64)> {
    counts.into_iter().map(|(place, count)| (code.address_of_place(place), count)).collect()
}

fn expand_step(CheckedStep { step, effect }: CheckedStep, code: &Code) -> Step {
    let RawStep { source, target, next_source, .. } = step.expand(code);
    Step { source, target, next_source, is_impossible: effect == Effect::Impossible, parts: StepParts::Both }
}

fn expand_paths(paths: &TrieSum<CallSite>, code: &Code) -> CallPaths {
    let expand = |site| match site {
        CallSite::EXTERNAL => Caller::External,
        CallSite::UNKNOWN => Caller::Unknown,
        CallSite(call) => Caller::Call(code.address(call)),
    };
    let links = paths.links().par_iter().map(|&(outer, site)| (outer, expand(site)));
    CallPaths { links: links.collect() }
}

#[cfg(test)]
mod tests {
    use crate::base::Address;
    use crate::count::tally::RangeTally;
    use crate::count::testing::{Fixture, LIBRARY, TestSample};
    use crate::count::{Step, StepParts};

    #[test]
    fn steps_are_kept_whole_and_branches_outside_the_binary_are_left_out() {
        let walk = Fixture::lines();
        let [mix_1, mix_2] = walk.calls("mix", "stir")[..] else { panic!() };
        let returned_to = walk.after(mix_1);
        let branches = vec![
            (mix_2, walk.start("stir")),
            (LIBRARY.plus(9), returned_to),
            (LIBRARY.plus(4), LIBRARY.plus(6)),
            (mix_1, LIBRARY),
        ];
        let sample = TestSample { stack: Vec::new(), branches };
        let (counters, _) = walk.count(&[sample.clone(), sample]);

        let step = |source, target, next_source| {
            (Step { source, target, next_source, is_impossible: false, parts: StepParts::Both }, 2)
        };
        let mut expected = [
            step(mix_2, walk.start("stir"), None),
            step(Address::EXTERNAL, returned_to, Some(mix_2)),
            step(mix_1, Address::EXTERNAL, Some(Address::EXTERNAL)),
        ];
        expected.sort_by_key(|(step, _)| step.target);
        assert_eq!(counters.steps, expected);
        assert_eq!(counters.range_tally(), RangeTally { counted: 2, outside: 2, ..RangeTally::default() });
        assert!(counters.contexts.is_none());
    }

    #[test]
    fn a_later_recording_leaves_the_contexts_of_an_earlier_one_with_their_steps() {
        let walk = Fixture::lines();
        let whole = walk.second_call_of_stir();
        let newest_only = TestSample { branches: whole.branches[..1].to_vec(), ..whole.clone() };
        let (counters, _) = walk.count_recordings(&[&[newest_only], &[whole]]);

        // Each step has one context here, so its count there is its whole count.
        let mut in_contexts = vec![0; counters.steps.len()];
        for (in_context, count) in counters.contexts.unwrap().steps {
            in_contexts[in_context.step as usize] += count;
        }
        for ((step, count), in_contexts) in counters.steps.into_iter().zip(in_contexts) {
            let expected = if step.next_source.is_none() { 2 } else { 1 };
            assert_eq!([count, in_contexts], [expected; 2]);
        }
    }
}
