//! Binaries that are compressed as a whole, as distributions ship kernel modules.

use std::io::{Error, Read, Result};

pub(super) const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
pub(crate) const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
const XZ_MAGIC: &[u8] = b"\xfd7zXZ\0";

/// This many bytes tell the kinds of file here apart.
pub(super) const MAGIC_BYTES: u64 = 6;

/// A binary shrinks to about a fifth. A small one can shrink far more, since its segments are padded with zeros.
const MAX_RATIO: u64 = 100;
const BYTES_ALWAYS_ALLOWED: u64 = 256 << 20;

/// The dictionary of `xz -9` takes a quarter of this. zstd's decoder has a like limit of its own.
const MAX_XZ_MEMORY_KIB: u32 = 256 << 10;

pub(super) fn is_binary(head: &[u8]) -> bool {
    head.starts_with(b"\x7fELF") || head.starts_with(b"MZ")
}

pub(super) fn is_packed(head: &[u8]) -> bool {
    [GZIP_MAGIC, ZSTD_MAGIC, XZ_MAGIC].iter().any(|magic| head.starts_with(magic))
}

pub(super) fn unpack_binary(packed: &[u8]) -> Result<Vec<u8>> {
    unpack_up_to(packed, BYTES_ALWAYS_ALLOWED.max(MAX_RATIO * packed.len() as u64))
}

fn unpack_up_to(packed: &[u8], limit: u64) -> Result<Vec<u8>> {
    let damaged = |error| Error::other(format!("the compressed file is cut short or damaged ({error}); copy it again"));
    let mut decoder = decoder(packed).map_err(damaged)?.take(limit + 1);
    let mut bytes = Vec::new();
    decoder.by_ref().take(MAGIC_BYTES).read_to_end(&mut bytes).map_err(damaged)?;
    if !is_binary(&bytes) {
        return Err(Error::other("The file was not recognized as a valid object file, even when unpacked"));
    }
    decoder.read_to_end(&mut bytes).map_err(damaged)?;
    if bytes.len() as u64 > limit {
        return Err(Error::other(format!("it expands past the limit of {limit} bytes; unpack it first")));
    }
    Ok(bytes)
}

fn decoder(packed: &[u8]) -> Result<Box<dyn Read + '_>> {
    Ok(if packed.starts_with(GZIP_MAGIC) {
        Box::new(flate2::bufread::MultiGzDecoder::new(packed))
    } else if packed.starts_with(ZSTD_MAGIC) {
        Box::new(zstd::Decoder::with_buffer(packed)?)
    } else {
        let allow_multiple_streams = true;
        Box::new(lzma_rust2::XzReader::new_mem_limit(packed, allow_multiple_streams, MAX_XZ_MEMORY_KIB))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unpacking_stops_at_the_limit() {
        let binary = [b"\x7fELF".as_slice(), &[0; 996]].concat();
        let packed = zstd::encode_all(binary.as_slice(), 1).unwrap();
        assert_eq!(unpack_up_to(&packed, 1000).unwrap(), binary);
        assert!(unpack_up_to(&packed, 999).unwrap_err().to_string().contains("past the limit of 999 bytes"));
    }
}
