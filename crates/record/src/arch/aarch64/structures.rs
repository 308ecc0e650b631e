//! `ld1` to `ld4` and `st1` to `st4`, which deal the members of structures in memory out to vector registers.
//!
//! ```text
//! memory                      x0 y0 x1 y1 x2 y2 x3 y3
//! ld2 {v0.4s, v1.4s}          v0 = x0 x1 x2 x3     v1 = y0 y1 y2 y3
//! ld2 {v0.s, v1.s}[2]         v0 = .. .. x0 ..     v1 = .. .. y0 ..
//! ld2r {v0.4s, v1.4s}         v0 = x0 x0 x0 x0     v1 = y0 y0 y0 y0
//! ```

use super::machine::{Machine, untagged};
use super::unmodelled::Unmodelled;
use super::word::{Number, Word, width_of_scale};
use crate::ids::Address;
use crate::lookahead::{End, Width};

/// Goes through memory, an element at a time.
struct Walk {
    address: Address,
    width: Width,
    loads: bool,
}

impl Machine<'_> {
    pub(super) fn structures(&mut self, word: Word) -> Result<(), End> {
        let moves_base = word.has(23);
        if !moves_base && word.bits(20, 16) != 0 {
            return Err(Unmodelled::Unknown.into());
        }
        let base = self.registers.get_or_stack(word.rn());
        let start = untagged(base);
        let end = if word.has(24) { self.one_structure(word, start)? } else { self.many_structures(word, start)? };
        if moves_base {
            let offset = if word.rm() == Number::LAST { end.0 - start.0 } else { self.registers.get(word.rm()) };
            self.registers.set_or_stack(word.rn(), Width::Qword, base.wrapping_add(offset));
        }
        Ok(())
    }

    /// This and the next return the address after the last element.
    fn many_structures(&mut self, word: Word, address: Address) -> Result<Address, End> {
        let (groups, members) = match word.bits(15, 12) {
            0b0111 => (1, 1),
            0b1010 => (2, 1),
            0b0110 => (3, 1),
            0b0010 => (4, 1),
            0b1000 => (1, 2),
            0b0100 => (1, 3),
            0b0000 => (1, 4),
            _ => return Err(Unmodelled::Unknown.into()),
        };
        // Without interleaving, the size of the elements makes no difference.
        let width = if members == 1 { Width::Qword } else { width_of_scale(word.bits(11, 10)) };
        let mut walk = Walk { address, width, loads: word.has(22) };
        if walk.loads {
            (0..groups * members).for_each(|index| self.registers.vectors[word.rd().plus(index).index()] = 0);
        }
        for group in 0..groups {
            for lane in 0..vector_bits(word) / width.bits() {
                for member in 0..members {
                    self.move_element(&mut walk, word.rd().plus(group + member), lane)?;
                }
            }
        }
        Ok(walk.address)
    }

    fn one_structure(&mut self, word: Word, address: Address) -> Result<Address, End> {
        let members = (word.bits(13, 13) << 1 | word.bits(21, 21)) + 1;
        let replicates = word.bits(15, 14) == 3;
        let scale = match word.bits(15, 14) {
            3 => word.bits(11, 10),
            2 => 2 + word.bits(10, 10),
            scale => scale,
        };
        let lane = if replicates { 0 } else { (word.bits(30, 30) << 3 | word.bits(12, 10)) >> scale };
        let mut walk = Walk { address, width: width_of_scale(scale), loads: word.has(22) };
        for number in (0..members).map(|member| word.rd().plus(member)) {
            self.move_element(&mut walk, number, lane)?;
            if replicates {
                let vector = &mut self.registers.vectors[number.index()];
                let element = u128::from(*vector as u64 & walk.width.mask());
                let lanes = 0..vector_bits(word) / walk.width.bits();
                *vector = lanes.fold(0, |all, _| all << walk.width.bits() | element);
            }
        }
        Ok(walk.address)
    }

    fn move_element(&mut self, walk: &mut Walk, number: Number, lane: u32) -> Result<(), End> {
        let vector = &mut self.registers.vectors[number.index()];
        let shift = lane * walk.width.bits();
        if walk.loads {
            let element = self.memory.load(walk.address, walk.width)?;
            *vector = *vector & !(u128::from(walk.width.mask()) << shift) | u128::from(element) << shift;
        } else {
            self.memory.store(walk.address, walk.width, (*vector >> shift) as u64)?;
        }
        walk.address = walk.address.plus(walk.width.bytes() as u64);
        Ok(())
    }
}

fn vector_bits(word: Word) -> u32 {
    if word.has(30) { 128 } else { 64 }
}
