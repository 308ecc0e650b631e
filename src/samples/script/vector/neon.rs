//! The primitives for AArch64 processors with NEON.

use std::arch::aarch64::*;

use super::{Classes, Primitives, WORD, align_right, entry_converter_from, is_padding};
use crate::base::RuntimeAddress;
use crate::samples::Branch;

#[derive(Clone, Copy)]
pub(in crate::samples::script) struct Neon(());

impl Neon {
    pub(super) fn detect() -> Option<Self> {
        (cfg!(target_endian = "little") && std::arch::is_aarch64_feature_detected!("neon")).then_some(Self(()))
    }

    pub(super) fn branches(self, text: &[u8], length: usize, out: &mut Vec<Branch>) -> Option<()> {
        super::branches(self, text, length, out)
    }

    pub(super) fn frames(self, text: &[u8], out: &mut Vec<RuntimeAddress>) -> usize {
        super::frames(self, text, out)
    }

    #[inline(always)]
    fn load(self, bytes: &[u8; 16]) -> uint8x16_t {
        // SAFETY: `self` proves NEON, and the array has the 16 bytes that are read.
        unsafe { vld1q_u8(bytes.as_ptr()) }
    }

    /// One bit for each of 64 comparison results. NEON has no instruction for it, so weights are added up.
    #[inline(always)]
    fn bits(self, [a, b, c, d]: [uint8x16_t; 4]) -> u64 {
        let weights = self.load(&[1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128]);
        // SAFETY: `self` proves NEON.
        unsafe {
            let low = vpaddq_u8(vandq_u8(a, weights), vandq_u8(b, weights));
            let high = vpaddq_u8(vandq_u8(c, weights), vandq_u8(d, weights));
            let sums = vpaddq_u8(low, high);
            vgetq_lane_u64::<0>(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)))
        }
    }

    #[inline(always)]
    fn spaces(self, bytes: uint8x16_t) -> uint8x16_t {
        // SAFETY: `self` proves NEON.
        unsafe { vceqq_u8(bytes, vdupq_n_u8(b' ')) }
    }

    #[inline(always)]
    fn digits(self, bytes: uint8x16_t) -> uint8x16_t {
        // SAFETY: `self` proves NEON.
        unsafe {
            let decimal = vcltq_u8(vsubq_u8(bytes, vdupq_n_u8(b'0')), vdupq_n_u8(10));
            let letter = vcltq_u8(vsubq_u8(vorrq_u8(bytes, vdupq_n_u8(0x20)), vdupq_n_u8(b'a')), vdupq_n_u8(6));
            vorrq_u8(decimal, letter)
        }
    }

    /// The value of a number of 16 digits, where a space or a zero byte counts as `0`.
    #[inline(always)]
    fn value(self, digits: uint8x16_t) -> u64 {
        // SAFETY: `self` proves NEON.
        unsafe {
            let nine_for_letters = vandq_u8(vcgtq_u8(digits, vdupq_n_u8(b'9')), vdupq_n_u8(9));
            let pairs = vreinterpretq_u16_u8(vaddq_u8(vandq_u8(digits, vdupq_n_u8(0xf)), nine_for_letters));
            let bytes = vmovn_u16(vsraq_n_u16::<8>(vshlq_n_u16::<4>(pairs), pairs));
            vget_lane_u64::<0>(vreinterpret_u64_u8(vrev64_u8(bytes)))
        }
    }
}

impl Primitives for Neon {
    #[inline(always)]
    fn classify(self, bytes: &[u8; 64]) -> Classes {
        let quarters: [_; 4] = std::array::from_fn(|quarter| self.load(&bytes.as_chunks().0[quarter]));
        // SAFETY: `self` proves NEON.
        let unusual = |bytes| unsafe { vorrq_u8(vcltq_u8(bytes, vdupq_n_u8(b' ')), vceqq_u8(bytes, vdupq_n_u8(b'W'))) };
        Classes {
            spaces: self.bits(quarters.map(|bytes| self.spaces(bytes))),
            unusual: self.bits(quarters.map(unusual)),
        }
    }

    #[inline(always)]
    fn count_digits(self, bytes: &[u8; 16]) -> usize {
        let digits = self.digits(self.load(bytes));
        // SAFETY: `self` proves NEON.
        let four_bits_each =
            unsafe { vget_lane_u64::<0>(vreinterpret_u64_u8(vshrn_n_u16::<4>(vreinterpretq_u16_u8(digits)))) };
        four_bits_each.trailing_ones() as usize / 4
    }

    #[inline(always)]
    fn entry_converter(self, digits: [usize; 2]) -> impl Fn(&[u8; WORD]) -> Option<Branch> {
        let convert = move |text: &[u8; 16], digits| {
            // SAFETY: `self` proves NEON.
            let aligned = unsafe { vqtbl1q_u8(self.load(text), self.load(align_right(digits))) };
            (self.count_digits(text) >= digits).then(|| self.value(aligned))
        };
        entry_converter_from(digits, move |[first, second]| {
            Some([convert(first, digits[0])?, convert(second, digits[1])?])
        })
    }

    #[inline(always)]
    fn padded_pair(self, texts: [&[u8; 16]; 2]) -> Option<[u64; 2]> {
        let [first, second] = texts.map(|text| self.load(text));
        let both = self.bits([self.spaces(first), self.spaces(second), self.digits(first), self.digits(second)]);
        let spaces = both as u32;
        let digits = (both >> 32) as u32;
        (spaces | digits == u32::MAX && is_padding(spaces)).then(|| [self.value(first), self.value(second)])
    }
}
