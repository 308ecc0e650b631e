//! The start of a perf.data file: where its parts are, and its events.

use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use profgen_perf_format::file::{MAGIC, PIPE_HEADER_BYTES, SECTION_BYTES, feature};

use super::attributes::Attributes;
use super::features::Features;
use crate::base::bytes::Cursor;
use crate::base::{Error, InFile, Result};
use crate::files::{Input, Source};
use crate::samples::problems::RecordingProblem;

/// The most that is read of what precedes the data, or of a feature section. Real ones take some megabytes at most.
const MAX_METADATA_BYTES: u64 = 256 << 20;

pub(super) struct Header {
    /// Where the records are. The end is `u64::MAX` if they run to the end of the input.
    pub data: Range<u64>,
    /// perf was killed before it could write the size of the data.
    pub is_unfinished: bool,
    pub is_directory: bool,
    pub attributes: Attributes,
    pub features: Features,
    feature_bits: u64,
}

/// The table of the recorded events. Each entry is an attribute and the place of its ids.
struct AttributeTable {
    entry_bytes: u64,
    place: Range<u64>,
}

/// Reads the place of a part of the file, which is given as an offset and a size.
fn section(cursor: &mut Cursor) -> Option<Range<u64>> {
    let offset = cursor.u64()?;
    let size = cursor.u64()?;
    Some(offset..offset.checked_add(size)?)
}

impl Header {
    /// Leaves a stream at the start of the data.
    pub fn read(input: &mut Input) -> Result<Self> {
        let path = &input.path;
        if !input.head.starts_with(&MAGIC) {
            return Err(match input.head.first_chunk() {
                Some(b"2ELIFREP") => Error::in_file(
                    path,
                    "not a perf.data file; it is from a big-endian machine, which is not supported",
                ),
                Some(_) if !input.is_binary() => Error::caused_by(RecordingProblem::TextAsPerfData).about(path),
                _ => input.wrong_kind("not a perf.data file; it"),
            });
        }
        let damaged = || Error::in_file(path, "its header is cut short or damaged; record or copy it again");
        let mut cursor = Cursor::at(&input.head, MAGIC.len()).ok_or_else(damaged)?;
        let mut header = Self {
            data: PIPE_HEADER_BYTES..u64::MAX,
            is_unfinished: false,
            is_directory: false,
            attributes: Attributes::default(),
            features: Features::default(),
            feature_bits: 0,
        };
        let mut table = None;
        if cursor.u64().ok_or_else(damaged)? != PIPE_HEADER_BYTES {
            table = Some(header.read_fields(&mut cursor).ok_or_else(damaged)?);
        }
        let mut start = Vec::new();
        if let Source::Stream(stream) = &mut input.source {
            stream.take(header.data.start.min(MAX_METADATA_BYTES)).read_to_end(&mut start).in_file(path)?;
        }
        let fetch = |range: Range<u64>| match &input.source {
            Source::File { file, length } => {
                let size = range.end - range.start;
                if range.end > *length || size > MAX_METADATA_BYTES {
                    return None;
                }
                let mut bytes = vec![0; size as usize];
                file.read_exact_at(&mut bytes, range.start).ok().map(|()| bytes)
            }
            Source::Stream(_) => start.get(range.start as usize..range.end as usize).map(<[u8]>::to_vec),
        };
        if let Some(table) = table {
            header.read_attributes(table, fetch).ok_or_else(damaged)?;
        }
        if matches!(input.source, Source::File { .. }) {
            header.features = header.read_features(fetch);
            header.attributes.name(&header.features.event_names);
        }
        Ok(header)
    }

    /// Reads the fields that a file's header has and a pipe's lacks.
    fn read_fields(&mut self, cursor: &mut Cursor) -> Option<AttributeTable> {
        let table = AttributeTable { entry_bytes: cursor.u64()?, place: section(cursor)? };
        let data = section(cursor)?;
        let _event_types = section(cursor)?;
        let feature_bits = cursor.u64()?;
        self.is_directory = feature_bits >> feature::DIR_FORMAT & 1 == 1;
        self.is_unfinished = data.is_empty();
        if self.is_unfinished {
            self.data = data.start..u64::MAX;
        } else {
            self.data = data;
            self.feature_bits = feature_bits;
        }
        Some(table)
    }

    fn read_attributes(&mut self, table: AttributeTable, fetch: impl Fn(Range<u64>) -> Option<Vec<u8>>) -> Option<()> {
        let attribute_size = usize::try_from(table.entry_bytes.checked_sub(SECTION_BYTES)?).ok()?;
        let mut allowance = MAX_METADATA_BYTES / 16;
        for entry in fetch(table.place)?.chunks_exact(attribute_size + SECTION_BYTES as usize) {
            let ids = section(&mut Cursor::new(&entry[attribute_size..]))?;
            allowance = allowance.checked_sub(ids.end - ids.start)?;
            self.attributes.add(&entry[..attribute_size], &if ids.is_empty() { Vec::new() } else { fetch(ids)? })?;
        }
        (!self.attributes.is_empty()).then_some(())
    }

    /// The table of features follows the data, with an entry for each bit that is set.
    fn read_features(&self, fetch: impl Fn(Range<u64>) -> Option<Vec<u8>>) -> Features {
        let mut features = Features::default();
        for bit in [feature::BUILD_ID, feature::EVENT_DESC, feature::CLOCK_DATA] {
            if self.feature_bits >> bit & 1 == 0 {
                continue;
            }
            let earlier_entries = (self.feature_bits & ((1 << bit) - 1)).count_ones();
            let entry = self.data.end.saturating_add(SECTION_BYTES * u64::from(earlier_entries));
            let bytes = fetch(entry..entry.saturating_add(SECTION_BYTES))
                .and_then(|entry| fetch(section(&mut Cursor::new(&entry))?));
            features.damaged |= bytes.and_then(|bytes| features.add(bit, &bytes)).is_none();
        }
        features
    }

    /// Reads the features from a stream that stands at the end of the data.
    pub fn read_trailing_features(&self, stream: &mut dyn Read) -> Features {
        let mut rest = Vec::new();
        // Whatever could not be read counts as damage below.
        let _ = stream.take(MAX_METADATA_BYTES).read_to_end(&mut rest);
        let within_rest = |offset: u64| usize::try_from(offset.checked_sub(self.data.end)?).ok();
        self.read_features(|range| rest.get(within_rest(range.start)?..within_rest(range.end)?).map(<[u8]>::to_vec))
    }
}
