//! A sample's frame lines. Some versions of perf print them as offsets into their files, and do not say so.

use crate::base::number::hex;
use crate::base::{FileOffset, RuntimeAddress};
use crate::samples::{AddressSpace, Stack};

/// The sampled address follows the newest branch's target by one straight run of code, which is never this long.
const NEAR: u64 = 1 << 16;

/// Parses `ADDRESS [SYMBOL] [(OBJECT)]` into the address and what follows it. Only after a tab may anything follow,
/// since a command's name can look like a number.
#[inline]
pub(super) fn parse_line(line: &[u8]) -> Option<(RuntimeAddress, &[u8])> {
    let text = line.trim_ascii_start();
    let (digits, rest) = text.split_at(text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len()));
    let is_padded = line.len() - rest.len() > 16 && rest.ends_with(b")") && !rest.contains(&b':');
    (rest.is_empty() || line.starts_with(b"\t") || is_padded).then_some((RuntimeAddress(hex(digits)?), rest))
}

#[derive(Default)]
pub(super) struct Frames {
    pub addresses: Vec<RuntimeAddress>,
    pub tails: Vec<FrameTail>,
}

/// What follows the address in the line of a frame that names its object.
pub(super) struct FrameTail {
    /// The index of the frame.
    pub frame: usize,
    /// Where the text is in the batch.
    pub text: std::ops::Range<usize>,
}

impl Frames {
    pub fn clear(&mut self) {
        self.addresses.clear();
        self.tails.clear();
    }

    /// Turns offsets into addresses where their objects are named.
    #[inline]
    pub fn resolve(&mut self, batch: &[u8], newest_target: Option<RuntimeAddress>, space: &AddressSpace) -> Stack<'_> {
        if !self.are_offsets(newest_target, space) {
            return Stack::Addresses(&self.addresses);
        }
        if self.tails.is_empty() {
            return Stack::FileOffsets(&self.addresses);
        }
        for tail in &self.tails {
            let frame = &mut self.addresses[tail.frame];
            if !frame.is_kernel() {
                let mut paths = possible_paths(&batch[tail.text.clone()]);
                *frame = paths.find_map(|path| space.address_of(path, FileOffset(frame.0))).unwrap_or_default();
            }
        }
        Stack::Addresses(&self.addresses)
    }

    #[inline]
    fn are_offsets(&self, newest_target: Option<RuntimeAddress>, space: &AddressSpace) -> bool {
        let mut frames = self.addresses.iter().copied().filter(|frame| !frame.is_kernel());
        let Some(leaf) = frames.clone().next() else { return false };
        if let Some(target) = newest_target {
            if leaf.0.abs_diff(target.0) < NEAR {
                return false;
            }
            if space.mapping_at(target).is_some_and(|mapping| mapping.offset_of(target).0.abs_diff(leaf.0) < NEAR) {
                return true;
            }
        }
        // A program at a fixed address can have frames that make sense both ways; a library's never do.
        let fits_as_address = |frame: RuntimeAddress| space.mapping_at(frame).is_some();
        let fits_as_offset = |frame: RuntimeAddress| space.has_offset(FileOffset(frame.0));
        let some_must_be_addresses = frames.clone().any(|frame| fits_as_address(frame) && !fits_as_offset(frame));
        !some_must_be_addresses && frames.any(|frame| !fits_as_address(frame) && fits_as_offset(frame))
    }
}

/// `tail` ends with a path in parentheses. Both that and the symbol before it may have parentheses of their own.
fn possible_paths(tail: &[u8]) -> impl Iterator<Item = &[u8]> {
    let text = tail.strip_suffix(b")").unwrap_or_default();
    let text = text.strip_suffix(b" (deleted)").unwrap_or(text);
    let within_reach = &text[text.len().saturating_sub(libc::PATH_MAX as usize)..];
    memchr::memrchr_iter(b'(', within_reach).map(|opening| &within_reach[opening + 1..])
}
