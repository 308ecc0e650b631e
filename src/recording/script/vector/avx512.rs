//! Branch entries on x86-64 processors with AVX-512 VBMI2, where one register holds a whole entry.
//!
//! Successive addresses nearly always have equally many digits. So each entry is checked and converted at once,
//! against the shape of the one before, and only a new shape is worked out step by step.

use std::arch::x86_64::*;

use super::avx2::Avx2;
use super::{BATCH, DENSEST, Starts, WORD};
use crate::recording::Branch;

#[derive(Clone, Copy)]
pub(in crate::recording::script) struct Avx512(pub(super) Avx2);

/// For each ASCII byte: a hex digit's value, or one of the classes below.
const CLASSES: [u8; 128] = {
    let (mut classes, mut byte) = ([u8::MAX; 128], 0);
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
        let (mut number, mut at) = (0, 0);
        while number < 2 {
            let end = at + 2 + lengths[number];
            (shape.spread[at], shape.least[at + 1], shape.spread[at + 1]) = (0, X, 0);
            (shape.least[end], shape.spread[end]) = (SLASH, 0);
            let mut digit = 0;
            while digit < lengths[number] {
                shape.spread[end - 1 - digit] = 15;
                shape.digits[number * 16 + digit] = (end - 1 - digit) as u8;
                digit += 1;
            }
            (number, at) = (number + 1, end + 1);
        }
        shape
    }
}

/// By the two lengths less one.
static SHAPES: [[Shape; 16]; 16] = {
    let (mut shapes, mut index) = ([[Shape::new([1, 1]); 16]; 16], 0);
    while index < 256 {
        shapes[index / 16][index % 16] = Shape::new([index / 16 + 1, index % 16 + 1]);
        index += 1;
    }
    shapes
};

const POSITIONS: [u8; 64] = {
    let (mut positions, mut index) = ([0; 64], 0);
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
        Avx2::detect().filter(|_| present).map(Self)
    }

    #[inline]
    pub(super) fn branches(self, text: &[u8], length: usize, out: &mut Vec<Branch>) -> Option<()> {
        // SAFETY: `self` exists only if the processor has these features.
        unsafe { branches(self.0, text, length, out) }
    }
}

#[inline]
#[target_feature(enable = "avx512f")]
fn load(bytes: &[u8; 64]) -> __m512i {
    // SAFETY: the array has the 64 bytes that are read.
    unsafe { _mm512_loadu_si512(bytes.as_ptr().cast()) }
}

#[target_feature(enable = "avx512bw,avx512vl,avx512vbmi,avx512vbmi2,bmi1,bmi2,popcnt")]
fn branches(cpu: Avx2, text: &[u8], length: usize, out: &mut Vec<Branch>) -> Option<()> {
    // With this much after the line, every load from within it is in bounds.
    let padded = text.get(..length.checked_add(64)?).filter(|_| u32::try_from(length).is_ok())?;
    let (mut starts, mut base, mut follows_space): (Starts, _, _) = ([0; _], 0, 1);
    while base < length {
        let mut found = 0;
        while base < length && found < BATCH {
            let bytes = load(padded[base..].first_chunk()?);
            let (space, in_line) = (_mm512_set1_epi8(b' ' as i8), _bzhi_u64(u64::MAX, (length - base).min(64) as u32));
            let spaces = _mm512_cmpeq_epi8_mask(bytes, space);
            let unusual =
                _mm512_cmplt_epi8_mask(bytes, space) | _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(b'W' as i8));
            let bits = !spaces & (spaces << 1 | follows_space) & in_line;
            if unusual & in_line != 0 || bits.count_ones() as usize > DENSEST {
                return None;
            }
            let offsets = _mm512_castsi512_si128(_mm512_maskz_compress_epi8(bits, load(&POSITIONS)));
            let new = _mm256_add_epi32(_mm256_cvtepu8_epi32(offsets), _mm256_set1_epi32(base as i32));
            // SAFETY: any 32 bytes are eight valid `u32`.
            starts[found..found + 8].copy_from_slice(&unsafe { std::mem::transmute::<__m256i, [u32; 8]>(new) });
            (found, base, follows_space) = (found + bits.count_ones() as usize, base + 64, spaces >> 63);
        }
        let before = out.len();
        out.resize(before + found, Branch::default());
        entries(cpu, padded, &starts[..found], &mut out[before..])?;
        // Spaces part the others from what follows, but this one may run past the line's end.
        if let Some(&last) = starts[..found].last() {
            super::shape(cpu, padded[last as usize..].first_chunk()?, length - last as usize)?;
        }
    }
    Some(())
}

#[inline]
#[target_feature(enable = "avx512bw,avx512vl,avx512vbmi,avx512vbmi2,bmi1,bmi2,popcnt")]
fn entries(cpu: Avx2, text: &[u8], mut starts: &[u32], mut out: &mut [Branch]) -> Option<()> {
    let [low_classes, high_classes] = [load(CLASSES.first_chunk()?), load(CLASSES.last_chunk()?)];
    while let [first, ..] = *starts {
        let [source_digits, target_digits] = super::shape(cpu, text[first as usize..].first_chunk()?, WORD)?;
        let shape = &SHAPES[source_digits - 1][target_digits - 1];
        let (least, spread, digits) = (load(&shape.least), load(&shape.spread), load(&shape.digits));
        let mut done = 0;
        for (&start, branch) in starts.iter().zip(out.iter_mut()) {
            let ascii = _mm512_min_epu8(load(text.get(start as usize..)?.first_chunk()?), _mm512_set1_epi8(0x7f));
            let values = _mm512_sub_epi8(_mm512_permutex2var_epi8(low_classes, ascii, high_classes), least);
            if _mm512_cmpgt_epu8_mask(values, spread) != 0 {
                break;
            }
            let nibbles = _mm512_castsi512_si256(_mm512_permutexvar_epi8(digits, values));
            let bytes = _mm256_cvtepi16_epi8(_mm256_maddubs_epi16(nibbles, _mm256_set1_epi16(0x1001)));
            // SAFETY: a `Branch` is two `u64`, for which any bytes are valid.
            *branch = unsafe { std::mem::transmute::<__m128i, Branch>(bytes) };
            done += 1;
        }
        // An entry always fits its own shape; the filter only rules out a loop.
        let done = Some(done).filter(|&done| done != 0)?;
        (starts, out) = (&starts[done..], &mut out[done..]);
    }
    Some(())
}
