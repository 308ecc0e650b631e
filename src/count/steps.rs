//! All threads' and all inputs' steps for one binary, and the counters that follow from them.

use rayon::prelude::*;

use super::step::Effect;
use super::sums::{Ends, Sums};
use super::tally::Counts;
use super::unwind::{Caller, StackStatistics};
use super::{AddressRange, Block, ContextLimits, Counters, Edge, RangeAccount, Tally};
use super::{line_contexts, probe_contexts, range_warnings, timer};
use crate::base::parallel::add_up;
use crate::base::trie::{PathId, Trie};
use crate::base::{Diagnostics, Error, Result};
use crate::binary::{Binary, Code, CodeOffset, InlineStacks};

#[derive(Default)]
pub(crate) struct Steps {
    paths: Trie<Caller>,
    parts: Parts,
    /// Sorted, with each address once.
    addresses: Vec<(CodeOffset, u64)>,
    statistics: StackStatistics,
    has_flat_samples: bool,
}

/// Steps, split into their ranges and their branches.
#[derive(Default)]
struct Parts {
    ranges: Sums,
    branches: Sums,
    /// The code between two branches, without callers, whether or not it counts as a range.
    runs: Sums,
    /// All branches of the samples, whether or not they count.
    branches_taken: u64,
}

impl Parts {
    /// `new_ids` are for the paths of `counts`, by index.
    fn of(counts: &mut Counts, new_ids: &[PathId]) -> Self {
        let (mut ranges, mut branches) = (Vec::with_capacity(counts.distinct()), Vec::with_capacity(counts.distinct()));
        counts.drain_contexts(|(step, effect), [at_branch, during_run], count| {
            if step.target.is_external() {
                return;
            }
            if step.run_end != CodeOffset::NONE && effect != Effect::Impossible {
                ranges
                    .push((Ends { callers: new_ids[during_run.index()], from: step.target, to: step.run_end }, count));
            }
            let callers = if step.source.is_external() { PathId::EMPTY } else { new_ids[at_branch.index()] };
            branches.push((Ends { callers, from: step.source, to: step.target }, count));
        });
        let (mut runs, mut branches_taken) = (Vec::new(), 0u64);
        for ((step, _), count) in std::mem::take(&mut counts.steps).counts() {
            let run = Ends { callers: PathId::EMPTY, from: step.target, to: step.run_end };
            runs.extend((step.run_end != CodeOffset::NONE).then_some((run, count)));
            branches_taken = branches_taken.saturating_add(count);
        }
        let [ranges, branches, runs] = map_each([ranges, branches, runs], Sums::new);
        Self { ranges, branches, runs, branches_taken }
    }

    fn plus(self, other: Self) -> Self {
        let pairs = [(self.ranges, other.ranges), (self.branches, other.branches), (self.runs, other.runs)];
        let [ranges, branches, runs] = map_each(pairs, |(ours, theirs)| ours.plus(theirs));
        Self { ranges, branches, runs, branches_taken: self.branches_taken.saturating_add(other.branches_taken) }
    }
}

/// `map` on three threads.
fn map_each<From: Send, To: Send>([a, b, c]: [From; 3], work: impl Fn(From) -> To + Sync) -> [To; 3] {
    let (a, (b, c)) = rayon::join(|| work(a), || rayon::join(|| work(b), || work(c)));
    [a, b, c]
}

impl Steps {
    pub fn absorb(&mut self, mut tallies: Vec<Tally>) {
        let new_ids: Vec<_> = tallies.iter().map(|tally| self.paths.absorb(&tally.counts.unwinder.paths)).collect();
        let parts = tallies.par_iter_mut().zip(new_ids).map(|(tally, new_ids)| Parts::of(&mut tally.counts, &new_ids));
        self.parts = std::mem::take(&mut self.parts).plus(parts.reduce(Parts::default, Parts::plus));
        for Tally { counts, .. } in tallies {
            self.addresses.extend(counts.addresses);
            self.statistics.add(counts.unwinder.statistics);
            self.has_flat_samples |= counts.has_flat_samples;
        }
        add_up(&mut self.addresses);
    }

    pub fn is_empty(&self) -> bool {
        !self.has_flat_samples && !self.statistics.has_contexts && self.addresses.is_empty()
    }

    /// Makes the counters context-sensitive even if no sample was used.
    pub fn expect_contexts(&mut self) {
        self.statistics.has_contexts |= self.is_empty();
    }

    /// The counters of samples that have an address and nothing else. Each address stands for itself if
    /// `single_instructions`, and otherwise for its basic block.
    pub fn address_counters(self, binary: &Binary, single_instructions: bool) -> Counters {
        if !single_instructions {
            return Counters::Flat(timer::estimate(binary, &self.addresses));
        }
        let range = |offset| binary.image.code.address(offset);
        let ranges =
            self.addresses.iter().map(|&(it, count)| (AddressRange { first: range(it), last: range(it) }, count));
        Counters::Flat(Block { ranges: ranges.collect(), branches: Vec::new() })
    }

    /// Warns of what looks wrong in the samples, and accounts for their ranges.
    pub fn check(&self, binary: &Binary, diagnostics: &mut Diagnostics) -> RangeAccount {
        range_warnings::warn_of_stacks(&self.statistics, &binary.image.code, diagnostics);
        let account = range_warnings::warn_of_runs(self.parts.runs.entries(), binary, diagnostics);
        if self.statistics.has_contexts {
            range_warnings::warn_of_unwinding(&self.statistics, account, self.parts.branches_taken, diagnostics);
        }
        account
    }

    /// Also returns the inline stacks, if it took them to make the contexts.
    pub fn into_counters(
        self,
        binary: &Binary,
        limits: ContextLimits,
        diagnostics: &mut Diagnostics,
    ) -> Result<(Counters, Option<InlineStacks>)> {
        if self.statistics.has_contexts && self.has_flat_samples {
            return Err(Error::new(
                "some samples have call stacks and some have none; convert them apart, or pass --ignore-stack-samples",
            ));
        }
        let mut blocks =
            diagnostics.phase("merge counts", |_| blocks_by_path(self.parts, &self.paths, &binary.image.code));
        if !self.statistics.has_contexts {
            return Ok((Counters::Flat(blocks.pop().unwrap_or_default().1), None));
        }
        if binary.image.has_probes() {
            let counters = diagnostics
                .phase("build contexts", |_| probe_contexts::build(&self.paths, blocks, &binary.image.code, limits));
            return Ok((counters, None));
        }
        let stacks = diagnostics.phase("symbolize", |_| line_contexts::symbolize(binary, &self.paths, &blocks))?;
        let counters = diagnostics
            .phase("build contexts", |it| line_contexts::build(&self.paths, &blocks, binary, &stacks, limits, it));
        Ok((counters, Some(stacks)))
    }
}

fn blocks_by_path(Parts { ranges, branches, .. }: Parts, paths: &Trie<Caller>, code: &Code) -> Vec<(PathId, Block)> {
    let block = |path: PathId| {
        let range = |(it, count): &(Ends, u64)| {
            (AddressRange { first: code.address(it.from), last: code.address(it.to) }, *count)
        };
        let edge =
            |(it, count): &(Ends, u64)| (Edge { source: code.address(it.from), target: code.address(it.to) }, *count);
        let (ranges, branches) = (ranges.under(path), branches.under(path));
        (path, Block { ranges: ranges.iter().map(range).collect(), branches: branches.iter().map(edge).collect() })
    };
    paths.ids().map(block).filter(|(_, block)| !block.is_empty()).collect()
}
