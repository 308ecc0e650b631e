//! The functions of a tree of contexts. They are numbered, so that millions of contexts are grouped without their names.

use rayon::prelude::*;

use crate::base::parallel::distinct;
use crate::base::{HashMap, Name};
use crate::profile_tools::{ContextProfiles, ContextTree, NodeId};

/// Functions are numbered in the order of their names.
pub(super) type FunctionNumber = u32;

pub(super) struct Functions {
    pub names: Vec<Name>,
    /// For each node, its function. The root has none, and nor have the nodes that are out of reach.
    pub of_node: Vec<Option<FunctionNumber>>,
    /// For each function, its contexts that have a profile, breadth first.
    pub profiles: Vec<Vec<NodeId>>,
}

impl Functions {
    pub fn of(tree: &ContextTree, profiles: &impl ContextProfiles) -> Self {
        let breadth_first = tree.breadth_first();
        let mut is_in_reach = vec![false; tree.node_count()];
        breadth_first.iter().for_each(|node| is_in_reach[node.index()] = true);

        // In the order of the ids, the nodes are read from memory one after another.
        let name_of = |node: NodeId| is_in_reach[node.index()].then(|| &tree[node].name);
        let mut names = Vec::from_iter(distinct(tree.ids().filter_map(name_of)));
        names.par_sort_unstable();
        let numbers: HashMap<&Name, FunctionNumber> = names.iter().copied().zip(0..).collect();
        let (of_node, has_profile): (Vec<_>, Vec<_>) =
            tree.ids().map(|node| (name_of(node).map(|name| numbers[name]), profiles.has(node))).unzip();

        let mut profiles = vec![Vec::new(); names.len()];
        for node in breadth_first {
            if let Some(function) = of_node[node.index()].filter(|_| has_profile[node.index()]) {
                profiles[function as usize].push(node);
            }
        }
        Self { names: names.into_iter().cloned().collect(), of_node, profiles }
    }
}
