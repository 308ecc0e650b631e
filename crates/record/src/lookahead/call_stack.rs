//! Call stacks along a burst.
//!
//! Only the stack at the start has to be found. From there, each call and return is known exactly.

use super::{Branch, BranchKind, Source};
use crate::ids::Address;

/// This is perf's default limit, less the sampled address.
pub const MAX_CALLERS: usize = 126;
const WORD: u64 = 8;

/// A call that has not returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// Where on the stack the return address lies.
    pub slot: Address,
    pub return_address: Address,
}

/// The stack and frame pointers of a function whose frame is set up.
#[derive(Clone, Copy)]
pub struct Pointers {
    pub stack: Address,
    pub frame: Address,
}

/// The live frames, outermost first.
#[derive(Clone, Debug, Default)]
pub struct CallStack(Vec<Frame>);

impl CallStack {
    pub fn from_innermost_first(mut frames: Vec<Frame>) -> Self {
        frames.reverse();
        Self(frames)
    }

    /// Finds the stack before `branches` by frame pointers, from the pointers and the memory after them.
    ///
    /// A walk from the stop itself could start in a prologue, where the frame pointer is still the caller's. So the
    /// frames that the branches return from are taken from those returns, and the walk starts in the outermost
    /// function that they reach, at a moment when it calls or is returned to.
    pub fn by_frame_pointers(branches: &[Branch], at_end: Pointers, memory: &mut dyn Source) -> Self {
        let mut frames = Vec::new();
        let mut outermost: Option<Pointers> = None;
        for branch in branches {
            let callers_stack = match branch.kind {
                BranchKind::Jump => continue,
                BranchKind::Call { .. } => branch.stack_pointer.plus(WORD),
                BranchKind::Return => branch.stack_pointer,
            };
            if outermost.is_none_or(|outermost| callers_stack > outermost.stack) {
                if let BranchKind::Return = branch.kind {
                    frames.push(Frame { slot: callers_stack.minus(WORD), return_address: branch.to });
                }
                outermost = Some(Pointers { stack: callers_stack, frame: branch.frame_pointer });
            }
        }
        frames.extend(walk_frame_pointers(outermost.unwrap_or(at_end), memory).take(MAX_CALLERS));
        Self::from_innermost_first(frames)
    }

    /// Moves past a branch. Frames end when the stack pointer passes them, which covers `longjmp` and exceptions.
    pub fn follow(&mut self, branch: &Branch) {
        while self.0.pop_if(|frame| frame.slot < branch.stack_pointer).is_some() {}
        if let BranchKind::Call { instruction_bytes } = branch.kind {
            self.0.pop_if(|frame| frame.slot == branch.stack_pointer);
            let return_address = branch.from.plus(instruction_bytes.into());
            self.0.push(Frame { slot: branch.stack_pointer, return_address });
        }
    }

    pub fn all_return_addresses(&self) -> impl Iterator<Item = Address> {
        self.0.iter().map(|frame| frame.return_address)
    }

    /// The callers that a sample shows, innermost first.
    pub fn return_addresses(&self) -> impl ExactSizeIterator<Item = Address> {
        self.0.iter().rev().take(MAX_CALLERS).map(|frame| frame.return_address)
    }
}

/// The walk ends where the chain does not lead up the stack, as in code that keeps data in the frame pointer.
fn walk_frame_pointers(mut pointers: Pointers, memory: &mut dyn Source) -> impl Iterator<Item = Frame> {
    std::iter::from_fn(move || {
        if pointers.frame < pointers.stack || !pointers.frame.0.is_multiple_of(WORD) {
            return None;
        }
        let slot = pointers.frame.plus(WORD);
        let return_address = Address(memory.read_word(slot)?);
        pointers = Pointers { stack: slot, frame: Address(memory.read_word(pointers.frame)?) };
        Some(Frame { slot, return_address })
    })
}
