//! Bounds-checked reading of little-endian binary formats, and LEB128.

/// A position in a byte slice. Every read gives `None` if the bytes run out.
#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a> {
    rest: &'a [u8],
    length: usize,
}

impl<'a> Cursor<'a> {
    /// A cursor at the start of `bytes`.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, length: bytes.len() }
    }

    /// A cursor at `position`, which may be the end of `bytes`.
    #[inline]
    pub fn at(bytes: &'a [u8], position: usize) -> Option<Self> {
        Some(Self { rest: bytes.get(position..)?, length: bytes.len() })
    }

    /// How many bytes lie before the cursor.
    #[inline]
    pub fn position(&self) -> usize {
        self.length - self.rest.len()
    }

    /// The bytes that have not been read.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Whether all bytes have been read.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// The next `count` bytes.
    #[inline]
    pub fn take(&mut self, count: u64) -> Option<&'a [u8]> {
        self.rest.split_off(..usize::try_from(count).ok()?)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (head, rest) = self.rest.split_first_chunk()?;
        self.rest = rest;
        Some(*head)
    }

    /// The next byte.
    #[inline]
    pub fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_le_bytes)
    }

    /// A number of two bytes.
    #[inline]
    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    /// A number of four bytes.
    #[inline]
    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    /// A number of eight bytes.
    #[inline]
    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// An unsigned LEB128 number; `None` too if it exceeds 64 bits. Padding is accepted.
    #[inline]
    pub fn uleb(&mut self) -> Option<u64> {
        let first = self.u8()?;
        if first < 0x80 {
            return Some(first.into());
        }
        let mut value = u64::from(first & 0x7f);
        let mut shift = 7u32;
        loop {
            let byte = self.u8()?;
            let bits = u64::from(byte & 0x7f);
            if bits != 0 {
                let shifted = bits.checked_shl(shift)?;
                if shifted >> shift != bits {
                    return None;
                }
                value |= shifted;
            }
            if byte < 0x80 {
                return Some(value);
            }
            shift = shift.saturating_add(7);
        }
    }

    /// An unsigned LEB128 number that fits 32 bits.
    #[inline]
    pub fn uleb32(&mut self) -> Option<u32> {
        self.uleb()?.try_into().ok()
    }

    /// A signed LEB128 number, of which the low 64 bits are kept.
    #[inline]
    pub fn sleb(&mut self) -> Option<i64> {
        let mut value = 0i64;
        let mut shift = 0u32;
        loop {
            let byte = self.u8()?;
            value |= i64::from(byte & 0x7f).checked_shl(shift).unwrap_or(0);
            shift = shift.saturating_add(7);
            if byte < 0x80 {
                let sign = if byte & 0x40 == 0 { 0 } else { (-1i64).checked_shl(shift).unwrap_or(0) };
                return Some(value | sign);
            }
        }
    }

    /// The bytes up to a NUL, which is consumed too.
    #[inline]
    pub fn c_string(&mut self) -> Option<&'a [u8]> {
        let (text, rest) = self.rest.split_at(memchr::memchr(0, self.rest)?);
        self.rest = &rest[1..];
        Some(text)
    }
}

/// Appends an unsigned LEB128 number.
#[inline]
pub fn push_uleb(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Splits at the first `separator`, which belongs to neither part.
#[inline]
pub fn split_once<'a>(text: &'a [u8], separator: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    let at = memchr::memmem::find(text, separator)?;
    Some((&text[..at], &text[at + separator.len()..]))
}

/// Splits at the last `separator`, which belongs to neither part.
#[inline]
pub fn rsplit_once(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = memchr::memrchr(separator, text)?;
    Some((&text[..at], &text[at + 1..]))
}

/// The start of a line of input, for quoting in a message.
pub fn excerpt(line: &[u8]) -> String {
    const LONGEST: usize = 200;
    let ellipsis = if line.len() > LONGEST { "..." } else { "" };
    format!("{}{ellipsis}", String::from_utf8_lossy(&line[..line.len().min(LONGEST)]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leb128_follows_the_dwarf_standard() {
        assert_eq!(Cursor::new(&[0xb9, 0x64]).uleb(), Some(12857));
        assert_eq!(Cursor::new(&[0xff, 0x7e]).sleb(), Some(-129));
        assert_eq!(Cursor::new(&[0x81, 0x80, 0x80, 0]).uleb(), Some(1));
        assert_eq!(Cursor::new(&[0x80]).uleb(), None);
    }

    #[test]
    fn leb128_holds_64_bits_and_no_more() {
        let mut bytes = Vec::new();
        push_uleb(&mut bytes, u64::MAX);
        assert_eq!(Cursor::new(&bytes).uleb(), Some(u64::MAX));
        bytes[9] = 3;
        assert_eq!(Cursor::new(&bytes).uleb(), None);
    }
}
