//! The tree of contexts while the pre-inliner works on it. A context that is not inlined is *promoted*: it loses its
//! callers, and is laid over its function's base context with all that is beneath it.

use std::ops::Bound;

use crate::base::parallel::drop_later;
use crate::base::{HashMap, Name};
use crate::profile::{Attributes, ContextTree, FunctionProfile, Location, NodeId, sibling_key};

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

/// Profiles are held apart from the nodes, since they keep their identity and their turn when they move.
pub(super) struct Workspace {
    pub tree: ContextTree,
    profiles: Vec<Tracked>,
    /// By node: an index into `profiles`.
    held: Vec<Option<usize>>,
    /// Each function's profiles, breadth first in the original tree.
    by_function: HashMap<Name, Vec<usize>>,
}

impl Workspace {
    pub fn new(mut tree: ContextTree, breadth_first: &[NodeId]) -> Self {
        let (mut profiles, mut held, mut by_function) =
            (Vec::with_capacity(breadth_first.len()), vec![None; tree.capacity()], HashMap::<_, Vec<_>>::default());
        for &node in breadth_first {
            if let Some(profile) = tree[node].profile.take() {
                held[node.index()] = Some(profiles.len());
                by_function.entry(tree[node].name.clone()).or_default().push(profiles.len());
                profiles.push(Tracked { profile, node, state: State::Undecided });
            }
        }
        Self { tree, profiles, held, by_function }
    }

    pub fn profile(&self, node: NodeId) -> Option<&FunctionProfile> {
        self.held[node.index()].map(|index| &*self.profiles[index].profile)
    }

    pub fn mark_inlined(&mut self, node: NodeId) {
        if let Some(tracked) = self.held[node.index()].map(|index| &mut self.profiles[index]) {
            tracked.state = State::Inlined;
            tracked.profile.attributes.insert(Attributes::SHOULD_INLINE);
        }
    }

    /// Promotes the function's undecided contexts, and returns its base context.
    pub fn gather(&mut self, function: &Name) -> Option<NodeId> {
        for index in self.by_function.remove(function).unwrap_or_default() {
            let Tracked { node, state, .. } = self.profiles[index];
            let (parent, site) = (self.tree[node].parent, self.tree[node].site);
            if state == State::Undecided && parent != NodeId::ROOT {
                self.overlay(node, NodeId::ROOT);
                self.tree[parent].children.remove(&sibling_key(site, function));
            }
        }
        self.tree[NodeId::ROOT].children.get(&sibling_key(Location::default(), function)).copied()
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
            self.profiles[moved].node = destination;
            return;
        };
        if let Ok([moved, kept]) = self.profiles.get_disjoint_mut([moved, kept]) {
            kept.profile.add(&moved.profile);
            if moved.profile.attributes.has(Attributes::SHOULD_INLINE) {
                kept.profile.attributes.insert(Attributes::SHOULD_INLINE);
            }
            moved.state = if moved.state == State::Inlined { State::Inlined } else { State::Merged };
        }
    }

    /// The tree with the base profiles and the inlined ones.
    pub fn finish(self) -> ContextTree {
        let Self { mut tree, profiles, held, .. } = self;
        let mut profiles: Vec<_> = profiles.into_iter().map(Some).collect();
        for node in tree.breadth_first() {
            let is_base = tree[node].parent == NodeId::ROOT;
            let tracked = held[node.index()]
                .and_then(|index| profiles[index].take_if(|it| is_base || it.state == State::Inlined));
            tree[node].profile = tracked.map(|it| it.profile);
        }
        drop_later(profiles);
        tree
    }
}
