//! The distribution of a profile's counts, from which compilers and the pre-inliner take "hot" and "cold".
//!
//! Sort the records' counts, say 60, 20, 10, 10, and take them from the top until they hold a given share of the
//! samples. For 60% that takes one count, and the smallest taken is 60. For 70% it takes two, down to 20. For 90% it
//! takes all four, down to 10, because equal counts are taken together.

use std::cmp::Reverse;
use std::slice::from_ref;

use profgen_common::parallel::{drop_later, grouped, sort_by_key};
use profgen_common::prefetch::prefetch;
use rayon::prelude::*;

use crate::model::{Attributes, FunctionProfile, Name, Profile};

/// The shares of all samples, in millionths, for which a summary gives the smallest count.
const CUTOFFS: [u32; 16] = [
    10_000, 100_000, 200_000, 300_000, 400_000, 500_000, 600_000, 700_000, 800_000, 900_000, 950_000, 990_000, 999_000,
    999_900, 999_990, 999_999,
];

/// The hottest `records` records, each of at least `min_count`, hold `cutoff` millionths of the samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Percentile {
    pub cutoff: u32,
    pub min_count: u64,
    pub records: u64,
}

/// What the binary formats store at their start.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    total: u64,
    max_count: u64,
    max_head: u64,
    records: u64,
    functions: u64,
    pub(crate) percentiles: [Percentile; CUTOFFS.len()],
}

impl Summary {
    /// The largest share that [`Self::min_count`] answers for.
    pub const MAX_CUTOFF: u32 = 999_999;

    /// The usual summary of `profile`, for which the full contexts of each function are added up first.
    pub fn of(profile: &Profile) -> Self {
        if profile.traits.full_context {
            Self::by_function(profile.functions.par_iter().map(|(context, function)| (context.function(), function)))
        } else {
            Self::of_each(profile.functions.values())
        }
    }

    /// Summarizes contexts after adding up those of each function.
    pub fn by_function<'a>(contexts: impl ParallelIterator<Item = (&'a Name, &'a FunctionProfile)>) -> Self {
        Self::of_groups(grouped(contexts).into_par_iter().map(|(_, contexts)| contexts))
    }

    /// Summarizes the sum of each group. This serves `profgen` alone, and is not supported.
    #[doc(hidden)]
    pub fn of_groups<'a>(groups: impl ParallelIterator<Item = Vec<&'a FunctionProfile>>) -> Self {
        let sums: Vec<_> = groups.map(|contexts| add_up(&contexts)).collect();
        let summary = Self::of_each(sums.iter());
        drop_later(sums);
        summary
    }

    /// Summarizes profiles as they are. This serves `profgen` alone, and is not supported.
    #[doc(hidden)]
    pub fn of_each<'a>(functions: impl Iterator<Item = &'a FunctionProfile>) -> Self {
        let functions: Vec<_> = functions.collect();
        let mut counts = functions.par_iter().copied().fold(Vec::new, append_counts).collect::<Vec<_>>().concat();
        let records = counts.len() as u64;
        counts.retain(|&count| count != 0);
        sort_by_key(&mut counts, |&count| Reverse(count));
        let total = counts.iter().copied().fold(0, u64::saturating_add);
        Self {
            total,
            max_count: counts.first().copied().unwrap_or(0),
            max_head: functions.iter().map(|function| function.head).max().unwrap_or(0),
            records,
            functions: functions.len() as u64,
            percentiles: percentiles(&counts, total),
        }
    }

    /// The smallest count among those that make up `cutoff` millionths, rounded up to a stored cutoff.
    pub fn min_count(&self, cutoff: u32) -> u64 {
        let percentile = self.percentiles.iter().find(|percentile| percentile.cutoff >= cutoff);
        percentile.map_or(0, |percentile| percentile.min_count)
    }

    /// The numbers that come before the percentiles, in LLVM's formats and in GCC's.
    pub(crate) fn header(&self) -> [u64; 6] {
        [self.total, self.max_count, self.max_head, self.records, self.functions, self.percentiles.len() as u64]
    }
}

/// A function's contexts lie all over memory, so each is fetched in two stages ahead of its turn.
fn add_up(contexts: &[&FunctionProfile]) -> FunctionProfile {
    let mut sum = FunctionProfile::default();
    for (turn, context) in contexts.iter().enumerate() {
        if let Some(far_ahead) = contexts.get(turn + 8) {
            prefetch(from_ref(&far_ahead.body), 0);
        }
        if let Some(ahead) = contexts.get(turn + 3) {
            ahead.body.prefetch();
        }
        // The targets of calls take most of the time of a whole sum, and a summary does not look at them.
        if context.inlinees.is_empty() && context.checksum == sum.checksum {
            sum.add_head(context.head);
            sum.body.add_each(&context.body, |ours, theirs| ours.add(theirs.count));
        } else {
            sum.add(context);
        }
    }
    sum
}

/// An inlinee that its function's base profile repeats is counted only there.
fn append_counts(mut counts: Vec<u64>, function: &FunctionProfile) -> Vec<u64> {
    counts.extend(function.body.values().map(|record| record.count));
    for inlinee in function.inlinees.values() {
        if !inlinee.attributes.has(Attributes::DUPLICATED) {
            counts = append_counts(counts, inlinee);
        }
    }
    counts
}

fn percentiles(largest_first: &[u64], total: u64) -> [Percentile; CUTOFFS.len()] {
    let mut runs_of_equal_counts = largest_first.chunk_by(|a, b| a == b);
    let mut sum = 0u64;
    let mut reached = Percentile::default();
    CUTOFFS.map(|cutoff| {
        let goal = (u128::from(total) * u128::from(cutoff) / 1_000_000) as u64;
        while sum < goal
            && let Some(run) = runs_of_equal_counts.next()
        {
            sum = sum.saturating_add(run[0].saturating_mul(run.len() as u64));
            reached.min_count = run[0];
            reached.records += run.len() as u64;
        }
        Percentile { cutoff, ..reached }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(text: &str) -> Summary {
        Summary::of(&Profile::decode(text.as_bytes()).unwrap())
    }

    #[test]
    fn the_worked_example() {
        let summary = summary("f:0:7\n 1: 10\n 2: 60\n 3: g:0\n  1: 20\nh:0:2\n 1: 10\n 2: 0\n");
        assert_eq!(summary.header(), [100, 60, 7, 5, 2, 16]);
        for (cutoff, min_count, records) in [(600_000, 60, 1), (700_000, 20, 2), (900_000, 10, 4)] {
            assert!(summary.percentiles.contains(&Percentile { cutoff, min_count, records }), "{cutoff}");
        }
        assert_eq!(summary.min_count(600_001), 20);
    }

    #[test]
    fn the_contexts_of_a_function_count_as_one() {
        assert_eq!(summary("[a:1 @ f]:0:1\n 1: 4\n[b:1 @ f]:0:2\n 1: 5\n").header(), [9, 9, 3, 1, 1, 16]);
    }

    #[test]
    fn a_duplicated_inlinee_counts_once() {
        assert_eq!(summary("f:0:0\n 1: g:0\n  1: 4\n  !Attributes: 4\ng:0:0\n 1: 4\n").total, 4);
    }
}
