//! AArch64. Every word counts as an instruction, so extensions need no support unless they branch.

use super::instruction::{Flow, Instruction};
use crate::base::Address;

pub(super) fn decode(word: u32, address: Address) -> Instruction {
    let relative = |flow: Flow, lowest_bit: u32, bits: u32| {
        let words = ((word >> lowest_bit << (32 - bits)) as i32) >> (32 - bits);
        (flow, Some(Address(address.0.wrapping_add_signed(i64::from(words) * 4))))
    };
    let (flow, target) = match word >> 24 {
        0x14..=0x17 => relative(Flow::Jump, 0, 26),
        0x94..=0x97 => relative(Flow::Call, 0, 26),
        // b.cond and bc.cond; cbz and cbnz.
        0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => relative(Flow::ConditionalJump, 5, 19),
        // tbz and tbnz.
        0x36 | 0x37 | 0xb6 | 0xb7 => relative(Flow::ConditionalJump, 5, 14),
        // Compare and branch (FEAT_CMPBR).
        0x74 | 0x75 | 0xf4 | 0xf5 => relative(Flow::ConditionalJump, 5, 9),
        // retaasppc and retabsppc.
        0x55 if word & 0x00c0_001f == 0x1f => (Flow::Return, None),
        // To a register, with or without pointer authentication.
        0xd6 | 0xd7 if word >> 16 & 0x1f == 0x1f => match word >> 21 & 7 {
            0 => (Flow::IndirectJump, None),
            1 => (Flow::Call, None),
            2 | 4 => (Flow::Return, None),
            _ => (Flow::Straight, None),
        },
        _ => (Flow::Straight, None),
    };
    Instruction { flow, target, ..Instruction::straight(4) }
}

/// An entry starts with `adrp x16, page` and `ldr x17, [x16, #offset]`, perhaps after a `bti`.
pub(super) fn slot_of_plt_entry(bytes: &[u8], entry: Address) -> Option<Address> {
    let words: Vec<u32> = bytes.as_chunks().0.iter().take(3).map(|word| u32::from_le_bytes(*word)).collect();
    let index = words.iter().position(|word| word & 0x9f00_001f == 0x9000_0010)?;
    let adrp = words[index];
    let load = words.get(index + 1).filter(|&word| word & 0xffc0_03ff == 0xf940_0211)?;
    let unsigned_pages = (adrp >> 5 & 0x7_ffff) << 2 | adrp >> 29 & 3;
    let pages = (unsigned_pages << 11).cast_signed() >> 11;
    let page = (entry.plus(4 * index as u64).0 & !0xfff).wrapping_add_signed(i64::from(pages) << 12);
    Some(Address(page).plus(u64::from(load >> 10 & 0xfff) * 8))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plt_entry_shows_its_slot() {
        // `bti c`, `adrp x16, .+0x20000` and `ldr x17, [x16, #0x9a8]`, and the same with `adrp x16, .-0x1000`.
        for (adrp, slot) in [(0x9000_0110, 0x3_09a8), (0xf0ff_fff0, 0xf9a8)] {
            let entry = [0xd503_245f_u32, adrp, 0xf944_d611].map(u32::to_le_bytes).concat();
            assert_eq!(slot_of_plt_entry(&entry, Address(0x1_0750)), Some(Address(slot)));
        }
    }

    #[test]
    fn branches_are_classified() {
        // Encodings from `llvm-mc -triple=aarch64 -mattr=+all -show-encoding`.
        for (word, text, flow, distance) in [
            (0x17ff_fffe, "b -8", Flow::Jump, Some(-8)),
            (0x9400_0004, "bl 16", Flow::Call, Some(16)),
            (0x5400_0050, "bc.eq 8", Flow::ConditionalJump, Some(8)),
            (0xb4ff_ffe0, "cbz x0, -4", Flow::ConditionalJump, Some(-4)),
            (0x3708_0060, "tbnz w0, #1, 12", Flow::ConditionalJump, Some(12)),
            (0xd61f_0200, "br x16", Flow::IndirectJump, None),
            (0xd71f_0801, "braa x0, x1", Flow::IndirectJump, None),
            (0xd73f_0801, "blraa x0, x1", Flow::Call, None),
            (0xd65f_03c0, "ret", Flow::Return, None),
            (0xd65f_0bff, "retaa", Flow::Return, None),
            (0x5500_001f, "retaasppc 0", Flow::Return, None),
            (0xd400_0001, "svc #0", Flow::Straight, None),
            (0xb820_0041, "ldadd w0, w1, [x2]", Flow::Straight, None),
        ] {
            let target = distance.map(|it| Address(0x1000u64.wrapping_add_signed(it)));
            assert_eq!(decode(word, Address(0x1000)), Instruction { size: 4, flow, target }, "{text}");
        }
    }
}
