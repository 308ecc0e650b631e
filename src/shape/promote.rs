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

use std::slice::from_ref;

use profgen_profile::{Attributes, FunctionProfile, Location};
use rayon::prelude::*;

use super::additions::{Addition, Profiles};
use crate::base::parallel::{drop_later, grouped};
use crate::base::{HashMap, Name, prefetch};
use crate::profile_tools::{ContextNode, ContextTree, NodeId, sibling_key};

/// This many contexts are moved while another thread adds up the profiles of those before.
const BATCH: usize = if cfg!(debug_assertions) { 2 } else { 256 };

#[derive(Clone, Copy, PartialEq, Eq)]
enum Decision {
    Undecided,
    Inlined,
    /// The profile was added to another.
    Merged,
}

/// What has become of a profile.
#[derive(Clone, Copy)]
struct Fate {
    /// The node that holds it now.
    node: NodeId,
    decision: Decision,
}

/// Each function's profiles, breadth first in the original tree.
pub(super) type ByFunction = HashMap<Name, Vec<NodeId>>;

pub(super) fn by_function(tree: &ContextTree, breadth_first: &[NodeId]) -> ByFunction {
    let with_profiles = breadth_first.par_iter().filter(|&&node| tree[node].profile.is_some());
    let groups = grouped(with_profiles.map(|&node| (&tree[node].name, node)));
    groups.into_iter().map(|(name, nodes)| (name.clone(), nodes)).collect()
}

/// Profiles are held apart from the nodes, since they keep their identity and their turn when they move. Each is known
/// by the node that it started in, so those of a subtree lie together.
pub(super) struct PromotionTree {
    places: Places,
    profiles: Profiles,
    by_function: ByFunction,
}

/// Which profile is where. Moving them needs none of their counts.
struct Places {
    tree: ContextTree,
    /// For each node, that of the profile which started in it.
    fates: Vec<Fate>,
    /// For each node, the origin of the profile that it holds now.
    held: Vec<Option<NodeId>>,
    /// The additions that the moves so far call for.
    additions: Vec<Addition>,
}

impl PromotionTree {
    pub fn new(mut tree: ContextTree, by_function: ByFunction) -> Self {
        let take = |(node, context): (NodeId, &mut ContextNode)| {
            let held = context.profile.is_some().then_some(node);
            (context.profile.take(), (Fate { node, decision: Decision::Undecided }, held))
        };
        let (profiles, (fates, held)) = tree.nodes_mut().map(take).unzip();
        Self { places: Places { tree, fates, held, additions: Vec::new() }, profiles: Profiles(profiles), by_function }
    }

    pub fn tree(&self) -> &ContextTree {
        &self.places.tree
    }

    pub fn profile(&self, node: NodeId) -> Option<&FunctionProfile> {
        self.profiles.get(self.places.held[node.index()]?)
    }

    pub fn mark_inlined(&mut self, node: NodeId) {
        if let Some(origin) = self.places.held[node.index()]
            && let Some(profile) = &mut self.profiles.0[origin.index()]
        {
            self.places.fates[origin.index()].decision = Decision::Inlined;
            profile.attributes.insert(Attributes::SHOULD_INLINE);
        }
    }

    /// Promotes the function's undecided contexts, and returns its base context.
    pub fn promote_undecided(&mut self, function: &Name, keeps_recursive_counts: bool) -> Option<NodeId> {
        let Self { places, profiles, by_function } = self;
        let origins = by_function.remove(function).unwrap_or_default();
        for batch in origins.chunks(BATCH) {
            let additions = std::mem::take(&mut places.additions);
            let mut promote = || places.promote_all(batch, function, keeps_recursive_counts);
            if additions.is_empty() {
                promote();
            } else {
                rayon::join(promote, || profiles.add_all(&additions));
            }
        }
        profiles.add_all(&std::mem::take(&mut places.additions));
        places.tree[NodeId::ROOT].children.get(&sibling_key(Location::default(), function)).copied()
    }

    /// The tree with the base profiles and the inlined ones.
    pub fn finish(self) -> ContextTree {
        let Self { places: Places { mut tree, fates, held, .. }, profiles: Profiles(mut profiles), .. } = self;
        for node in tree.breadth_first() {
            let Some(origin) = held[node.index()] else { continue };
            if tree[node].parent == NodeId::ROOT || fates[origin.index()].decision == Decision::Inlined {
                tree[node].profile = profiles[origin.index()].take();
            }
        }
        drop_later(profiles);
        tree
    }
}

impl Places {
    /// Promotes the nodes that hold the undecided ones among some profiles of `function`.
    fn promote_all(&mut self, origins: &[NodeId], function: &Name, keeps_recursive_counts: bool) {
        for (turn, origin) in origins.iter().enumerate() {
            self.fetch_ahead(&origins[turn..]);
            let Fate { node, decision: Decision::Undecided } = self.fates[origin.index()] else { continue };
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
    }

    /// A function's contexts lie all over the tree. Each stage here follows the pointers that the one before fetched.
    fn fetch_ahead(&self, origins: &[NodeId]) {
        let undecided = |turns_ahead: usize| {
            let Fate { node, decision } = self.fates[origins.get(turns_ahead)?.index()];
            (decision == Decision::Undecided).then_some(node)
        };
        if let Some(origin) = origins.get(16) {
            prefetch(&self.fates, origin.index());
        }
        if let Some(node) = undecided(10) {
            prefetch(from_ref(&self.tree[node].children), 0);
            prefetch(from_ref(&self.tree[node].parent), 0);
            prefetch(&self.held, node.index());
        }
        if let Some(node) = undecided(6) {
            self.tree[node].children.prefetch();
            prefetch(from_ref(&self.tree[self.tree[node].parent].children), 0);
        }
        if let Some(node) = undecided(3) {
            self.tree[self.tree[node].parent].children.prefetch();
            for child in self.tree.children(node).take(4) {
                prefetch(from_ref(&self.tree[child].parent), 0);
                prefetch(&self.held, child.index());
            }
        }
    }

    /// Moves `source`, with all that is beneath it, under `new_parent`, and adds it to what is there.
    ///
    /// llvm-profgen leaves the source in place meanwhile. In a context that repeats itself the destination can then lie
    /// within the source, and what is added there is lost with it.
    fn overlay(&mut self, source: NodeId, new_parent: NodeId) {
        let nodes_before = self.tree.node_count();
        let destination = self.tree.child_like(new_parent, source);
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
        let mut next = self.tree[source].children.iter().next();
        while let Some((&key, &child)) = next {
            self.overlay(child, destination);
            next = self.tree[source].children.first_above(&key);
        }
        self.tree[source].children = Default::default();
    }

    fn move_profile(&mut self, source: NodeId, destination: NodeId) {
        let Some(moved) = self.held[source.index()] else { return };
        let fate = &mut self.fates[moved.index()];
        match self.held[destination.index()] {
            None => {
                self.held[destination.index()] = Some(moved);
                fate.node = destination;
            }
            Some(kept) if kept == moved => {}
            Some(kept) => {
                self.additions.push(Addition { moved, kept });
                if fate.decision != Decision::Inlined {
                    fate.decision = Decision::Merged;
                }
            }
        }
    }
}
