//! Vector parsing of the two things that nearly all of a perf script consists of: branch entries and stack frames.
//!
//! It takes only their commonest form, and declines anything else, which the scalar code then parses. The algorithm
//! is written once, over a few primitives that AVX2, AVX-512 and NEON provide.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(test)]
mod tests;

use crate::base::RuntimeAddress;
use crate::samples::Branch;

#[cfg(target_arch = "x86_64")]
type Native = avx2::Avx2;
#[cfg(target_arch = "aarch64")]
type Native = neon::Neon;

/// The length of a frame line as perf prints it: a tab, 16 columns and a line feed.
pub(super) const FRAME_LINE: usize = 18;

/// A parser that this processor can run.
#[derive(Clone, Copy)]
pub(super) enum VectorParser {
    /// Declines everything.
    Scalar,
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    Vector(Native),
    #[cfg(target_arch = "x86_64")]
    Wide(avx512::Avx512),
}

impl VectorParser {
    /// The parsers from the slowest to the fastest.
    fn available() -> impl Iterator<Item = Self> {
        let parsers = [
            Some(Self::Scalar),
            #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
            Native::detect().map(Self::Vector),
            #[cfg(target_arch = "x86_64")]
            avx512::Avx512::detect().map(Self::Wide),
        ];
        parsers.into_iter().flatten()
    }

    pub fn detect() -> Self {
        Self::available().last().unwrap_or(Self::Scalar)
    }

    /// Appends the entries in `text[..length]`, or returns false.
    #[inline]
    pub fn branches(self, text: &[u8], length: usize, out: &mut Vec<Branch>) -> bool {
        match self {
            Self::Scalar => false,
            #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
            Self::Vector(native) => native.branches(text, length, out).is_some(),
            #[cfg(target_arch = "x86_64")]
            Self::Wide(wide) => wide.branches(text, length, out).is_some(),
        }
    }

    /// Appends the frame lines that `text` starts with, and returns how many it took.
    #[inline]
    pub fn frames(self, text: &[u8], out: &mut Vec<RuntimeAddress>) -> usize {
        match self {
            Self::Scalar => 0,
            #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
            Self::Vector(native) => native.frames(text, out),
            #[cfg(target_arch = "x86_64")]
            Self::Wide(wide) => wide.avx2.frames(text, out),
        }
    }
}

/// One bit for each of 64 bytes.
struct Classes {
    spaces: u64,
    /// Bytes that only the scalar code handles: controls such as tabs, and the `W` of `SPEC_WRONG_PATH`.
    unusual: u64,
}

/// A value of such a type proves that the processor has its instructions.
trait Primitives: Copy {
    fn classify(self, bytes: &[u8; 64]) -> Classes;

    /// How many hex digits `bytes` start with.
    fn count_digits(self, bytes: &[u8; 16]) -> usize;

    /// Writes `base` plus the index of each set bit to the start of `starts`, and anything to the rest. Gives `None` if
    /// they do not fit.
    #[inline(always)]
    fn list_bits(self, mut bits: u64, base: u32, starts: &mut [u32; DENSEST]) -> Option<()> {
        let count = bits.count_ones() as usize;
        let mut take_lowest = |start: &mut u32| {
            *start = base.wrapping_add(bits.trailing_zeros());
            bits &= bits.wrapping_sub(1);
        };
        // Always writing three spares a branch that cannot be predicted.
        starts[..3].iter_mut().for_each(&mut take_lowest);
        if count > 3 {
            std::hint::cold_path();
            starts.get_mut(3..count)?.iter_mut().for_each(take_lowest);
        }
        Some(())
    }

    /// A function that converts a word, if it starts with an entry whose two addresses have these numbers of digits.
    fn entry_converter(self, digits: [usize; 2]) -> impl Fn(&[u8; WORD]) -> Option<Branch>;

    /// The values of two numbers that are padded on the left with spaces.
    fn padded_pair(self, texts: [&[u8; 16]; 2]) -> Option<[u64; 2]>;
}

/// Makes an entry converter from a function that gives the values of two numbers, if each of its texts starts with its
/// count of digits.
#[inline(always)]
fn entry_converter_from(
    digits: [usize; 2],
    convert_pair: impl Fn([&[u8; 16]; 2]) -> Option<[u64; 2]>,
) -> impl Fn(&[u8; WORD]) -> Option<Branch> {
    #[inline(always)]
    move |word| {
        if !is_punctuated(word, digits) {
            return None;
        }
        let [source, target] = convert_pair([word[2..].first_chunk()?, word[5 + digits[0]..].first_chunk()?])?;
        Some(Branch { source: RuntimeAddress(source), target: RuntimeAddress(target) })
    }
}

/// A window of 16 bytes at offset `n` is the shuffle that moves `n` digits to the right end, with zeros before them.
const ALIGN_RIGHT: [u8; 32] = {
    let mut indexes = [0x80; 32];
    let mut digit = 0;
    while digit < 16 {
        indexes[16 + digit] = digit as u8;
        digit += 1;
    }
    indexes
};

#[inline(always)]
fn align_right(digits: usize) -> &'static [u8; 16] {
    ALIGN_RIGHT[digits.min(16)..].first_chunk().unwrap_or(&[0; 16])
}

/// How many words are found before they are parsed: usually a whole line.
const WORDS_AT_ONCE: usize = 64;
/// No entry is so short that more start within 64 bytes.
const DENSEST: usize = 8;
/// The longest pair of addresses fits in this many bytes.
const WORD: usize = 40;

/// Finds the starts of the words first, so that no entry's parsing waits for the one before it.
#[inline(always)]
fn branches(cpu: impl Primitives, text: &[u8], length: usize, out: &mut Vec<Branch>) -> Option<()> {
    let mut starts = [0u32; WORDS_AT_ONCE + DENSEST];
    let mut base = 0u32;
    let mut follows_space = 1;
    u32::try_from(length).ok()?;
    let mut slices = text.get(..length.next_multiple_of(64))?.as_chunks().0;
    while !slices.is_empty() {
        let mut found = 0;
        while found < WORDS_AT_ONCE
            && let Some(slice) = slices.split_off_first()
        {
            let Classes { mut spaces, mut unusual } = cpu.classify(slice);
            if slices.is_empty() {
                std::hint::cold_path();
                let in_line = u64::MAX >> (length.wrapping_neg() % 64);
                spaces |= !in_line;
                unusual &= in_line;
            }
            if unusual != 0 {
                return None;
            }
            let word_starts = !spaces & (spaces << 1 | follows_space);
            cpu.list_bits(word_starts, base, starts[found..].first_chunk_mut()?)?;
            found += word_starts.count_ones() as usize;
            base = base.wrapping_add(64);
            follows_space = spaces >> 63;
        }
        let before = out.len();
        out.resize(before + found, Branch::default());
        entries(cpu, text, length, &starts[..found], &mut out[before..])?;
    }
    Some(())
}

/// Successive addresses nearly always have equally many digits, so those are counted only where they change.
#[inline(always)]
fn entries(cpu: impl Primitives, text: &[u8], length: usize, mut starts: &[u32], mut out: &mut [Branch]) -> Option<()> {
    while let [first, ..] = *starts {
        let digits = shape(cpu, text.get(first as usize..)?.first_chunk()?, length - first as usize)?;
        // No word is found in this whose addresses would run past the line's end.
        let text = &text[..text.len().min(length - closing_slash(digits) - 1 + WORD)];
        let convert = cpu.entry_converter(digits);
        let mut done = 0;
        for (&start, branch) in starts.iter().zip(out.iter_mut()) {
            let Some(word) = text.get(start as usize..start as usize + WORD).and_then(<[u8]>::first_chunk) else {
                break;
            };
            let Some(converted) = convert(word) else { break };
            *branch = converted;
            done += 1;
        }
        // An entry always fits its own shape, so this only rules out an endless loop.
        if done == 0 {
            return None;
        }
        starts = &starts[done..];
        out = &mut out[done..];
    }
    Some(())
}

/// The numbers of digits in `0xSOURCE/0xTARGET/`, if that is within the first `left` bytes.
#[inline(always)]
fn shape(cpu: impl Primitives, word: &[u8; WORD], left: usize) -> Option<[usize; 2]> {
    let source_digits = cpu.count_digits(word[2..].first_chunk()?).min(16);
    let digits = [source_digits, cpu.count_digits(word[5 + source_digits..].first_chunk()?).min(16)];
    (digits[0] != 0 && digits[1] != 0 && is_punctuated(word, digits) && closing_slash(digits) < left).then_some(digits)
}

#[inline(always)]
fn closing_slash([source_digits, target_digits]: [usize; 2]) -> usize {
    5 + source_digits + target_digits
}

#[inline(always)]
fn is_punctuated(word: &[u8; WORD], digits: [usize; 2]) -> bool {
    let between = word[2 + digits[0]..].first_chunk().map(|&four| u32::from_le_bytes(four) << 8);
    word.starts_with(b"0x") && between == Some(u32::from_le_bytes(*b"\0/0x")) && word[closing_slash(digits)] == b'/'
}

#[inline(always)]
fn frames(cpu: impl Primitives, text: &[u8], out: &mut Vec<RuntimeAddress>) -> usize {
    let before = out.len();
    let mut lines = text.as_chunks::<FRAME_LINE>().0;
    while let [[b'\t', first @ .., b'\n'], [b'\t', second @ .., b'\n'], later @ ..] = lines
        && let Some(pair) = cpu.padded_pair([first, second])
    {
        out.extend(pair.map(RuntimeAddress));
        lines = later;
    }
    if let [[b'\t', last @ .., b'\n'], ..] = lines
        && let Some([address, _]) = cpu.padded_pair([last, last])
    {
        out.push(RuntimeAddress(address));
    }
    out.len() - before
}

/// Given one bit for each space in two texts of 16 bytes: whether the spaces come first in each, and do not fill it.
#[inline(always)]
fn is_padding(spaces: u32) -> bool {
    spaces & (spaces.wrapping_add(0x0001_0001) | 0x8000_8000) == 0
}
