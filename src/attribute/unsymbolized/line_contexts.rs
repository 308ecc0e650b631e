//! Calling contexts for a binary without probes: lists of source frames, inlined ones included.
//!
//! An inlined function is a frame of its own, so a range that runs through inlined code is cut into pieces, which go
//! to different contexts. If `clamp` is inlined at line offset 2 of `main`:
//!
//! ```text
//! the range       [-- main --|-- clamp --|-- main --]
//! its contexts       main      main:2 @ clamp   main
//! ```

use rayon::prelude::*;

use super::split::calls_of;
use super::{LineContext, Unsymbolized};
use crate::attribute::compress::ContextLimits;
use crate::attribute::frames::push_line_frames;
use crate::attribute::problems::AttributeProblem;
use crate::attribute::ranges::{AddressRange, RangesAndBranches, join_equal_contexts};
use crate::base::parallel::in_runs;
use crate::base::trie::PathId;
use crate::base::{Address, Diagnostics, HashMap, HashSet, Result};
use crate::binary::{Binary, InlineStacks, Located, ScopeId};
use crate::count::CallPaths;
use crate::profile_tools::{ContextTree, FrameRef, NodeId, Walk};

/// Symbolizes the calls and the sampled functions. It takes those whole, since the pre-inliner needs their sizes.
pub(super) fn symbolize(binary: &Binary, paths: &CallPaths, together: &RangesAndBranches) -> Result<InlineStacks> {
    let sources = together.branches.iter().map(|(branch, _)| branch.source);
    let points: HashSet<_> = sources.chain(paths.all_calls()).collect();
    let sampled = binary.functions.containing(together.sampled_addresses());
    let ranges = together.ranges.iter().map(|(range, _)| range.addresses());
    binary.inline_stacks(ranges.chain(binary.functions.ranges_of(&sampled)).collect(), points.into_iter().collect())
}

pub(super) fn build(
    binary: &Binary,
    stacks: InlineStacks,
    paths: &CallPaths,
    by_path: &[(PathId, RangesAndBranches)],
    limits: ContextLimits,
    diagnostics: &mut Diagnostics,
) -> Unsymbolized {
    let parts = in_runs(by_path).map(|some_paths| {
        let mut builder = Builder { binary, stacks: &stacks, limits, walk: Walk::default(), named: Named::default() };
        for (path, counts) in some_paths {
            builder.add(&calls_of(paths, *path), counts);
        }
        // Most pieces recur under other paths, so this leaves far less to hold.
        join_equal_contexts(&mut builder.named.contexts);
        builder.named
    });
    let Named { tree, mut contexts, inlined } = parts.reduce_with(Named::join).unwrap_or_default();
    join_equal_contexts(&mut contexts);
    warn_of_ranges_without_context(&contexts, limits, diagnostics);

    let contexts =
        contexts.into_iter().map(|(node, counts)| (LineContext { node, was_inlined: inlined.contains(&node) }, counts));
    Unsymbolized::LineContexts { tree, contexts: contexts.collect(), stacks: Some(stacks) }
}

fn warn_of_ranges_without_context(
    contexts: &[(NodeId, RangesAndBranches)],
    limits: ContextLimits,
    diagnostics: &mut Diagnostics,
) {
    let mut left_out = 0;
    let mut all = 0u64;
    for (node, counts) in contexts {
        let ranges = counts.ranges.iter().map(|&(_, count)| count).fold(0, u64::saturating_add);
        all = all.saturating_add(ranges);
        if *node == NodeId::ROOT {
            left_out = ranges;
        }
    }
    if limits.keep_partial {
        diagnostics.warn_share(left_out, all, "of ranges are left out, because they have no debug information.");
    } else {
        AttributeProblem::CallersLackDebugInfo.warn_of_share(left_out, all, diagnostics);
    }
}

/// The contexts that have been named so far. The root has the counts that no context can be named for.
#[derive(Default)]
struct Named {
    tree: ContextTree,
    contexts: Vec<(NodeId, RangesAndBranches)>,
    /// The contexts whose function was inlined into its caller.
    inlined: HashSet<NodeId>,
}

impl Named {
    fn join(mut self, other: Self) -> Self {
        let new_ids = self.tree.absorb(other.tree, |_, _| {});
        self.contexts.extend(other.contexts.into_iter().map(|(node, counts)| (new_ids[node.index()], counts)));
        self.inlined.extend(other.inlined.into_iter().map(|node| new_ids[node.index()]));
        self
    }
}

struct Builder<'a> {
    binary: &'a Binary,
    stacks: &'a InlineStacks,
    limits: ContextLimits,
    walk: Walk<'a>,
    named: Named,
}

impl<'a> Builder<'a> {
    /// Adds the counts under one path of calls.
    fn add(&mut self, calls: &[Address], counts: &RangesAndBranches) {
        let callers = self.frames_of(calls);
        for (scope, counts) in self.split_by_scope(counts) {
            let node = match (&callers, scope) {
                (Some(callers), Some(scope)) => self.node(callers.clone(), scope),
                _ => NodeId::ROOT,
            };
            self.named.contexts.push((node, counts));
        }
    }

    /// As in llvm-profgen, one call without debug information voids the whole context, unless parts are to be kept.
    fn frames_of(&self, calls: &[Address]) -> Option<Vec<FrameRef<'a>>> {
        let mut frames = Vec::new();
        for &call in calls {
            match self.stacks.at(call) {
                Some(position) => push_line_frames(&mut frames, self.binary, self.stacks, position),
                None if self.limits.keep_partial => frames.clear(),
                None => return None,
            }
        }
        Some(frames)
    }

    /// Code without debug information, and the source of a branch from outside, have no scope.
    fn split_by_scope(&self, counts: &RangesAndBranches) -> HashMap<Option<ScopeId>, RangesAndBranches> {
        let mut by_scope = HashMap::<Option<ScopeId>, RangesAndBranches>::default();
        for &(range, count) in &counts.ranges {
            for (piece, scope) in self.pieces(range) {
                by_scope.entry(scope).or_default().ranges.push((piece, count));
            }
        }
        for &(branch, count) in &counts.branches {
            let position = if branch.source == Address::EXTERNAL { None } else { self.stacks.at(branch.source) };
            by_scope.entry(position.map(|it| it.scope)).or_default().branches.push((branch, count));
        }
        by_scope
    }

    /// The node for the code of `scope`, when it runs under `callers`.
    fn node(&mut self, mut callers: Vec<FrameRef<'a>>, scope: ScopeId) -> NodeId {
        let scope = &self.stacks[scope];
        if let Some(inlined_at) = scope.caller {
            push_line_frames(&mut callers, self.binary, self.stacks, inlined_at);
        }
        self.limits.shorten(&mut callers);
        let node = self.named.tree.walk(&mut self.walk, &callers, &scope.name);
        if scope.caller.is_some() {
            self.named.inlined.insert(node);
        }
        node
    }

    /// Cuts a range where the chain of inlined calls changes. A piece goes by its first instruction's scope.
    fn pieces(&self, range: AddressRange) -> impl Iterator<Item = (AddressRange, Option<ScopeId>)> {
        let mut instructions = self.stacks.within(range.addresses()).peekable();
        std::iter::from_fn(move || {
            let first = instructions.next()?;
            let mut last = first;
            while let Some(next) = instructions.next_if(|next| self.have_same_callers(last, next)) {
                last = next;
            }
            Some((AddressRange { first: first.address, last: last.address }, first.scope()))
        })
    }

    fn have_same_callers(&self, one: &Located, other: &Located) -> bool {
        let (Some(one), Some(other)) = (one.position, other.position) else { return false };
        let inlined_calls = |position| {
            let calls = self.stacks.outwards(position).skip(1);
            calls.map(|call| (call.offset, call.discriminator, &self.stacks[call.scope].name))
        };
        one.scope == other.scope || inlined_calls(one).eq(inlined_calls(other))
    }
}
