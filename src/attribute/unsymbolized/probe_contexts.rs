//! Calling contexts for a binary with probes: lists of call addresses.

use rayon::prelude::*;

use super::split::calls_of;
use crate::attribute::compress::ContextLimits;
use crate::attribute::ranges::{RangesAndBranches, join_equal_contexts};
use crate::base::Address;
use crate::base::trie::PathId;
use crate::count::CallPaths;

pub(super) fn build(
    paths: &CallPaths,
    by_path: Vec<(PathId, RangesAndBranches)>,
    limits: ContextLimits,
) -> Vec<(Vec<Address>, RangesAndBranches)> {
    let limits = ContextLimits { depth: limits.depth.min(limits.call_depth), ..limits };
    let contexts = by_path.into_par_iter().map(|(path, counts)| {
        let mut calls = calls_of(paths, path);
        limits.shorten(&mut calls);
        calls.shrink_to_fit();
        (calls, counts)
    });
    let mut contexts = contexts.collect();
    join_equal_contexts(&mut contexts);
    contexts
}
