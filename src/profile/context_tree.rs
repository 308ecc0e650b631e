//! Context-sensitive profiles as a tree, in which a context's parent is its caller.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use rayon::prelude::*;

use super::{Context, Frame, FunctionProfile, Location};
use crate::base::Name;
use crate::base::trie::LastWalk;

/// A [`Frame`] that borrows its name, for work on many contexts in parallel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FrameRef<'a> {
    pub location: Location,
    pub name: &'a Name,
}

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
pub(crate) struct Node {
    pub name: Name,
    /// Where the parent calls it; 0 for a base context.
    pub site: Location,
    pub parent: NodeId,
    pub children: BTreeMap<SiblingKey, NodeId>,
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
    nodes: Vec<Node>,
}

impl Default for ContextTree {
    fn default() -> Self {
        let (name, site) = (Name::new(""), Location::default());
        Self { nodes: vec![Node { name, site, parent: NodeId::ROOT, children: BTreeMap::new(), profile: None }] }
    }
}

impl ContextTree {
    /// The number of ids given out.
    pub fn capacity(&self) -> usize {
        self.nodes.len()
    }

    /// The context in which `parent` calls `name` at `site`, created if need be.
    pub fn child(&mut self, parent: NodeId, site: Location, name: &Name) -> NodeId {
        let site = if parent == NodeId::ROOT { Location::default() } else { site };
        let new = NodeId(self.nodes.len() as u32);
        let id = *self[parent].children.entry(sibling_key(site, name)).or_insert(new);
        if id == new {
            self.nodes.push(Node { name: name.clone(), site, parent, children: BTreeMap::new(), profile: None });
        }
        id
    }

    /// The node for `frames`, outermost first, created if need be.
    pub fn insert(&mut self, frames: &[Frame]) -> NodeId {
        let start = (NodeId::ROOT, Location::default());
        frames.iter().fold(start, |(parent, site), frame| (self.child(parent, site, &frame.name), frame.location)).0
    }

    /// Like [`Self::insert`] for `function` under `callers`, with `last` to spare most look-ups.
    pub fn walk<'a>(&mut self, last: &mut Walk<'a>, callers: &[FrameRef<'a>], function: &'a Name) -> NodeId {
        let sites = [Location::default()].into_iter().chain(callers.iter().map(|caller| caller.location));
        let names = callers.iter().map(|caller| caller.name).chain([function]);
        last.walk(NodeId::ROOT, sites.zip(names), |parent, (site, name)| self.child(parent, site, name))
    }

    /// The node's profile, created if need be.
    pub fn profile_mut(&mut self, node: NodeId) -> &mut FunctionProfile {
        self[node].profile.get_or_insert_default()
    }

    pub fn children(&self, node: NodeId) -> impl DoubleEndedIterator<Item = NodeId> {
        self[node].children.values().copied()
    }

    /// By id, with those that are out of reach.
    pub fn nodes_mut(&mut self) -> impl IndexedParallelIterator<Item = (NodeId, &mut Node)> {
        self.nodes.par_iter_mut().enumerate().map(|(index, node)| (NodeId(index as u32), node))
    }

    /// Every node but the root, level by level, in sibling order.
    pub fn breadth_first(&self) -> Vec<NodeId> {
        let (mut order, mut level): (_, Vec<_>) = (Vec::new(), self.children(NodeId::ROOT).collect());
        while !level.is_empty() {
            order.extend_from_slice(&level);
            level = level.into_par_iter().with_min_len(1000).flat_map_iter(|node| self.children(node)).collect();
        }
        order
    }

    /// Every node but the root, each after its children, in sibling order.
    pub fn children_first(&self) -> Vec<NodeId> {
        let (mut order, mut pending) = (Vec::new(), self.children(NodeId::ROOT).collect::<Vec<_>>());
        while let Some(node) = pending.pop() {
            order.push(node);
            pending.extend(self.children(node));
        }
        order.reverse();
        order
    }

    /// The node's innermost `depth` frames.
    pub fn context(&self, node: NodeId, depth: usize) -> Context {
        let (mut callers, mut callee) = (Vec::new(), &self[node]);
        while callee.parent != NodeId::ROOT && callers.len() + 1 < depth {
            callers.push(Frame { name: self[callee.parent].name.clone(), location: callee.site });
            callee = &self[callee.parent];
        }
        callers.reverse();
        Context::new(callers, self[node].name.clone())
    }

    /// Moves all of `other` into this tree, with `combine` for the contexts that have a profile in both.
    /// Returns the new ids by old index.
    pub fn absorb(&mut self, other: Self, combine: impl Fn(&mut FunctionProfile, &FunctionProfile)) -> Vec<NodeId> {
        let (mut theirs, first) = (other.nodes, self.nodes.len() as u32);
        let mut new_ids: Vec<_> = (first..).map(NodeId).take(theirs.len()).collect();
        new_ids[0] = NodeId::ROOT;
        if theirs.len() == 1 {
            return new_ids;
        }
        theirs.par_iter_mut().for_each(|node| {
            node.children.values_mut().chain([&mut node.parent]).for_each(|id| id.0 += first);
        });
        self.nodes.append(&mut theirs);
        // Only the contexts that both trees have are visited. The others move with all that is beneath them.
        let mut twins = vec![(NodeId::ROOT, NodeId(first))];
        while let Some((kept, twin)) = twins.pop() {
            new_ids[(twin.0 - first) as usize] = kept;
            match (self[twin].profile.take(), &mut self[kept].profile) {
                (Some(theirs), Some(ours)) => combine(ours, &theirs),
                (theirs, ours) => *ours = ours.take().or(theirs),
            }
            for (key, child) in std::mem::take(&mut self[twin].children) {
                match *self[kept].children.entry(key).or_insert(child) {
                    moved if moved == child => self[child].parent = kept,
                    ours => twins.push((ours, child)),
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
        let nodes = self.breadth_first().into_iter();
        nodes.filter_map(|node| self[node].profile.take().map(|it| (self.context(node, usize::MAX), *it))).collect()
    }
}

impl Index<NodeId> for ContextTree {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }
}

impl IndexMut<NodeId> for ContextTree {
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.index()]
    }
}
