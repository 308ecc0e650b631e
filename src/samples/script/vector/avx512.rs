//! The primitives for x86-64 processors with AVX-512 VBMI2, where one register holds a whole entry.

use std::arch::x86_64::*;

use super::avx2::Avx2;
use super::{Classes, DENSEST, Primitives, WORD};
use crate::samples::Branch;

#[derive(Clone, Copy)]
pub(in crate::samples::script) struct Avx512 {
    /// This does the jobs that wider registers do not help with.
    pub(super) avx2: Avx2,
}

/// For each ASCII byte: a hex digit's value, or one of the classes below.
const CLASSES: [u8; 128] = {
    let mut classes = [u8::MAX; 128];
    let mut byte = 0;
    while byte < 128 {
        if let Some(value) = (byte as u8 as char).to_digit(16) {
            classes[byte] = value as u8;
        }
        byte += 1;
    }
    classes[b'x' as usize] = X;
    classes[b'/' as usize] = SLASH;
    classes
};
const X: u8 = 16;
const SLASH: u8 = 17;

/// An entry whose addresses have certain numbers of digits.
#[derive(Clone, Copy)]
struct Shape {
    /// Each byte's class must be from `least` to `least + spread`.
    least: [u8; 64],
    spread: [u8; 64],
    /// Where the 32 digits of the two numbers are, in pairs from the lowest. Byte 0, a `0`, pads them.
    digits: [u8; 64],
}

impl Shape {
    const fn new(lengths: [usize; 2]) -> Self {
        let mut shape = Self { least: [0; 64], spread: [u8::MAX; 64], digits: [0; 64] };
        let mut number = 0;
        let mut at = 0;
        while number < 2 {
            let end = at + 2 + lengths[number];
            shape.require(at, 0);
            shape.require(at + 1, X);
            shape.require(end, SLASH);
            let mut digit = 0;
            while digit < lengths[number] {
                shape.spread[end - 1 - digit] = 15;
                shape.digits[number * 16 + digit] = (end - 1 - digit) as u8;
                digit += 1;
            }
            number += 1;
            at = end + 1;
        }
        shape
    }

    const fn require(&mut self, position: usize, class: u8) {
        self.least[position] = class;
        self.spread[position] = 0;
    }
}

/// Every shape, by its two lengths less one.
static SHAPES: [[Shape; 16]; 16] = {
    let mut shapes = [[Shape::new([1, 1]); 16]; 16];
    let mut index = 0;
    while index < 256 {
        shapes[index / 16][index % 16] = Shape::new([index / 16 + 1, index % 16 + 1]);
        index += 1;
    }
    shapes
};

const POSITIONS: [u8; 64] = {
    let mut positions = [0; 64];
    let mut index = 0;
    while index < 64 {
        positions[index] = index as u8;
        index += 1;
    }
    positions
};

impl Avx512 {
    pub(super) fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512vbmi")
            && is_x86_feature_detected!("avx512vbmi2");
        if present { Some(Self { avx2: Avx2::detect()? }) } else { None }
    }

    #[inline]
    pub(super) fn branches(self, text: &[u8], length: usize, out: &mut Vec<Branch>) -> Option<()> {
        #[target_feature(enable = "avx512bw,avx512vl,avx512vbmi,avx512vbmi2,bmi1,bmi2,popcnt")]
        fn compiled(cpu: Avx512, text: &[u8], length: usize, out: &mut Vec<Branch>) -> Option<()> {
            super::branches(cpu, text, length, out)
        }
        // SAFETY: `self` exists only if the processor has these features.
        unsafe { compiled(self, text, length, out) }
    }

    #[inline(always)]
    fn load(self, bytes: &[u8; 64]) -> __m512i {
        // SAFETY: `self` proves AVX-512, and the array has the 64 bytes that are read.
        unsafe { _mm512_loadu_si512(bytes.as_ptr().cast()) }
    }
}

impl Primitives for Avx512 {
    #[inline(always)]
    fn classify(self, bytes: &[u8; 64]) -> Classes {
        let bytes = self.load(bytes);
        // SAFETY: `self` proves AVX-512.
        unsafe {
            let space = _mm512_set1_epi8(b' ' as i8);
            let controls = _mm512_cmplt_epi8_mask(bytes, space);
            let capital_ws = _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(b'W' as i8));
            Classes { spaces: _mm512_cmpeq_epi8_mask(bytes, space), unusual: controls | capital_ws }
        }
    }

    #[inline(always)]
    fn count_digits(self, bytes: &[u8; 16]) -> usize {
        self.avx2.count_digits(bytes)
    }

    #[inline(always)]
    fn list_bits(self, bits: u64, base: u32, starts: &mut [u32; DENSEST]) -> Option<()> {
        if bits.count_ones() as usize > DENSEST {
            return None;
        }
        // SAFETY: `self` proves AVX-512 VBMI2, and any 32 bytes are eight valid `u32`.
        *starts = unsafe {
            let indexes = _mm512_castsi512_si128(_mm512_maskz_compress_epi8(bits, self.load(&POSITIONS)));
            let offsets = _mm256_add_epi32(_mm256_cvtepu8_epi32(indexes), _mm256_set1_epi32(base as i32));
            std::mem::transmute::<__m256i, [u32; DENSEST]>(offsets)
        };
        Some(())
    }

    /// Checks digits and punctuation at once, against the entry's [`Shape`].
    #[inline(always)]
    fn entry_converter(self, digits: [usize; 2]) -> impl Fn(&[u8; WORD]) -> Option<Branch> {
        let classes = CLASSES.as_chunks().0;
        let low_classes = self.load(&classes[0]);
        let high_classes = self.load(&classes[1]);
        let shape = &SHAPES[digits[0] - 1][digits[1] - 1];
        let least = self.load(&shape.least);
        let spread = self.load(&shape.spread);
        let digit_places = self.load(&shape.digits);
        #[inline(always)]
        move |word| {
            // SAFETY: `self` proves AVX-512 VBMI, and the mask keeps the load within the word. A `Branch` is two `u64`,
            // for which any bytes are valid.
            unsafe {
                let bytes = _mm512_maskz_loadu_epi8((1 << WORD) - 1, word.as_ptr().cast());
                let ascii = _mm512_min_epu8(bytes, _mm512_set1_epi8(0x7f));
                let values = _mm512_sub_epi8(_mm512_permutex2var_epi8(low_classes, ascii, high_classes), least);
                if _mm512_cmpgt_epu8_mask(values, spread) != 0 {
                    return None;
                }
                let nibbles = _mm512_castsi512_si256(_mm512_permutexvar_epi8(digit_places, values));
                let numbers = _mm256_cvtepi16_epi8(_mm256_maddubs_epi16(nibbles, _mm256_set1_epi16(0x1001)));
                Some(std::mem::transmute::<__m128i, Branch>(numbers))
            }
        }
    }

    #[inline(always)]
    fn padded_pair(self, texts: [&[u8; 16]; 2]) -> Option<[u64; 2]> {
        self.avx2.padded_pair(texts)
    }
}
