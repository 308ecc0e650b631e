//! Context-sensitive profiles as a tree, in which a context's parent is its caller.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use profgen_profile::{Context, Frame, FunctionProfile, Location, SmallMap};
use rayon::prelude::*;

use crate::base::trie::LastWalk;
use crate::base::{Guid, HashSet, Name};

/// A [`Frame`] that borrows its name, for work on many contexts in parallel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FrameRef<'a> {
    pub location: Location,
    pub name: &'a Name,
}

/// What [`ContextTree::walk`] remembers between calls.
pub(crate) type Walk<'a> = LastWalk<(Location, &'a Name), NodeId>;

/// The default is [`NodeId::ROOT`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeId(u32);

impl NodeId {
    /// The nameless parent of the one-frame contexts, which are called *base* contexts.
    pub const ROOT: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug)]
pub(crate) struct ContextNode {
    pub name: Name,
    /// Where the parent calls this function. It is 0 for a base context.
    pub site: Location,
    pub parent: NodeId,
    pub children: SmallMap<SiblingKey, NodeId>,
    pub profile: Option<Box<FunctionProfile>>,
}

/// Identifies a child, and orders siblings as LLVM does. The order is arbitrary, but it breaks the pre-inliner's ties.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SiblingKey(u64);

impl SiblingKey {
    pub fn new(site: Location, function: Guid) -> Self {
        let site = u64::from(site.discriminator) << 32 | u64::from(site.offset);
        Self(function.0.wrapping_add(site.wrapping_mul(33)))
    }
}

pub(crate) fn sibling_key(site: Location, name: &Name) -> SiblingKey {
    SiblingKey::new(site, name.guid())
}

/// Nodes are never freed: one that is taken from its parent is merely out of reach.
#[derive(Debug)]
pub(crate) struct ContextTree {
    nodes: Vec<ContextNode>,
}

impl Default for ContextTree {
    fn default() -> Self {
        let name = Name::new("");
        let site = Location::default();
        Self {
            nodes: vec![ContextNode { name, site, parent: NodeId::ROOT, children: SmallMap::default(), profile: None }],
        }
    }
}

impl ContextTree {
    /// The sum of all profiles' totals.
    pub fn total_count(&self) -> u64 {
        let totals = self.nodes.par_iter().filter_map(|node| Some(node.profile.as_ref()?.total));
        totals.reduce(|| 0, u64::saturating_add)
    }

    /// The number of ids given out. The root has one, and so do the nodes that are out of reach.
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// The context in which `parent` calls `name` at `site`, created if need be.
    pub fn child(&mut self, parent: NodeId, site: Location, name: &Name) -> NodeId {
        let site = if parent == NodeId::ROOT { Location::default() } else { site };
        let new = NodeId(self.nodes.len() as u32);
        let id = *self[parent].children.entry_or(sibling_key(site, name), || new);
        if id == new {
            self.nodes.push(ContextNode {
                name: name.clone(),
                site,
                parent,
                children: SmallMap::default(),
                profile: None,
            });
        }
        id
    }

    /// The child of `parent` that has the function and the site of `model`, created if need be.
    pub fn child_like(&mut self, parent: NodeId, model: NodeId) -> NodeId {
        let ContextNode { site, ref name, .. } = self[model];
        let site = if parent == NodeId::ROOT { Location::default() } else { site };
        match self[parent].children.get(&sibling_key(site, name)) {
            Some(&child) => child,
            None => self.child(parent, site, &name.clone()),
        }
    }

    /// The node for `frames`, outermost first, created if need be.
    pub fn insert(&mut self, frames: &[Frame]) -> NodeId {
        let mut node = NodeId::ROOT;
        let mut site = Location::default();
        for frame in frames {
            node = self.child(node, site, &frame.name);
            site = frame.location;
        }
        node
    }

    /// Does what [`Self::insert`] does for `function` under `callers`, with `last` to spare most look-ups.
    pub fn walk<'a>(&mut self, last: &mut Walk<'a>, callers: &[FrameRef<'a>], function: &'a Name) -> NodeId {
        let sites = [Location::default()].into_iter().chain(callers.iter().map(|caller| caller.location));
        let names = callers.iter().map(|caller| caller.name).chain([function]);
        last.walk(NodeId::ROOT, sites.zip(names), |parent, (site, name)| self.child(parent, site, name))
    }

    /// The node's profile, created if need be.
    pub fn profile_mut(&mut self, node: NodeId) -> &mut FunctionProfile {
        self[node].profile.get_or_insert_default()
    }

    /// Takes the callers from every context of these functions, which is added to the base one with all beneath it.
    pub fn promote_all(&mut self, functions: &HashSet<Name>) {
        for node in self.children_first() {
            let ContextNode { parent, site, ref name, .. } = self[node];
            if parent == NodeId::ROOT || !functions.contains(name) {
                continue;
            }
            let key = sibling_key(site, name);
            self[parent].children.remove(&key);
            let mut pending = vec![(node, NodeId::ROOT)];
            while let Some((moved, new_parent)) = pending.pop() {
                let kept = self.child_like(new_parent, moved);
                if let Some(profile) = self[moved].profile.take() {
                    match &mut self[kept].profile {
                        Some(ours) => ours.add(&profile),
                        absent => *absent = Some(profile),
                    }
                }
                pending.extend(self.children(moved).map(|child| (child, kept)));
            }
        }
    }

    /// Drops the profiles of a node that has been taken from its parent, and of all beneath it.
    pub fn clear_beneath(&mut self, node: NodeId) {
        let mut pending = vec![node];
        while let Some(node) = pending.pop() {
            self[node].profile = None;
            pending.extend(self.children(node));
        }
    }

    pub fn children(&self, node: NodeId) -> impl DoubleEndedIterator<Item = NodeId> {
        self[node].children.values().copied()
    }

    /// Every id, those that are out of reach included.
    pub fn ids(&self) -> impl IndexedParallelIterator<Item = NodeId> + use<> {
        (0..self.nodes.len() as u32).into_par_iter().map(NodeId)
    }

    /// Every node in the order of the ids, those that are out of reach included.
    pub fn nodes_mut(&mut self) -> impl IndexedParallelIterator<Item = (NodeId, &mut ContextNode)> {
        self.nodes.par_iter_mut().enumerate().map(|(index, node)| (NodeId(index as u32), node))
    }

    /// Every node but the root, level by level, in sibling order.
    pub fn breadth_first(&self) -> Vec<NodeId> {
        let mut order = Vec::new();
        let mut level: Vec<_> = self.children(NodeId::ROOT).collect();
        while !level.is_empty() {
            order.extend_from_slice(&level);
            level = level.into_par_iter().with_min_len(1000).flat_map_iter(|node| self.children(node)).collect();
        }
        order
    }

    /// Every node but the root, each after its children, in sibling order.
    pub fn children_first(&self) -> Vec<NodeId> {
        let mut order = Vec::new();
        let mut pending: Vec<_> = self.children(NodeId::ROOT).collect();
        while let Some(node) = pending.pop() {
            order.push(node);
            pending.extend(self.children(node));
        }
        order.reverse();
        order
    }

    /// The node's innermost `depth` frames.
    pub fn context(&self, node: NodeId, depth: usize) -> Context {
        let mut callers = Vec::new();
        let mut callee = &self[node];
        while callee.parent != NodeId::ROOT && callers.len() + 1 < depth {
            callers.push(Frame { name: self[callee.parent].name.clone(), location: callee.site });
            callee = &self[callee.parent];
        }
        callers.reverse();
        Context::new(callers, self[node].name.clone())
    }

    /// Makes room for this many more nodes.
    pub fn reserve(&mut self, nodes: usize) {
        self.nodes.reserve_exact(nodes);
    }

    /// Moves all of `other`, which has no profiles, into this tree. Its nodes get the next ids, in their order. For a
    /// context that both trees have, `on_twins` is given our node and then the other's, which ends up out of reach.
    /// Returns the node of each context by its old index.
    pub fn absorb(&mut self, other: Self, mut on_twins: impl FnMut(NodeId, NodeId)) -> Vec<NodeId> {
        let first = self.nodes.len() as u32;
        let mut new_ids: Vec<_> = (first..first + other.nodes.len() as u32).map(NodeId).collect();
        self.nodes.extend(other.nodes.into_iter().map(|mut node| {
            node.parent.0 += first;
            node.children.values_mut().for_each(|child| child.0 += first);
            node
        }));
        // Only the contexts that both trees have are visited. The others move with all that is beneath them.
        let mut twins = vec![(NodeId::ROOT, NodeId(first))];
        while let Some((kept, twin)) = twins.pop() {
            new_ids[(twin.0 - first) as usize] = kept;
            on_twins(kept, twin);
            for (&key, &their_child) in std::mem::take(&mut self[twin].children).iter() {
                let our_child = *self[kept].children.entry_or(key, || their_child);
                if our_child == their_child {
                    self[their_child].parent = kept;
                } else {
                    twins.push((our_child, their_child));
                }
            }
        }
        new_ids
    }

    pub fn from_contexts(functions: BTreeMap<Context, FunctionProfile>) -> Self {
        let mut tree = Self::default();
        for (context, function) in functions {
            let node = tree.insert(context.frames());
            tree[node].profile = Some(Box::new(function));
        }
        tree
    }

    pub fn into_contexts(mut self) -> BTreeMap<Context, FunctionProfile> {
        let mut contexts = Vec::new();
        for node in self.breadth_first() {
            if let Some(profile) = self[node].profile.take() {
                contexts.push((self.context(node, usize::MAX), *profile));
            }
        }
        contexts.into_iter().collect()
    }
}

impl Index<NodeId> for ContextTree {
    type Output = ContextNode;

    fn index(&self, id: NodeId) -> &ContextNode {
        &self.nodes[id.index()]
    }
}

impl IndexMut<NodeId> for ContextTree {
    fn index_mut(&mut self, id: NodeId) -> &mut ContextNode {
        &mut self.nodes[id.index()]
    }
}

#[cfg(test)]
mod tests {
    use profgen_profile::unstable::parse_context;

    use super::*;

    fn insert(tree: &mut ContextTree, context: &str) -> NodeId {
        tree.insert(parse_context(context.as_bytes(), |name| Name::new(name)).unwrap().frames())
    }

    #[test]
    fn absorbing_pairs_shared_contexts_and_moves_the_rest() {
        let mut tree = ContextTree::default();
        let ours = ["a", "a:1 @ b", "c"].map(|context| insert(&mut tree, context));
        let mut other = ContextTree::default();
        let contexts = ["a", "a:1 @ b", "a:2 @ b", "a:2 @ b:3 @ c"];
        let theirs = contexts.map(|context| insert(&mut other, context));

        let mut shared = Vec::new();
        let new_ids = tree.absorb(other, |kept, _| shared.push(kept));
        assert_eq!(shared, [NodeId::ROOT, ours[0], ours[1]]);
        assert_eq!(theirs.map(|node| new_ids[node.index()]), contexts.map(|context| insert(&mut tree, context)));
        assert_eq!(tree.breadth_first().len(), 5);
    }
}
