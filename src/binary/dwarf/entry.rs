//! The attributes that we need of the entry of a function, an inlined call or a unit.

use std::num::NonZeroU64;
use std::ops::Range;

use gimli::{Abbreviation, AttributeValue, EntriesRaw, UnitOffset, constants as dw};

use super::pool::{NameText, PendingName};
use super::slice::Slice;
use super::units::Unit;
use crate::base::Address;
use crate::binary::scope::EntryKey;

/// Real chains of declarations and abstract origins are two or three entries long.
const MAX_ORIGINS: usize = 32;

/// LLVM's and GNU's assemblers give the first of these as their language, and DWARF 6 adds the second.
const ASSEMBLY_LANGUAGES: [u64; 2] = [dw::DW_LANG_Mips_Assembler.0 as u64, 0x31];

type Value<'a> = Option<AttributeValue<Slice<'a>>>;

#[derive(Default)]
pub(super) struct Entry<'a> {
    low_pc: Value<'a>,
    high_pc: Value<'a>,
    ranges: Value<'a>,
    entry_pc: Value<'a>,
    entry_view: usize,
    name: Value<'a>,
    linkage_name: Value<'a>,
    specification: Value<'a>,
    abstract_origin: Value<'a>,
    declared_line: Option<u64>,
    declared_file: Option<u64>,
    pub call_line: u32,
    pub call_column: u16,
    pub call_discriminator: u32,
    /// Whether this is the root of a unit that an assembler made.
    pub is_assembly: bool,
}

/// What an entry says of its function, itself or through the entries that it refers to.
#[derive(Clone, Copy)]
pub(super) struct Declaration<'a> {
    /// The linkage name, else the plain one.
    name: Option<NameText<'a>>,
    pub line: u32,
    pub has_linkage_name: bool,
    /// The entry that has the plain name, unless that is the first entry itself.
    pub named_by: Option<EntryKey>,
}

impl<'a> Declaration<'a> {
    pub fn name(&self) -> Option<&'a [u8]> {
        self.name?.read()
    }

    pub fn pending_name(&self) -> PendingName {
        self.name.map_or(PendingName::Absent, NameText::pending)
    }
}

impl<'a> Entry<'a> {
    pub fn at(unit: &Unit<'_, 'a>, offset: UnitOffset) -> gimli::Result<Self> {
        let mut entries = unit.parsed.entries_raw(Some(offset))?;
        match entries.read_abbreviation()? {
            Some(abbreviation) => Self::read(&mut entries, abbreviation),
            None => Ok(Self::default()),
        }
    }

    /// Reads an entry that one in `home` leads to. Damage in another unit of the file is that unit's, and gives `None`.
    fn referred_to(home: &Unit<'_, 'a>, unit: &Unit<'_, 'a>, offset: UnitOffset) -> gimli::Result<Option<Self>> {
        match Self::at(unit, offset) {
            Err(_) if unit.is_sibling_of(home) => Ok(None),
            entry => entry.map(Some),
        }
    }

    pub fn read(entries: &mut EntriesRaw<Slice<'a>>, abbreviation: &Abbreviation) -> gimli::Result<Self> {
        let mut entry = Self::default();
        for &specification in abbreviation.attributes() {
            let attribute = entries.read_attribute_inline(specification)?;
            match specification.name() {
                dw::DW_AT_low_pc => entry.low_pc = Some(attribute.raw_value()),
                dw::DW_AT_high_pc => entry.high_pc = Some(attribute.raw_value()),
                dw::DW_AT_ranges => entry.ranges = Some(attribute.value()),
                dw::DW_AT_entry_pc => entry.entry_pc = Some(attribute.raw_value()),
                dw::DW_AT_GNU_entry_view => entry.entry_view = attribute.udata_value().unwrap_or(0) as usize,
                dw::DW_AT_name => entry.name = Some(attribute.raw_value()),
                dw::DW_AT_linkage_name | dw::DW_AT_MIPS_linkage_name => {
                    entry.linkage_name = Some(attribute.raw_value())
                }
                dw::DW_AT_specification => entry.specification = Some(attribute.raw_value()),
                dw::DW_AT_abstract_origin => entry.abstract_origin = Some(attribute.raw_value()),
                dw::DW_AT_decl_line => entry.declared_line = attribute.udata_value(),
                dw::DW_AT_decl_file => entry.declared_file = attribute.udata_value(),
                dw::DW_AT_call_line => entry.call_line = attribute.udata_value().unwrap_or(0) as u32,
                dw::DW_AT_call_column => entry.call_column = attribute.udata_value().unwrap_or(0) as u16,
                dw::DW_AT_GNU_discriminator => entry.call_discriminator = attribute.udata_value().unwrap_or(0) as u32,
                dw::DW_AT_language => {
                    entry.is_assembly = attribute.udata_value().is_some_and(|code| ASSEMBLY_LANGUAGES.contains(&code))
                }
                _ => {}
            }
        }
        Ok(entry)
    }

    /// Appends the entry's non-empty address ranges.
    pub fn push_ranges(&self, unit: &Unit<'_, 'a>, out: &mut Vec<Range<Address>>) -> gimli::Result<()> {
        let dwarf = &unit.file.dwarf;
        let parsed = &*unit.parsed;
        if let (Some(low), Some(high)) = (self.low_pc, self.high_pc)
            && let Some(low) = dwarf.attr_address(parsed, low)?
        {
            let high = dwarf.attr_address(parsed, high)?.or_else(|| low.checked_add(high.udata_value()?)).unwrap_or(0);
            if low < high && !parsed.header.is_tombstone_address(low) {
                out.push(Address(low)..Address(high));
            }
        } else if let Some(ranges) = self.ranges {
            for range in dwarf.attr_ranges(parsed, ranges)?.into_iter().flatten() {
                out.push(range.map(|range| Address(range.begin)..Address(range.end))?);
            }
        }
        Ok(())
    }

    /// The address at which the function or the inlined call is entered, and which of the line table's rows for that
    /// address marks the entry, counted from 0.
    pub fn entry_point(&self, unit: &Unit<'_, 'a>) -> gimli::Result<Option<(Address, usize)>> {
        let stated = self.entry_pc.map(|value| unit.file.dwarf.attr_address(&unit.parsed, value)).transpose()?;
        let mut ranges = Vec::new();
        self.push_ranges(unit, &mut ranges)?;
        let address = stated.flatten().map(Address).or(ranges.first().map(|range| range.start));
        Ok(address.map(|address| (address, self.entry_view)))
    }

    /// The entry of the same unit that this one takes its whole declaration from, if it does.
    pub fn only_origin(&self) -> Option<UnitOffset> {
        match (self.abstract_origin?, self.name.or(self.linkage_name).or(self.specification), self.declared_line) {
            (AttributeValue::UnitRef(origin), None, None) => Some(origin),
            _ => None,
        }
    }

    /// The index of the function's source file, and the unit whose line table it indexes.
    pub fn declared_file<'u>(self, home: &Unit<'u, 'a>) -> gimli::Result<Option<(Unit<'u, 'a>, u64)>> {
        self.inherited(home, |entry| entry.declared_file)
    }

    /// The function's name as the source spells it.
    pub fn source_name(self, home: &Unit<'_, 'a>) -> gimli::Result<Option<&'a [u8]>> {
        Ok(self.inherited(home, |entry| entry.name)?.and_then(|(unit, name)| unit.string(name)))
    }

    /// An attribute of this entry or else of one that it refers to, and the unit of that entry.
    fn inherited<'u, T>(
        self,
        home: &Unit<'u, 'a>,
        attribute: impl Fn(&Self) -> Option<T>,
    ) -> gimli::Result<Option<(Unit<'u, 'a>, T)>> {
        let mut unit = home.clone();
        let mut entry = self;
        for _ in 0..MAX_ORIGINS {
            if let Some(value) = attribute(&entry) {
                return Ok(Some((unit, value)));
            }
            let Some(origin) = entry.specification.or(entry.abstract_origin) else { break };
            let Some((next_unit, offset)) = unit.follow(origin)? else { break };
            let Some(next) = Self::referred_to(home, &next_unit, offset)? else { break };
            entry = next;
            unit = next_unit;
        }
        Ok(None)
    }

    /// Searches depth first, specifications before origins. A linkage name anywhere beats a nearer plain name.
    pub fn declaration(self, home: &Unit<'_, 'a>) -> gimli::Result<Declaration<'a>> {
        let mut linkage_name = None;
        let mut name = None;
        let mut line = None;
        let mut unit = home.clone();
        let mut entry = self;
        let mut key = None;
        let mut pending = Vec::new();
        for _ in 0..MAX_ORIGINS {
            linkage_name = linkage_name.or_else(|| unit.name_text(entry.linkage_name?));
            name = name.or_else(|| Some((unit.clone(), entry.name?, key)));
            line = line.or(entry.declared_line);
            if linkage_name.is_some() && line.is_some() {
                break;
            }
            for link in [entry.abstract_origin, entry.specification].into_iter().flatten() {
                pending.extend(unit.follow(link)?);
            }
            let Some((next_unit, offset)) = pending.pop() else { break };
            let Some(next) = Self::referred_to(home, &next_unit, offset)? else { break };
            key = Some(next_unit.key_of(offset));
            entry = next;
            unit = next_unit;
        }
        let named_by = name.as_ref().and_then(|&(_, _, key)| key);
        let name = linkage_name.or_else(|| name.and_then(|(unit, name, _)| unit.name_text(name)));
        Ok(Declaration { name, line: line.unwrap_or(0) as u32, has_linkage_name: linkage_name.is_some(), named_by })
    }
}

impl<'a> Unit<'_, 'a> {
    /// Offsets start anew in each split unit and in a supplement, so the key mixes in which of those it is.
    pub fn key_of(&self, entry: UnitOffset) -> EntryKey {
        let file = self.parsed.dwo_id.map_or(u64::from(self.file.has_supplement()) << 63, |id| id.0);
        let offset = self.parsed.header.offset().0 + entry.0;
        EntryKey(NonZeroU64::MIN.saturating_add(file ^ offset as u64))
    }

    /// The entry that describes the unit itself.
    pub fn root(&self) -> gimli::Result<Entry<'a>> {
        Entry::at(self, self.parsed.header.root_offset())
    }

    /// The addresses that the unit says it covers.
    pub fn ranges(&self) -> gimli::Result<Vec<Range<Address>>> {
        let mut ranges = Vec::new();
        self.root()?.push_ranges(self, &mut ranges)?;
        Ok(ranges)
    }
}
