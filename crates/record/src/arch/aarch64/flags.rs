//! The condition flags: negative, zero, carry and overflow.

use crate::lookahead::Width;

/// The four flags, in that order from bit 3 down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags(pub u8);

const NEGATIVE: u8 = 8;
const ZERO: u8 = 4;
const CARRY: u8 = 2;
const OVERFLOW: u8 = 1;

impl Flags {
    /// The status register has them from bit 31 down.
    pub fn from_status(status: u64) -> Self {
        Self((status >> 28) as u8 & 0xf)
    }

    pub fn to_status(self) -> u64 {
        u64::from(self.0) << 28
    }

    #[inline(always)]
    pub fn of_logic(result: u64, width: Width) -> Self {
        let result = width.align_left(result);
        Self((u8::from((result as i64) < 0) * NEGATIVE) | (u8::from(result == 0) * ZERO))
    }

    /// The flags after SVE has made a predicate whose active elements are the first ones.
    pub fn of_predicate(has_first: bool, has_last: bool) -> Self {
        Self(if has_first { NEGATIVE } else { ZERO } | if has_last { 0 } else { CARRY })
    }

    pub fn carry(self) -> bool {
        self.0 & CARRY != 0
    }

    /// Each odd condition but the last is the opposite of the one before it.
    #[inline(always)]
    pub fn satisfy(self, condition: u32) -> bool {
        let [negative, zero, carry, overflow] = [NEGATIVE, ZERO, CARRY, OVERFLOW].map(|flag| self.0 & flag != 0);
        let even = match condition >> 1 {
            0 => zero,
            1 => carry,
            2 => negative,
            3 => overflow,
            4 => carry && !zero,
            5 => negative == overflow,
            6 => negative == overflow && !zero,
            _ => return true,
        };
        even != (condition & 1 != 0)
    }
}

/// A subtraction is an addition of the complement, with a carry.
#[inline(always)]
pub fn add_with_carry(left: u64, right: u64, carry: bool, width: Width) -> (u64, Flags) {
    let [left, right, carry] = [left, right, carry.into()].map(|term| width.align_left(term));
    let (partial, first_carry) = left.overflowing_add(right);
    let (sum, second_carry) = partial.overflowing_add(carry);
    let overflows = (((left ^ sum) & (right ^ sum)) as i64) < 0;
    let flags = Flags::of_logic(sum, Width::Qword).0
        | (u8::from(first_carry || second_carry) * CARRY)
        | (u8::from(overflows) * OVERFLOW);
    (sum >> (64 - width.bits()), Flags(flags))
}
