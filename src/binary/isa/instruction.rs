//! What decoding an instruction gives, in any instruction set.

use crate::base::Address;

/// How an instruction passes control.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Flow {
    /// Execution goes on to the next instruction. System calls and traps count as that.
    Straight,
    Call,
    Return,
    /// The jump is direct and unconditional.
    Jump,
    IndirectJump,
    ConditionalJump,
}

impl Flow {
    #[inline]
    pub(in crate::binary) fn from_bits(bits: u8) -> Self {
        match bits & 7 {
            1 => Self::Call,
            2 => Self::Return,
            3 => Self::Jump,
            4 => Self::IndirectJump,
            5 => Self::ConditionalJump,
            _ => Self::Straight,
        }
    }

    /// Whether a range that runs through this instruction is bogus. As in llvm-profgen, indirect jumps are let pass.
    #[inline]
    pub fn always_leaves(self) -> bool {
        matches!(self, Self::Call | Self::Return | Self::Jump)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Instruction {
    /// The size is from 1 to 15 bytes.
    pub size: u8,
    pub flow: Flow,
    /// Where a direct call or jump leads.
    pub target: Option<Address>,
}

impl Instruction {
    pub(super) fn straight(size: u8) -> Self {
        Self { size, flow: Flow::Straight, target: None }
    }
}
