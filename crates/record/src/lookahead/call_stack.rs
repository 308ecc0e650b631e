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
    /// The stack pointer with which the call was made.
    pub callers_stack: Address,
    pub return_address: Address,
}

/// The two words that a frame pointer points to.
#[derive(Clone, Copy)]
pub struct FrameRecord {
    pub callers_record: Address,
    pub return_address: Address,
    /// The address after them.
    pub end: Address,
}

impl FrameRecord {
    pub fn read(frame_pointer: Address, memory: &mut dyn Source) -> Option<Self> {
        Some(Self {
            callers_record: Address(memory.read_word(frame_pointer)?),
            return_address: Address(memory.read_word(frame_pointer.plus(WORD))?),
            end: frame_pointer.plus(2 * WORD),
        })
    }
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
    pub fn by_frame_pointers(
        branches: &[Branch],
        at_end: Pointers,
        memory: &mut dyn Source,
        frame_of: fn(FrameRecord) -> Frame,
    ) -> Self {
        let mut frames = Vec::new();
        let mut outermost: Option<Pointers> = None;
        for branch in branches.iter().filter(|branch| !matches!(branch.kind, BranchKind::Jump)) {
            if outermost.is_none_or(|outermost| branch.stack_level > outermost.stack) {
                if let BranchKind::Return = branch.kind {
                    frames.push(Frame { callers_stack: branch.stack_level, return_address: branch.to });
                }
                outermost = Some(Pointers { stack: branch.stack_level, frame: branch.frame_pointer });
            }
        }
        frames.extend(walk_frame_pointers(outermost.unwrap_or(at_end), memory).map(frame_of).take(MAX_CALLERS));
        Self::from_innermost_first(frames)
    }

    /// Moves past a branch. Frames end when the stack pointer passes them, which covers `longjmp` and exceptions.
    pub fn follow(&mut self, branch: &Branch) {
        while self.0.pop_if(|frame| frame.callers_stack <= branch.stack_level).is_some() {}
        if let BranchKind::Call { instruction_bytes } = branch.kind {
            let return_address = branch.from.plus(instruction_bytes.into());
            self.0.push(Frame { callers_stack: branch.stack_level, return_address });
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
fn walk_frame_pointers(mut pointers: Pointers, memory: &mut dyn Source) -> impl Iterator<Item = FrameRecord> {
    std::iter::from_fn(move || {
        if pointers.frame < pointers.stack || !pointers.frame.0.is_multiple_of(WORD) {
            return None;
        }
        let record = FrameRecord::read(pointers.frame, memory)?;
        pointers = Pointers { stack: record.end, frame: record.callers_record };
        Some(record)
    })
}
