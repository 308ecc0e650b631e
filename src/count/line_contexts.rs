//! Calling contexts for a binary without probes: lists of source frames, inlined ones included.

use rayon::prelude::*;

use super::counters::join_blocks;
use super::unwind::{Caller, calls_of};
use super::{AddressRange, Block, ContextLimits, Counters, LineContext};
use crate::base::parallel::{distinct, in_runs};
use crate::base::trie::{PathId, Trie};
use crate::base::{Diagnostics, HashMap, HashSet, Result};
use crate::binary::{Binary, CodeOffset, DiscriminatorScheme, InlineStacks, Located, Position, ScopeId};
use crate::profile::{ContextTree, FrameRef, Location, NodeId, Walk};

/// Symbolizes the calls and the sampled functions, whole, since the pre-inliner needs their sizes.
pub(super) fn symbolize(binary: &Binary, paths: &Trie<Caller>, blocks: &[(PathId, Block)]) -> Result<InlineStacks> {
    let calls = paths.last_steps().filter_map(Caller::call).map(|call| binary.image.code.address(call));
    let blocks = || blocks.par_iter().map(|(_, block)| block);
    let mut points = distinct(blocks().flat_map_iter(|block| &block.branches).map(|(edge, _)| edge.source));
    points.extend(calls);
    let runs = distinct(blocks().flat_map_iter(|block| &block.ranges).map(|(range, _)| range.addresses()));
    let sampled = binary.functions.containing(blocks().flat_map_iter(Block::sampled_addresses));
    binary.inline_stacks(
        runs.into_iter().chain(binary.functions.ranges_of(&sampled)).collect(),
        points.into_iter().collect(),
    )
}

/// Appends the frames of `position`, outermost first.
pub(crate) fn push_frames<'a>(
    frames: &mut Vec<FrameRef<'a>>,
    stacks: &'a InlineStacks,
    position: Position,
    scheme: DiscriminatorScheme,
) {
    let start = frames.len();
    frames.extend(stacks.outwards(position).map(|it| FrameRef {
        name: &stacks[it.scope].name,
        location: Location::new(it.offset.into(), it.discriminator.base(scheme)),
    }));
    frames[start..].reverse();
}

pub(super) fn build(
    paths: &Trie<Caller>,
    blocks: &[(PathId, Block)],
    binary: &Binary,
    stacks: &InlineStacks,
    limits: ContextLimits,
    diagnostics: &mut Diagnostics,
) -> Counters {
    let build_some = |blocks: &[(PathId, Block)]| {
        let mut builder = Builder { binary, stacks, limits, walk: Walk::default(), built: Built::default() };
        blocks.iter().for_each(|(path, block)| builder.add(&calls_of(paths, *path), block));
        // Most pieces recur under other paths, so this leaves far less to hold.
        join_blocks(&mut builder.built.blocks);
        builder.built
    };
    let Built { tree, mut blocks, inlined } =
        in_runs(blocks).map(build_some).reduce_with(Built::join).unwrap_or_default();
    join_blocks(&mut blocks);

    let runs =
        |(_, block): &(NodeId, Block)| block.ranges.iter().fold(0u64, |sum, (_, count)| sum.saturating_add(*count));
    diagnostics.warn_share(
        blocks.iter().filter(|(node, _)| *node == NodeId::ROOT).map(runs).sum(),
        blocks.iter().map(runs).fold(0, u64::saturating_add),
        match limits.keep_partial {
            true => "of ranges are left out, because they have no debug information.",
            false => {
                "of ranges are left out, because they or one of their callers have no debug information. \
                 --keep-partial-contexts keeps the latter."
            }
        },
    );
    let context = |(node, block)| (LineContext { node, was_inlined: inlined.contains(&node) }, block);
    Counters::ByFrames(tree, blocks.into_iter().map(context).collect())
}

#[derive(Default)]
struct Built {
    tree: ContextTree,
    blocks: Vec<(NodeId, Block)>,
    inlined: HashSet<NodeId>,
}

impl Built {
    fn join(mut self, other: Self) -> Self {
        let new_ids = self.tree.absorb(other.tree, |_, _| {});
        self.blocks.extend(other.blocks.into_iter().map(|(node, block)| (new_ids[node.index()], block)));
        self.inlined.extend(other.inlined.into_iter().map(|node| new_ids[node.index()]));
        self
    }
}

struct Builder<'a> {
    binary: &'a Binary,
    stacks: &'a InlineStacks,
    limits: ContextLimits,
    walk: Walk<'a>,
    built: Built,
}

impl<'a> Builder<'a> {
    fn add(&mut self, calls: &[CodeOffset], block: &Block) {
        let (stacks, code) = (self.stacks, &self.binary.image.code);
        let mut callers = Vec::new();
        let push = |&call: &CodeOffset| match stacks.at(code.address(call)) {
            Some(position) => {
                push_frames(&mut callers, stacks, position, self.binary.scheme);
                Some(())
            }
            // As in llvm-profgen, one frame without debug information voids the whole context.
            None => self.limits.keep_partial.then(|| callers.clear()),
        };
        let callers = calls.iter().try_for_each(push).map(|()| callers);

        let mut by_scope = HashMap::<Option<ScopeId>, Block>::default();
        for &(range, count) in &block.ranges {
            for (piece, scope) in self.pieces(range) {
                by_scope.entry(scope).or_default().ranges.push((piece, count));
            }
        }
        for &(edge, count) in &block.branches {
            let position = stacks.at(edge.source).filter(|_| !code.locate(edge.source).is_external());
            by_scope.entry(position.map(|it| it.scope)).or_default().branches.push((edge, count));
        }
        for (scope, block) in by_scope {
            let node =
                callers.as_ref().zip(scope).map_or(NodeId::ROOT, |(callers, scope)| self.node(callers.clone(), scope));
            self.built.blocks.push((node, block));
        }
    }

    fn node(&mut self, mut callers: Vec<FrameRef<'a>>, scope: ScopeId) -> NodeId {
        let scope = &self.stacks[scope];
        scope.caller.into_iter().for_each(|call| push_frames(&mut callers, self.stacks, call, self.binary.scheme));
        self.limits.shorten(&mut callers);
        let node = self.built.tree.walk(&mut self.walk, &callers, &scope.name);
        self.built.inlined.extend(scope.caller.map(|_| node));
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

    fn have_same_callers(&self, a: &Located, b: &Located) -> bool {
        let callers = |position| {
            self.stacks.outwards(position).skip(1).map(|it| (it.offset, it.discriminator, &self.stacks[it.scope].name))
        };
        a.position.zip(b.position).is_some_and(|(a, b)| a.scope == b.scope || callers(a).eq(callers(b)))
    }
}
