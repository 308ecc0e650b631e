//! Names the instructions at which a look-ahead ends.

use iced_x86::Mnemonic;

use crate::lookahead::{End, InstructionKind};

pub fn unpredictable(mnemonic: Mnemonic) -> End {
    End::Unpredictable(InstructionKind(mnemonic as u16))
}

/// The mnemonic, in lower case.
pub fn instruction_name(kind: InstructionKind) -> String {
    let mnemonic = Mnemonic::try_from(usize::from(kind.0)).unwrap_or(Mnemonic::INVALID);
    format!("{mnemonic:?}").to_lowercase()
}
