//! Where an instruction's operands are.

use iced_x86::{Instruction, Register};

use super::registers::Slot;

/// The terms of a memory operand's address. Absent ones are [`Slot::ZERO`].
#[derive(Clone, Copy, Debug)]
pub struct Location {
    pub segment: Slot,
    pub base: Slot,
    pub index: Slot,
    pub scale: u8,
    pub displacement: u64,
    /// Whether the sum, without the segment, wraps at 32 bits.
    pub short: bool,
}

/// A vector of indexes counts as absent.
pub fn location(instruction: &Instruction) -> Location {
    let base = instruction.memory_base();
    let index = instruction.memory_index();
    Location {
        segment: slot(instruction.segment_prefix()),
        // For an operand relative to rip, the decoder has already added rip to the displacement.
        base: slot(base),
        index: slot(index),
        scale: instruction.memory_index_scale() as u8,
        displacement: instruction.memory_displacement64(),
        short: base.is_gpr32() || index.is_gpr32(),
    }
}

pub fn slot(register: Register) -> Slot {
    match register {
        Register::FS => Slot::FS_BASE,
        Register::GS => Slot::GS_BASE,
        _ if register.is_gpr() => Slot(register.full_register().number() as u8),
        _ => Slot::ZERO,
    }
}
