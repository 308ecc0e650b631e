//! What a step did to the call stack. This is worked out from the instructions, once for each distinct step.

use super::raw::RawStep;
use crate::base::Address;
use crate::base::table::Key;
use crate::binary::{Code, CodeOffset, Flow, Image, Place, Stub};

/// A step between instructions, as llvm-profgen's rules see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct CompactStep {
    pub source: CodeOffset,
    pub target: CodeOffset,
    /// This is [`CodeOffset::NONE`] for a sample's newest branch.
    pub next_source: CodeOffset,
}

/// A [`Caller`](super::Caller) in the compact form that counting uses: a call instruction, or one of two constants.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct CallSite(pub CodeOffset);

impl CallSite {
    /// Stands for any number of frames outside the binary.
    pub const EXTERNAL: Self = Self(CodeOffset::EXTERNAL);
    /// Stands for a frame that was returned to at an address with no call before it. It matches no call.
    pub const UNKNOWN: Self = Self(CodeOffset::NONE);
}

impl Key for CodeOffset {
    #[inline(always)]
    fn bits(self) -> u64 {
        Place::from(self).bits()
    }
}

impl Key for CallSite {
    #[inline(always)]
    fn bits(self) -> u64 {
        self.0.bits()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Effect {
    /// The branch is a jump.
    #[default]
    None,
    /// The branch is this call.
    Call(CallSite),
    /// The branch returns to the instruction after this call.
    ReturnTo(CallSite),
    /// The run after the branch cannot have executed, so nothing is known of the stack before it. This goes
    /// before the other effects, whatever the branch is.
    Impossible,
}

impl CompactStep {
    pub fn effect(self, code: &Code) -> Effect {
        if !self.run_is_possible(code) {
            return Effect::Impossible;
        }
        effect_of_branch(self.source, code.flow(self.source), self.target, code)
    }

    /// Whether execution can get from the target to the next source without a taken branch that we would have seen.
    fn run_is_possible(self, code: &Code) -> bool {
        if self.next_source == CodeOffset::NONE {
            return true;
        }
        match (self.target.is_external(), self.next_source.is_external()) {
            (false, false) => code.falls_through(self.target, self.next_source),
            (true, true) => true,
            (true, false) | (false, true) => false,
        }
    }
}

fn effect_of_branch(source: CodeOffset, flow: Flow, target: CodeOffset, code: &Code) -> Effect {
    if source.is_external() {
        // We cannot see the instruction. It is taken for a return if it leads to just after a call.
        return match code.call_before(target) {
            Some(call) => Effect::ReturnTo(CallSite(call)),
            None => Effect::Call(CallSite::EXTERNAL),
        };
    }
    match flow {
        Flow::Call => Effect::Call(CallSite(source)),
        Flow::Return if target.is_external() => Effect::ReturnTo(CallSite::EXTERNAL),
        Flow::Return => Effect::ReturnTo(code.call_before(target).map_or(CallSite::UNKNOWN, CallSite)),
        _ => Effect::None,
    }
}

/// The effect under our own rules, which know stubs and patched code.
///
/// A call through a shared thunk takes effect with the branch out of it. Until then the thunk has no frame.
pub(super) fn effect_of_recorded(step: RawStep, image: &Image) -> Effect {
    if !run_is_possible(step, image) {
        return Effect::Impossible;
    }
    let branch = step.origin.unwrap_or(step.source);
    let source = image.branch_source(branch);
    let target = image.branch_target(step.target);
    let flow = image.flow_when_taken(source);
    let only_passes_on = match flow {
        Flow::Return => step.origin.is_some(),
        _ => image.stub_at(branch).is_some() || image.stub_at(step.target) == Some(Stub::SharedThunk),
    };
    if only_passes_on || (source.is_external() && target.is_external()) {
        return Effect::None;
    }
    effect_of_branch(source, flow, target, &image.code)
}

/// Whether, under our own rules, execution can get from the target to the next source without a taken branch.
pub(super) fn run_is_possible(step: RawStep, image: &Image) -> bool {
    let Some(next_source) = step.next_source else { return true };
    if step.target == Address::EXTERNAL {
        return next_source == Address::EXTERNAL;
    }
    if image.stub_at(step.target).is_some() {
        return image.stub_at(next_source).is_some();
    }
    let first = image.branch_target(step.target);
    let last = image.branch_source(next_source);
    match (first.is_external(), last.is_external()) {
        (false, false) => image.can_run_through(first, last),
        (true, true) => true,
        (true, false) | (false, true) => false,
    }
}
