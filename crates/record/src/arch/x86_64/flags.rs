//! Integer arithmetic and the status flags that it sets.

use iced_x86::ConditionCode;

use crate::lookahead::Width;

/// The six status flags at their places in RFLAGS. No other bit is ever set, so loading them cannot turn on a trap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Flags(u64);

pub const CARRY: u64 = 1;
pub const PARITY: u64 = 1 << 2;
pub const ADJUST: u64 = 1 << 4;
pub const ZERO: u64 = 1 << 6;
pub const SIGN: u64 = 1 << 7;
pub const OVERFLOW: u64 = 1 << 11;

impl Flags {
    pub fn from_rflags(rflags: u64) -> Self {
        Self(rflags & (CARRY | PARITY | ADJUST | ZERO | SIGN | OVERFLOW))
    }

    /// Translates from iced's own numbering of the flags.
    pub fn from_iced(bits: u32) -> Self {
        use iced_x86::RflagsBits as Iced;
        let places = [
            (Iced::CF, CARRY),
            (Iced::PF, PARITY),
            (Iced::AF, ADJUST),
            (Iced::ZF, ZERO),
            (Iced::SF, SIGN),
            (Iced::OF, OVERFLOW),
        ];
        Self(places.iter().filter(|(iced, _)| bits & iced != 0).map(|(_, flag)| flag).sum())
    }

    /// These flags, with those named by `which` taken from `other`.
    pub fn merge(self, other: Self, which: Self) -> Self {
        Self(self.0 & !which.0 | other.0 & which.0)
    }

    #[inline]
    pub fn satisfy(self, condition: Condition) -> bool {
        let less = ((self.0 * (LESS / SIGN)) ^ (self.0 * (LESS / OVERFLOW))) & LESS;
        ((self.0 | less) & u64::from(condition.any_of) != 0) != condition.is_negated
    }
}

/// A condition code in a form that is tested without branches, which would be mispredicted.
#[derive(Clone, Copy, Debug)]
pub struct Condition {
    any_of: u16,
    is_negated: bool,
}

/// A made-up flag: whether the sign and overflow flags differ.
const LESS: u64 = 1 << 12;

impl Condition {
    pub fn new(code: ConditionCode) -> Self {
        // Opposite conditions are neighbours, in this order.
        let pairs = [OVERFLOW, CARRY, ZERO, CARRY | ZERO, SIGN, PARITY, LESS, LESS | ZERO];
        let number = (code as usize).wrapping_sub(ConditionCode::o as usize);
        Self { any_of: pairs[number / 2 % 8] as u16, is_negated: number % 2 == 1 }
    }
}

/// The result of an instruction, whose bits above its width are arbitrary, and the flags that it sets.
pub struct Computed {
    pub value: u64,
    pub flags: Flags,
}

#[inline]
pub fn add(left: u64, right: u64, width: Width) -> Computed {
    let high_left = width.align_left(left);
    let high_right = width.align_left(right);
    let carry = high_left.overflowing_add(high_right).1;
    let overflow = (high_left as i64).overflowing_add(high_right as i64).1;
    with_carries(left.wrapping_add(right), left ^ right, flag(CARRY, carry) | flag(OVERFLOW, overflow), width)
}

#[inline]
pub fn subtract(left: u64, right: u64, width: Width) -> Computed {
    let high_left = width.align_left(left);
    let high_right = width.align_left(right);
    let overflow = (high_left as i64).overflowing_sub(high_right as i64).1;
    let borrow = high_left < high_right;
    with_carries(left.wrapping_sub(right), left ^ right, flag(CARRY, borrow) | flag(OVERFLOW, overflow), width)
}

/// The result of a bitwise operation, and its flags.
#[inline]
pub fn logical(result: u64, width: Width) -> Computed {
    let high = width.align_left(result);
    let even = (result as u8).count_ones().is_multiple_of(2);
    Computed { value: result, flags: Flags(flag(ZERO, high == 0) | flag(SIGN, (high as i64) < 0) | flag(PARITY, even)) }
}

/// Completes the flags of a sum or a difference. Where it differs from the `carryless` one, a bit received a carry.
#[inline]
fn with_carries(result: u64, carryless: u64, carry_and_overflow: u64, width: Width) -> Computed {
    let adjust = (result ^ carryless) & ADJUST;
    Computed { value: result, flags: Flags(logical(result, width).flags.0 | carry_and_overflow | adjust) }
}

#[inline]
fn flag(flag: u64, set: bool) -> u64 {
    flag * u64::from(set)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signedness {
    Signed,
    Unsigned,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Division {
    pub quotient: u64,
    pub remainder: u64,
}

/// Computes `high:low / divisor`. Returns `None` where the processor raises a divide error.
pub fn divide(high: u64, low: u64, divisor: u64, width: Width, signedness: Signedness) -> Option<Division> {
    let low = low & width.mask();
    if signedness == Signedness::Signed {
        let dividend = i128::from(width.sign_extend(high) as i64) << width.bits() | i128::from(low);
        let divisor = i128::from(width.sign_extend(divisor) as i64);
        let quotient = i64::try_from(dividend.checked_div(divisor)?).ok()? as u64;
        (width.sign_extend(quotient) == quotient).then(|| Division { quotient, remainder: (dividend % divisor) as u64 })
    } else {
        let dividend = u128::from(high & width.mask()) << width.bits() | u128::from(low);
        let divisor = u128::from(divisor & width.mask());
        let quotient = u64::try_from(dividend.checked_div(divisor)?).ok()?;
        (quotient <= width.mask()).then(|| Division { quotient, remainder: (dividend % divisor) as u64 })
    }
}

#[cfg(test)]
mod tests {
    use super::Signedness::{Signed, Unsigned};
    use super::*;

    #[test]
    fn division_refuses_what_the_processor_traps_on() {
        assert_eq!(divide(0, 7, 0, Width::Dword, Unsigned), None);
        assert_eq!(divide(1, 0, 1, Width::Dword, Unsigned), None);
        assert_eq!(divide(u64::MAX, 1 << 63, u64::MAX, Width::Qword, Signed), None);
        assert_eq!(divide(1 << 63, 0, u64::MAX, Width::Qword, Signed), None);
        assert_eq!(divide(0xffff_ffff, 0x8000_0000, 0xffff_ffff, Width::Dword, Signed), None);
        assert_eq!(divide(1, 1, 2, Width::Dword, Unsigned), Some(Division { quotient: 0x8000_0000, remainder: 1 }));
    }
}
