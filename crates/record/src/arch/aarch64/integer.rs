//! Integer computations with registers alone.

use super::flags::{Flags, add_with_carry};
use super::immediate::{AND_AND_SET_FLAGS, logic};
use super::machine::Machine;
use super::processor::without_signature;
use super::unmodelled::Unmodelled;
use super::word::{Word, width_of_scale};
use crate::ids::Address;
use crate::lookahead::{End, Width};

impl Machine<'_> {
    #[inline(always)]
    pub(super) fn compute_with_registers(&mut self, word: Word) -> Result<(), End> {
        let width = word.width();
        let [first, second] = [word.rn(), word.rm()].map(|number| self.registers.get(number));
        let shifted = || shift(second, word.bits(23, 22), word.bits(15, 10), width);
        let result = match (word.has(28), word.bits(24, 21)) {
            (false, 0b0000..=0b0111) => self.logical(word, first, shifted()),
            (false, _) if word.has(21) => {
                self.add_to_register_or_stack(word, extend(second, word.bits(15, 13)) << word.bits(12, 10));
                return Ok(());
            }
            (false, _) => self.add(word, first, shifted(), word.has(30)),
            (true, 0b0000) if word.bits(15, 10) == 0 => self.add(word, first, second, self.registers.flags.carry()),
            (true, 0b0010) => {
                self.compare_if(word, first, second);
                return Ok(());
            }
            (true, 0b0100) => self.select(word, first, second),
            (true, 0b0110) if !word.has(29) => {
                let result = if word.has(30) { self.of_one_source(word, first) } else { of_two(word, first, second) };
                result.ok_or(Unmodelled::Unknown)?
            }
            (true, 0b1000..) => {
                multiply(word, first, second, self.registers.get(word.ra())).ok_or(Unmodelled::Unknown)?
            }
            _ => return Err(Unmodelled::Unknown.into()),
        };
        self.registers.set(word.rd(), width, result);
        Ok(())
    }

    #[inline(always)]
    fn logical(&mut self, word: Word, first: u64, second: u64) -> u64 {
        let result = logic(word, first, if word.has(21) { !second } else { second });
        if word.bits(30, 29) == AND_AND_SET_FLAGS {
            self.registers.flags = Flags::of_logic(result, word.width());
        }
        result
    }

    /// `add`, `sub`, `adc` and `sbc`.
    #[inline(always)]
    fn add(&mut self, word: Word, first: u64, second: u64, carry: bool) -> u64 {
        let (sum, flags) = add_with_carry(first, if word.has(30) { !second } else { second }, carry, word.width());
        if word.has(29) {
            self.registers.flags = flags;
        }
        sum
    }

    /// `ccmp` and `ccmn`.
    #[inline(always)]
    fn compare_if(&mut self, word: Word, first: u64, second: u64) {
        if self.registers.flags.satisfy(word.bits(15, 12)) {
            self.add(word, first, if word.has(11) { word.bits(20, 16).into() } else { second }, word.has(30));
        } else {
            self.registers.flags = Flags(word.bits(3, 0) as u8);
        }
    }

    /// `csel`, `csinc`, `csinv` and `csneg`.
    #[inline(always)]
    fn select(&self, word: Word, first: u64, second: u64) -> u64 {
        let otherwise = if word.has(30) { !second } else { second }.wrapping_add(word.bits(10, 10).into());
        if self.registers.flags.satisfy(word.bits(15, 12)) { first } else { otherwise }
    }

    fn of_one_source(&self, word: Word, source: u64) -> Option<u64> {
        let width = word.width();
        let at_top = width.align_left(source);
        let leading_zeros = |value: u64| u64::from(value.leading_zeros().min(width.bits()));
        Some(match (word.bits(20, 16), word.bits(15, 10)) {
            (0, 0) => at_top.reverse_bits(),
            // These reverse the bytes of each 16, 32 and 64 bits.
            (0, 1) => (source & 0x00ff_00ff_00ff_00ff) << 8 | source >> 8 & 0x00ff_00ff_00ff_00ff,
            (0, 2) => source.swap_bytes().rotate_left(32),
            (0, 3) => source.swap_bytes(),
            (0, 4) => leading_zeros(at_top),
            (0, 5) => leading_zeros(at_top ^ (at_top as i64 >> 63) as u64) - 1,
            // Signing a pointer is left out, since only the thread has its keys. The others check or strip a signature.
            (1, 0..=3 | 8..=11) => self.registers.get(word.rd()),
            (1, 4..=7 | 12..=17) => without_signature(Address(self.registers.get(word.rd()))).0,
            _ => return None,
        })
    }
}

/// `lsl`, `lsr`, `asr` and `ror`, of which only the bits within `width` count.
#[inline(always)]
fn shift(value: u64, kind: u32, amount: u32, width: Width) -> u64 {
    let amount = amount % width.bits();
    match kind {
        0 => value << amount,
        1 => (value & width.mask()) >> amount,
        2 => (width.sign_extend(value) as i64 >> amount) as u64,
        _ if width == Width::Dword => (value as u32).rotate_right(amount).into(),
        _ => value.rotate_right(amount),
    }
}

/// `uxtb` to `uxtx`, and `sxtb` to `sxtx`.
#[inline(always)]
pub fn extend(value: u64, kind: u32) -> u64 {
    let width = width_of_scale(kind);
    if kind & 4 == 0 { value & width.mask() } else { width.sign_extend(value) }
}

/// Divisions, shifts by a register, and checksums. A division by zero gives zero.
fn of_two(word: Word, first: u64, second: u64) -> Option<u64> {
    let width = word.width();
    Some(match word.bits(15, 10) {
        2 | 3 if second & width.mask() == 0 => 0,
        2 => (first & width.mask()) / (second & width.mask()),
        3 => (width.sign_extend(first) as i64).wrapping_div(width.sign_extend(second) as i64) as u64,
        8..=11 => shift(first, word.bits(11, 10), second as u32, width),
        16..=23 => {
            let reversed_polynomial = if word.has(12) { 0x82f6_3b78 } else { 0xedb8_8320 };
            let data = width_of_scale(word.bits(11, 10));
            let start = first & Width::Dword.mask() ^ second & data.mask();
            (0..data.bits()).fold(start, |remainder, _| (remainder >> 1) ^ ((remainder & 1) * reversed_polynomial))
        }
        _ => return None,
    })
}

#[inline(always)]
fn multiply(word: Word, first: u64, second: u64, addend: u64) -> Option<u64> {
    let product = match word.bits(23, 21) {
        0b000 => first.wrapping_mul(second),
        0b001 => Width::Dword.sign_extend(first).wrapping_mul(Width::Dword.sign_extend(second)),
        0b101 => (first & Width::Dword.mask()) * (second & Width::Dword.mask()),
        0b010 => return Some(((i128::from(first as i64) * i128::from(second as i64)) >> 64) as u64),
        0b110 => return Some(((u128::from(first) * u128::from(second)) >> 64) as u64),
        _ => return None,
    };
    Some(if word.has(15) { addend.wrapping_sub(product) } else { addend.wrapping_add(product) })
}
