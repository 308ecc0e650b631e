//! Inputs: files or pipes, plain or compressed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{FcntlArg, fcntl};
use profgen_common::compressed::MAX_EXPANDED_BYTES;

use super::expansion::StoredSize;
use super::kind::FileKind;
use super::packed::{GZIP_MAGIC, ZSTD_MAGIC};
use super::shrinking::WholeFile;
use crate::base::{Error, InFile, Result};

/// How much is read ahead to recognize a format.
const HEAD_BYTES: u64 = 4096;

/// An opened input. It is decompressed, and text with a byte order mark arrives as UTF-8 without one.
pub(crate) struct Input {
    pub path: PathBuf,
    /// The first bytes, which `source` still delivers.
    pub head: Vec<u8>,
    pub source: Source,
    pub stored_size: StoredSize,
}

pub(crate) enum Source {
    /// A regular file, of which several threads can read any part at once.
    File { file: File, length: u64 },
    /// A pipe or a decoder, which can be read only once and in order.
    Stream(Box<dyn Read + Send>),
}

impl Source {
    pub fn into_reader(self) -> Box<dyn Read + Send> {
        match self {
            Self::File { file, length } => Box::new(WholeFile::new(file, length)),
            Self::Stream(stream) => stream,
        }
    }
}

impl Input {
    /// Real lines reach some hundred kilobytes, for deep contexts of long C++ names.
    pub const MAX_LINE_BYTES: usize = 16 << 20;

    /// Opens `path`; `-` is standard input.
    pub fn open(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            widen_pipe(io::stdin().as_fd());
            return Self::from_source(path, Source::Stream(Box::new(io::stdin())));
        }
        let file = File::open(path).in_file(path)?;
        let metadata = file.metadata().in_file(path)?;
        if metadata.is_file() {
            return Self::from_source(path, Source::File { file, length: metadata.len() });
        }
        widen_pipe(file.as_fd());
        Self::from_source(path, Source::Stream(Box::new(file)))
    }

    /// A file that needs no decoding stays a [`Source::File`], so that it can be read in parallel.
    pub fn from_source(path: &Path, source: Source) -> Result<Self> {
        let (source, stored_size) = match source {
            Source::File { length, .. } => (source, StoredSize::new(length)),
            Source::Stream(stream) => {
                let size = StoredSize::new(0);
                (Source::Stream(Box::new(size.measure(stream))), size)
            }
        };
        let decoded = |decoder: Box<dyn Read + Send>| Self::peek(path, Source::Stream(decoder), &stored_size);
        let mut input = Self::peek(path, source, &stored_size)?;
        if input.head.starts_with(GZIP_MAGIC) {
            let compressed = BufReader::new(input.source.into_reader());
            input = decoded(Box::new(flate2::bufread::MultiGzDecoder::new(compressed)))?;
        } else if input.head.starts_with(ZSTD_MAGIC) {
            input = decoded(Box::new(zstd::Decoder::new(input.source.into_reader()).in_file(path)?))?;
        }
        if encoding_rs::Encoding::for_bom(&input.head).is_some() {
            let mut text = encoding_rs_io::DecodeReaderBytesBuilder::new();
            input = decoded(Box::new(text.utf8_passthru(true).strip_bom(true).build(input.source.into_reader())))?;
        }
        Ok(input)
    }

    /// Reads the first bytes without using them up.
    fn peek(path: &Path, mut source: Source, stored_size: &StoredSize) -> Result<Self> {
        let mut head = Vec::new();
        match &mut source {
            Source::File { file, length } => {
                head.resize(HEAD_BYTES.min(*length) as usize, 0);
                file.read_exact_at(&mut head, 0).in_file(path)?;
            }
            Source::Stream(stream) => {
                stream.take(HEAD_BYTES).read_to_end(&mut head).in_file(path)?;
                let rest = std::mem::replace(stream, Box::new(io::empty()));
                *stream = Box::new(Cursor::new(head.clone()).chain(rest));
            }
        }
        Ok(Self { path: path.to_owned(), head, source, stored_size: stored_size.clone() })
    }

    /// Whether its first bytes are none of a text that we can read.
    pub fn is_binary(&self) -> bool {
        self.head.contains(&0) || self.kind() == FileKind::TextWithoutLineFeeds
    }

    pub fn kind(&self) -> FileKind {
        FileKind::of(&self.head)
    }

    /// The error for an input of the wrong kind: its name, then `lead`, then what it is. `lead` ends with the subject
    /// of that sentence, as in "not a profile; it".
    pub fn wrong_kind(&self, lead: &str) -> Error {
        Error::caused_by(self.kind()).prefixed(format_args!("{lead} ")).about(&self.path)
    }

    pub fn read_whole(self) -> Result<Vec<u8>> {
        self.read_up_to(MAX_EXPANDED_BYTES)
    }

    /// Reads all of an input that may have `limit` bytes when it is unpacked.
    pub fn read_up_to(self, limit: u64) -> Result<Vec<u8>> {
        let too_long = || {
            Error::in_file(
                &self.path,
                format!("it is longer than the limit of {limit} bytes; check that it is the right file"),
            )
        };
        if matches!(self.source, Source::File { length, .. } if length > limit) {
            return Err(too_long());
        }
        let mut bytes = Vec::new();
        let reader = self.stored_size.limit(self.source.into_reader());
        reader.take(limit + 1).read_to_end(&mut bytes).in_file(&self.path)?;
        if bytes.len() as u64 > limit { Err(too_long()) } else { Ok(bytes) }
    }

    /// Calls `visit` with each line's number and text, without white space at its end.
    pub fn for_each_line(self, visit: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
        Self::visit_lines(&self.path, self.stored_size.limit(self.source.into_reader()), visit)
    }

    /// The same for a recording, which is only counted, and so may expand to any size.
    pub fn for_each_recorded_line(self, visit: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
        Self::visit_lines(&self.path, self.source.into_reader(), visit)
    }

    fn visit_lines(path: &Path, reader: impl Read, mut visit: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
        let mut reader = BufReader::with_capacity(1 << 16, reader);
        let mut line = Vec::new();
        for number in 1.. {
            line.clear();
            match reader.by_ref().take(Self::MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line) {
                Ok(0) => break,
                Ok(length) if length > Self::MAX_LINE_BYTES => return Err(Self::line_too_long(path, number)),
                Ok(_) => visit(number, line.trim_ascii_end())?,
                Err(error) => return Err(Error::in_file(path, format!("line {number}: {error}"))),
            }
        }
        Ok(())
    }

    fn line_too_long(path: &Path, number: u64) -> Error {
        Error::in_file(path, format!("line {number} is longer than the limit of {} bytes", Self::MAX_LINE_BYTES))
    }
}

/// With the usual 64 KiB, a pipe's two ends spend half their time waking each other. Other streams refuse the request.
fn widen_pipe(stream: BorrowedFd) {
    let _ = fcntl(stream, FcntlArg::F_SETPIPE_SZ(1 << 20));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(bytes: Vec<u8>) -> Input {
        Input::from_source(Path::new("trace"), Source::Stream(Box::new(Cursor::new(bytes)))).unwrap()
    }

    fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(to_bytes).collect()
    }

    #[test]
    fn a_byte_order_mark_is_followed() {
        for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            let decoded = open(utf16("\u{feff}é𝄞\nb\n", to_bytes)).read_whole().unwrap();
            assert_eq!(decoded, "é𝄞\nb\n".as_bytes());
        }
    }

    #[test]
    fn text_that_cannot_be_read_is_refused_by_name() {
        let unmarked = utf16("main:1:1\n", u16::to_le_bytes);
        for (bytes, cause) in [(unmarked, "zero bytes"), (b"main:1:1\r 1: 1\r".to_vec(), "carriage returns")] {
            let input = open(bytes);
            assert!(input.is_binary() && input.wrong_kind("it").to_string().contains(cause));
        }
        assert_eq!(open(vec![0; 64]).kind(), FileKind::OtherData);
    }

    #[test]
    fn other_bytes_pass_unchanged() {
        let latin1 = b"caf\xe9\r\nb\rc\n";
        assert_eq!(open(latin1.to_vec()).read_whole().unwrap(), latin1);
    }
}
