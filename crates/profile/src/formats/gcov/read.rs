//! Reads GCC's format. Counts in a file only bound loops; memory follows the bytes that are really there.
//! A function here that returns `None` has met damage, and the cursor says where.

use profgen_common::bytes::Cursor;

use super::layout::{CALL_TARGETS, tag, unpack_location};
use crate::error::Error;
use crate::formats::encoding::GcovVersion;
use crate::formats::limits::MAX_NESTING;
use crate::formats::unknown::unknown;
use crate::model::{CallSite, Context, FunctionProfile, Name, Profile};

pub(crate) fn read(bytes: &[u8]) -> Result<Profile, Error> {
    let mut cursor = Cursor::new(bytes);
    let _magic = cursor.u32();
    let version = GcovVersion::from_number(cursor.u32().ok_or_else(|| damaged(bytes.len()))?)?;
    let _stamp = cursor.u32();
    let mut reader = Reader { cursor, version, names: Vec::new(), unknown_histogram: None };
    reader.profile().ok_or_else(|| match reader.unknown_histogram {
        Some(kind) => unknown(format_args!("a histogram of kind {kind} before byte {}", reader.cursor.position())),
        None => damaged(reader.cursor.position()),
    })
}

fn damaged(position: usize) -> Error {
    Error::bad_input(format!("the GCC profile is cut short or damaged at byte {position}; copy or generate it again"))
}

struct Reader<'a> {
    cursor: Cursor<'a>,
    version: GcovVersion,
    names: Vec<Name>,
    /// The kind of histogram at which reading stopped, if it did so for that reason.
    unknown_histogram: Option<u32>,
}

impl Reader<'_> {
    fn profile(&mut self) -> Option<Profile> {
        if self.version == GcovVersion::Three {
            self.skip_summary()?;
        }
        self.name_table()?;
        self.start_section(tag::FUNCTIONS)?;
        let mut profile = Profile::default();
        for _function in 0..self.cursor.u32()? {
            let head = self.cursor.u64()?;
            if self.version == GcovVersion::Three {
                let _first_sampled_at = self.cursor.u64()?;
            }
            let (name, function) = self.instance(0)?;
            profile.add(Context::base(name), FunctionProfile { head, ..function });
        }
        self.start_section(tag::MODULES)?;
        Some(profile)
    }

    fn expect_tag(&mut self, tag: u32) -> Option<()> {
        (self.cursor.u32()? == tag).then_some(())
    }

    /// Like GCC, this ignores the section's length.
    fn start_section(&mut self, tag: u32) -> Option<()> {
        self.expect_tag(tag)?;
        let _length = self.cursor.u32()?;
        Some(())
    }

    /// The summary follows from the records.
    fn skip_summary(&mut self) -> Option<()> {
        const TOTALS_BYTES: u64 = 5 * 8;
        const PERCENTILE_BYTES: u64 = 4 + 2 * 8;
        self.expect_tag(tag::SUMMARY)?;
        self.cursor.take(TOTALS_BYTES)?;
        let percentiles = self.cursor.u64()?;
        self.cursor.take(percentiles.checked_mul(PERCENTILE_BYTES)?)?;
        Some(())
    }

    fn name_table(&mut self) -> Option<()> {
        self.start_section(tag::NAMES)?;
        let has_files = self.version == GcovVersion::Three;
        if has_files {
            for _file in 0..self.cursor.u32()? {
                self.string()?;
            }
        }
        for _name in 0..self.cursor.u32()? {
            let name = self.string()?;
            self.names.push(name);
            if has_files {
                let _file = self.cursor.u32()?;
            }
        }
        Some(())
    }

    fn string(&mut self) -> Option<Name> {
        let unit_bytes = if self.version.pads_strings() { 4 } else { 1 };
        let size = u64::from(self.cursor.u32()?) * unit_bytes;
        self.cursor.take(size)?.split(|&byte| byte == 0).next().map(Name::new)
    }

    /// No total is stored: it is the sum of the counts, those of inlinees included.
    fn instance(&mut self, depth: usize) -> Option<(Name, FunctionProfile)> {
        if depth > MAX_NESTING {
            return None;
        }
        let name = self.names.get(self.cursor.u32()? as usize)?.clone();
        let records = self.cursor.u32()?;
        let inlinees = self.cursor.u32()?;
        let mut function = FunctionProfile::default();
        for _ in 0..records {
            self.record(&mut function)?;
        }
        for _ in 0..inlinees {
            let location = unpack_location(self.cursor.u32()?);
            let (callee, inlinee) = self.instance(depth + 1)?;
            function.add_total(inlinee.total);
            function.add_inlinee(CallSite { location, callee }, inlinee);
        }
        Some((name, function))
    }

    fn record(&mut self, function: &mut FunctionProfile) -> Option<()> {
        let location = unpack_location(self.cursor.u32()?);
        let targets = self.cursor.u32()?;
        let count = self.cursor.u64()?;
        function.add_total(count);
        let record = function.record(location);
        record.add(count);
        for _ in 0..targets {
            let histogram_kind = self.cursor.u32()?;
            if histogram_kind != CALL_TARGETS {
                self.unknown_histogram = Some(histogram_kind);
                return None;
            }
            let name_index = usize::try_from(self.cursor.u64()?).ok()?;
            record.add_target(self.names.get(name_index)?, self.cursor.u64()?);
        }
        Some(())
    }
}
