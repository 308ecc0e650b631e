//! The basic block address map, in which LLVM lists each function's blocks. This reads versions 2 to 5.

use std::ops::{Range, RangeInclusive};

use object::Object;

use super::image::Image;
use crate::base::bytes::Cursor;
use crate::base::{Address, Error, Result};

const SECTION: &str = ".llvm_bb_addr_map";
const VERSIONS: RangeInclusive<u8> = 2..=5;

/// The bits that say which parts a function's entry has. They differ from function to function.
mod feature {
    pub const ENTRY_COUNT: u16 = 1;
    pub const FREQUENCIES: u16 = 1 << 1;
    pub const SUCCESSORS: u16 = 1 << 2;
    pub const SEVERAL_RANGES: u16 = 1 << 3;
    pub const NO_BLOCKS: u16 = 1 << 4;
    pub const CALL_ENDS: u16 = 1 << 5;
    pub const HASHES: u16 = 1 << 6;
    pub const MEASURED_COUNTS: u16 = 1 << 7;
    pub const ALL: u16 = 0xff;
}

const LANDING_PAD: u64 = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct MappedBlock {
    /// The compiler's number for it. The numbers have holes, and do not follow the addresses.
    pub id: u32,
    /// This may be empty.
    pub code: Range<Address>,
    pub is_landing_pad: bool,
}

/// The first block is the entry, and there is one.
#[derive(Debug)]
pub(crate) struct MappedFunction {
    pub blocks: Vec<MappedBlock>,
}

impl MappedFunction {
    pub fn entry(&self) -> Address {
        self.blocks[0].code.start
    }
}

impl Image {
    pub fn has_block_map(&self) -> bool {
        self.file.section_address(SECTION).or(self.debug_file.section_address(SECTION)).is_some()
    }

    /// The functions in the order of their entries, without those that the linker discarded.
    pub fn block_map(&self) -> Result<Vec<MappedFunction>> {
        let file = if self.file.section_address(SECTION).is_some() { &self.file } else { &self.debug_file };
        let address_bytes = if file.parse()?.is_64() { 8 } else { 4 };
        let mut functions = Vec::new();
        for section in file.sections(SECTION)? {
            let mut cursor = Cursor::new(&section);
            while let Some(&version) = cursor.rest().first() {
                let start = cursor.position();
                let refuse =
                    |why: String| Error::in_file(&file.path, format!("section {SECTION}, byte {start}: {why}"));
                if !VERSIONS.contains(&version) {
                    return Err(refuse(format!(
                        "the block map is of version {version}, and profgen reads {} to {}; build with clang 16 to 22",
                        VERSIONS.start(),
                        VERSIONS.end()
                    )));
                }
                let blocks = read_function(&mut cursor, address_bytes)
                    .ok_or_else(|| refuse("the block map is damaged; rebuild the binary, or copy it again".into()))?;
                if blocks.first().is_some_and(|entry| self.code.section_at(entry.code.start).is_some()) {
                    functions.push(MappedFunction { blocks });
                }
            }
        }
        functions.sort_by_key(MappedFunction::entry);
        // Folded functions share their entry.
        functions.dedup_by_key(|function| function.entry());
        Ok(functions)
    }
}

fn read_function(cursor: &mut Cursor, address_bytes: usize) -> Option<Vec<MappedBlock>> {
    let features = if cursor.u8()? < 5 { cursor.u8()?.into() } else { cursor.u16()? };
    let has = |feature: u16| features & feature != 0;
    if has(!feature::ALL) {
        return None;
    }
    let mut blocks = Vec::new();
    let mut block_count = 0u64;
    for _ in 0..if has(feature::SEVERAL_RANGES) { cursor.uleb()? } else { 1 } {
        let mut end = Address(if address_bytes == 8 { cursor.u64()? } else { cursor.u32()?.into() });
        let in_range = cursor.uleb()?;
        block_count = block_count.checked_add(in_range)?;
        for _ in 0..if has(feature::NO_BLOCKS) { 0 } else { in_range } {
            let block = read_block(cursor, end, has)?;
            end = block.code.end;
            blocks.push(block);
        }
    }
    skip_analyses(cursor, block_count, has)?;
    Some(blocks)
}

fn read_block(cursor: &mut Cursor, previous_end: Address, has: impl Fn(u16) -> bool) -> Option<MappedBlock> {
    let id = cursor.uleb32()?;
    let start = previous_end.plus(cursor.uleb32()?.into());
    // The block's size comes in parts: up to the end of each call, and then the rest.
    let calls = if has(feature::CALL_ENDS) { cursor.uleb()? } else { 0 };
    let mut end = start;
    for _ in 0..=calls {
        end = end.plus(cursor.uleb32()?.into());
    }
    let is_landing_pad = cursor.uleb()? & LANDING_PAD != 0;
    if has(feature::HASHES) {
        cursor.u64()?;
    }
    Some(MappedBlock { id, code: start..end, is_landing_pad })
}

/// Passes over the compiler's own estimates of counts.
fn skip_analyses(cursor: &mut Cursor, blocks: u64, has: impl Fn(u16) -> bool) -> Option<()> {
    let skip = |cursor: &mut Cursor, numbers: u64| (0..numbers).try_for_each(|_| cursor.uleb().map(drop));
    let measured = u64::from(has(feature::MEASURED_COUNTS));
    skip(cursor, has(feature::ENTRY_COUNT).into())?;
    if !has(feature::FREQUENCIES | feature::SUCCESSORS | feature::MEASURED_COUNTS) {
        return Some(());
    }
    for _ in 0..blocks {
        skip(cursor, u64::from(has(feature::FREQUENCIES)) + measured)?;
        if has(feature::SUCCESSORS) {
            let successors = cursor.uleb()?;
            skip(cursor, successors.checked_mul(2 + measured)?)?;
        }
    }
    Some(())
}
