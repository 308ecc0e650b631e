//! The pre-inliner's table of function sizes.
//!
//! A function comes to another size in each place that it is inlined. Say the binary has
//!
//! ```text
//! f by itself                        30 bytes
//! f inlined at g:2                   20 bytes
//! f inlined at g:2, g at main:1       8 bytes
//! ```
//!
//! A context gets the size of the longest chain that matches its end. So `main:1 @ g:2 @ f` gets 8, `h:5 @ g:2 @ f`
//! gets 20, and `g:3 @ f` gets 30.

use std::ops::Range;

use profgen_profile::Location;
use rayon::prelude::*;

use crate::base::{HashMap, Name};
use crate::profile_tools::{ContextTree, NodeId, SiblingKey, sibling_key};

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
    /// Each chain with its size in bytes. They are sorted, so the chains that start alike lie together, shortest first.
    sizes: Vec<(InlineChain, u32)>,
    by_function: HashMap<SiblingKey, Range<usize>>,
}

impl CodeSizes {
    /// The sizes of equal chains add up.
    pub fn new(mut sizes: Vec<(InlineChain, u32)>) -> Self {
        sizes.par_sort_unstable();
        sizes.dedup_by(|(chain, size), (kept_chain, kept_size)| {
            let is_repeat = chain == kept_chain;
            if is_repeat {
                *kept_size = kept_size.wrapping_add(*size);
            }
            is_repeat
        });
        let mut by_function = HashMap::default();
        for (index, (InlineChain(links), _)) in sizes.iter().enumerate() {
            by_function.entry(links[0]).or_insert(index..index).end += 1;
        }
        Self { sizes, by_function }
    }

    /// The size of the longest chain that matches the context's end. Failing that, as in llvm-profgen, it is that of
    /// the first chain among those that match it furthest, even if that is an unrelated function's.
    pub(super) fn of_context(&self, contexts: &ContextTree, context: NodeId) -> Option<u32> {
        let mut callee = &contexts[context];
        let Some(own_chains) = self.by_function.get(&sibling_key(Location::default(), &callee.name)) else {
            return self.sizes.first().map(|&(_, size)| size);
        };
        let mut matching = &self.sizes[own_chains.clone()];
        let mut matched_links = 1;
        let mut size_of_whole_match = None;
        loop {
            let (InlineChain(first), first_size) = &matching[0];
            if first.len() == matched_links {
                size_of_whole_match = Some(*first_size);
            }
            let caller = &contexts[callee.parent];
            let longer = with_link(matching, matched_links, sibling_key(callee.site, &caller.name));
            if callee.parent == NodeId::ROOT || longer.is_empty() {
                return Some(size_of_whole_match.unwrap_or(*first_size));
            }
            matching = longer;
            matched_links += 1;
            callee = caller;
        }
    }
}

/// Those of the `sorted` chains that have `link` at `index`. They must all agree before it.
fn with_link(sorted: &[(InlineChain, u32)], index: usize, link: SiblingKey) -> &[(InlineChain, u32)] {
    let start = sorted.partition_point(|(InlineChain(links), _)| links.get(index) < Some(&link));
    let end = sorted.partition_point(|(InlineChain(links), _)| links.get(index) <= Some(&link));
    &sorted[start..end]
}
