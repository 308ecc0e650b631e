//! The tree of contexts while the pre-inliner works on it. A context that is not inlined is *promoted*: it loses its
//! callers, and is laid over its function's base context with all that is beneath it.
//!
//! ```text
//! before                                 after promoting the contexts of f
//! a:1 @ f          3                     f          7
//! a:1 @ f:2 @ g   20                     f:2 @ g   50
//! b:7 @ f          4
//! b:7 @ f:2 @ g   30
//! ```

use std::ops::Bound;
use std::slice::from_ref;

use rayon::prelude::*;

use crate::base::parallel::{drop_later, grouped};
use crate::base::{HashMap, Name, prefetch};
use crate::profile::{Attributes, ContextNode, ContextTree, FunctionProfile, Location, NodeId, sibling_key};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Decision {
    Undecided,
    Inlined,
    /// The profile was added to another.
    Merged,
}

struct TrackedProfile {
    profile: Box<FunctionProfile>,
    /// The node that holds the profile now.
    node: NodeId,
    decision: Decision,
}

/// Profiles are held apart from the nodes, since they keep their identity and their turn when they move. Each is known
/// by the node that it started in, so those of a subtree lie together.
pub(super) struct PromotionTree {
    pub tree: ContextTree,
    /// For each node, the profile that started in it.
    profiles: Vec<Option<TrackedProfile>>,
    /// For each node, the origin of the profile that it holds now.
    held: Vec<Option<NodeId>>,
    /// Each function's profiles, breadth first in the original tree.
    by_function: HashMap<Name, Vec<NodeId>>,
}

impl PromotionTree {
    pub fn new(mut tree: ContextTree, breadth_first: &[NodeId]) -> Self {
        let with_profiles = breadth_first.par_iter().filter(|&&node| tree[node].profile.is_some());
        let by_function = grouped(with_profiles.map(|&node| (&tree[node].name, node)));
        let by_function = by_function.into_iter().map(|(name, nodes)| (name.clone(), nodes)).collect();
        let take = |(node, context): (NodeId, &mut ContextNode)| match context.profile.take() {
            Some(profile) => (Some(TrackedProfile { profile, node, decision: Decision::Undecided }), Some(node)),
            None => (None, None),
        };
        let (profiles, held) = tree.nodes_mut().map(take).unzip();
        Self { tree, profiles, held, by_function }
    }

    pub fn profile(&self, node: NodeId) -> Option<&FunctionProfile> {
        let origin = self.held[node.index()]?;
        Some(&self.profiles[origin.index()].as_ref()?.profile)
    }

    pub fn mark_inlined(&mut self, node: NodeId) {
        if let Some(origin) = self.held[node.index()]
            && let Some(tracked) = &mut self.profiles[origin.index()]
        {
            tracked.decision = Decision::Inlined;
            tracked.profile.attributes.insert(Attributes::SHOULD_INLINE);
        }
    }

    /// Promotes the function's undecided contexts, and returns its base context.
    pub fn promote_undecided(&mut self, function: &Name, keeps_recursive_counts: bool) -> Option<NodeId> {
        let origins = self.by_function.remove(function).unwrap_or_default();
        for (turn, origin) in origins.iter().enumerate() {
            self.fetch_ahead(&origins[turn..]);
            let Some(TrackedProfile { node, decision: Decision::Undecided, .. }) = self.profiles[origin.index()] else {
                continue;
            };
            let ContextNode { parent, site, .. } = self.tree[node];
            if parent == NodeId::ROOT {
                continue;
            }
            let key = sibling_key(site, function);
            if keeps_recursive_counts {
                self.tree[parent].children.remove(&key);
                self.overlay(node, NodeId::ROOT);
            } else {
                self.overlay(node, NodeId::ROOT);
                self.tree[parent].children.remove(&key);
            }
        }
        self.tree[NodeId::ROOT].children.get(&sibling_key(Location::default(), function)).copied()
    }

    /// A function's contexts lie all over the tree. Each stage here follows the pointers that the one before fetched.
    fn fetch_ahead(&self, origins: &[NodeId]) {
        let undecided = |turns_ahead: usize| {
            let tracked = self.profiles[origins.get(turns_ahead)?.index()].as_ref()?;
            (tracked.decision == Decision::Undecided).then_some(tracked)
        };
        if let Some(origin) = origins.get(12) {
            prefetch(&self.profiles, origin.index());
        }
        if let Some(TrackedProfile { profile, node, .. }) = undecided(6) {
            prefetch(from_ref(&**profile), 0);
            prefetch(from_ref(&profile.body), 0);
            prefetch(from_ref(&self.tree[*node]), 0);
            prefetch(&self.held, node.index());
        }
        if let Some(TrackedProfile { profile, node, .. }) = undecided(2) {
            profile.body.prefetch();
            prefetch(from_ref(&self.tree[self.tree[*node].parent]), 0);
        }
    }

    /// Moves `source`, with all that is beneath it, under `new_parent`, and adds it to what is there.
    ///
    /// llvm-profgen leaves the source in place meanwhile. In a context that repeats itself the destination can then lie
    /// within the source, and what is added there is lost with it.
    fn overlay(&mut self, source: NodeId, new_parent: NodeId) {
        let name = self.tree[source].name.clone();
        let nodes_before = self.tree.node_count();
        let destination = self.tree.child(new_parent, self.tree[source].site, &name);
        self.held.resize(self.tree.node_count(), None);
        self.move_profile(source, destination);
        let destination_is_new = destination.index() >= nodes_before;
        if destination_is_new {
            let children = std::mem::take(&mut self.tree[source].children);
            children.values().for_each(|&child| self.tree[child].parent = destination);
            self.tree[destination].children = children;
            return;
        }
        // The source can gain children during this loop, so each is looked up after the one before.
        let mut after = Bound::Unbounded;
        while let Some((&key, &child)) = self.tree[source].children.range((after, Bound::Unbounded)).next() {
            self.overlay(child, destination);
            after = Bound::Excluded(key);
        }
        self.tree[source].children.clear();
    }

    fn move_profile(&mut self, source: NodeId, destination: NodeId) {
        let Some(moved) = self.held[source.index()] else { return };
        let Some(kept) = self.held[destination.index()] else {
            self.held[destination.index()] = Some(moved);
            if let Some(tracked) = &mut self.profiles[moved.index()] {
                tracked.node = destination;
            }
            return;
        };
        if let Ok([Some(moved), Some(kept)]) = self.profiles.get_disjoint_mut([moved.index(), kept.index()]) {
            kept.profile.add(&moved.profile);
            if moved.profile.attributes.has(Attributes::SHOULD_INLINE) {
                kept.profile.attributes.insert(Attributes::SHOULD_INLINE);
            }
            if moved.decision != Decision::Inlined {
                moved.decision = Decision::Merged;
            }
        }
    }

    /// The tree with the base profiles and the inlined ones.
    pub fn finish(self) -> ContextTree {
        let Self { mut tree, mut profiles, held, .. } = self;
        for node in tree.breadth_first() {
            let Some(origin) = held[node.index()] else { continue };
            let is_base = tree[node].parent == NodeId::ROOT;
            let kept = profiles[origin.index()].take_if(|tracked| is_base || tracked.decision == Decision::Inlined);
            tree[node].profile = kept.map(|tracked| tracked.profile);
        }
        drop_later(profiles);
        tree
    }
}
