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

use profgen_profile::{Attributes, Location};
use rayon::prelude::*;

use crate::base::{Name, prefetch};
use crate::profile_tools::{Addition, ContextNode, ContextProfiles, ContextTree, NodeId, sibling_key};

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

/// Profiles are held apart from the nodes, since they keep their identity and their turn when they move. Each is known
/// by the node that it started in, so those of a subtree lie together.
pub(super) struct PromotionTree<Profiles> {
    places: Places,
    profiles: Profiles,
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

impl<Profiles: ContextProfiles> PromotionTree<Profiles> {
    pub fn new(tree: ContextTree, profiles: Profiles) -> Self {
        let start = |node| (Fate { node, decision: Decision::Undecided }, profiles.has(node).then_some(node));
        let (fates, held) = tree.ids().map(start).unzip();
        Self { places: Places { tree, fates, held, additions: Vec::new() }, profiles }
    }

    pub fn tree(&self) -> &ContextTree {
        &self.places.tree
    }

    pub fn profiles(&self) -> &Profiles {
        &self.profiles
    }

    /// The origin of the profile that `node` holds now.
    pub fn origin(&self, node: NodeId) -> Option<NodeId> {
        self.places.held[node.index()]
    }

    pub fn mark_inlined(&mut self, node: NodeId) {
        if let Some(origin) = self.origin(node) {
            self.places.fates[origin.index()].decision = Decision::Inlined;
        }
    }

    /// Promotes the undecided ones of a function's profiles, in the order of `origins`, and returns its base context.
    pub fn promote_undecided(
        &mut self,
        function: &Name,
        origins: &[NodeId],
        keeps_recursive_counts: bool,
    ) -> Option<NodeId> {
        let Self { places, profiles } = self;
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
        let Self { places: Places { mut tree, fates, held, .. }, profiles, .. } = self;
        let is_inlined = |origin: NodeId| fates[origin.index()].decision == Decision::Inlined;
        let holders = tree.breadth_first().into_iter().filter_map(|node| Some((node, held[node.index()]?)));
        let (nodes, origins): (Vec<_>, Vec<_>) =
            holders.filter(|&(node, origin)| tree[node].parent == NodeId::ROOT || is_inlined(origin)).unzip();
        for ((node, &origin), mut profile) in nodes.into_iter().zip(&origins).zip(profiles.into_profiles(&origins)) {
            if is_inlined(origin) {
                profile.attributes.insert(Attributes::SHOULD_INLINE);
            }
            tree[node].profile = Some(profile);
        }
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
