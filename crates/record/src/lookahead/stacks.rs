//! Call stacks along a burst.
//!
//! Frames that the burst enters or leaves are known exactly. Only those above all of them come from frame pointers,
//! read at a call or return, when the function's frame is set up; a walk from the stop itself could start in a prologue.

use super::flags::Width;
use super::memory::Memory;
use super::registers::{Registers, Slot};
use super::{Branch, BranchKind};
use crate::ids::Address;

/// perf's default limit, less the sampled address.
const MAX_CALLERS: usize = 126;

#[derive(Clone, Copy)]
struct Frame {
    /// Where on the stack the return address lies.
    slot: Address,
    return_address: Address,
}

/// The live frames, outermost first.
pub struct CallStack(Vec<Frame>);

impl CallStack {
    /// The stack before `branches`, from the registers and memory after them.
    pub(super) fn before(branches: &[Branch], registers: &Registers, memory: &mut Memory) -> Self {
        let mut frames = Vec::new();
        // The stack and frame pointers of the outermost function seen so far.
        let mut outermost: Option<(Address, Address)> = None;
        for branch in branches {
            let caller_level = match branch.kind {
                BranchKind::Jump => continue,
                BranchKind::Call(_) => branch.stack_pointer.plus(8),
                BranchKind::Return => branch.stack_pointer,
            };
            if outermost.is_none_or(|(level, _)| caller_level > level) {
                if let BranchKind::Return = branch.kind {
                    frames.push(Frame { slot: Address(caller_level.0.wrapping_sub(8)), return_address: branch.to });
                }
                outermost = Some((caller_level, branch.frame_pointer));
            }
        }
        let at_end = (Address(registers.get(Slot::RSP)), Address(registers.get(Slot::RBP)));
        let (level, frame_pointer) = outermost.unwrap_or(at_end);
        frames.extend(walk_frame_pointers(level, frame_pointer, memory).take(MAX_CALLERS));
        frames.reverse();
        Self(frames)
    }

    /// Moves past a branch. Frames end when the stack pointer passes them, which covers `longjmp` and exceptions.
    pub fn follow(&mut self, branch: &Branch) {
        while self.0.pop_if(|frame| frame.slot < branch.stack_pointer).is_some() {}
        if let BranchKind::Call(length) = branch.kind {
            self.0.pop_if(|frame| frame.slot == branch.stack_pointer);
            self.0.push(Frame { slot: branch.stack_pointer, return_address: branch.from.plus(length.into()) });
        }
    }

    /// Innermost first.
    pub fn return_addresses(&self) -> impl ExactSizeIterator<Item = Address> {
        self.0.iter().rev().take(MAX_CALLERS).map(|frame| frame.return_address)
    }
}

/// Ends where the chain does not lead up the stack, as in code that uses `rbp` for data.
fn walk_frame_pointers(mut floor: Address, mut pointer: Address, memory: &mut Memory) -> impl Iterator<Item = Frame> {
    std::iter::from_fn(move || {
        if pointer < floor || !pointer.0.is_multiple_of(8) {
            return None;
        }
        let slot = pointer.plus(8);
        let return_address = Address(memory.load(slot, Width::Qword).ok()?);
        (floor, pointer) = (slot, Address(memory.load(pointer, Width::Qword).ok()?));
        Some(Frame { slot, return_address })
    })
}
