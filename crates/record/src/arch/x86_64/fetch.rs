//! Reads one instruction from the look-ahead's memory.

use iced_x86::{Decoder, DecoderOptions, Instruction};

use crate::ids::Address;
use crate::lookahead::{End, Memory};

const LONGEST_INSTRUCTION: usize = 15;

pub struct Fetched {
    pub instruction: Instruction,
    /// The instruction's bytes, and then whatever follows it.
    pub bytes: [u8; LONGEST_INSTRUCTION],
}

pub fn fetch(address: Address, memory: &mut Memory) -> Result<Fetched, End> {
    let mut bytes = [0; LONGEST_INSTRUCTION];
    let readable = match memory.read(address, &mut bytes) {
        Ok(()) => LONGEST_INSTRUCTION,
        // The instruction may still end before the mapping does.
        Err(_) => memory.rest_of_page(address)?.len().min(LONGEST_INSTRUCTION),
    };
    let instruction = Decoder::with_ip(64, &bytes[..readable], address.0, DecoderOptions::NONE).decode();
    Ok(Fetched { instruction, bytes })
}
