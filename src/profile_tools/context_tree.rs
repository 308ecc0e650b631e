//! Context-sensitive profiles as a tree, in which a context's parent is its caller.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use profgen_profile::{Context, Frame, FunctionProfile, Location, SmallMap};
use rayon::prelude::*;

use crate::base::trie::LastWalk;
use crate::base::{HashSet, Name};

/// A [`Frame`] that borrows its name, for work on many contexts in parallel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FrameRef<'a> {
    pub location: Location,
    pub name: &'a Name,
}

/// What [`ContextTree::walk`] remembers between calls.
pub(crate) type Walk<'a> = LastWalk<(Location, &'a Name), NodeId>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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

pub(crate) fn sibling_key(site: Location, name: &Name) -> SiblingKey {
    let site = u64::from(site.discriminator) << 32 | u64::from(site.offset);
    SiblingKey(name.guid().0.wrapping_add(site.wrapping_mul(33)))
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

    /// Moves all of `other` into this tree, with `combine` for the contexts that have a profile in both.
    /// Returns the new ids by old index.
    pub fn absorb(&mut self, other: Self, combine: impl Fn(&mut FunctionProfile, &FunctionProfile)) -> Vec<NodeId> {
        let first = self.nodes.len() as u32;
        let mut new_ids: Vec<_> = (first..first + other.nodes.len() as u32).map(NodeId).collect();
        new_ids[0] = NodeId::ROOT;
        if other.nodes.len() == 1 {
            return new_ids;
        }
        self.nodes.par_extend(other.nodes.into_par_iter().with_min_len(1000).map(|mut node| {
            node.parent.0 += first;
            node.children.values_mut().for_each(|child| child.0 += first);
            node
        }));
        // Only the contexts that both trees have are visited. The others move with all that is beneath them.
        let mut twins = vec![(NodeId::ROOT, NodeId(first))];
        while let Some((kept, twin)) = twins.pop() {
            new_ids[(twin.0 - first) as usize] = kept;
            if let Some(theirs) = self[twin].profile.take() {
                match &mut self[kept].profile {
                    Some(ours) => combine(ours, &theirs),
                    absent => *absent = Some(theirs),
                }
            }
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
    use profgen_profile::Profile;

    use super::*;

    fn contexts(text: &str) -> BTreeMap<Context, FunctionProfile> {
        Profile::decode(text.as_bytes()).unwrap().functions
    }

    #[test]
    fn absorbing_combines_shared_contexts_and_moves_the_rest() {
        let mut tree = ContextTree::from_contexts(contexts("[a:1 @ b]:1:0\n[c]:2:0\n"));
        let other = ContextTree::from_contexts(contexts("[a]:10:0\n[a:1 @ b]:20:0\n[a:2 @ b:3 @ c]:30:0\n"));
        tree.absorb(other, FunctionProfile::add);
        assert_eq!(tree.into_contexts(), contexts("[a]:10:0\n[a:1 @ b]:21:0\n[a:2 @ b:3 @ c]:30:0\n[c]:2:0\n"));
    }
}
