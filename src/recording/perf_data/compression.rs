//! The compressed records of `perf record -z`. One zstd stream runs through all those of a file.

use profgen_perf_format::record::kind;
use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use super::records::Record;
use crate::base::bytes::Cursor;

#[derive(Default)]
pub(super) struct Decompressor(Option<Decoder<'static>>);

impl Decompressor {
    /// Appends what `record` expands to, and stops once that is more than `room`. Gives `None` if it is damaged.
    pub fn expand(&mut self, record: &Record, out: &mut Vec<u8>, room: usize) -> Option<()> {
        let mut cursor = Cursor::new(record.body);
        let packed = if record.kind == kind::COMPRESSED {
            record.body
        } else {
            cursor.u64().and_then(|size| cursor.take(size))?
        };
        let decoder = match &mut self.0 {
            Some(decoder) => decoder,
            none => none.insert(Decoder::new().ok()?),
        };
        let mut input = InBuffer::around(packed);
        let limit = out.len() + room;
        while out.len() <= limit {
            out.reserve(packed.len() * 8 + 4096);
            decoder.run(&mut input, &mut OutBuffer::around_pos(out, out.len())).ok()?;
            if input.pos() == packed.len() && out.len() < out.capacity() {
                break;
            }
        }
        Some(())
    }
}
