//! What we need to know of an instruction set: where instructions end, and how they pass control.

mod aarch64;
mod instruction;
mod shape;
pub(super) mod x86;

pub(crate) use instruction::{Flow, Instruction};
pub(crate) use shape::{Kinds, Shape};

use crate::base::Address;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Isa {
    X86 { bits: u32 },
    Aarch64,
}

impl Isa {
    pub(super) fn of(architecture: object::Architecture) -> Option<Self> {
        match architecture {
            object::Architecture::X86_64 | object::Architecture::X86_64_X32 => Some(Self::X86 { bits: 64 }),
            object::Architecture::I386 => Some(Self::X86 { bits: 32 }),
            object::Architecture::Aarch64 => Some(Self::Aarch64),
            _ => None,
        }
    }

    /// Where the PLT entry that `bytes` start with loads its destination from.
    pub fn slot_of_plt_entry(self, bytes: &[u8], entry: Address) -> Option<Address> {
        match self {
            Self::X86 { bits } => x86::slot_of_plt_entry(bits, bytes, entry),
            Self::Aarch64 => aarch64::slot_of_plt_entry(bytes, entry),
        }
    }

    /// Decodes the instruction that `bytes` start with, or says how many bytes (at least one) to skip.
    pub fn decode(self, bytes: &[u8], address: Address) -> Result<Instruction, u8> {
        match self {
            Self::X86 { bits } => x86::decode(bits, bytes, address),
            Self::Aarch64 => {
                bytes.first_chunk().map(|word| aarch64::decode(u32::from_le_bytes(*word), address)).ok_or(1)
            }
        }
    }
}
