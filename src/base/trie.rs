//! Interned paths: a calling context is the id of (parent context, one more step).

use rayon::prelude::*;

use super::table::{Key, Table};

/// A path in a [`Trie`]. Parents have smaller ids than their children.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PathId(u32);

impl PathId {
    pub const EMPTY: Self = Self(0);
    /// No path at all, for keys that are too hot to hold an `Option`.
    pub const NONE: Self = Self(u32::MAX);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A parent, counted from 1 so that no key is the default, and a step.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Link<Step>(u32, Step);

impl<Step: Key> Key for Link<Step> {
    #[inline(always)]
    fn bits(self) -> u64 {
        u64::from(self.0) << 32 ^ self.1.bits()
    }
}

#[derive(Default)]
pub(crate) struct Trie<Step: Key> {
    /// The parent and last step of each path but the empty one.
    nodes: Vec<(PathId, Step)>,
    ids: Table<Link<Step>, PathId>,
}

impl<Step: Key> Trie<Step> {
    #[inline(always)]
    pub fn push(&mut self, parent: PathId, step: Step) -> PathId {
        *self.ids.entry(Link(parent.0 + 1, step), |_| {
            self.nodes.push((parent, step));
            PathId(self.nodes.len() as u32)
        })
    }

    /// The path without its last step, and that step; `None` for the empty path.
    #[inline]
    pub fn pop(&self, path: PathId) -> Option<(PathId, Step)> {
        self.nodes.get(path.index().wrapping_sub(1)).copied()
    }

    /// The steps of `path`, last first.
    pub fn steps_backwards(&self, path: PathId) -> impl Iterator<Item = Step> {
        std::iter::successors(self.pop(path), |&(parent, _)| self.pop(parent)).map(|(_, step)| step)
    }

    pub fn ids(&self) -> impl ParallelIterator<Item = PathId> {
        (0..self.nodes.len() as u32 + 1).into_par_iter().map(PathId)
    }

    /// The last step of every path.
    pub fn last_steps(&self) -> impl Iterator<Item = Step> {
        self.nodes.iter().map(|&(_, step)| step)
    }

    /// Adds all of `other`'s paths, and returns their new ids by old index.
    pub fn absorb(&mut self, other: &Self) -> Vec<PathId> {
        let mut new_ids = vec![PathId::EMPTY];
        for &(parent, step) in &other.nodes {
            new_ids.push(self.push(new_ids[parent.index()], step));
        }
        new_ids
    }
}

/// Remembers the last path walked in a tree. Successive paths mostly start alike, and that part needs no look-ups.
#[derive(Debug)]
pub(crate) struct LastWalk<Step, Node>(Vec<(Step, Node)>);

impl<Step, Node> Default for LastWalk<Step, Node> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<Step: Copy + Eq, Node: Copy> LastWalk<Step, Node> {
    #[inline]
    pub fn walk(
        &mut self,
        root: Node,
        steps: impl IntoIterator<Item = Step>,
        mut child: impl FnMut(Node, Step) -> Node,
    ) -> Node {
        let mut node = root;
        for (depth, step) in steps.into_iter().enumerate() {
            if self.0.get(depth).is_none_or(|&(known, _)| known != step) {
                self.0.truncate(depth);
                self.0.push((step, child(node, step)));
            }
            node = self.0[depth].1;
        }
        node
    }
}
