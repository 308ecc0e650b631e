//! Drops cold contexts, or merges them into shorter ones.

use std::collections::BTreeMap;

use profgen_profile::{Context, FunctionProfile};

use super::options::ShapeOptions;
use crate::profile_tools::{ContextTree, NodeId};

/// Here every profile whose total is below `hot` counts as cold. Returns the sum of the totals that were dropped.
pub(super) fn trim_and_merge(tree: &mut ContextTree, hot: u64, options: &ShapeOptions) -> u64 {
    if !options.trim_cold && options.merge_cold_to_depth.is_none() {
        return 0;
    }
    // The contexts that the pre-inliner left are its decisions, which trimming must not undo.
    let only_bases = options.preinline.is_some() && options.merge_cold_to_depth.is_none();
    let mut merged = BTreeMap::<Context, FunctionProfile>::new();
    let mut dropped = 0u64;
    for node in tree.breadth_first() {
        let may_go = !only_bases || tree[node].parent == NodeId::ROOT;
        let Some(cold) = tree[node].profile.take_if(|profile| may_go && profile.total < hot) else { continue };
        match options.merge_cold_to_depth {
            Some(depth) => merged.entry(tree.context(node, depth)).or_default().add(&cold),
            None => dropped = dropped.saturating_add(cold.total),
        }
    }
    for (context, sum) in merged {
        let node = tree.insert(context.frames());
        let is_still_cold = sum.total < hot && tree[node].profile.is_none();
        if options.trim_cold && is_still_cold {
            dropped = dropped.saturating_add(sum.total);
        } else {
            tree.profile_mut(node).add(&sum);
        }
    }
    dropped
}
