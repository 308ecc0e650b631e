//! x86 instructions as LLVM spells them. iced-x86 decodes them and proposes mnemonics; operands are written here.

mod mnemonics;
mod operands;

use std::fmt::Write;

use iced_x86::{Formatter, GasFormatter, Instruction, IntelFormatter};

use super::options::X86Syntax;
use crate::base::Address;
use crate::binary::isa::x86::decode_details;

pub(super) struct Printer {
    syntax: X86Syntax,
    formatter: Box<dyn Formatter>,
}

impl Printer {
    pub fn new(syntax: X86Syntax) -> Self {
        let mut formatter: Box<dyn Formatter> = match syntax {
            X86Syntax::Att => Box::new(GasFormatter::new()),
            X86Syntax::Intel => Box::new(IntelFormatter::new()),
        };
        formatter.options_mut().set_gas_show_mnemonic_size_suffix(true);
        formatter.options_mut().set_show_branch_size(false);
        Self { syntax, formatter }
    }

    /// `bytes` are one whole instruction.
    pub fn push(&mut self, text: &mut String, bits: u32, bytes: &[u8], address: Address) {
        match (bytes, decode_details(bits, bytes, address)) {
            ([0xf0], _) => text.push_str("\tlock"),
            ([0xf2], _) => text.push_str("\txacquire"),
            ([0xf3], _) => text.push_str("\txrelease"),
            (_, decoded) if !decoded.is_invalid() && decoded.len() == bytes.len() => {
                self.push_decoded(text, &decoded, bytes)
            }
            _ => push_bytes(text, bytes),
        }
    }

    fn push_decoded(&mut self, text: &mut String, instruction: &Instruction, bytes: &[u8]) {
        mnemonics::push_prefixes(text, instruction, bytes);
        let immediate_is_named = mnemonics::push(text, instruction, self.syntax, &mut *self.formatter);
        operands::push(text, instruction, self.syntax, immediate_is_named);
    }
}

/// For the extensions of which we know only the lengths.
fn push_bytes(text: &mut String, bytes: &[u8]) {
    for (index, byte) in bytes.iter().enumerate() {
        _ = write!(text, "{}{byte:#04x}", if index == 0 { "\t.byte\t" } else { ", " });
    }
}
