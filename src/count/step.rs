//! The unit of counting, and what is worked out once for each.

use super::unwind::Caller;
use crate::binary::{Code, CodeOffset, Flow};

/// A taken branch, and the run of code from its target to the next branch's source.
#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pub source: CodeOffset,
    pub target: CodeOffset,
    /// [`CodeOffset::NONE`] for a sample's newest branch.
    pub run_end: CodeOffset,
}

/// What a step did to the call stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Effect {
    #[default]
    None,
    Call(Caller),
    ReturnTo(Caller),
    /// Its run cannot have executed, so nothing is known of the stack before it.
    Impossible,
}

impl Step {
    pub fn effect(self, code: &Code) -> Effect {
        let Self { source, target, run_end } = self;
        let run_is_sound = match (target.is_external(), run_end.is_external()) {
            _ if run_end == CodeOffset::NONE => true,
            (false, false) => code.falls_through(target, run_end),
            (starts_outside, ends_outside) => starts_outside == ends_outside,
        };
        let call_before_target = || if target.is_external() { Some(target) } else { code.call_before(target) };
        let flow = match source.is_external() {
            true if call_before_target().is_some() => Flow::Return,
            true => Flow::Call,
            false => code.flow(source),
        };
        match flow {
            _ if !run_is_sound => Effect::Impossible,
            Flow::Call => Effect::Call(Caller::at(source)),
            Flow::Return => Effect::ReturnTo(call_before_target().map_or(Caller::UNKNOWN, Caller::at)),
            _ => Effect::None,
        }
    }
}
