//! x86, with the instruction boundaries that LLVM draws: context-sensitive totals count instructions.
//!
//! iced-x86 does the decoding, except for the two prefixes that APX adds or extends, which it does not know.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic, OpKind};

use super::instruction::{Flow, Instruction};
use crate::base::Address;

const MAX_LENGTH: usize = 15;
const REX2: u8 = 0xd5;
const EVEX: u8 = 0x62;

pub(super) fn decode(bits: u32, bytes: &[u8], address: Address) -> Result<Instruction, u8> {
    let bytes = &bytes[..bytes.len().min(MAX_LENGTH)];
    if stands_alone(bytes) {
        return Ok(Instruction::straight(1));
    }
    let prefixes = legacy_prefixes(bytes).len();
    let decoded = match bytes[prefixes..] {
        [REX2, payload, ref rest @ ..] if bits == 64 => decode_rex2(&bytes[..prefixes], payload, rest, address),
        [EVEX, ..] if bits == 64 => {
            evex_length(&bytes[prefixes..]).map(|length| Instruction::straight((prefixes + length) as u8))
        }
        _ => decode_legacy(bits, bytes, address),
    };
    decoded
        .filter(|instruction| usize::from(instruction.size) <= bytes.len())
        .ok_or_else(|| opcode_end(bits, bytes, prefixes))
}

pub(in crate::binary) fn decode_details(bits: u32, bytes: &[u8], address: Address) -> iced_x86::Instruction {
    Decoder::with_ip(bits, bytes, address.0, DecoderOptions::NO_INVALID_CHECK).decode()
}

/// The load may follow an `endbr64`, and in mold's entries a `mov` of the entry's number.
pub(super) fn slot_of_plt_entry(bits: u32, bytes: &[u8], entry: Address) -> Option<Address> {
    let first_three = Decoder::with_ip(bits, bytes, entry.0, DecoderOptions::NONE).into_iter().take(3);
    let mut loads = first_three.filter(|instruction| instruction.is_ip_rel_memory_operand());
    loads.next().map(|load| Address(load.ip_rel_memory_address()))
}

pub(in crate::binary) fn legacy_prefixes(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().take_while(|&&byte| is_legacy_prefix(byte)).count()]
}

fn is_legacy_prefix(byte: u8) -> bool {
    matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3)
}

/// LLVM makes a leading `lock`, `xacquire` or `xrelease` an instruction of its own.
fn stands_alone(bytes: &[u8]) -> bool {
    match *bytes {
        [0xf3, 0x90, ..] => false,
        [0xf0, ..] | [0xf2 | 0xf3, 0xf0 | 0x86 | 0x87 | 0x90..=0x97, ..] | [0xf3, 0x88 | 0x89 | 0xc6 | 0xc7, ..] => {
            true
        }
        _ => false,
    }
}

/// How far a decoder has read when it finds that an opcode is none.
fn opcode_end(bits: u32, bytes: &[u8], prefixes: usize) -> u8 {
    let rex = usize::from(bits == 64 && matches!(bytes.get(prefixes), Some(0x40..=0x4f)));
    let opcode = match bytes[prefixes + rex..] {
        [0x0f, 0x38 | 0x3a, ..] => 3,
        [0x0f | 0x8f | 0xc6 | 0xc7 | 0xd8..=0xdf | 0xfe | 0xff, ..] => 2,
        _ => 1,
    };
    (prefixes + rex + opcode).min(MAX_LENGTH) as u8
}

fn decode_legacy(bits: u32, bytes: &[u8], address: Address) -> Option<Instruction> {
    let decoded = decode_details(bits, bytes, address);
    let flow = match (decoded.mnemonic(), decoded.flow_control()) {
        (Mnemonic::INVALID, _) => return None,
        (Mnemonic::Call, _) => Flow::Call,
        (Mnemonic::Ret | Mnemonic::Retf | Mnemonic::Iret | Mnemonic::Iretd | Mnemonic::Iretq, _) => Flow::Return,
        (Mnemonic::Jmp, _) if decoded.is_jmp_short_or_near() => Flow::Jump,
        (Mnemonic::Jmp, _) => Flow::IndirectJump,
        (Mnemonic::Xbegin, _) | (_, FlowControl::ConditionalBranch) => Flow::ConditionalJump,
        _ => Flow::Straight,
    };
    let is_direct = matches!(decoded.op0_kind(), OpKind::NearBranch16 | OpKind::NearBranch32 | OpKind::NearBranch64);
    Some(Instruction {
        size: decoded.len() as u8,
        flow,
        target: is_direct.then(|| Address(decoded.near_branch_target())),
    })
}

/// REX2 only adds registers, and stands in for the `0f` escape: the instruction has the shape of its REX form.
fn decode_rex2(prefixes: &[u8], payload: u8, rest: &[u8], address: Address) -> Option<Instruction> {
    let escape: &[u8] = if payload & 0x80 == 0 { &[] } else { &[0x0f] };
    let legacy = decode_legacy(64, &[prefixes, &[0x40 | payload & 0xf], escape, rest].concat(), address)?;
    Some(Instruction { size: legacy.size + 1 - escape.len() as u8, ..legacy })
}

/// No EVEX instruction branches, and the length follows from the opcode map alone but for a few opcodes.
fn evex_length(bytes: &[u8]) -> Option<usize> {
    let &[_, first, second, _, opcode, modrm] = bytes.first_chunk()?;
    let (mode, extension, memory) = (modrm >> 6, modrm >> 3 & 7, modrm & 7);
    let has_sib = mode != 3 && memory == 4;
    let displacement = match (mode, if has_sib { *bytes.get(6)? & 7 } else { memory }) {
        (1, _) => 1,
        (2, _) | (0, 5) => 4,
        _ => 0,
    };
    let operand_size = if second & 0x83 == 1 { 2 } else { 4 };
    let immediate = match (first & 7, opcode) {
        (0, _) => return None,
        (1, 0x70..=0x73 | 0xc2 | 0xc4..=0xc6) | (3, _) | (4, 0x24 | 0x2c | 0x6b | 0x80 | 0x83 | 0xc0 | 0xc1) => 1,
        (4, 0xf6) if extension < 2 => 1,
        (4, 0xf7) if extension < 2 => operand_size,
        (4, 0x69 | 0x81) => operand_size,
        (7, _) => 4,
        _ => 0,
    };
    Some(6 + usize::from(has_sib) + displacement + immediate)
}
