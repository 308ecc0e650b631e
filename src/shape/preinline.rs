//! The pre-inliner decides, with the whole program's profile and real code sizes, which contexts the compiler should
//! inline. The others are merged into their functions' base profiles, which the compiler cannot do across modules.

use std::cmp::Reverse;

use rayon::prelude::*;

use super::call_order::CallGraph;
use super::candidate_heap::CandidateHeap;
use super::promote::Workspace;
use super::{CodeSizes, Thresholds};
use crate::base::Guid;
use crate::base::parallel::sort_by_key;
use crate::profile::{Attributes, ContextTree, NodeId};

/// The signed values wrap into unsigned arithmetic, as in llvm-profgen.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PreinlineOptions {
    /// Repeat the inlining that the binary has, rather than decide.
    pub replay: bool,
    /// The size limits for the hottest calls, in hundreds, and for cold ones.
    pub hot_threshold: i32,
    pub cold_threshold: i32,
    /// The factor on the limit of a call that was inlined in the binary.
    pub previously_inlined_factor: i32,
    /// A caller's budget as a multiple of its size, and the bounds on it.
    pub growth_limit: i32,
    pub min_budget: i32,
    pub max_budget: i32,
    pub sort_cycles: bool,
}

#[derive(Clone, Copy)]
struct Candidate {
    node: NodeId,
    calls: u64,
    size: u32,
    was_inlined: bool,
}

/// Free ones first, then the hotter, then the smaller.
type Rank = (bool, u64, Reverse<u32>, Guid);

/// `nodes` are the tree's, breadth first.
pub(super) fn run(
    tree: ContextTree,
    mut nodes: Vec<NodeId>,
    sizes: Option<&CodeSizes>,
    thresholds: Thresholds,
    options: &PreinlineOptions,
) -> ContextTree {
    let mut inliner = Preinliner { contexts: Workspace::new(tree, &nodes), sizes, thresholds, options };
    let tree = &inliner.contexts.tree;
    let call = |&node: &NodeId| {
        let parent = tree[node].parent;
        let calls = inliner.contexts.profile(parent).map_or(0, |_| inliner.call_count(node));
        (&tree[node].name, (parent != NodeId::ROOT).then(|| (&tree[parent].name, calls)))
    };
    // In this order the nodes are read from memory one after another.
    sort_by_key(&mut nodes, |&node| node);
    let graph = CallGraph::new(&nodes.par_iter().map(call).collect::<Vec<_>>(), thresholds.cold);
    for function in graph.top_down(options.sort_cycles) {
        if let Some(base) = inliner.contexts.gather(&function).filter(|&base| inliner.contexts.profile(base).is_some())
        {
            inliner.inline_into(base);
        }
    }
    inliner.contexts.finish()
}

struct Preinliner<'a> {
    contexts: Workspace,
    sizes: Option<&'a CodeSizes>,
    thresholds: Thresholds,
    options: &'a PreinlineOptions,
}

impl Preinliner<'_> {
    fn inline_into(&mut self, base: NodeId) {
        let (options, mut used) = (self.options, self.size(base));
        let budget = used
            .wrapping_mul(options.growth_limit as u32)
            .min(options.max_budget as u32)
            .max(options.min_budget as u32);
        let mut candidates = CandidateHeap::new();
        self.add_candidates(base, &mut candidates);
        while used < budget
            && let Some(candidate) = candidates.pop()
        {
            if self.accepts(candidate) {
                self.contexts.mark_inlined(candidate.node);
                used = used.wrapping_add(candidate.size);
                self.add_candidates(candidate.node, &mut candidates);
            }
        }
    }

    fn add_candidates(&self, caller: NodeId, candidates: &mut CandidateHeap<Rank, Candidate>) {
        for node in self.contexts.tree.children(caller) {
            let Some(profile) = self.contexts.profile(node) else { continue };
            let (calls, size, was_inlined) =
                (self.call_count(node), self.size(node), profile.attributes.has(Attributes::WAS_INLINED));
            let rank = (size == 0, calls, Reverse(size), self.contexts.tree[node].name.guid());
            candidates.push(rank, Candidate { node, calls, size, was_inlined });
        }
    }

    fn accepts(&self, Candidate { calls, size, was_inlined, .. }: Candidate) -> bool {
        let (options, Thresholds { cold, top, .. }) = (self.options, self.thresholds);
        if options.replay {
            return was_inlined;
        }
        if calls <= cold {
            return size < options.cold_threshold as u32;
        }
        let hotness = if top <= cold { 1.0 } else { ((calls - cold) as f64 / (top - cold) as f64).min(1.0) };
        let limit = (f64::from(options.hot_threshold) * hotness * 100.0 + f64::from(options.cold_threshold) + 1.0)
            as i64 as u32;
        size < if was_inlined { limit.wrapping_mul(options.previously_inlined_factor as u32) } else { limit }
    }

    /// How often a context was entered, by its own profile or by its caller's; 0 if it has no profile.
    fn call_count(&self, node: NodeId) -> u64 {
        let context = &self.contexts.tree[node];
        let seen_by_caller = self
            .contexts
            .profile(context.parent)
            .and_then(|caller| caller.body.get(&context.site)?.targets.get(&context.name));
        self.contexts.profile(node).map_or(0, |profile| profile.entry_count().max(seen_by_caller.copied().unwrap_or(0)))
    }

    fn size(&self, node: NodeId) -> u32 {
        match self.sizes {
            // With an empty table nothing is known to be small enough.
            Some(sizes) => sizes.of_context(&self.contexts.tree, node).unwrap_or(u32::MAX),
            None => self.contexts.profile(node).map_or(0, |profile| profile.body.len() as u32),
        }
    }
}
