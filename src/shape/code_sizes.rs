//! The pre-inliner's table of function sizes.

use std::ops::Range;

use rayon::prelude::*;

use crate::base::{HashMap, Name};
use crate::profile::{ContextTree, Location, NodeId, SiblingKey, sibling_key};

/// A function, then the one that it is inlined into, and so on out to the one that holds the code.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct InlineChain(Vec<SiblingKey>);

impl InlineChain {
    /// `callers` are innermost first, each with the site of the call in it.
    pub fn new<'a>(function: &'a Name, callers: impl Iterator<Item = (Location, &'a Name)>) -> Self {
        let links = [(Location::default(), function)].into_iter().chain(callers);
        Self(links.map(|(site, name)| sibling_key(site, name)).collect())
    }
}

/// A chain's size leaves out whatever is inlined into its function in turn.
pub(crate) struct CodeSizes {
    /// Sorted, so the chains that start alike lie together.
    bytes: Vec<(InlineChain, u32)>,
    by_function: HashMap<SiblingKey, Range<usize>>,
}

impl CodeSizes {
    /// The sizes of equal chains add up.
    pub fn new(mut bytes: Vec<(InlineChain, u32)>) -> Self {
        bytes.par_sort_unstable();
        bytes.dedup_by(|(chain, size), (kept_chain, kept)| {
            *kept = kept.wrapping_add(if chain == kept_chain { *size } else { 0 });
            chain == kept_chain
        });
        let mut by_function = HashMap::default();
        for (index, (InlineChain(links), _)) in bytes.iter().enumerate() {
            by_function.entry(links[0]).or_insert(index..index).end += 1;
        }
        Self { bytes, by_function }
    }

    /// The size of the longest chain that matches the context's end. Failing that, as in llvm-profgen, that of the
    /// first chain among those that match it furthest, even if it is an unrelated function's.
    pub(super) fn of_context(&self, contexts: &ContextTree, context: NodeId) -> Option<u32> {
        let Some(own) = self.by_function.get(&sibling_key(Location::default(), &contexts[context].name)) else {
            return self.bytes.first().map(|&(_, size)| size);
        };
        let (mut matching, mut callee, mut size) = (&self.bytes[own.clone()], &contexts[context], None);
        for depth in 1.. {
            let (InlineChain(first), first_size) = &matching[0];
            size = if first.len() == depth { Some(*first_size) } else { size };
            let link = Some(sibling_key(callee.site, &contexts[callee.parent].name));
            let link_of = |(InlineChain(links), _): &(InlineChain, u32)| links.get(depth).copied();
            let longer =
                matching.partition_point(|it| link_of(it) < link)..matching.partition_point(|it| link_of(it) <= link);
            if callee.parent == NodeId::ROOT || longer.is_empty() {
                break;
            }
            (matching, callee) = (&matching[longer], &contexts[callee.parent]);
        }
        size.or(Some(matching[0].1))
    }
}
