//! The tree of contexts while the pre-inliner works on it. A context that is not inlined is *promoted*: it loses its
//! callers, and is laid over its function's base context with all that is beneath it.

use std::ops::Bound;
use std::slice::from_ref;

use rayon::prelude::*;

use crate::base::parallel::{drop_later, grouped};
use crate::base::{HashMap, Name, prefetch};
use crate::profile::{Attributes, ContextTree, FunctionProfile, Location, Node, NodeId, sibling_key};

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Undecided,
    Inlined,
    /// It was added to another profile.
    Merged,
}

struct Tracked {
    profile: Box<FunctionProfile>,
    node: NodeId,
    state: State,
}

/// Profiles are held apart from the nodes, since they keep their identity and their turn when they move. Each is known
/// by the node that it started in, so those of a subtree lie together.
pub(super) struct Workspace {
    pub tree: ContextTree,
    profiles: Vec<Option<Tracked>>,
    /// By node: the profile that it holds now.
    held: Vec<Option<NodeId>>,
    /// Each function's profiles, breadth first in the original tree.
    by_function: HashMap<Name, Vec<NodeId>>,
}

impl Workspace {
    pub fn new(mut tree: ContextTree, breadth_first: &[NodeId]) -> Self {
        let with_profiles = breadth_first.par_iter().filter(|&&node| tree[node].profile.is_some());
        let by_function = grouped(with_profiles.map(|&node| (&tree[node].name, node)));
        let by_function = by_function.into_iter().map(|(name, nodes)| (name.clone(), nodes)).collect();
        let take = |(node, context): (NodeId, &mut Node)| {
            context.profile.take().map(|profile| (Tracked { profile, node, state: State::Undecided }, node)).unzip()
        };
        let (profiles, held) = tree.nodes_mut().map(take).unzip();
        Self { tree, profiles, held, by_function }
    }

    pub fn profile(&self, node: NodeId) -> Option<&FunctionProfile> {
        Some(&self.profiles[self.held[node.index()]?.index()].as_ref()?.profile)
    }

    pub fn mark_inlined(&mut self, node: NodeId) {
        if let Some(tracked) = self.held[node.index()].and_then(|origin| self.profiles[origin.index()].as_mut()) {
            tracked.state = State::Inlined;
            tracked.profile.attributes.insert(Attributes::SHOULD_INLINE);
        }
    }

    /// Promotes the function's undecided contexts, and returns its base context.
    pub fn gather(&mut self, function: &Name) -> Option<NodeId> {
        let origins = self.by_function.remove(function).unwrap_or_default();
        for (turn, origin) in origins.iter().enumerate() {
            self.fetch_ahead(&origins[turn..]);
            let Some(Tracked { node, state: State::Undecided, .. }) = self.profiles[origin.index()] else { continue };
            let (parent, site) = (self.tree[node].parent, self.tree[node].site);
            if parent != NodeId::ROOT {
                self.overlay(node, NodeId::ROOT);
                self.tree[parent].children.remove(&sibling_key(site, function));
            }
        }
        self.tree[NodeId::ROOT].children.get(&sibling_key(Location::default(), function)).copied()
    }

    /// A function's contexts lie all over the tree. Each stage here follows the pointers that the one before fetched.
    fn fetch_ahead(&self, origins: &[NodeId]) {
        let undecided =
            |turn: usize| self.profiles[origins.get(turn)?.index()].as_ref().filter(|it| it.state == State::Undecided);
        if let Some(origin) = origins.get(12) {
            prefetch(&self.profiles, origin.index());
        }
        if let Some(Tracked { profile, node, .. }) = undecided(6) {
            prefetch(from_ref(&**profile), 0);
            prefetch(from_ref(&profile.body), 0);
            prefetch(from_ref(&self.tree[*node]), 0);
            prefetch(&self.held, node.index());
        }
        if let Some(Tracked { profile, node, .. }) = undecided(2) {
            profile.body.prefetch();
            prefetch(from_ref(&self.tree[self.tree[*node].parent]), 0);
        }
    }

    /// The source stays in place meanwhile. In a context that repeats itself the destination can therefore lie within
    /// the source, and what is added there is lost with it. llvm-profgen does that, and its profiles are matched.
    fn overlay(&mut self, source: NodeId, new_parent: NodeId) {
        let (site, name, known) = (self.tree[source].site, self.tree[source].name.clone(), self.tree.capacity());
        let destination = self.tree.child(new_parent, site, &name);
        self.held.resize(self.tree.capacity(), None);
        self.move_profile(source, destination);
        if destination.index() >= known {
            let children = std::mem::take(&mut self.tree[source].children);
            children.values().for_each(|&child| self.tree[child].parent = destination);
            self.tree[destination].children = children;
            return;
        }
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
            self.profiles[moved.index()].iter_mut().for_each(|tracked| tracked.node = destination);
            return;
        };
        if let Ok([Some(moved), Some(kept)]) = self.profiles.get_disjoint_mut([moved.index(), kept.index()]) {
            kept.profile.add(&moved.profile);
            if moved.profile.attributes.has(Attributes::SHOULD_INLINE) {
                kept.profile.attributes.insert(Attributes::SHOULD_INLINE);
            }
            moved.state = if moved.state == State::Inlined { State::Inlined } else { State::Merged };
        }
    }

    /// The tree with the base profiles and the inlined ones.
    pub fn finish(self) -> ContextTree {
        let Self { mut tree, mut profiles, held, .. } = self;
        for node in tree.breadth_first() {
            let is_base = tree[node].parent == NodeId::ROOT;
            let tracked = held[node.index()]
                .and_then(|origin| profiles[origin.index()].take_if(|it| is_base || it.state == State::Inlined));
            tree[node].profile = tracked.map(|it| it.profile);
        }
        drop_later(profiles);
        tree
    }
}
