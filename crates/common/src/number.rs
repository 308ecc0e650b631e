//! Numbers in text that need not be UTF-8.

/// The value of each hex digit, and 0xff for other bytes.
const DIGITS: [u8; 256] = {
    let mut table = [0xff; 256];
    let mut value = 0;
    while value < 16 {
        let digit = b"0123456789abcdef"[value];
        table[digit as usize] = value as u8;
        table[digit.to_ascii_uppercase() as usize] = value as u8;
        value += 1;
    }
    table
};

#[inline]
fn parse(text: &[u8], radix: u8) -> Option<u64> {
    if text.is_empty() {
        return None;
    }
    let mut value = 0u64;
    for &byte in text {
        let digit = DIGITS[usize::from(byte)];
        if digit >= radix {
            return None;
        }
        value = value.checked_mul(radix.into())?.checked_add(digit.into())?;
    }
    Some(value)
}

/// Hex digits of either case, without `0x`, that fit 64 bits.
#[inline]
pub fn hex(text: &[u8]) -> Option<u64> {
    if !(1..=16).contains(&text.len()) {
        return parse(text, 16);
    }
    // Sixteen digits cannot overflow, and one check at the end finds any byte that was no digit.
    let mut value = 0u64;
    let mut all_digits = 0u8;
    for &byte in text {
        let digit = DIGITS[usize::from(byte)];
        value = value << 4 | u64::from(digit);
        all_digits |= digit;
    }
    (all_digits < 16).then_some(value)
}

/// Decimal digits that fit `T`.
#[inline]
pub fn decimal<T: TryFrom<u64>>(text: &[u8]) -> Option<T> {
    parse(text, 10)?.try_into().ok()
}
