//! Vector parsing of the two things that nearly all of a perf script consists of: branch entries and stack frames.
//!
//! It takes only their commonest form, and declines anything else, which the scalar code then parses. The algorithm
//! is written once, over a few primitives that AVX2 and NEON provide; AVX-512 has a faster way with branch entries.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(test)]
mod tests;

use crate::base::RuntimeAddress;
use crate::recording::Branch;

#[cfg(target_arch = "x86_64")]
type Native = avx2::Avx2;
#[cfg(target_arch = "aarch64")]
type Native = neon::Neon;

/// The length of a frame line as perf prints it: a tab, 16 columns and a line feed.
pub(super) const FRAME_LINE: usize = 18;

/// A parser that this processor can run.
#[derive(Clone, Copy)]
pub(super) enum Kernel {
    /// Declines everything.
    Scalar,
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    Vector(Native),
    #[cfg(target_arch = "x86_64")]
    Wide(avx512::Avx512),
}

impl Kernel {
    /// From the slowest to the fastest.
    fn available() -> impl Iterator<Item = Self> {
        let kernels = [
            Some(Self::Scalar),
            #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
            Native::detect().map(Self::Vector),
            #[cfg(target_arch = "x86_64")]
            avx512::Avx512::detect().map(Self::Wide),
        ];
        kernels.into_iter().flatten()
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
            Self::Wide(wide) => wide.0.frames(text, out),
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

    /// A function that gives the values of two numbers, if each of its texts starts with its count of digits.
    fn pair_converter(self, digits: [usize; 2]) -> impl Fn([&[u8; 16]; 2]) -> Option<[u64; 2]>;

    /// The values of two numbers that are padded on the left with spaces.
    fn padded_pair(self, texts: [&[u8; 16]; 2]) -> Option<[u64; 2]>;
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
const BATCH: usize = 64;
/// No entry is so short that more start within 64 bytes.
const DENSEST: usize = 8;
/// The words' offsets.
type Starts = [u32; BATCH + DENSEST];
/// The longest pair of addresses fits in this many bytes.
const WORD: usize = 40;

/// Finds the starts of the words first, so that no entry's parsing waits for the one before it.
#[inline(always)]
fn branches(cpu: impl Primitives, text: &[u8], length: usize, out: &mut Vec<Branch>) -> Option<()> {
    let (mut starts, mut base, mut follows_space): (Starts, u32, _) = ([0; _], 0, 1);
    u32::try_from(length).ok()?;
    let mut blocks = text.get(..length.next_multiple_of(64))?.as_chunks().0;
    while !blocks.is_empty() {
        let mut found = 0;
        while found < BATCH
            && let Some(block) = blocks.split_off_first()
        {
            let Classes { mut spaces, mut unusual } = cpu.classify(block);
            if blocks.is_empty() {
                std::hint::cold_path();
                let in_line = u64::MAX >> (length.wrapping_neg() % 64);
                (spaces, unusual) = (spaces | !in_line, unusual & in_line);
            }
            let mut bits = !spaces & (spaces << 1 | follows_space);
            let count = bits.count_ones() as usize;
            let mut note = |start: &mut u32| {
                *start = base.wrapping_add(bits.trailing_zeros());
                bits &= bits.wrapping_sub(1);
            };
            if unusual != 0 {
                return None;
            }
            // Always writing three spares a branch that cannot be predicted. Surplus ones are overwritten.
            starts[found..found + 3].iter_mut().for_each(&mut note);
            if count > 3 {
                std::hint::cold_path();
                starts[found..found + DENSEST].get_mut(3..count)?.iter_mut().for_each(note);
            }
            (found, base, follows_space) = (found + count, base.wrapping_add(64), spaces >> 63);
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
        let (convert, mut done) = (cpu.pair_converter(digits), 0);
        for (&start, branch) in starts.iter().zip(out.iter_mut()) {
            let word = text.get(start as usize..start as usize + WORD).and_then(<[u8]>::first_chunk);
            let Some(word) = word.filter(|word| is_punctuated(word, digits)) else { break };
            let texts = [word[2..].first_chunk()?, word[5 + digits[0]..].first_chunk()?];
            let Some([source, target]) = convert(texts) else { break };
            *branch = Branch { source: RuntimeAddress(source), target: RuntimeAddress(target) };
            done += 1;
        }
        // An entry always fits its own shape; the filter only rules out a loop.
        let done = Some(done).filter(|&done| done != 0)?;
        (starts, out) = (&starts[done..], &mut out[done..]);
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
    let (before, mut lines) = (out.len(), text.as_chunks::<FRAME_LINE>().0);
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
