//! Integer computations with an immediate operand.

use super::flags::{Flags, add_with_carry};
use super::machine::Machine;
use super::unmodelled::Unmodelled;
use super::word::Word;
use crate::lookahead::{End, Width};

impl Machine<'_> {
    #[inline(always)]
    pub(super) fn compute_with_immediate(&mut self, word: Word) -> Result<(), End> {
        match word.bits(25, 23) {
            0b000 | 0b001 => self.relative_address(word),
            0b010 => self.add_to_register_or_stack(word, u64::from(word.bits(21, 10)) << (12 * word.bits(22, 22))),
            0b100 => self.logical_immediate(word)?,
            0b101 => self.move_wide(word),
            0b110 => self.move_bit_field(word),
            0b111 if word.bits(30, 29) == 0 => self.extract(word),
            _ => return Err(Unmodelled::Unknown.into()),
        }
        Ok(())
    }

    /// `adr` and `adrp`.
    #[inline(always)]
    fn relative_address(&mut self, word: Word) {
        let offset = word.signed(23, 5) << 2 | u64::from(word.bits(30, 29));
        let pc = self.registers.pc.0;
        let address = if word.has(31) { (pc & !0xfff).wrapping_add(offset << 12) } else { pc.wrapping_add(offset) };
        self.registers.set(word.rd(), Width::Qword, address);
    }

    /// The forms of `add` and `sub` that can name the stack pointer. As a destination they cannot if they set the flags.
    #[inline(always)]
    pub(super) fn add_to_register_or_stack(&mut self, word: Word, operand: u64) {
        let subtracts = word.has(30);
        let operand = if subtracts { !operand } else { operand };
        let (sum, flags) = add_with_carry(self.registers.get_or_stack(word.rn()), operand, subtracts, word.width());
        if word.has(29) {
            self.registers.flags = flags;
            self.registers.set(word.rd(), word.width(), sum);
        } else {
            self.registers.set_or_stack(word.rd(), word.width(), sum);
        }
    }

    #[inline(always)]
    fn logical_immediate(&mut self, word: Word) -> Result<(), End> {
        let result = logic(word, self.registers.get(word.rn()), repeated_pattern(word).ok_or(Unmodelled::Unknown)?);
        if word.bits(30, 29) == AND_AND_SET_FLAGS {
            self.registers.flags = Flags::of_logic(result, word.width());
            self.registers.set(word.rd(), word.width(), result);
        } else {
            self.registers.set_or_stack(word.rd(), word.width(), result);
        }
        Ok(())
    }

    /// `movn`, `movz` and `movk`.
    #[inline(always)]
    fn move_wide(&mut self, word: Word) {
        let shift = 16 * word.bits(22, 21);
        let piece = u64::from(word.bits(20, 5)) << shift;
        let value = match word.bits(30, 29) {
            0b00 => !piece,
            0b11 => self.registers.get(word.rd()) & !(0xffff << shift) | piece,
            _ => piece,
        };
        self.registers.set(word.rd(), word.width(), value);
    }

    /// `sbfm`, `bfm` and `ubfm`, which also shift and extend. The source's bits up to `top` are rotated to the right: so
    /// a field either comes down to bit 0, or goes up from there.
    #[inline(always)]
    fn move_bit_field(&mut self, word: Word) {
        let bits = word.width().bits();
        let [rotation, top] = [word.bits(21, 16), word.bits(15, 10)].map(|number| number % bits);
        let (dropped, position) = if top >= rotation { (rotation, 0) } else { (0, bits - rotation) };
        let at_top = self.registers.get(word.rn()) << (63 - top);
        let down = 63 - top + dropped;
        let value = match word.bits(30, 29) {
            0b00 => ((at_top as i64 >> down) as u64) << position,
            0b01 => self.registers.get(word.rd()) & !(u64::MAX >> down << position) | at_top >> down << position,
            _ => at_top >> down << position,
        };
        self.registers.set(word.rd(), word.width(), value);
    }

    /// `extr`, which also rotates.
    fn extract(&mut self, word: Word) {
        let width = word.width();
        let [high, low] = [word.rn(), word.rm()].map(|number| u128::from(self.registers.get(number) & width.mask()));
        self.registers.set(word.rd(), width, ((high << width.bits() | low) >> word.bits(15, 10)) as u64);
    }
}

pub const AND_AND_SET_FLAGS: u32 = 0b11;

/// `and`, `orr`, `eor` and `ands`.
#[inline(always)]
pub fn logic(word: Word, left: u64, right: u64) -> u64 {
    match word.bits(30, 29) {
        0b01 => left | right,
        0b10 => left ^ right,
        _ => left & right,
    }
}

/// A logical immediate is a run of ones, rotated within an element of 2 to 64 bits that fills the register. For example,
/// 0x0f0f0f0f0f0f0f0f has elements of 8 bits, each with 4 ones.
#[inline(always)]
fn repeated_pattern(word: Word) -> Option<u64> {
    let element_bits = 1 << (word.bits(22, 22) << 6 | !word.bits(15, 10) & 0x3f).checked_ilog2()?;
    let ones = u64::MAX >> (63 - word.bits(15, 10) % element_bits);
    let each_lowest_bit = u64::MAX / (u64::MAX >> (64 - element_bits));
    Some((ones * each_lowest_bit).rotate_right(word.bits(21, 16)))
}
