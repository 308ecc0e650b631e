//! Decompression that does not trust the size that a file claims.

use std::io::{Error, Read, Result};

/// The most that one compressed section, or an input that is held in memory whole, may expand to.
pub const MAX_EXPANDED_BYTES: u64 = 64 << 30;

/// Real files shrink to between a third and a thirtieth, and a small one can shrink further.
const MAX_RATIO: u64 = 200;
const BYTES_ALWAYS_ALLOWED: u64 = 32 << 20;

/// The most that a file of `stored_size` bytes may expand to, where memory follows the result.
pub fn expansion_limit(stored_size: u64) -> u64 {
    stored_size.saturating_mul(MAX_RATIO).clamp(BYTES_ALWAYS_ALLOWED, MAX_EXPANDED_BYTES)
}

/// Debug information shrinks about fivefold. A claim up to this is believed, which spares copying as it grows.
const PLAUSIBLE_RATIO: u64 = 16;

/// Whether `packed_size` bytes can be believed to expand to `size`.
pub fn is_plausible(packed_size: usize, size: u64) -> bool {
    size <= MAX_EXPANDED_BYTES.min(packed_size as u64 * PLAUSIBLE_RATIO)
}

/// Decompresses `packed_size` bytes that claim to expand to `size`. Memory follows the real data, not the claim.
pub fn expand(decoder: impl Read, packed_size: usize, size: u64) -> Result<Vec<u8>> {
    if size > MAX_EXPANDED_BYTES {
        return Err(Error::other(format!("it claims {size} bytes, past the limit of {MAX_EXPANDED_BYTES}")));
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size.min(packed_size as u64 * PLAUSIBLE_RATIO) as usize + 1)?;
    decoder.take(size + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 != size {
        return Err(Error::other(format!("it does not expand to the {size} bytes that it claims")));
    }
    Ok(bytes)
}
