//! The compressed records of `perf record -z` and `profgen record -z`.
//!
//! One zstd stream runs through all those of a file. perf makes it a single frame, which can only be unpacked in order.
//! Our recorder makes each record a frame of its own. Any thread can unpack those as soon as it has read their chunk,
//! before it is known where the chunk's records start.

use std::collections::VecDeque;

use profgen_perf_format::record::{HEADER_BYTES, kind};
use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};
use zstd::zstd_safe;

use super::records::Record;
use crate::base::bytes::Cursor;
use crate::files::ZSTD_MAGIC;

/// No more than this is unpacked ahead of its turn from one chunk.
const MAX_BYTES_AHEAD: u64 = 4 << 20;

/// Unpacks the records in their order.
#[derive(Default)]
pub(super) struct Decompressor {
    decoder: Option<Decoder<'static>>,
    is_within_frame: bool,
}

impl Decompressor {
    /// Whether the last record has left a frame unfinished.
    pub fn is_within_frame(&self) -> bool {
        self.is_within_frame
    }

    /// Appends what `record` expands to, and stops once that is more than `room`. Gives `None` if it is damaged.
    pub fn expand(&mut self, record: &Record, out: &mut Vec<u8>, room: usize) -> Option<()> {
        let mut cursor = Cursor::new(record.body);
        let packed = if record.kind == kind::COMPRESSED {
            record.body
        } else {
            cursor.u64().and_then(|size| cursor.take(size))?
        };
        let decoder = match &mut self.decoder {
            Some(decoder) => decoder,
            none => none.insert(Decoder::new().ok()?),
        };
        let mut input = InBuffer::around(packed);
        let limit = out.len() + room;
        while out.len() <= limit {
            out.reserve(packed.len() * 8 + 4096);
            self.is_within_frame = decoder.run(&mut input, &mut OutBuffer::around_pos(out, out.len())).ok()? != 0;
            if input.pos() == packed.len() && (out.len() < out.capacity() || !self.is_within_frame) {
                break;
            }
        }
        Some(())
    }
}

/// What some of a chunk's records expand to, in their order. Each is known by the number of bytes that follow it in the
/// chunk, since the chunk can still grow at its start.
#[derive(Default)]
pub(super) struct UnpackedAhead(VecDeque<UnpackedFrame>);

struct UnpackedFrame {
    bytes_after: usize,
    packed_bytes: usize,
    contents: Vec<u8>,
}

impl UnpackedAhead {
    /// Unpacks whatever looks like a record that is a whole frame. If it is none, it is never asked for.
    pub fn find(chunk: &[u8], context: &mut zstd_safe::DCtx) -> Self {
        let mut frames = VecDeque::new();
        let mut room = MAX_BYTES_AHEAD;
        for start in memchr::memmem::find_iter(chunk, ZSTD_MAGIC) {
            let Some(packed) = whole_frame_at(chunk, start) else { continue };
            let Ok(Some(size)) = zstd_safe::get_frame_content_size(packed) else { continue };
            let Some(room_left) = room.checked_sub(size) else { break };
            room = room_left;
            let mut contents = Vec::with_capacity(size as usize);
            if context.decompress(&mut contents, packed).is_ok() {
                let bytes_after = chunk.len() - start - packed.len();
                frames.push_back(UnpackedFrame { bytes_after, packed_bytes: packed.len(), contents });
            }
        }
        Self(frames)
    }

    /// The contents of `record`, which `bytes_after` follow in its chunk.
    pub fn take(&mut self, record: &Record, bytes_after: usize) -> Option<Vec<u8>> {
        while self.0.pop_front_if(|frame| frame.bytes_after > bytes_after).is_some() {}
        let is_of_record =
            |frame: &mut UnpackedFrame| frame.bytes_after == bytes_after && frame.packed_bytes == record.body.len();
        self.0.pop_front_if(is_of_record).map(|frame| frame.contents)
    }
}

/// The body of a compressed record, if one starts at `start` and is exactly one frame.
fn whole_frame_at(chunk: &[u8], start: usize) -> Option<&[u8]> {
    let record = Record::first(&chunk[start.checked_sub(HEADER_BYTES)?..]).ok()??;
    let is_one_frame = || zstd_safe::find_frame_compressed_size(record.body) == Ok(record.body.len());
    (record.kind == kind::COMPRESSED && is_one_frame()).then_some(record.body)
}
