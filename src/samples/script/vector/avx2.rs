//! The primitives for x86-64 processors with AVX2.

use std::arch::x86_64::*;

use super::{Classes, Primitives, WORD, align_right, entry_converter_from, is_padding};
use crate::base::RuntimeAddress;
use crate::samples::Branch;

#[derive(Clone, Copy)]
pub(in crate::samples::script) struct Avx2(());

impl Avx2 {
    pub(super) fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt");
        present.then_some(Self(()))
    }

    #[inline]
    pub(super) fn branches(self, text: &[u8], length: usize, out: &mut Vec<Branch>) -> Option<()> {
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
        fn compiled(cpu: Avx2, text: &[u8], length: usize, out: &mut Vec<Branch>) -> Option<()> {
            super::branches(cpu, text, length, out)
        }
        // SAFETY: `self` exists only if the processor has these features.
        unsafe { compiled(self, text, length, out) }
    }

    #[inline]
    pub(super) fn frames(self, text: &[u8], out: &mut Vec<RuntimeAddress>) -> usize {
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
        fn compiled(cpu: Avx2, text: &[u8], out: &mut Vec<RuntimeAddress>) -> usize {
            super::frames(cpu, text, out)
        }
        // SAFETY: `self` exists only if the processor has these features.
        unsafe { compiled(self, text, out) }
    }

    #[inline(always)]
    fn load(self, bytes: &[u8; 16]) -> __m128i {
        // SAFETY: the array has the 16 bytes that are read.
        unsafe { _mm_loadu_si128(bytes.as_ptr().cast()) }
    }

    /// One bit for each byte that is a hex digit.
    #[inline(always)]
    fn digit_bits(self, bytes: __m128i) -> u32 {
        // SAFETY: `self` proves AVX2.
        unsafe {
            // Shifting a range to the bottom of the signed bytes lets one comparison test both its ends.
            let decimal =
                _mm_cmplt_epi8(_mm_add_epi8(bytes, _mm_set1_epi8((0x80 - b'0') as i8)), _mm_set1_epi8(i8::MIN + 10));
            let lower = _mm_or_si128(bytes, _mm_set1_epi8(0x20));
            let letter =
                _mm_cmplt_epi8(_mm_add_epi8(lower, _mm_set1_epi8((0x80 - b'a') as i8)), _mm_set1_epi8(i8::MIN + 6));
            _mm_movemask_epi8(_mm_or_si128(decimal, letter)) as u32
        }
    }

    #[inline(always)]
    fn load_pair(self, [low, high]: [&[u8; 16]; 2]) -> __m256i {
        // SAFETY: `self` proves AVX2.
        unsafe { _mm256_set_m128i(self.load(high), self.load(low)) }
    }

    /// The values of two numbers, if all 16 bytes of each are digits.
    #[inline(always)]
    fn values(self, digits: __m256i) -> Option<[u64; 2]> {
        // SAFETY: `self` proves AVX2, and any 16 bytes are a valid pair of `u64`.
        unsafe {
            let lowered = _mm256_add_epi8(digits, _mm256_set1_epi8(-1));
            let rows = _mm256_and_si256(_mm256_srli_epi16::<4>(lowered), _mm256_set1_epi8(0xf));
            if _mm256_movemask_epi8(_mm256_add_epi8(lowered, _mm256_shuffle_epi8(self.load_pair([&TO_SIGN; 2]), rows)))
                != 0
            {
                return None;
            }
            let nibbles = _mm256_sub_epi8(lowered, _mm256_shuffle_epi8(self.load_pair([&ABOVE_VALUE; 2]), rows));
            let bytes = _mm256_maddubs_epi16(nibbles, _mm256_set1_epi16(0x0110));
            let little_endian = _mm256_shuffle_epi8(bytes, _mm256_set1_epi64x(0x0002_0406_080a_0c0e));
            let both = _mm256_castsi256_si128(_mm256_permute4x64_epi64::<0b1000>(little_endian));
            Some(std::mem::transmute::<__m128i, [u64; 2]>(both))
        }
    }
}

/// One less than a hex digit is at the start of its row of 16 in ASCII, or for `0` at the end. By that row: what to add
/// so that all other bytes, and they alone, get the sign bit.
const TO_SIGN: [u8; 16] = {
    let mut rows = [0x80, 0x80, 0, 0, 0, 0x80, 0, 0x80, 0, 0, 0, 0, 0, 0, 0, 0];
    (rows[2], rows[3], rows[4], rows[6]) = ((b'0' - 1).wrapping_neg(), 0x80 - b'9', 0x80 - b'F', 0x80 - b'f');
    rows
};

/// By the same row: how far such a byte is above the digit's value.
const ABOVE_VALUE: [u8; 16] = [0, 0, b'0' - 1, b'0' - 1, b'A' - 11, 0, b'a' - 11, 0, 0, 0, 0, 0, 0, 0, 0, 0];

impl Primitives for Avx2 {
    #[inline(always)]
    fn classify(self, bytes: &[u8; 64]) -> Classes {
        let mut classes = Classes { spaces: 0, unusual: 0 };
        for half in [0, 32] {
            // SAFETY: `self` proves AVX2, and the array has 32 bytes from either half.
            unsafe {
                let bytes = _mm256_loadu_si256(bytes[half..].as_ptr().cast());
                let space = _mm256_set1_epi8(b' ' as i8);
                let unusual = _mm256_or_si256(
                    _mm256_cmpgt_epi8(space, bytes),
                    _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(b'W' as i8)),
                );
                classes.spaces |= u64::from(_mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, space)) as u32) << half;
                classes.unusual |= u64::from(_mm256_movemask_epi8(unusual) as u32) << half;
            }
        }
        classes
    }

    #[inline(always)]
    fn count_digits(self, bytes: &[u8; 16]) -> usize {
        self.digit_bits(self.load(bytes)).trailing_ones() as usize
    }

    #[inline(always)]
    fn entry_converter(self, digits: [usize; 2]) -> impl Fn(&[u8; WORD]) -> Option<Branch> {
        let shuffles = self.load_pair([align_right(digits[0]), align_right(digits[1])]);
        // SAFETY: `self` proves AVX2.
        let zeros = unsafe { _mm256_blendv_epi8(_mm256_setzero_si256(), _mm256_set1_epi8(b'0' as i8), shuffles) };
        entry_converter_from(
            digits,
            #[inline(always)]
            move |texts| {
                // SAFETY: `self` proves AVX2.
                self.values(unsafe { _mm256_add_epi8(_mm256_shuffle_epi8(self.load_pair(texts), shuffles), zeros) })
            },
        )
    }

    #[inline(always)]
    fn padded_pair(self, texts: [&[u8; 16]; 2]) -> Option<[u64; 2]> {
        let bytes = self.load_pair(texts);
        // SAFETY: `self` proves AVX2.
        let (spaces, digits) = unsafe {
            let spaces = _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(b' ' as i8));
            let to_zeros = _mm256_and_si256(spaces, _mm256_set1_epi8((b'0' - b' ') as i8));
            (_mm256_movemask_epi8(spaces) as u32, _mm256_add_epi8(bytes, to_zeros))
        };
        self.values(digits).filter(|_| is_padding(spaces))
    }
}
