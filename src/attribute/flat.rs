//! What flat profiles by lines and by probes share. A flat profile has one entry for each function that has code of its
//! own, and nests the functions that were inlined into it.

use std::collections::BTreeMap;

use profgen_profile::{Context, FunctionProfile};
use rayon::prelude::*;

use super::AttributeOptions;
use super::ranges::{Coverage, RangesAndBranches};
use super::records::{raise_lines_to_their_calls, update_total};
use crate::base::parallel::map_largest_first;
use crate::base::{HashMap, Name};
use crate::binary::Binary;
use crate::profile_tools::FrameRef;

/// In a function that ran, code without samples is covered with zero. That tells the compiler that it is cold.
pub(super) fn filled_coverage(binary: &Binary, counts: &RangesAndBranches, options: AttributeOptions) -> Coverage {
    let filled = if options.fill_all_functions {
        binary.functions.ids().collect()
    } else {
        binary.functions.containing(counts.ranges.par_iter().map(|(range, _)| range.first))
    };
    counts.coverage(binary.functions.ranges_of(&filled))
}

/// Groups the credits by the top-level function that they go to, and builds those functions in parallel.
pub(super) fn build_functions<'a, Credit: Send>(
    credits: impl Iterator<Item = (&'a Name, Credit)>,
    add: impl Fn(&mut FunctionProfile, Credit) + Sync,
) -> Vec<(Name, FunctionProfile)> {
    let mut by_function = HashMap::<&Name, Vec<Credit>>::default();
    for (name, credit) in credits {
        by_function.entry(name).or_default().push(credit);
    }
    let build = |(name, credits): (&Name, Vec<Credit>)| {
        let mut function = FunctionProfile::default();
        for credit in credits {
            add(&mut function, credit);
        }
        (name.clone(), function)
    };
    map_largest_first(by_function.into_iter().collect(), usize::MAX, |(_, credits)| credits.len(), build)
}

/// Follows `frames`, of which the first is `top_level`'s, to the profile of the last. It calls `visit` with each
/// frame's index and profile on the way.
pub(super) fn descend<'p>(
    top_level: &'p mut FunctionProfile,
    frames: &[FrameRef],
    mut visit: impl FnMut(usize, &mut FunctionProfile),
) -> &'p mut FunctionProfile {
    let mut profile = top_level;
    visit(0, profile);
    for depth in 1..frames.len() {
        profile = profile.inlinee(frames[depth - 1].location, frames[depth].name);
        visit(depth, profile);
    }
    profile
}

pub(super) fn finish(
    mut functions: Vec<(Name, FunctionProfile)>,
    options: AttributeOptions,
) -> BTreeMap<Context, FunctionProfile> {
    functions.par_iter_mut().for_each(|(_, function)| {
        if options.raise_inlined_lines {
            function.for_each_mut(&mut raise_lines_to_their_calls);
        } else {
            raise_lines_to_their_calls(function);
        }
        if options.update_totals {
            update_total(function);
        }
    });
    functions.into_iter().map(|(name, function)| (Context::base(name), function)).collect()
}
