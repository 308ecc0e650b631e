//! Where a binary's code lies in its file, at link time and at run time.

use object::{Object, ObjectKind, ObjectSection, ObjectSegment, SectionFlags, SectionIndex, elf, pe};

use crate::base::{Address, FileOffset, RuntimeAddress};

/// The page size that offsets in profiles are rounded to, whatever the machine's.
const PAGE: u64 = 4096;

/// What a process adds to the binary's link-time addresses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct LoadBias(u64);

impl LoadBias {
    pub fn between(linked: Address, loaded: RuntimeAddress) -> Self {
        Self(loaded.0.wrapping_sub(linked.0))
    }

    pub fn apply(self, address: Address) -> RuntimeAddress {
        RuntimeAddress(address.0.wrapping_add(self.0))
    }

    pub fn undo(self, address: RuntimeAddress) -> Address {
        Address(address.0.wrapping_sub(self.0))
    }
}

#[derive(Clone, Copy, Debug)]
struct Segment {
    address: Address,
    offset: u64,
    size: u64,
    executable: bool,
}

impl Segment {
    fn holds(&self, offset: FileOffset) -> bool {
        offset.0.wrapping_sub(self.offset) < self.size
    }

    fn address_of(&self, offset: FileOffset) -> Address {
        Address(self.address.0.wrapping_add(offset.0.wrapping_sub(self.offset)))
    }
}

#[derive(Debug)]
pub(crate) struct Layout {
    /// The first executable segment's page, or a PE image's base.
    pub preferred_base: Address,
    /// The page of the first segment that is not at 0.
    pub first_loadable: Address,
    pub is_pe: bool,
    /// An unlinked file, which only the kernel's module loader can run.
    pub is_module: bool,
    /// Whether it can be started, which most libraries cannot.
    pub has_entry_point: bool,
    segments: Vec<Segment>,
}

impl Layout {
    /// `None` if nothing in the file can be loaded as code.
    pub(super) fn of(file: &object::File) -> Option<Self> {
        let is_pe = file.format() == object::BinaryFormat::Pe;
        let is_module = file.kind() == ObjectKind::Relocatable;
        let segment = |header: object::Segment| {
            let (offset, size) = header.file_range();
            // Traces from Windows give a section's relative address where perf gives its file offset.
            let offset = if is_pe { header.address().wrapping_sub(file.relative_address_base()) } else { offset };
            Segment { address: Address(header.address()), offset, size, executable: header.permissions().executable() }
        };
        let segments: Vec<_> = file.segments().map(segment).collect();
        let page = |segment: &Segment| Address(segment.address.0 / PAGE * PAGE);
        let (preferred_base, first_loadable) = if is_module {
            file.section_by_name(".gnu.linkonce.this_module").or_else(|| file.section_by_name(".modinfo"))?;
            (SectionAddresses::MODULE_BASE, SectionAddresses::MODULE_BASE)
        } else if is_pe {
            (Address(file.relative_address_base()), Address(file.relative_address_base()))
        } else {
            let first_loadable = segments.iter().map(page).find(|page| page.0 != 0).unwrap_or_default();
            (segments.iter().find(|segment| segment.executable).map(page)?, first_loadable)
        };
        Some(Self { preferred_base, first_loadable, is_pe, is_module, has_entry_point: file.entry() != 0, segments })
    }

    /// The load biases under which a mapping at `start` of `size` bytes from `offset` holds code, likeliest first.
    /// Linkers let segments share a page of the file, so there can be several.
    pub fn biases(&self, start: RuntimeAddress, size: u64, offset: FileOffset) -> Vec<LoadBias> {
        if self.is_module {
            return vec![LoadBias::between(self.preferred_base, start)];
        }
        let mut code = self.segments.iter().filter(|segment| segment.executable).peekable();
        if self.is_pe && code.peek().is_some_and(|first| offset.0 <= first.offset) {
            return vec![LoadBias::between(self.preferred_base, start)];
        }
        let overlaps = |segment: &&Segment| {
            segment.offset < offset.0.saturating_add(size.max(PAGE))
                && offset.0 < segment.offset.saturating_add(segment.size)
        };
        let mut candidates: Vec<_> = code.filter(overlaps).collect();
        let pages_spanned =
            |segment: &Segment| segment.offset.saturating_add(segment.size).saturating_sub(offset.0).div_ceil(PAGE);
        // A segment that starts within the mapping is likelier, and then one that ends in the mapping's last page.
        candidates.sort_by_key(|segment| (segment.offset < offset.0, pages_spanned(segment) != size.div_ceil(PAGE)));
        candidates.iter().map(|segment| LoadBias::between(segment.address_of(offset), start)).collect()
    }

    /// The load biases under which a mapping at `start` from `offset` is one of the segments that hold no code.
    pub fn data_biases(&self, start: RuntimeAddress, offset: FileOffset) -> Vec<LoadBias> {
        let is_mapped = |segment: &&Segment| segment.holds(offset) || segment.offset / PAGE * PAGE == offset.0;
        let data = self.segments.iter().filter(|segment| !segment.executable).filter(is_mapped);
        data.map(|segment| LoadBias::between(segment.address_of(offset), start)).collect()
    }

    pub fn code_address(&self, offset: FileOffset) -> Option<Address> {
        let segment = self.segments.iter().find(|segment| segment.executable && segment.holds(offset))?;
        Some(segment.address_of(offset))
    }

    pub fn data_address(&self, offset: FileOffset) -> Option<Address> {
        let segment = self.segments.iter().find(|segment| !segment.executable && segment.holds(offset))?;
        Some(segment.address_of(offset))
    }
}

pub(super) fn is_code(section: &object::Section) -> bool {
    match section.flags() {
        SectionFlags::Elf { sh_flags, .. } => sh_flags.contains(elf::SHF_EXECINSTR),
        SectionFlags::Coff { characteristics } => characteristics.contains(pe::IMAGE_SCN_CNT_CODE),
        _ => false,
    }
}

/// The addresses of an unlinked file's code sections, which we assign as the kernel's module loader does: one after
/// another, in file order. Those that the loader frees after start-up come last.
pub(super) struct SectionAddresses(Vec<u64>);

impl SectionAddresses {
    const MODULE_BASE: Address = Address(0x1_0000);

    pub fn of(file: &object::File) -> Self {
        if file.kind() != ObjectKind::Relocatable {
            return Self(Vec::new());
        }
        let mut sections: Vec<_> = file.sections().filter(is_code).collect();
        sections.sort_by_key(|section| section.name().is_ok_and(|name| name.starts_with(".init")));
        let mut starts = vec![0; file.sections().count() + 1];
        let mut end = Self::MODULE_BASE.0;
        for section in sections {
            let start = end.checked_next_multiple_of(section.align().max(1)).unwrap_or(end);
            starts[section.index().0] = start;
            end = start.saturating_add(section.size());
        }
        Self(starts)
    }

    /// The final form of an address that the file gives for something in `section`.
    pub fn place(&self, section: Option<SectionIndex>, address: u64) -> Address {
        Address(address.wrapping_add(section.and_then(|index| self.0.get(index.0).copied()).unwrap_or(0)))
    }
}
