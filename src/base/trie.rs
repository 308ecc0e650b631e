//! Interned paths: a calling context is the id of its parent context and one more label, such as a call site.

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

impl<Label> ChildKey<Label> {
    #[inline(always)]
    fn new(parent: PathId, label: Label) -> Self {
        Self { parent: parent.0 + 1, label }
    }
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
        *self.ids.entry(ChildKey::new(parent, label), |_| {
            self.nodes.push((parent, label));
            PathId(self.nodes.len() as u32)
        })
    }

    /// The path without its last label, and that label; `None` for the empty path.
    #[inline]
    pub fn pop(&self, path: PathId) -> Option<(PathId, Label)> {
        self.nodes.get(path.index().wrapping_sub(1)).copied()
    }
}

/// The paths of several tries, each once.
#[derive(Default)]
pub(crate) struct TrieSum<Label: Key> {
    /// The paths that were added last are not in its table yet, since most often no other trie follows.
    trie: Trie<Label>,
}

impl<Label: Key> TrieSum<Label> {
    /// Adds all of `other`'s paths, and returns their new ids by old index.
    pub fn add(&mut self, other: Trie<Label>) -> Vec<PathId> {
        if self.trie.nodes.is_empty() {
            self.trie = other;
            return (0..=self.trie.nodes.len()).map(PathId::from_index).collect();
        }
        let Trie { nodes, ids } = &mut self.trie;
        for (index, &(parent, label)) in nodes.iter().enumerate().skip(ids.len()) {
            ids.entry(ChildKey::new(parent, label), |_| PathId::from_index(index + 1));
        }
        let last_known = PathId::from_index(nodes.len());
        let mut new_ids = vec![PathId::EMPTY];
        for (parent, label) in other.nodes {
            let parent = new_ids[parent.index()];
            // All that is beneath a new path is new too.
            let known = if parent <= last_known { ids.get(ChildKey::new(parent, label)) } else { None };
            new_ids.push(known.unwrap_or_else(|| {
                nodes.push((parent, label));
                PathId::from_index(nodes.len())
            }));
        }
        new_ids
    }

    /// The parent and the last label of each path but the empty one, in the order of their ids.
    pub fn links(&self) -> &[(PathId, Label)] {
        &self.trie.nodes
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::HashSet;
    use crate::base::testing::for_seeds;

    fn labels(links: &[(PathId, u32)], path: PathId) -> Vec<u32> {
        let link = |path: PathId| links.get(path.index().checked_sub(1)?).copied();
        std::iter::successors(link(path), |&(parent, _)| link(parent)).map(|(_, label)| label).collect()
    }

    #[test]
    fn a_sum_has_every_path_of_its_tries_once() {
        for_seeds(100, |rng| {
            let mut sum = TrieSum::default();
            let mut all_paths = HashSet::default();
            for _ in 0..4 {
                let mut trie = Trie::default();
                for _ in 0..rng.u8(..20) {
                    trie.push(PathId::from_index(rng.usize(..=trie.nodes.len())), rng.u32(..3));
                }
                let links = trie.nodes.clone();
                for (index, new_id) in sum.add(trie).into_iter().enumerate() {
                    let path = labels(&links, PathId::from_index(index));
                    assert_eq!(labels(sum.links(), new_id), path);
                    all_paths.insert(path);
                }
                assert_eq!(sum.links().len() + 1, all_paths.len());
            }
        });
    }
}
