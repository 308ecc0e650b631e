//! The distribution of a profile's counts, from which compilers and the pre-inliner take "hot" and "cold".

use std::cmp::Reverse;
use std::slice::from_ref;

use rayon::prelude::*;

use super::{Attributes, FunctionProfile, Profile};
use crate::base::parallel::{drop_later, grouped, sort_by_key};
use crate::base::{Name, prefetch};

/// The shares of all samples, in millionths, for which a summary gives the smallest count.
const CUTOFFS: [u32; 16] = [
    10_000, 100_000, 200_000, 300_000, 400_000, 500_000, 600_000, 700_000, 800_000, 900_000, 950_000, 990_000, 999_000,
    999_900, 999_990, 999_999,
];

/// The hottest `counts` records, each at least `min_count`, hold `cutoff` millionths of the samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Percentile {
    pub cutoff: u32,
    pub min_count: u64,
    pub counts: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Summary {
    pub total: u64,
    pub max_count: u64,
    pub max_head: u64,
    pub counts: u64,
    pub functions: u64,
    pub percentiles: [Percentile; 16],
}

impl Summary {
    pub const MAX_CUTOFF: u32 = 999_999;

    /// The summary that a file stores for `profile`.
    pub fn of(profile: &Profile, per_context: bool) -> Self {
        if profile.traits.full_context && !per_context {
            Self::by_function(profile.functions.par_iter().map(|(context, function)| (context.function(), function)))
        } else {
            Self::of_each(profile.functions.values())
        }
    }

    /// Summarizes contexts after adding up those of each function.
    pub fn by_function<'a>(contexts: impl ParallelIterator<Item = (&'a Name, &'a FunctionProfile)>) -> Self {
        let sum = |group: Vec<&FunctionProfile>| {
            let mut sum = FunctionProfile::default();
            for (turn, function) in group.iter().enumerate() {
                group.get(turn + 8).into_iter().for_each(|it| prefetch(from_ref(&it.body), 0));
                group.get(turn + 3).into_iter().for_each(|it| it.body.prefetch());
                sum.add(function);
            }
            sum
        };
        let sums: Vec<_> = grouped(contexts).into_par_iter().map(|(_, group)| sum(group)).collect();
        let summary = Self::of_each(sums.iter());
        drop_later(sums);
        summary
    }

    pub fn of_each<'a>(functions: impl Iterator<Item = &'a FunctionProfile>) -> Self {
        let functions: Vec<_> = functions.collect();
        let max_head = functions.iter().map(|function| function.head).max().unwrap_or(0);
        let mut summary = Self { functions: functions.len() as u64, max_head, ..Self::default() };
        let mut counts = functions.into_par_iter().fold(Vec::new, with_counts).collect::<Vec<_>>().concat();
        summary.counts = counts.len() as u64;
        counts.retain(|&count| count != 0);
        sort_by_key(&mut counts, |&count| Reverse(count));
        summary.total = counts.iter().fold(0, |sum, &count| sum.wrapping_add(count));
        summary.max_count = counts.first().copied().unwrap_or(0);

        let mut runs = counts.chunk_by(|a, b| a == b);
        let (mut sum, mut reached) = (0u64, Percentile::default());
        summary.percentiles = CUTOFFS.map(|cutoff| {
            let goal = (u128::from(summary.total) * u128::from(cutoff) / 1_000_000) as u64;
            while sum < goal
                && let Some(run) = runs.next()
            {
                sum = sum.wrapping_add(run[0].wrapping_mul(run.len() as u64));
                reached.min_count = run[0];
                reached.counts += run.len() as u64;
            }
            Percentile { cutoff, ..reached }
        });
        summary
    }

    /// The smallest count among those that make up `cutoff` millionths, rounded up to a stored cutoff.
    pub fn min_count(&self, cutoff: u32) -> u64 {
        self.percentiles.iter().find(|it| it.cutoff >= cutoff).map_or(0, |it| it.min_count)
    }
}

fn with_counts(mut counts: Vec<u64>, function: &FunctionProfile) -> Vec<u64> {
    counts.extend(function.body.values().map(|record| record.count));
    function
        .inlinees
        .values()
        .filter(|inlinee| !inlinee.attributes.has(Attributes::DUPLICATED))
        .fold(counts, with_counts)
}
