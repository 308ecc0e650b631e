//! Reads GCC's format. Counts in a file only bound loops; memory follows the bytes that are really there.

use super::{GcovVersion, tag, unpack};
use crate::base::bytes::Cursor;
use crate::base::{Error, Name, Result};
use crate::profile::{Context, FunctionProfile, MAX_NESTING, Profile};

pub(in crate::profile) fn read(bytes: &[u8]) -> Result<Profile> {
    let damaged = |position: usize| {
        Error::new(format!("the GCC profile is cut short or damaged at byte {position}; copy or generate it again"))
    };
    let mut cursor = Cursor::new(bytes);
    let (_magic, version, _stamp) = (cursor.u32(), cursor.u32(), cursor.u32());
    let version = GcovVersion::from_number(version.ok_or_else(|| damaged(bytes.len()))?)?;
    let mut reader = Reader { cursor, version, names: Vec::new() };
    reader.profile().ok_or_else(|| damaged(reader.cursor.position()))
}

struct Reader<'a> {
    cursor: Cursor<'a>,
    version: GcovVersion,
    names: Vec<Name>,
}

impl Reader<'_> {
    fn profile(&mut self) -> Option<Profile> {
        self.skip_summary()?;
        self.name_table()?;
        self.start_block(tag::FUNCTIONS)?;
        let mut profile = Profile::default();
        for _ in 0..self.cursor.u32()? {
            let head = self.cursor.u64()?;
            if self.version == GcovVersion::Three {
                let _first_sampled_at = self.cursor.u64()?;
            }
            let (name, function) = self.instance(0)?;
            profile.add(Context::base(name), FunctionProfile { head, ..function });
        }
        self.start_block(tag::MODULES).map(|()| profile)
    }

    /// Like GCC, ignores the block's length.
    fn start_block(&mut self, tag: u32) -> Option<()> {
        (self.cursor.u32()? == tag).then(|| self.cursor.u32().map(drop))?
    }

    /// The summary follows from the records.
    fn skip_summary(&mut self) -> Option<()> {
        if self.version == GcovVersion::Three {
            (self.cursor.u32()? == tag::SUMMARY).then(|| self.cursor.take(5 * 8))??;
            let percentiles = self.cursor.u64()?;
            self.cursor.take(percentiles.checked_mul(4 + 2 * 8)?)?;
        }
        Some(())
    }

    fn name_table(&mut self) -> Option<()> {
        self.start_block(tag::NAMES)?;
        let has_files = self.version == GcovVersion::Three;
        for _ in 0..if has_files { self.cursor.u32()? } else { 0 } {
            self.string()?;
        }
        for _ in 0..self.cursor.u32()? {
            let name = self.string()?;
            self.names.push(name);
            if has_files {
                let _file = self.cursor.u32()?;
            }
        }
        Some(())
    }

    fn string(&mut self) -> Option<Name> {
        let size = u64::from(self.cursor.u32()?) * if self.version.pads_strings() { 4 } else { 1 };
        self.cursor.take(size)?.split(|&byte| byte == 0).next().map(Name::new)
    }

    /// No total is stored: it is the sum of the counts, those of inlinees included.
    fn instance(&mut self, depth: usize) -> Option<(Name, FunctionProfile)> {
        (depth <= MAX_NESTING).then_some(())?;
        let name = self.names.get(self.cursor.u32()? as usize)?.clone();
        let (positions, call_sites) = (self.cursor.u32()?, self.cursor.u32()?);
        let mut function = FunctionProfile::default();
        for _ in 0..positions {
            let (location, targets, count) = (unpack(self.cursor.u32()?), self.cursor.u32()?, self.cursor.u64()?);
            function.add_total(count);
            let record = function.record(location);
            record.add(count);
            for _ in 0..targets {
                let (_kind, target) = (self.cursor.u32()?, usize::try_from(self.cursor.u64()?).ok()?);
                record.add_target(self.names.get(target)?, self.cursor.u64()?);
            }
        }
        for _ in 0..call_sites {
            let (site, (name, inlinee)) = (unpack(self.cursor.u32()?), self.instance(depth + 1)?);
            function.add_total(inlinee.total);
            function.add_inlinee(site, name, inlinee);
        }
        Some((name, function))
    }
}
