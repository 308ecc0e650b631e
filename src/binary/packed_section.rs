//! A section that is stored compressed.

use std::io::{self, BufRead, Read};

use object::{CompressedData, CompressionFormat};
use profgen_common::compressed::{expand, expansion_limit, is_plausible};

use crate::files::FileContents;

/// The compressed bytes leave the resident set in pieces of this size, once they have been read.
const PIECE_BYTES: usize = 4 << 20;

pub(super) struct PackedSection<'a> {
    file: &'a FileContents,
    stored: CompressedData<'a>,
}

impl<'a> PackedSection<'a> {
    /// Gives `None` if the section is not compressed.
    pub fn new(file: &'a FileContents, stored: CompressedData<'a>) -> Option<Self> {
        (stored.format != CompressionFormat::None).then_some(Self { file, stored })
    }

    /// The size that it claims to expand to, unless that is hard to believe.
    pub fn plausible_size(&self) -> Option<usize> {
        let size = self.stored.uncompressed_size;
        (is_plausible(self.stored.data.len(), size) && size <= self.limit()).then_some(size as usize)
    }

    /// The limit follows the whole file, since one section, such as `.debug_abbrev`, can shrink to almost nothing.
    fn limit(&self) -> u64 {
        expansion_limit(self.file.stored_size())
    }

    pub fn unpack(&self) -> io::Result<Vec<u8>> {
        let (size, limit) = (self.stored.uncompressed_size, self.limit());
        if size > limit {
            return Err(io::Error::other(format!(
                "it claims {size} bytes, past the limit of {limit}; copy the file again, or run `objcopy \
                 --decompress-debug-sections` on it"
            )));
        }
        expand(self.decoder()?, self.stored.data.len(), size)
    }

    pub fn decoder(&self) -> io::Result<Box<dyn Read + Send + 'a>> {
        let packed = ReadOnce { file: self.file, resident: self.stored.data, position: 0 };
        Ok(match self.stored.format {
            CompressionFormat::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(packed)),
            _ => Box::new(zstd::Decoder::with_buffer(packed)?),
        })
    }
}

/// Reads a part of a mapped file, and gives its pages back behind it.
struct ReadOnce<'a> {
    file: &'a FileContents,
    resident: &'a [u8],
    /// How much of `resident` has been read.
    position: usize,
}

impl BufRead for ReadOnce<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.position == PIECE_BYTES {
            let (read, rest) = self.resident.split_at(PIECE_BYTES);
            self.file.release(read);
            self.resident = rest;
            self.position = 0;
        }
        Ok(&self.resident[self.position..self.resident.len().min(PIECE_BYTES)])
    }

    fn consume(&mut self, bytes: usize) {
        self.position += bytes;
    }
}

impl Read for ReadOnce<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.fill_buf()?.read(buffer)?;
        self.consume(bytes);
        Ok(bytes)
    }
}

impl Drop for ReadOnce<'_> {
    fn drop(&mut self) {
        self.file.release(self.resident);
    }
}
