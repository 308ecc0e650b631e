//! Inputs: files or pipes, plain or compressed.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::{MAX_EXPANDED_BYTES, text_encoding};
use crate::base::{Error, InFile, Result};

/// How much is read ahead to recognize a format.
const HEAD_BYTES: u64 = 4096;

/// An opened input, with any compression and unusual text encoding taken off.
pub(crate) struct Input {
    pub path: PathBuf,
    /// The first bytes, which `source` still delivers.
    pub head: Vec<u8>,
    pub source: Source,
}

pub(crate) enum Source {
    /// Any part can be read, by several threads at once.
    File {
        file: File,
        length: u64,
    },
    Stream(Box<dyn Read + Send>),
}

pub(super) fn stdin_for_dash(path: &Path) -> &Path {
    if path == Path::new("-") { Path::new("/dev/stdin") } else { path }
}

/// With the usual 64 KiB, a pipe's two ends spend half their time waking each other. Other streams refuse the request.
fn widen_pipe(stream: BorrowedFd) {
    const BYTES: libc::c_int = 1 << 20;
    // SAFETY: the descriptor is open, and this command takes a plain number.
    #[cfg(target_os = "linux")]
    unsafe {
        libc::fcntl(stream.as_raw_fd(), libc::F_SETPIPE_SZ, BYTES);
    }
}

impl Input {
    /// Opens `path`; `-` is standard input.
    pub fn open(path: &Path) -> Result<Self> {
        let source = if path == Path::new("-") {
            widen_pipe(io::stdin().as_fd());
            Source::Stream(Box::new(io::stdin()))
        } else {
            let file = File::open(path).in_file(path)?;
            match file.metadata().in_file(path)? {
                metadata if metadata.is_file() => Source::File { file, length: metadata.len() },
                _ => {
                    widen_pipe(file.as_fd());
                    Source::Stream(Box::new(file))
                }
            }
        };
        Self::from_source(path, source)
    }

    pub fn from_source(path: &Path, source: Source) -> Result<Self> {
        let mut input = Self::peek(path, source)?;
        if input.head.starts_with(b"\x1f\x8b") {
            let decoder = flate2::bufread::MultiGzDecoder::new(BufReader::new(input.source.into_reader()));
            input = Self::peek(path, Source::Stream(Box::new(decoder)))?;
        } else if input.head.starts_with(b"\x28\xb5\x2f\xfd") {
            let decoder = zstd::Decoder::new(input.source.into_reader()).in_file(path)?;
            input = Self::peek(path, Source::Stream(Box::new(decoder)))?;
        }
        if let Some(encoding) = text_encoding::detect(&input.head) {
            input = Self::peek(path, Source::Stream(encoding.decode(input.source.into_reader())))?;
        }
        Ok(input)
    }

    fn peek(path: &Path, mut source: Source) -> Result<Self> {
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
        Ok(Self { path: path.to_owned(), head, source })
    }

    /// Whether the start is something that no text file of ours holds.
    pub fn is_binary(&self) -> bool {
        self.head.contains(&0)
    }

    /// Says what kind of file this is, if it is one that people pass by mistake.
    pub fn looks_like(&self) -> &'static str {
        match self.head.as_slice() {
            [] => "is empty",
            [b'P', b'E', b'R', b'F', b'I', b'L', b'E', ..] => "is a perf.data file: give it to --perfdata",
            [0x7f, b'E', b'L', b'F', ..] | [b'M', b'Z', ..] => "is a program: give it to --binary",
            [_, _, 0xd0, 0xb1, 0xf4, 0xc9, ..] => "is a finished profile: give it to --llvm-sample-profile",
            [0xfd, b'7', b'z', b'X', ..] | [b'B', b'Z', b'h', ..] | [b'P', b'K', 3, 4, ..] => {
                "is packed with something other than gzip or zstd: unpack it first"
            }
            _ if self.is_binary() => "holds binary data of an unknown kind",
            _ => "holds text of another kind",
        }
    }

    pub fn read_whole(self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.source.into_reader().take(MAX_EXPANDED_BYTES + 1).read_to_end(&mut bytes).in_file(&self.path)?;
        if bytes.len() as u64 > MAX_EXPANDED_BYTES {
            return Err(Error::in_file(&self.path, format!("is longer than the limit of {MAX_EXPANDED_BYTES} bytes")));
        }
        Ok(bytes)
    }

    /// Calls `visit` with each line's number and text, without white space at its end.
    pub fn for_each_line(self, mut visit: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
        use std::io::BufRead;
        let mut reader = BufReader::with_capacity(1 << 16, self.source.into_reader());
        let mut line = Vec::new();
        for number in 1.. {
            line.clear();
            match reader.by_ref().take(Self::MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line) {
                Ok(0) => break,
                Ok(length) if length > Self::MAX_LINE_BYTES => return Err(Self::line_too_long(&self.path, number)),
                Ok(_) => visit(number, trim_line(&line))?,
                Err(error) => return Err(Error::in_file(&self.path, format!("line {number}: {error}"))),
            }
        }
        Ok(())
    }

    /// Real lines reach some hundred kilobytes, for deep contexts of long C++ names.
    pub const MAX_LINE_BYTES: usize = 16 << 20;

    fn line_too_long(path: &Path, number: u64) -> Error {
        Error::in_file(path, format!("line {number} is longer than the limit of {} bytes", Self::MAX_LINE_BYTES))
    }
}

/// Takes off white space at the end, and the byte-order mark that starts a file or a part joined on with `cat`.
#[inline]
pub(crate) fn trim_line(line: &[u8]) -> &[u8] {
    line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line).trim_ascii_end()
}

impl Source {
    pub fn into_reader(self) -> Box<dyn Read + Send> {
        match self {
            Self::File { file, .. } => Box::new(file),
            Self::Stream(stream) => stream,
        }
    }
}
