//! The file formats. Each has a module with a reader and a writer. A new one also needs:
//!
//! - a variant of [`Format`], and an arm in [`encode`];
//! - to be read, its magic bytes in [`has_binary_magic`] and an arm in [`decode_unpacked`];
//! - if it cannot hold every profile, a `Reason` in `error.rs`;
//! - a case in `tests/round_trip.rs`.

mod binary;
mod encoding;
mod gcov;
mod limits;
pub(crate) mod text;
mod unknown;

pub use encoding::{Encoding, Format, GcovVersion};

use crate::error::Error;
use crate::model::Profile;

impl Profile {
    /// Reads a profile in any [`Format`], which it tells by the first bytes.
    ///
    /// # Errors
    ///
    /// If the profile is cut short or damaged, or has a version, a section or a flag that is not known. Also if its
    /// compressed sections expand to more than 32 MiB and to more than 200 times its size.
    pub fn decode(bytes: &[u8]) -> Result<Self, Error> {
        decode_unpacked(bytes, bytes.len() as u64)
    }

    /// Writes the profile in a [`Format`], or with the further choices of an [`Encoding`].
    ///
    /// # Errors
    ///
    /// If the format cannot hold this kind of profile.
    pub fn encode(&self, encoding: impl Into<Encoding>) -> Result<Vec<u8>, Error> {
        encode(self, encoding.into())
    }
}

/// Reads a profile that was unpacked from a file of `stored_size` bytes, which bounds what its sections may expand to.
pub fn decode_unpacked(bytes: &[u8], stored_size: u64) -> Result<Profile, Error> {
    if binary::has_magic(bytes) {
        binary::read(bytes, stored_size)
    } else if gcov::has_magic(bytes) {
        gcov::read(bytes)
    } else {
        text::read(bytes)
    }
}

fn encode(profile: &Profile, encoding: Encoding) -> Result<Vec<u8>, Error> {
    match encoding.format {
        Format::Text => Ok(text::write(profile)),
        Format::Binary => binary::write_plain(profile),
        Format::ExtBinary => Ok(binary::write_extensible(profile, encoding)),
        Format::Gcc => gcov::write(profile, encoding.gcov_version),
    }
}

/// Whether a file that starts with `head` is in one of the formats that are not text.
pub fn has_binary_magic(head: &[u8]) -> bool {
    binary::has_magic(head) || gcov::has_magic(head)
}

/// The format of a file that starts with `head`, and its version if it is GCC's.
pub fn encoding_of(head: &[u8]) -> Encoding {
    if gcov::has_magic(head) {
        let number = profgen_common::bytes::Cursor::new(head.get(4..).unwrap_or_default()).u32().unwrap_or(0);
        Encoding { gcov_version: GcovVersion::from_number(number).unwrap_or_default(), ..Format::Gcc.into() }
    } else if binary::has_magic(head) {
        // The first byte is the magic number's lowest, which tells the two apart.
        if head[0] == 0xff { Format::Binary } else { Format::ExtBinary }.into()
    } else {
        Format::Text.into()
    }
}
