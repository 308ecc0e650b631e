//! The kinds of instruction at which a look-ahead ends.

use crate::lookahead::{End, InstructionKind};

#[derive(Clone, Copy)]
pub enum Unmodelled {
    Sve,
    Sme,
    /// It traps, or reads or writes a system register that is not modelled.
    System,
    /// It is of a later extension, such as memory tagging and the copying instructions, or of none.
    Unknown,
    /// It computes with vectors, but could not be run here.
    Vector,
}

impl From<Unmodelled> for End {
    fn from(kind: Unmodelled) -> Self {
        Self::Unpredictable(InstructionKind(kind as u16))
    }
}

pub fn instruction_name(kind: InstructionKind) -> String {
    ["SVE", "SME", "system", "unknown", "vector"][usize::from(kind.0)].into()
}
