//! The units of one file, and references between them.

use std::sync::{Arc, OnceLock};

use gimli::{AttributeValue, DebugInfoOffset, UnitOffset};

use super::sections::Slice;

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
    headers: Vec<gimli::UnitHeader<Slice<'a>>>,
    /// Only the units that others refer to are kept parsed.
    referenced: Vec<OnceLock<gimli::Result<Parsed<'a>>>>,
    supplement: Option<Box<Units<'a>>>,
}

/// A parsed unit and the file that it is in.
#[derive(Clone)]
pub(super) struct Unit<'u, 'a> {
    pub file: &'u Units<'a>,
    pub parsed: Parsed<'a>,
}

impl<'a> Units<'a> {
    pub fn new(dwarf: gimli::Dwarf<Slice<'a>>) -> gimli::Result<Self> {
        let headers = dwarf.units().collect::<gimli::Result<Vec<_>>>()?;
        Ok(Self { dwarf, referenced: headers.iter().map(|_| OnceLock::new()).collect(), headers, supplement: None })
    }

    pub fn with_supplement(
        dwarf: gimli::Dwarf<Slice<'a>>,
        supplement: Option<gimli::Dwarf<Slice<'a>>>,
    ) -> gimli::Result<Self> {
        Ok(Self { supplement: supplement.map(Self::new).transpose()?.map(Box::new), ..Self::new(dwarf)? })
    }

    pub fn ids(&self) -> Vec<UnitId> {
        (0..self.headers.len()).map(UnitId).collect()
    }

    pub fn offset(&self, id: UnitId) -> usize {
        self.headers[id.0].offset().0
    }

    /// The unit's entries.
    pub fn bytes(&self, id: UnitId) -> &'a [u8] {
        let header = &self.headers[id.0];
        header.range_from(header.root_offset()..).map_or(&[], |bytes| bytes.slice())
    }

    pub fn containing(&self, offset: DebugInfoOffset) -> Option<UnitId> {
        self.headers.partition_point(|header| header.offset().0 <= offset.0).checked_sub(1).map(UnitId)
    }

    pub fn open(&self, id: UnitId) -> gimli::Result<Unit<'_, 'a>> {
        Ok(Unit { file: self, parsed: Arc::new(self.dwarf.unit(self.headers[id.0])?) })
    }

    fn entry_at(&self, offset: DebugInfoOffset) -> Option<(Unit<'_, 'a>, UnitOffset)> {
        let id = self.containing(offset)?;
        let parsed = self.referenced[id.0].get_or_init(|| Ok(self.open(id)?.parsed)).clone().ok()?;
        let offset = offset.to_unit_offset(&parsed.header)?;
        Some((Unit { file: self, parsed }, offset))
    }
}

impl<'a> Unit<'_, 'a> {
    /// The entry that a reference leads to, and its unit.
    pub fn follow(&self, reference: AttributeValue<Slice<'a>>) -> Option<(Self, UnitOffset)> {
        match reference {
            AttributeValue::UnitRef(offset) => Some((self.clone(), offset)),
            AttributeValue::DebugInfoRef(offset) => match offset.to_unit_offset(&self.parsed.header) {
                Some(offset) => Some((self.clone(), offset)),
                None => self.file.entry_at(offset),
            },
            AttributeValue::DebugInfoRefSup(offset) => self.file.supplement.as_ref()?.entry_at(offset),
            _ => None,
        }
    }

    pub fn string(&self, value: AttributeValue<Slice<'a>>) -> Option<&'a [u8]> {
        let text = match value {
            AttributeValue::DebugStrRefSup(offset) => self.file.supplement.as_ref()?.dwarf.string(offset),
            _ => self.file.dwarf.attr_string(&self.parsed, value),
        };
        Some(text.ok()?.slice())
    }
}
