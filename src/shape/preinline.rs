//! The pre-inliner decides, with the whole program's profile and real code sizes, which contexts the compiler should
//! inline. The others are merged into their functions' base profiles, which the compiler cannot do across modules.
//!
//! It takes the functions from the top of the call graph down. Say that calls of 5 or fewer are cold:
//!
//! ```text
//! context                  entered
//! main                           1
//! main:1 @ hot                 100
//! main:2 @ rare                  2
//! main:2 @ rare:1 @ hot         40
//!
//! main   inlines `hot`, which is small for its heat, and not `rare`, whose call is cold
//! rare   its context under `main` is promoted to `rare`, and takes `rare:1 @ hot` along; it inlines that
//! hot    has no context left that is undecided
//!
//! result: main, main:1 @ hot, rare, rare:1 @ hot
//! ```

use std::cmp::Reverse;

use profgen_profile::Location;
use rayon::prelude::*;

use super::call_order::CallGraph;
use super::candidate_heap::CandidateHeap;
use super::code_sizes::CodeSizes;
use super::functions::Functions;
use super::options::{PreinlineOptions, Thresholds};
use super::promote::PromotionTree;
use crate::base::Guid;
use crate::profile_tools::{ContextProfiles, ContextTree, NodeId, SiblingKey};

/// A call that could be inlined next.
#[derive(Clone, Copy)]
struct Candidate {
    node: NodeId,
    calls: u64,
    size: u32,
    was_inlined: bool,
}

/// The candidate with the greatest rank is tried first. The fields are compared in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_free: bool,
    calls: u64,
    smallness: Reverse<u32>,
    callee: Guid,
    /// The sites of the calls from the function down to this one, if ties go by them.
    earliness: Reverse<Vec<Location>>,
}

pub(super) fn run(
    contexts: PromotionTree<impl ContextProfiles>,
    functions: Functions,
    sizes: Option<&CodeSizes>,
    thresholds: Thresholds,
    options: &PreinlineOptions,
) -> ContextTree {
    let mut inliner = Preinliner { contexts, sizes, thresholds, options };
    for function in inliner.call_graph(&functions).top_down(options) {
        let name = &functions.names[function];
        let origins = &functions.profiles[function];
        if let Some(base) = inliner.contexts.promote_undecided(name, origins, options.keeps_recursive_counts)
            && inliner.contexts.origin(base).is_some()
        {
            inliner.inline_into(base);
        }
    }
    inliner.contexts.finish()
}

/// A context's call of one of its children.
struct ChildCall {
    key: SiblingKey,
    child: NodeId,
    count: u64,
}

struct Preinliner<'a, Profiles> {
    contexts: PromotionTree<Profiles>,
    sizes: Option<&'a CodeSizes>,
    thresholds: Thresholds,
    options: &'a PreinlineOptions,
}

impl<Profiles: ContextProfiles> Preinliner<'_, Profiles> {
    fn call_graph(&self, functions: &Functions) -> CallGraph {
        let calls_from = |node: NodeId| {
            let caller = functions.of_node[node.index()]?;
            let with_callee =
                move |call: ChildCall| Some(((caller, functions.of_node[call.child.index()]?), call.count));
            Some(self.calls_from(node).into_iter().filter_map(with_callee))
        };
        let calls = self.contexts.tree().ids().filter_map(calls_from).flatten_iter().collect();
        CallGraph::new(functions.names.len(), calls, self.thresholds.cold)
    }

    /// Inlines the best candidates until the function's budget is used. An inlined callee brings its own calls along.
    fn inline_into(&mut self, base: NodeId) {
        let mut size = self.size(base);
        let budget = size
            .wrapping_mul(self.options.growth_limit as u32)
            .min(self.options.max_budget as u32)
            .max(self.options.min_budget as u32);
        let mut candidates = CandidateHeap::new();
        self.add_candidates(base, &mut candidates);
        while size < budget
            && let Some(candidate) = candidates.pop()
        {
            if self.should_inline(candidate) {
                self.contexts.mark_inlined(candidate.node);
                size = size.wrapping_add(candidate.size);
                self.add_candidates(candidate.node, &mut candidates);
            }
        }
    }

    fn add_candidates(&self, caller: NodeId, candidates: &mut CandidateHeap<Rank, Candidate>) {
        for ChildCall { child: node, count: calls, .. } in self.calls_from(caller) {
            let Some(origin) = self.contexts.origin(node) else { continue };
            let size = self.size(node);
            let callee = self.contexts.tree()[node].name.guid();
            candidates.push(
                Rank {
                    is_free: size == 0,
                    calls,
                    smallness: Reverse(size),
                    callee,
                    earliness: Reverse(self.sites_down_to(node)),
                },
                Candidate { node, calls, size, was_inlined: self.contexts.profiles().was_inlined(origin) },
            );
        }
    }

    fn sites_down_to(&self, mut node: NodeId) -> Vec<Location> {
        let tree = self.contexts.tree();
        let mut sites = Vec::new();
        while self.options.ties_by_source_order && tree[node].parent != NodeId::ROOT {
            sites.push(tree[node].site);
            node = tree[node].parent;
        }
        sites.reverse();
        sites
    }

    fn should_inline(&self, candidate: Candidate) -> bool {
        if self.options.replay { candidate.was_inlined } else { candidate.size < self.size_limit(candidate) }
    }

    /// The limit grows in a straight line from the cold count to the hottest.
    fn size_limit(&self, Candidate { calls, was_inlined, .. }: Candidate) -> u32 {
        let Thresholds { cold, hottest, .. } = self.thresholds;
        let PreinlineOptions { hot_threshold, cold_threshold, previously_inlined_factor, .. } = *self.options;
        if calls <= cold {
            return cold_threshold as u32;
        }
        let hotness = if hottest <= cold { 1.0 } else { ((calls - cold) as f64 / (hottest - cold) as f64).min(1.0) };
        let limit = (f64::from(hot_threshold) * hotness * 100.0 + f64::from(cold_threshold) + 1.0) as i64 as u32;
        if was_inlined { limit.wrapping_mul(previously_inlined_factor as u32) } else { limit }
    }

    /// How often each child of `caller` was entered, by its own profile or by the caller's; 0 if either has none.
    fn calls_from(&self, caller: NodeId) -> Vec<ChildCall> {
        let children = self.contexts.tree()[caller].children.iter();
        let mut calls: Vec<_> = children.map(|(&key, &child)| ChildCall { key, child, count: 0 }).collect();
        let Some(origin) = self.contexts.origin(caller).filter(|_| !calls.is_empty()) else { return calls };
        let profiles = self.contexts.profiles();
        profiles.for_each_call(origin, |key, count| {
            if let Ok(index) = calls.binary_search_by_key(&key, |call| call.key) {
                calls[index].count = calls[index].count.saturating_add(count);
            }
        });
        for call in &mut calls {
            call.count = self.contexts.origin(call.child).map_or(0, |own| profiles.entry_count(own).max(call.count));
        }
        calls
    }

    fn size(&self, node: NodeId) -> u32 {
        match self.sizes {
            // With an empty table nothing is known to be small enough.
            Some(sizes) => sizes.of_context(self.contexts.tree(), node).unwrap_or(u32::MAX),
            None => self.contexts.origin(node).map_or(0, |origin| self.contexts.profiles().record_count(origin) as u32),
        }
    }
}
