//! The units of one file, and references between them.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use gimli::{AttributeValue, DebugInfoOffset, Section, SectionId, UnitHeader, UnitOffset, UnitSectionOffset};

use super::headers::{self, Listed};
use super::pool::NameText;
use super::sections::Sections;
use super::slice::Slice;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct UnitId(pub(super) usize);

impl UnitId {
    pub fn index(self) -> usize {
        self.0
    }
}

type Parsed<'a> = Arc<gimli::Unit<Slice<'a>>>;

pub(super) struct Units<'a> {
    pub dwarf: gimli::Dwarf<Slice<'a>>,
    listed: Vec<Listed<'a>>,
    /// Only the units that others refer to are kept parsed.
    referenced: Vec<OnceLock<gimli::Result<Parsed<'a>>>>,
    supplement: Option<Box<Units<'a>>>,
    /// This is present for a lone unit, and says whether another one was asked for.
    has_missed_another: Option<AtomicBool>,
    /// Whether these are the binary's own units, and not those of a split file or a supplement.
    are_own: bool,
}

/// A parsed unit and the file that it is in.
#[derive(Clone)]
pub(super) struct Unit<'u, 'a> {
    pub file: &'u Units<'a>,
    pub parsed: Parsed<'a>,
}

impl<'a> Units<'a> {
    pub fn new(dwarf: gimli::Dwarf<Slice<'a>>) -> Self {
        Self::listed_in(dwarf, |_| {})
    }

    pub fn with_supplement(sections: &'a Sections, supplement: Option<&'a Sections>) -> Self {
        let of = |sections: &'a Sections| {
            Self::listed_in(sections.borrow(), |part| sections.release(SectionId::DebugInfo, part))
        };
        Self { supplement: supplement.map(of).map(Box::new), are_own: true, ..of(sections) }
    }

    fn listed_in(dwarf: gimli::Dwarf<Slice<'a>>, release: impl Fn(&[u8])) -> Self {
        let listed = headers::list(&dwarf, release);
        let referenced = listed.iter().map(|_| OnceLock::new()).collect();
        Self { dwarf, referenced, listed, supplement: None, has_missed_another: None, are_own: false }
    }

    /// Lists only the unit that consists of `bytes`, and lies at `offset` in a `.debug_info` that `dwarf` lacks.
    pub fn of_lone_unit(dwarf: gimli::Dwarf<Slice<'a>>, offset: usize, bytes: &'a [u8]) -> gimli::Result<Self> {
        let unplaced = gimli::DebugInfo::from(Slice::new(bytes)).header_from_offset(DebugInfoOffset(0))?;
        let header = UnitHeader::new(
            unplaced.encoding(),
            unplaced.unit_length(),
            unplaced.type_(),
            unplaced.debug_abbrev_offset(),
            SectionId::DebugInfo,
            UnitSectionOffset(offset),
            Slice::new(bytes.get(unplaced.header_size()..).unwrap_or_default()),
        );
        let listed = vec![Listed { offset, header: Ok(header) }];
        Ok(Self {
            dwarf,
            listed,
            referenced: Vec::new(),
            supplement: None,
            has_missed_another: Some(false.into()),
            are_own: true,
        })
    }

    /// Whether this is a lone unit, and a reference that leads out of it could not be followed.
    pub fn has_missed_another(&self) -> bool {
        self.has_missed_another.as_ref().is_some_and(|has_missed| has_missed.load(Relaxed))
    }

    pub fn has_supplement(&self) -> bool {
        self.supplement.is_some()
    }

    pub fn len(&self) -> usize {
        self.listed.len()
    }

    pub fn ids(&self) -> Vec<UnitId> {
        (0..self.len()).map(UnitId).collect()
    }

    pub fn offset(&self, id: UnitId) -> usize {
        self.listed[id.0].offset
    }

    pub fn header(&self, id: UnitId) -> gimli::Result<UnitHeader<Slice<'a>>> {
        self.listed[id.0].header
    }

    /// Where the unit lies in its section, unless its header is damaged.
    pub fn extent(&self, id: UnitId) -> Option<Range<usize>> {
        Some(self.offset(id)..self.offset(id) + self.header(id).ok()?.length_including_self())
    }

    /// The unit's entries.
    pub fn bytes(&self, id: UnitId) -> &'a [u8] {
        let entries = self.header(id).and_then(|header| header.range_from(header.root_offset()..));
        entries.map_or(&[], |bytes| bytes.slice())
    }

    pub fn containing(&self, offset: DebugInfoOffset) -> Option<UnitId> {
        self.listed.partition_point(|unit| unit.offset <= offset.0).checked_sub(1).map(UnitId)
    }

    pub fn open(&self, id: UnitId) -> gimli::Result<Unit<'_, 'a>> {
        Ok(Unit { file: self, parsed: Arc::new(self.dwarf.unit(self.header(id)?)?) })
    }

    fn entry_at(&self, offset: DebugInfoOffset) -> gimli::Result<Option<(Unit<'_, 'a>, UnitOffset)>> {
        if let Some(has_missed_another) = &self.has_missed_another {
            has_missed_another.store(true, Relaxed);
            return Ok(None);
        }
        let Some(id) = self.containing(offset) else { return Ok(None) };
        let parsed = self.referenced[id.0].get_or_init(|| Ok(self.open(id)?.parsed)).clone()?;
        Ok(offset.to_unit_offset(&parsed.header).map(|offset| (Unit { file: self, parsed }, offset)))
    }
}

impl<'a> Unit<'_, 'a> {
    pub fn line_table(&self) -> Option<&gimli::LineProgramHeader<Slice<'a>>> {
        self.parsed.line_program.as_ref().map(|program| program.header())
    }

    /// Whether `other` is another unit of the same file.
    pub fn is_sibling_of(&self, other: &Unit<'_, 'a>) -> bool {
        std::ptr::eq(self.file, other.file) && self.parsed.header.offset() != other.parsed.header.offset()
    }

    /// The entry that a reference leads to, and its unit. A damaged unit of the same file is reported by itself, and gives
    /// `None`. One in the supplement is an error, since nothing else would tell of it.
    pub fn follow(&self, reference: AttributeValue<Slice<'a>>) -> gimli::Result<Option<(Self, UnitOffset)>> {
        match (reference, &self.file.supplement) {
            (AttributeValue::UnitRef(offset), _) => Ok(Some((self.clone(), offset))),
            (AttributeValue::DebugInfoRef(offset), _) => match offset.to_unit_offset(&self.parsed.header) {
                Some(offset) => Ok(Some((self.clone(), offset))),
                None => Ok(self.file.entry_at(offset).unwrap_or(None)),
            },
            (AttributeValue::DebugInfoRefSup(offset), Some(supplement)) => supplement.entry_at(offset),
            _ => Ok(None),
        }
    }

    /// Finds a name, and does not touch the binary's pool of strings for it.
    pub fn name_text(&self, value: AttributeValue<Slice<'a>>) -> Option<NameText<'a>> {
        let dwarf = &self.file.dwarf;
        let offset = match value {
            AttributeValue::DebugStrRef(offset) if self.file.are_own => offset.0,
            AttributeValue::DebugStrOffsetsIndex(index) if self.file.are_own => {
                dwarf.string_offset(&self.parsed, index).ok()?.0
            }
            _ => return self.string(value).map(NameText::Read),
        };
        let pool = dwarf.debug_str.reader().slice();
        (offset < pool.len()).then_some(NameText::Pooled { pool, offset })
    }

    pub fn string(&self, value: AttributeValue<Slice<'a>>) -> Option<&'a [u8]> {
        let text = match value {
            AttributeValue::DebugStrRefSup(offset) => self.file.supplement.as_ref()?.dwarf.string(offset),
            _ => self.file.dwarf.attr_string(&self.parsed, value),
        };
        Some(text.ok()?.slice())
    }
}
