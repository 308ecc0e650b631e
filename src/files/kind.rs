//! What kind of file an input is, for the message when it is not the kind that was asked for.

use std::fmt;

use crate::base::Cause;

/// A counters file starts with this. Like PNG's, it shows when a transfer has treated the file as text.
pub(crate) const COUNTERS_MAGIC: &[u8] = b"\x89PGC\r\n\x1a\n";

/// The kinds of file that people pass by mistake. Each reads as the rest of a sentence that starts with "it".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileKind {
    Empty,
    PerfData,
    Counters,
    Program,
    /// A profile in one of LLVM's binary formats.
    Profile,
    /// It is compressed with xz, bzip2 or zip.
    Archive,
    /// This is how UTF-16 or UTF-32 looks without a byte order mark.
    TextWithZeros,
    TextWithoutLineFeeds,
    OtherData,
    Text,
}

impl FileKind {
    /// Judges a file by its first bytes.
    pub(super) fn of(head: &[u8]) -> Self {
        let is_text_or_zero = |&byte: &u8| byte == 0 || byte.is_ascii_whitespace() || !byte.is_ascii_control();
        match head {
            [] => Self::Empty,
            [b'P', b'E', b'R', b'F', b'I', b'L', b'E', ..] => Self::PerfData,
            [0x89, b'P', b'G', b'C', ..] => Self::Counters,
            [0x7f, b'E', b'L', b'F', ..] | [b'M', b'Z', ..] => Self::Program,
            [_, _, 0xd0, 0xb1, 0xf4, 0xc9, ..] => Self::Profile,
            [0xfd, b'7', b'z', b'X', ..] | [b'B', b'Z', b'h', ..] | [b'P', b'K', 3, 4, ..] => Self::Archive,
            [start @ .., _] if start.contains(&b'\r') && !head.contains(&b'\n') && !head.contains(&0) => {
                Self::TextWithoutLineFeeds
            }
            _ if !head.contains(&0) => Self::Text,
            _ if head.iter().all(is_text_or_zero) && head.iter().any(u8::is_ascii_graphic) => Self::TextWithZeros,
            _ => Self::OtherData,
        }
    }

    pub(super) fn description(self) -> &'static str {
        match self {
            Self::Empty => "is empty",
            Self::PerfData => "is a perf.data file",
            Self::Counters => "is a counters file",
            Self::Program => "is a program",
            Self::Profile => "is a finished profile",
            Self::Archive => "is packed with something other than gzip or zstd: unpack it first",
            Self::TextWithZeros => {
                "holds text with zero bytes, like UTF-16 without a byte order mark: save it as UTF-8"
            }
            Self::TextWithoutLineFeeds => "has carriage returns as line ends: save it with line feeds",
            Self::OtherData => "holds binary data of an unknown kind",
            Self::Text => "holds text of another kind",
        }
    }
}

impl fmt::Display for FileKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.description())
    }
}

impl Cause for FileKind {}
