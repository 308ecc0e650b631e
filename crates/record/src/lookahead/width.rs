//! The sizes of integers in registers and in memory.

/// The size of an integer operand. The discriminant is the number of bits of a `u64` that it leaves unused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Width {
    Byte = 56,
    Word = 48,
    Dword = 32,
    Qword = 0,
}

impl Width {
    #[cfg(target_arch = "x86_64")]
    #[inline]
    pub fn of_bytes(bytes: usize) -> Option<Self> {
        [Self::Byte, Self::Word, Self::Dword, Self::Qword].into_iter().find(|width| width.bytes() == bytes)
    }

    #[inline]
    pub fn bits(self) -> u32 {
        64 - self as u32
    }

    #[inline]
    pub fn bytes(self) -> usize {
        self.bits() as usize / 8
    }

    #[inline]
    pub fn mask(self) -> u64 {
        u64::MAX >> self as u32
    }

    #[inline]
    pub fn sign_extend(self, value: u64) -> u64 {
        (self.align_left(value) as i64 >> self as u32) as u64
    }

    /// Moves an operand to the top of the word, where 64-bit arithmetic carries and overflows as its own would.
    #[inline]
    pub fn align_left(self, value: u64) -> u64 {
        value << self as u32
    }
}
