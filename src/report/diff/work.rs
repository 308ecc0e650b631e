//! Compares the work that two profiles show, whatever was inlined and however long each ran.

use std::cmp::Reverse;

use crate::base::{HashMap, Name, percent};
use crate::report::contexts::{Contexts, FunctionId};

/// A function is listed as absent from this share of the samples or of the calls on, in percent.
const NOTABLE_SHARE: f64 = 0.05;
/// It may be absent by chance unless the other profile should have this many samples or calls of it.
const TELLING_COUNT: f64 = 10.0;

/// A function's line or probe.
type Place<'a> = (&'a Name, u32);

/// How often each line ran: the count of its hottest part, added up over all contexts.
fn counts_by_place<'a>(contexts: &Contexts<'a>) -> HashMap<Place<'a>, f64> {
    let mut counts = HashMap::<Place, f64>::default();
    for (function, profile) in contexts.profiles() {
        let records: Vec<_> = profile.body.iter().collect();
        for line in records.chunk_by(|(one, _), (next, _)| one.offset == next.offset) {
            let hottest = line.iter().map(|(_, record)| record.count).max().unwrap_or(0);
            *counts.entry((contexts[function].name, line[0].0.offset)).or_default() += hottest as f64;
        }
    }
    counts
}

/// The sum, over all lines, of the smaller of their two shares; from 0 to 1.
///
/// A line that one build has no code for is left out, if its function ran there. An optimizer has merged it into
/// another, or it is a call that was inlined.
pub(super) fn similarity(before: &Contexts, after: &Contexts) -> f64 {
    let [before_counts, after_counts] = [before, after].map(counts_by_place);
    let mut pairs: Vec<[f64; 2]> = Vec::new();
    for (place, &count) in &before_counts {
        let other = after_counts.get(place).copied().or((!after.has_run(place.0)).then_some(0.0));
        pairs.extend(other.map(|other| [count, other]));
    }
    let only_after = after_counts.iter().filter(|(place, _)| !before_counts.contains_key(place));
    pairs.extend(only_after.filter(|(place, _)| !before.has_run(place.0)).map(|(_, &count)| [0.0, count]));
    // Floating-point sums depend on their order.
    pairs.sort_by(|one, other| one[0].total_cmp(&other[0]).then(one[1].total_cmp(&other[1])));
    let totals = [0, 1].map(|side| pairs.iter().map(|pair| pair[side]).sum::<f64>().max(1.0));
    pairs.iter().fold(0.0, |sum, pair| sum + (pair[0] / totals[0]).min(pair[1] / totals[1]))
}

/// A function that matters in one profile, and has no samples in the other. The shares are in percent.
pub(super) struct Absent {
    pub name: Name,
    pub display_name: String,
    /// This includes what is nested in it.
    pub share_of_samples: f64,
    pub share_of_calls: f64,
}

/// What `ours` has and `theirs` lacks, the largest share first. The functions at which the two part ways, such as a
/// server's handlers, come before those that only they call. What is only nested in them is not listed.
pub(super) fn absent_from(theirs: &Contexts, ours: &Contexts) -> Vec<Absent> {
    let mut samples = HashMap::<FunctionId, u64>::default();
    let mut is_within_absent = Vec::new();
    for (context, inclusive) in ours.iter().zip(ours.inclusive_samples()) {
        let is_covered = context.parent.is_some_and(|parent| is_within_absent[parent.0]);
        let function = &ours[context.function];
        let is_absent = function.samples != 0 && !theirs.has_run(function.name);
        if is_absent && !is_covered {
            let sum = samples.entry(context.function).or_default();
            *sum = sum.saturating_add(inclusive);
        }
        is_within_absent.push(is_absent || is_covered);
    }
    let all_calls = |contexts: &Contexts| contexts.functions.iter().map(|it| it.entries).fold(0, u64::saturating_add);
    let (our_calls, their_calls) = (all_calls(ours), all_calls(theirs));
    let is_telling = |share: f64, whole: u64| share >= NOTABLE_SHARE && share / 100.0 * whole as f64 >= TELLING_COUNT;
    let absent = |(function, samples): (FunctionId, u64)| Absent {
        name: ours[function].name.clone(),
        display_name: ours[function].display_name.clone(),
        share_of_samples: percent(samples, ours.samples),
        share_of_calls: percent(ours[function].entries, our_calls),
    };
    let mut list: Vec<_> = samples.into_iter().map(absent).collect();
    list.retain(|it| is_telling(it.share_of_samples, theirs.samples) || is_telling(it.share_of_calls, their_calls));
    let mut has_shared_caller = HashMap::<&Name, bool>::default();
    for (caller, profile) in ours.profiles() {
        let is_shared = theirs.has_run(ours[caller].name);
        profile.callees().for_each(|callee| *has_shared_caller.entry(callee).or_default() |= is_shared);
    }
    list.sort_by_key(|it| {
        let is_further_down = has_shared_caller.get(&it.name) == Some(&false);
        (is_further_down, Reverse(it.share_of_samples.max(it.share_of_calls).to_bits()), it.name.clone())
    });
    list
}
