//! What a step did to the call stack. This is worked out from the instructions, once for each distinct step.

use crate::base::table::Key;
use crate::binary::{Code, CodeOffset, Flow, Place};

/// A [`Step`](super::Step) in the compact form that counting uses.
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
        let Self { source, target, .. } = self;
        if source.is_external() {
            // We cannot see the instruction. It is taken for a return if it leads to just after a call.
            return match code.call_before(target) {
                Some(call) => Effect::ReturnTo(CallSite(call)),
                None => Effect::Call(CallSite::EXTERNAL),
            };
        }
        match code.flow(source) {
            Flow::Call => Effect::Call(CallSite(source)),
            Flow::Return if target.is_external() => Effect::ReturnTo(CallSite::EXTERNAL),
            Flow::Return => Effect::ReturnTo(code.call_before(target).map_or(CallSite::UNKNOWN, CallSite)),
            _ => Effect::None,
        }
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
