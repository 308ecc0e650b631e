//! The start of a perf.data file: where its parts are, and its events.

use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::attributes::Attributes;
use super::features::{self, Features};
use crate::base::bytes::Cursor;
use crate::base::{Error, InFile, Result};
use crate::files::{Input, Source};
use crate::recording::problems::RecordingProblem;

const PIPE_HEADER_BYTES: u64 = 16;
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

/// An offset and a size.
fn section(cursor: &mut Cursor) -> Option<Range<u64>> {
    let (offset, size) = (cursor.u64()?, cursor.u64()?);
    Some(offset..offset.checked_add(size)?)
}

impl Header {
    /// Leaves a stream at the start of the data.
    pub fn read(input: &mut Input) -> Result<Self> {
        let path = &input.path;
        if !input.head.starts_with(b"PERFILE2") {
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
        let mut cursor = Cursor::at(&input.head, 8).ok_or_else(damaged)?;
        let (attributes, features) = Default::default();
        let mut header = Self {
            data: PIPE_HEADER_BYTES..u64::MAX,
            is_unfinished: false,
            is_directory: false,
            attributes,
            features,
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
                let size =
                    Some(range.end - range.start).filter(|&size| range.end <= *length && size <= MAX_METADATA_BYTES)?;
                let mut bytes = vec![0; size as usize];
                file.read_exact_at(&mut bytes, range.start).ok().map(|()| bytes)
            }
            Source::Stream(_) => start.get(range.start as usize..range.end as usize).map(<[u8]>::to_vec),
        };
        if let Some((entry_size, entries)) = table {
            header.read_attributes(entry_size, entries, fetch).ok_or_else(damaged)?;
        }
        if matches!(input.source, Source::File { .. }) {
            header.features = header.read_features(fetch);
            header.attributes.name(&header.features.event_names);
        }
        Ok(header)
    }

    /// Returns the size of an entry in the table of events, and the table's place.
    fn read_fields(&mut self, cursor: &mut Cursor) -> Option<(u64, Range<u64>)> {
        let (entry_size, entries, data, _) = (cursor.u64()?, section(cursor)?, section(cursor)?, section(cursor)?);
        let feature_bits = cursor.u64()?;
        self.is_directory = feature_bits >> features::DIRECTORY & 1 == 1;
        self.is_unfinished = data.is_empty();
        (self.data, self.feature_bits) =
            if self.is_unfinished { (data.start..u64::MAX, 0) } else { (data, feature_bits) };
        Some((entry_size, entries))
    }

    fn read_attributes(
        &mut self,
        entry_size: u64,
        entries: Range<u64>,
        fetch: impl Fn(Range<u64>) -> Option<Vec<u8>>,
    ) -> Option<()> {
        let attribute_size = usize::try_from(entry_size).ok()?.checked_sub(16)?;
        let mut allowance = MAX_METADATA_BYTES / 16;
        for entry in fetch(entries)?.chunks_exact(attribute_size + 16) {
            let ids = section(&mut Cursor::new(&entry[attribute_size..]))?;
            allowance = allowance.checked_sub(ids.end - ids.start)?;
            self.attributes.add(&entry[..attribute_size], &if ids.is_empty() { Vec::new() } else { fetch(ids)? })?;
        }
        (!self.attributes.is_empty()).then_some(())
    }

    /// The table of features follows the data, with an entry for each bit that is set.
    fn read_features(&self, fetch: impl Fn(Range<u64>) -> Option<Vec<u8>>) -> Features {
        let mut features = Features::default();
        for bit in
            [features::BUILD_IDS, features::EVENT_NAMES].into_iter().filter(|bit| self.feature_bits >> bit & 1 == 1)
        {
            let entry =
                self.data.end.saturating_add(16 * u64::from((self.feature_bits & ((1 << bit) - 1)).count_ones()));
            let bytes =
                fetch(entry..entry.saturating_add(16)).and_then(|entry| fetch(section(&mut Cursor::new(&entry))?));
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
