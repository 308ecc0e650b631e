//! The virtual unwinder: a sample's call stack gives the callers at its newest branch, and undoing each call and
//! return gives them at the earlier ones.

use std::collections::BTreeSet;

use super::placement::Translator;
use super::step::Effect;
use super::tally::Verdict;
use crate::base::table::{Key, Table};
use crate::base::trie::{LastWalk, PathId, Trie};
use crate::base::{FileOffset, RuntimeAddress};
use crate::binary::{Code, CodeOffset, Flow, Functions, Place};
use crate::recording::{Sample, Stack};

/// A call instruction, [`CodeOffset::EXTERNAL`] for any number of frames outside the binary, or a stand-in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Caller(CodeOffset);

impl Caller {
    /// Left by a return to an address with no call before it. It matches no call, and is left out of contexts.
    pub const UNKNOWN: Self = Self(CodeOffset::NONE);

    pub fn at(call: CodeOffset) -> Self {
        Self(call)
    }

    pub fn call(self) -> Option<CodeOffset> {
        (self != Self::UNKNOWN).then_some(self.0)
    }
}

impl Key for CodeOffset {
    #[inline(always)]
    fn bits(self) -> u64 {
        Place::from(self).bits()
    }
}

impl Key for Caller {
    #[inline(always)]
    fn bits(self) -> u64 {
        self.0.bits()
    }
}

/// In samples, but for the set and the calls.
#[derive(Debug, Default)]
pub(super) struct StackStatistics {
    pub stacks: u64,
    pub external_leaves: u64,
    pub truncated: u64,
    /// The return addresses, with no call before them, at which stacks were truncated.
    pub bad_returns: BTreeSet<CodeOffset>,
    pub given_as_offsets: u64,
    pub unwound: u64,
    pub broken: u64,
    /// Calls that were not the innermost caller's, from outside the binary and from within.
    pub mismatched_calls: [u64; 2],
    pub has_contexts: bool,
}

impl StackStatistics {
    pub fn add(&mut self, mut other: Self) {
        self.stacks = self.stacks.saturating_add(other.stacks);
        self.external_leaves = self.external_leaves.saturating_add(other.external_leaves);
        self.truncated = self.truncated.saturating_add(other.truncated);
        self.bad_returns.append(&mut other.bad_returns);
        self.given_as_offsets = self.given_as_offsets.saturating_add(other.given_as_offsets);
        self.unwound = self.unwound.saturating_add(other.unwound);
        self.broken = self.broken.saturating_add(other.broken);
        self.mismatched_calls = [0, 1].map(|it| self.mismatched_calls[it].saturating_add(other.mismatched_calls[it]));
        self.has_contexts |= other.has_contexts;
    }
}

#[derive(Default)]
pub(super) struct Unwinder {
    pub paths: Trie<Caller>,
    pub statistics: StackStatistics,
    /// From return addresses to the callers, and to the address at which the stack was truncated.
    last_stack: LastWalk<Place, (PathId, Option<CodeOffset>)>,
    is_in_prolog_or_epilog: Table<CodeOffset, bool>,
}

impl Unwinder {
    /// The callers that the sample's stack shows, or why it cannot be used.
    #[inline]
    pub fn callers(
        &mut self,
        sample: &Sample,
        translator: &mut Translator,
        with_functions: impl FnOnce(&mut dyn FnMut(&Functions)),
    ) -> Result<PathId, Verdict> {
        let (frames, are_offsets) = match sample.stack {
            Stack::NotRecorded => (&[][..], false),
            Stack::Addresses(frames) => (frames, false),
            Stack::FileOffsets(frames) => (frames, true),
        };
        let (image, newest) = (translator.image, sample.branches[0].target);
        let code = &image.code;
        // Where only user branches are recorded, they end where the kernel was entered: at the first user frame.
        let first_user = frames.iter().position(|frame| !frame.is_kernel()).filter(|_| !newest.is_kernel());
        let (&leaf, returns) = frames[first_user.unwrap_or(0)..].split_first().ok_or(Verdict::NoCallStack)?;

        // An offset may be into another file. It is taken for ours if that makes sense of it.
        let at_offset =
            |frame: RuntimeAddress| image.layout.code_address(FileOffset(frame.0)).map(|it| code.locate(it));
        let leaf = match are_offsets {
            true => {
                at_offset(leaf).filter(|_| !translator.locate(newest).is_external()).unwrap_or(CodeOffset::EXTERNAL)
            }
            false => translator.locate(leaf),
        };
        let fetched_leaf = self.is_in_prolog_or_epilog.prefetch(leaf);
        let returns = returns.iter().rev().map(|&frame| match are_offsets {
            true => at_offset(frame).filter(|&it| code.call_before(it).is_some()).map_or(Place::EXTERNAL, Place::from),
            false => translator.place(frame),
        });
        let paths = &mut self.paths;
        let (mut callers, bad_return) =
            self.last_stack.walk((PathId::EMPTY, None), returns, |(callers, bad_return), frame| {
                let frame = code.instruction_at(frame);
                if frame.is_external() {
                    let is_redundant = paths.pop(callers).is_none_or(|(_, last)| last == Caller(frame));
                    return (if is_redundant { callers } else { paths.push(callers, Caller(frame)) }, bad_return);
                }
                code.call_before(frame)
                    .map_or((PathId::EMPTY, Some(frame)), |call| (paths.push(callers, Caller(call)), bad_return))
            });

        let (statistics, weight) = (&mut self.statistics, sample.weight);
        statistics.stacks = statistics.stacks.saturating_add(weight);
        if are_offsets {
            statistics.given_as_offsets = statistics.given_as_offsets.saturating_add(weight);
        }
        if let Some(bad_return) = bad_return {
            statistics.truncated = statistics.truncated.saturating_add(weight);
            statistics.bad_returns.insert(bad_return);
        }
        if leaf.is_external() {
            statistics.external_leaves = statistics.external_leaves.saturating_add(weight);
            // The leaf and the external frames above it are one.
            callers =
                self.paths.pop(callers).filter(|&(_, last)| last == Caller(leaf)).map_or(callers, |(outer, _)| outer);
        } else if *self
            .is_in_prolog_or_epilog
            .fetched_entry(fetched_leaf, |_| is_in_prolog_or_epilog(leaf, code, with_functions))
        {
            return Err(Verdict::InPrologOrEpilog);
        }
        Ok(callers)
    }

    /// The callers before a step, from those after it. Once the trace stops making sense there are none, and the rest
    /// of the sample counts without callers. `weight` is for the statistics.
    #[inline(always)]
    pub fn step_back(&mut self, callers: Option<PathId>, effect: Effect, weight: u64) -> Option<PathId> {
        let callers = callers?;
        match effect {
            Effect::None => Some(callers),
            Effect::Impossible => None,
            Effect::ReturnTo(caller) => Some(self.paths.push(callers, caller)),
            Effect::Call(caller) => match self.paths.pop(callers) {
                Some((outer, last)) if last == caller => Some(outer),
                Some(_) => {
                    let calls = &mut self.statistics.mismatched_calls[usize::from(!caller.0.is_external())];
                    *calls = calls.saturating_add(weight);
                    Some(callers)
                }
                None => Some(callers),
            },
        }
    }

    #[inline]
    pub fn finish_sample(&mut self, callers: Option<PathId>, weight: u64) {
        self.statistics.has_contexts = true;
        self.statistics.unwound = self.statistics.unwound.saturating_add(weight);
        if callers.is_none() {
            self.statistics.broken = self.statistics.broken.saturating_add(weight);
        }
    }
}

/// In a function's first two instructions, and the two that end in a return, the frame pointer is the caller's.
#[cold]
fn is_in_prolog_or_epilog(
    leaf: CodeOffset,
    code: &Code,
    with_functions: impl FnOnce(&mut dyn FnMut(&Functions)),
) -> bool {
    let mut found = [Some(leaf), code.next(leaf)].into_iter().flatten().any(|it| code.flow(it) == Flow::Return);
    with_functions(&mut |functions| {
        let [first, last] = [code.previous(leaf).unwrap_or(leaf), leaf].map(|it| code.address(it));
        found |= functions.starts_within(first..last.plus(1)).any(|start| start == first || start == last);
    });
    found
}

/// The calls of `path`, outermost first, without the innermost external frame and all that is outside it.
pub(super) fn calls_of(paths: &Trie<Caller>, path: PathId) -> Vec<CodeOffset> {
    let inside = paths.steps_backwards(path).take_while(|&caller| caller != Caller(CodeOffset::EXTERNAL));
    let mut calls: Vec<_> = inside.filter_map(Caller::call).collect();
    calls.reverse();
    calls
}
