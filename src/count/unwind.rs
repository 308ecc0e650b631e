//! The unwinder, which finds the callers of every step of a sample.
//!
//! The sample's call stack shows the callers during its newest step. Going back in time, undoing a call takes the
//! innermost caller off the stack, and undoing a return puts on the call that it returned to. Here `step` has called
//! `mix`, which calls `stir` twice, at the instructions `mix#1` and `mix#2`:
//!
//! ```text
//! stack, leaf first:  stir, mix (after mix#2), step (after step#1)
//!
//! branch, newest first    the run after it       callers in that run    callers at the branch
//! call   mix#2 → stir     (has no known end)     step#1 @ mix#2         step#1
//! return stir  → mix      in mix, up to mix#2    step#1                 step#1 @ mix#1
//! call   mix#1 → stir     in stir, to its end    step#1 @ mix#1         step#1
//! ```
//!
//! Each row's callers at the branch are the next row's callers in the run. A call that is not the innermost
//! caller changes nothing. Which branch is a call or a return is decided in
//! [`CompactStep::effect`](super::effect::CompactStep::effect).

use super::counters::StackStatistics;
use super::effect::{CallSite, Effect};
use super::placement::Translator;
use super::target::TargetBinary;
use crate::base::table::Table;
use crate::base::trie::{LastWalk, PathId, Trie};
use crate::base::{FileOffset, RuntimeAddress};
use crate::binary::{Code, CodeOffset, Flow, Image, Place, Stub};
use crate::samples::{Sample, Stack};

#[derive(Default)]
pub(super) struct Unwinder {
    /// Each calling context is an id in this, so unwinding pushes and pops integers.
    pub paths: Trie<CallSite>,
    pub statistics: StackStatistics,
    /// The previous sample's return addresses, outermost first, each with what the stack came to up to there.
    previous_stack: LastWalk<Place, ReadStack>,
    is_in_prolog_or_epilog: Table<CodeOffset, bool>,
}

pub(super) enum UnusableStack {
    Empty,
    /// The leaf is where the frame pointer is still, or again, the caller's. So the stack lacks a frame.
    InPrologOrEpilog {
        callers: PathId,
    },
}

/// The outer part of a call stack, as far as it has been read.
#[derive(Clone, Copy, Default)]
struct ReadStack {
    callers: PathId,
    /// The innermost return address with no call before it. The frames outside it have been cut off.
    bad_return: Option<CodeOffset>,
}

impl ReadStack {
    /// Goes one frame further in.
    #[inline]
    fn enter(self, return_address: CodeOffset, code: &Code, paths: &mut Trie<CallSite>) -> Self {
        if return_address.is_external() {
            // External frames in a row count as one, and those at the very outside as none.
            return match paths.pop(self.callers) {
                None | Some((_, CallSite::EXTERNAL)) => self,
                Some(_) => Self { callers: paths.push(self.callers, CallSite::EXTERNAL), ..self },
            };
        }
        match code.call_before(return_address) {
            Some(call) => Self { callers: paths.push(self.callers, CallSite(call)), ..self },
            None => Self { callers: PathId::EMPTY, bad_return: Some(return_address) },
        }
    }
}

impl Unwinder {
    /// The callers that the stack of a sample with branches shows, or why the stack cannot be used.
    #[inline]
    pub fn callers(
        &mut self,
        sample: &Sample,
        target: &TargetBinary,
        translator: &mut Translator,
    ) -> Result<PathId, UnusableStack> {
        self.read_stack(sample, &target.image, translator, |leaf| {
            let starts_function = |instruction| {
                let address = target.image.code.address(instruction);
                target
                    .functions()
                    .is_some_and(|functions| functions.starts_within(address..address.plus(1)).next().is_some())
            };
            is_in_prolog_or_epilog(leaf, &target.image.code, starts_function)
        })
    }

    /// The callers of a sample with branches, as far as they can be relied on. This needs no debug information.
    ///
    /// In a prolog, an epilog or a thunk, the stack may lack the innermost caller. If the newest branch calls a function,
    /// that is the one. Otherwise the sample starts without callers, and gains those that its returns show.
    #[inline]
    pub fn reliable_callers(&mut self, sample: &Sample, image: &Image, translator: &mut Translator) -> PathId {
        let code = &image.code;
        let starts_symbol = |instruction| code.symbol_before(instruction) == Some(code.address(instruction));
        let is_in_thunk = |instruction| image.stub_at(code.address(instruction)) == Some(Stub::SharedThunk);
        let is_unreliable = |leaf| is_in_prolog_or_epilog(leaf, code, starts_symbol) || is_in_thunk(leaf);
        match self.read_stack(sample, image, translator, is_unreliable) {
            Ok(callers) => callers,
            Err(UnusableStack::Empty) => PathId::EMPTY,
            Err(UnusableStack::InPrologOrEpilog { callers }) => {
                let newest = sample.branches[0];
                let call = CallSite(translator.locate(newest.source));
                match self.paths.pop(callers) {
                    _ if code.flow(call.0) != Flow::Call || is_in_thunk(translator.locate(newest.target)) => {
                        PathId::EMPTY
                    }
                    Some((_, innermost)) if innermost == call => callers,
                    _ => self.paths.push(callers, call),
                }
            }
        }
    }

    #[inline(always)]
    fn read_stack(
        &mut self,
        sample: &Sample,
        image: &Image,
        translator: &mut Translator,
        is_in_prolog_or_epilog: impl FnOnce(CodeOffset) -> bool,
    ) -> Result<PathId, UnusableStack> {
        let code = &image.code;
        let newest_target = sample.branches[0].target;
        let are_offsets = matches!(sample.stack, Stack::FileOffsets(_));
        let [leaf, return_addresses @ ..] = frames_from(newest_target, sample.stack.frames()) else {
            return Err(UnusableStack::Empty);
        };

        // An offset may be into another file. It is taken for one into ours if that makes sense of it.
        let leaf = if !are_offsets {
            translator.locate(*leaf)
        } else if translator.locate(newest_target).is_external() {
            CodeOffset::EXTERNAL
        } else {
            instruction_at_offset(image, *leaf)
        };
        let fetched_leaf = self.is_in_prolog_or_epilog.prefetch(leaf);
        let places = return_addresses
            .iter()
            .rev()
            .map(|&frame| if are_offsets { return_address_at_offset(image, frame) } else { translator.place(frame) });
        let stack = self.previous_stack.walk(ReadStack::default(), places, |outer, place| {
            outer.enter(code.instruction_at(place), code, &mut self.paths)
        });

        let statistics = &mut self.statistics;
        statistics.with_stack = statistics.with_stack.saturating_add(sample.weight);
        if are_offsets {
            statistics.given_as_offsets = statistics.given_as_offsets.saturating_add(sample.weight);
        }
        if let Some(bad_return) = stack.bad_return {
            statistics.truncated = statistics.truncated.saturating_add(sample.weight);
            statistics.bad_returns.insert(code.address(bad_return));
        }

        if leaf.is_external() {
            statistics.external_leaf = statistics.external_leaf.saturating_add(sample.weight);
            // The leaf and the external frames that called it count as one, and the leaf is no caller.
            return Ok(match self.paths.pop(stack.callers) {
                Some((outer, CallSite::EXTERNAL)) => outer,
                _ => stack.callers,
            });
        }
        if *self.is_in_prolog_or_epilog.fetched_entry(fetched_leaf, is_in_prolog_or_epilog) {
            return Err(UnusableStack::InPrologOrEpilog { callers: stack.callers });
        }
        Ok(stack.callers)
    }

    /// Undoes a step: gives the callers at its branch, from those in the run after it.
    ///
    /// Once the trace stops making sense they are [`PathId::NONE`], and the rest of the sample counts without callers.
    #[inline]
    pub fn undo(&mut self, effect: Effect, callers_in_run: PathId) -> PathId {
        if callers_in_run == PathId::NONE {
            return PathId::NONE;
        }
        match effect {
            Effect::None => callers_in_run,
            Effect::Impossible => PathId::NONE,
            Effect::ReturnTo(call) => self.paths.push(callers_in_run, call),
            Effect::Call(call) => match self.paths.pop(callers_in_run) {
                Some((outer, innermost)) if innermost == call => outer,
                _ => callers_in_run,
            },
        }
    }

    /// Notes that undoing a step left some callers as they were. If it is a call, it was not the innermost of them.
    #[inline]
    pub fn note_unchanged_callers(&mut self, effect: Effect, count: u64) {
        let mismatches = match effect {
            Effect::Call(CallSite::EXTERNAL) => &mut self.statistics.mismatched_external_calls,
            Effect::Call(_) => &mut self.statistics.mismatched_calls,
            Effect::None | Effect::ReturnTo(_) | Effect::Impossible => return,
        };
        *mismatches = mismatches.saturating_add(count);
    }

    /// Notes that all steps of a sample have been undone, which left `callers`.
    #[inline]
    pub fn finish_sample(&mut self, callers: PathId, weight: u64) {
        self.statistics.unwound = self.statistics.unwound.saturating_add(weight);
        if callers == PathId::NONE {
            self.statistics.broken = self.statistics.broken.saturating_add(weight);
        }
    }
}

/// The part of a call stack that starts where the branches end. If only a program's own branches are recorded, that is
/// where it entered the kernel, so the kernel's frames are left out.
#[inline]
fn frames_from(newest_target: RuntimeAddress, frames: &[RuntimeAddress]) -> &[RuntimeAddress] {
    match frames.iter().position(|frame| !frame.is_kernel()) {
        Some(first_user_frame) if !newest_target.is_kernel() => &frames[first_user_frame..],
        _ => frames,
    }
}

fn instruction_at_offset(image: &Image, frame: RuntimeAddress) -> CodeOffset {
    match image.layout.code_address(FileOffset(frame.0)) {
        Some(address) => image.code.locate(address),
        None => CodeOffset::EXTERNAL,
    }
}

fn return_address_at_offset(image: &Image, frame: RuntimeAddress) -> Place {
    let instruction = instruction_at_offset(image, frame);
    if image.code.call_before(instruction).is_some() { instruction.into() } else { Place::EXTERNAL }
}

/// In a function's first two instructions, and in the two that end with a return, the frame pointer is the caller's.
#[cold]
fn is_in_prolog_or_epilog(leaf: CodeOffset, code: &Code, starts_function: impl Fn(CodeOffset) -> bool) -> bool {
    let is_return = |instruction| code.flow(instruction) == Flow::Return;
    let in_epilog = is_return(leaf) || code.next(leaf).is_some_and(is_return);
    let in_prolog = starts_function(leaf) || code.previous(leaf).is_some_and(starts_function);
    in_prolog || in_epilog
}

#[cfg(test)]
mod tests {
    use crate::base::Address;
    use crate::count::testing::{Fixture, LIBRARY, TestSample};
    use crate::count::{Caller, Counters, DropReason};

    /// The callers in the run and at the branch of the step from `source` to `target`, outermost first.
    fn callers_of(counters: &Counters, source: Address, target: Address) -> [Vec<Caller>; 2] {
        let contexts = counters.contexts.as_ref().unwrap();
        let mut found = contexts.steps.iter().filter(|(in_context, _)| {
            let (step, _) = counters.steps[in_context.step as usize];
            step.source == source && step.target == target
        });
        let (in_context, _) = found.next().unwrap();
        assert!(found.next().is_none());
        [in_context.callers_in_run, in_context.callers_at_branch].map(|path| {
            let mut callers: Vec<_> = contexts.paths.outwards(path).collect();
            callers.reverse();
            callers
        })
    }

    fn calls(addresses: &[Address]) -> Vec<Caller> {
        addresses.iter().copied().map(Caller::Call).collect()
    }

    #[test]
    fn undoing_calls_and_returns_gives_the_callers_of_the_example() {
        let walk = Fixture::lines();
        let step_1 = walk.calls("step", "mix")[0];
        let [mix_1, mix_2] = walk.calls("mix", "stir")[..] else { panic!() };
        let (counters, _) = walk.count(&[walk.second_call_of_stir()]);

        assert_eq!(callers_of(&counters, mix_2, walk.start("stir")), [calls(&[step_1, mix_2]), calls(&[step_1])]);
        assert_eq!(
            callers_of(&counters, walk.return_of("stir"), walk.after(mix_1)),
            [calls(&[step_1]), calls(&[step_1, mix_1])]
        );
        assert_eq!(callers_of(&counters, mix_1, walk.start("stir")), [calls(&[step_1, mix_1]), calls(&[step_1])]);
        assert_eq!(counters.stacks.mismatched_calls, 0);
    }

    #[test]
    fn a_call_that_is_not_on_the_stack_leaves_the_stack_alone() {
        let walk = Fixture::lines();
        let step_1 = walk.calls("step", "mix")[0];
        let mix_1 = walk.calls("mix", "stir")[0];
        let stack = vec![walk.middle("stir"), walk.after(step_1)];
        let (counters, _) = walk.count(&[TestSample { stack, branches: vec![(mix_1, walk.start("stir"))] }]);

        assert_eq!(callers_of(&counters, mix_1, walk.start("stir")), [calls(&[step_1]), calls(&[step_1])]);
        assert_eq!(counters.stacks.mismatched_calls, 1);
    }

    #[test]
    fn the_steps_before_a_bogus_run_have_no_callers() {
        let walk = Fixture::lines();
        let mix_1 = walk.calls("mix", "stir")[0];
        let mut sample = walk.second_call_of_stir();
        // Without the return, the older call's run would lead from `stir` into `mix`.
        sample.branches.remove(1);
        let (counters, _) = walk.count(&[sample]);

        let [_, at_branch] = callers_of(&counters, mix_1, walk.start("stir"));
        assert_eq!(at_branch, []);
        assert_eq!(counters.stacks.broken, 1);
        assert_eq!(counters.range_tally().bogus, 1);
    }

    #[test]
    fn a_stack_is_cut_at_a_return_address_without_a_call() {
        let walk = Fixture::lines();
        let mix_2 = walk.calls("mix", "stir")[1];
        let mut sample = walk.second_call_of_stir();
        sample.stack.insert(2, walk.middle("stir"));
        let (counters, _) = walk.count(&[sample]);

        assert_eq!(callers_of(&counters, mix_2, walk.start("stir")), [calls(&[mix_2]), calls(&[])]);
        assert_eq!(Vec::from_iter(counters.stacks.bad_returns), [walk.middle("stir")]);
    }

    #[test]
    fn external_frames_in_a_row_are_one_and_the_outermost_are_none() {
        let walk = Fixture::lines();
        let step_1 = walk.calls("step", "mix")[0];
        let mix_2 = walk.calls("mix", "stir")[1];
        let mut sample = walk.second_call_of_stir();
        sample.stack.splice(2..2, [LIBRARY, LIBRARY.plus(8)]);
        sample.stack.push(LIBRARY);
        let (counters, _) = walk.count(&[sample]);

        let [in_run, _] = callers_of(&counters, mix_2, walk.start("stir"));
        assert_eq!(in_run, [Caller::Call(step_1), Caller::External, Caller::Call(mix_2)]);
    }

    #[test]
    fn samples_in_a_prolog_or_an_epilog_are_dropped() {
        let walk = Fixture::lines();
        let start = walk.start("stir");
        let samples = [start, walk.after(start), walk.middle("stir"), walk.return_of("stir")].map(|leaf| {
            let mut sample = walk.second_call_of_stir();
            sample.stack[0] = leaf;
            sample
        });
        let (_, tally) = walk.count(&samples);

        assert_eq!(tally.dropped(DropReason::InPrologOrEpilog), 3);
        assert_eq!(tally.used(), 1);
    }
}
