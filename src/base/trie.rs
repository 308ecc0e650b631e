//! Interned paths: a calling context is the id of its parent context and one more label, such as a call site.

use rayon::prelude::*;

use super::table::{Key, Table};

/// A path in a [`Trie`]. Parents have smaller ids than their children.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PathId(u32);

impl PathId {
    pub const EMPTY: Self = Self(0);
    /// Stands for no path at all, in keys that are too hot to hold an `Option`.
    pub const NONE: Self = Self(u32::MAX);

    pub fn from_index(index: usize) -> Self {
        Self(index as u32)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The key under which a path is found from its parent.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct ChildKey<Label> {
    /// The parent's id plus 1, so that no key is the default one, which marks a free slot.
    parent: u32,
    label: Label,
}

impl<Label: Key> Key for ChildKey<Label> {
    #[inline(always)]
    fn bits(self) -> u64 {
        u64::from(self.parent) << 32 ^ self.label.bits()
    }
}

/// Gives each distinct sequence of labels a [`PathId`].
#[derive(Default)]
pub(crate) struct Trie<Label: Key> {
    /// The parent and the last label of each path but the empty one.
    nodes: Vec<(PathId, Label)>,
    ids: Table<ChildKey<Label>, PathId>,
}

impl<Label: Key> Trie<Label> {
    /// The path `parent` with `label` appended.
    #[inline(always)]
    pub fn push(&mut self, parent: PathId, label: Label) -> PathId {
        *self.ids.entry(ChildKey { parent: parent.0 + 1, label }, |_| {
            self.nodes.push((parent, label));
            PathId(self.nodes.len() as u32)
        })
    }

    /// The path without its last label, and that label; `None` for the empty path.
    #[inline]
    pub fn pop(&self, path: PathId) -> Option<(PathId, Label)> {
        self.nodes.get(path.index().wrapping_sub(1)).copied()
    }

    pub fn ids(&self) -> impl ParallelIterator<Item = PathId> {
        (0..self.nodes.len() as u32 + 1).into_par_iter().map(PathId)
    }

    /// Adds all of `other`'s paths, and returns their new ids by old index.
    pub fn absorb(&mut self, other: &Self) -> Vec<PathId> {
        let mut new_ids = vec![PathId::EMPTY];
        for &(parent, label) in &other.nodes {
            new_ids.push(self.push(new_ids[parent.index()], label));
        }
        new_ids
    }
}

/// Remembers the last path walked in a tree. Successive paths mostly start alike, and that part needs no look-ups.
#[derive(Debug)]
pub(crate) struct LastWalk<Label, Node>(Vec<(Label, Node)>);

impl<Label, Node> Default for LastWalk<Label, Node> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<Label: Copy + Eq, Node: Copy> LastWalk<Label, Node> {
    /// Follows `labels` down from `root`, and calls `child` only from where they part from the last walk.
    #[inline]
    pub fn walk(
        &mut self,
        root: Node,
        labels: impl IntoIterator<Item = Label>,
        mut child: impl FnMut(Node, Label) -> Node,
    ) -> Node {
        let mut node = root;
        for (depth, label) in labels.into_iter().enumerate() {
            node = match self.0.get(depth) {
                Some(&(last_label, last_node)) if last_label == label => last_node,
                _ => {
                    let found = child(node, label);
                    self.0.truncate(depth);
                    self.0.push((label, found));
                    found
                }
            };
        }
        node
    }
}
