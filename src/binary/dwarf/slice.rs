//! The bytes that gimli parses.
//!
//! A LEB128 number may be padded to any length: `81 80 80 00` is 1. Tools that patch debug information in place, as
//! older releases of BOLT did, fill a field's old size that way. gimli's own reader refuses a form or a tag of more than
//! three bytes, and any number of more than ten. This one differs from it only there.

use std::borrow::Cow;

use gimli::{EndianSlice, Error, LittleEndian, Reader, ReaderOffsetId, Result};

use crate::base::bytes::Cursor;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Slice<'a>(EndianSlice<'a, LittleEndian>);

impl<'a> Slice<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(EndianSlice::new(bytes, LittleEndian))
    }

    #[inline]
    pub fn slice(&self) -> &'a [u8] {
        self.0.slice()
    }

    #[inline]
    fn read_with<T>(&mut self, read: impl FnOnce(&mut Cursor<'a>) -> Option<T>) -> Option<T> {
        let mut cursor = Cursor::new(self.slice());
        let value = read(&mut cursor)?;
        *self = Self::new(cursor.rest());
        Some(value)
    }
}

impl Reader for Slice<'_> {
    type Endian = LittleEndian;
    type Offset = usize;

    #[inline]
    fn read_uleb128(&mut self) -> Result<u64> {
        self.read_with(Cursor::uleb).ok_or(Error::BadUnsignedLeb128)
    }

    #[inline]
    fn read_uleb128_u32(&mut self) -> Result<u32> {
        self.read_with(Cursor::uleb32).ok_or(Error::BadUnsignedLeb128)
    }

    #[inline]
    fn read_uleb128_u16(&mut self) -> Result<u16> {
        self.read_uleb128()?.try_into().map_err(|_| Error::BadUnsignedLeb128)
    }

    #[inline]
    fn read_sleb128(&mut self) -> Result<i64> {
        self.read_with(Cursor::sleb).ok_or(Error::BadSignedLeb128)
    }

    #[inline]
    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    #[inline]
    fn len(&self) -> usize {
        self.slice().len()
    }

    #[inline]
    fn is_empty(&self) -> bool {
        self.slice().is_empty()
    }

    #[inline]
    fn empty(&mut self) {
        self.0.empty();
    }

    #[inline]
    fn truncate(&mut self, length: usize) -> Result<()> {
        self.0.truncate(length)
    }

    #[inline]
    fn offset_from(&self, base: &Self) -> usize {
        self.0.offset_from(base.0)
    }

    #[inline]
    fn offset_id(&self) -> ReaderOffsetId {
        self.0.offset_id()
    }

    #[inline]
    fn lookup_offset_id(&self, id: ReaderOffsetId) -> Option<usize> {
        self.0.lookup_offset_id(id)
    }

    #[inline]
    fn find(&self, byte: u8) -> Result<usize> {
        Reader::find(&self.0, byte)
    }

    #[inline]
    fn skip(&mut self, length: usize) -> Result<()> {
        self.0.skip(length)
    }

    #[inline]
    fn split(&mut self, length: usize) -> Result<Self> {
        self.0.split(length).map(Self)
    }

    #[inline]
    fn to_slice(&self) -> Result<Cow<'_, [u8]>> {
        self.0.to_slice()
    }

    #[inline]
    fn to_string(&self) -> Result<Cow<'_, str>> {
        Reader::to_string(&self.0)
    }

    #[inline]
    fn to_string_lossy(&self) -> Result<Cow<'_, str>> {
        Reader::to_string_lossy(&self.0)
    }

    #[inline]
    fn read_u8(&mut self) -> Result<u8> {
        self.0.read_u8()
    }

    #[inline]
    fn read_slice(&mut self, buffer: &mut [u8]) -> Result<()> {
        Reader::read_slice(&mut self.0, buffer)
    }
}
