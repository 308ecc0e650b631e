//! An instruction, and the fields that most have in the same places.

use crate::lookahead::Width;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Word(pub u32);

/// A register's number, from 0 to 31. Whether 31 is the stack pointer or zero depends on the instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Number(u8);

impl Number {
    pub const LINK: Self = Self(30);
    pub const LAST: Self = Self(31);

    pub const fn new(number: u32) -> Self {
        Self(number as u8 % 32)
    }

    /// Lists of registers wrap round.
    pub fn plus(self, further: u32) -> Self {
        Self::new(u32::from(self.0) + further)
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        usize::from(self.0 % 32)
    }
}

impl Word {
    /// The bits from `high` down to `low`, as the manual writes them.
    #[inline(always)]
    pub fn bits(self, high: u32, low: u32) -> u32 {
        self.0 << (31 - high) >> (31 - high + low)
    }

    /// The same bits as a signed number, in two's complement.
    #[inline(always)]
    pub fn signed(self, high: u32, low: u32) -> u64 {
        ((self.0 << (31 - high)) as i32 >> (31 - high + low)) as u64
    }

    #[inline(always)]
    pub fn has(self, bit: u32) -> bool {
        self.0 >> bit & 1 != 0
    }

    /// The destination, or the register that is loaded or stored.
    #[inline(always)]
    pub fn rd(self) -> Number {
        Number::new(self.0)
    }

    /// The first source, or an address's base.
    #[inline(always)]
    pub fn rn(self) -> Number {
        Number::new(self.0 >> 5)
    }

    /// The third source, or the second register of a pair.
    #[inline(always)]
    pub fn ra(self) -> Number {
        Number::new(self.0 >> 10)
    }

    /// The second source.
    #[inline(always)]
    pub fn rm(self) -> Number {
        Number::new(self.0 >> 16)
    }

    /// The width that an integer computation has.
    #[inline(always)]
    pub fn width(self) -> Width {
        if self.has(31) { Width::Qword } else { Width::Dword }
    }
}

/// The width of `1 << scale` bytes.
#[inline(always)]
pub fn width_of_scale(scale: u32) -> Width {
    [Width::Byte, Width::Word, Width::Dword, Width::Qword][scale as usize % 4]
}
