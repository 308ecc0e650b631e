//! An ELF or PE file, and the contents of its sections.

use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::{Object, ObjectKind, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget};

use super::layout::SectionAddresses;
use super::packed_section::PackedSection;
use crate::base::{Address, BuildId, Error, InFile, Result};
use crate::files::{CHANGED_WHILE_READ, FileContents};

/// Bytes of a file, or bytes made from them, which keep their owner alive.
#[derive(Clone)]
pub(crate) struct Bytes {
    owner: Arc<FileContents>,
    range: Range<usize>,
}

impl Bytes {
    /// Takes `part` of these bytes out of the resident set.
    pub fn release(&self, part: &[u8]) {
        self.owner.release(part);
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self { range: 0..bytes.len(), owner: Arc::new(FileContents::Read(bytes)) }
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.owner[self.range.clone()]
    }
}

#[derive(Clone)]
pub(crate) struct ObjectFile {
    pub path: PathBuf,
    data: Arc<FileContents>,
}

impl ObjectFile {
    pub fn open(path: &Path) -> Result<Self> {
        let file = Self { path: path.to_owned(), data: Arc::new(FileContents::open(path)?) };
        file.parse().map_err(|error| file.check_unchanged().err().unwrap_or(error))?;
        Ok(file)
    }

    /// Fails if the file has changed since it was opened.
    pub fn check_unchanged(&self) -> Result<()> {
        if self.data.has_changed() { Err(self.changed()) } else { Ok(()) }
    }

    /// Takes the whole file out of the resident set. It stays readable.
    pub fn release(&self) {
        self.data.release(&self.data);
    }

    pub fn changed(&self) -> Error {
        Error::in_file(&self.path, CHANGED_WHILE_READ)
    }

    pub fn parse(&self) -> Result<object::File<'_>> {
        let why = match object::File::parse(&**self.data) {
            Ok(parsed) if parsed.is_little_endian() => return Ok(parsed),
            Ok(_) => "big-endian binaries are not supported".to_owned(),
            Err(error) if self.data.starts_with(b"\x7fELF") || self.data.starts_with(b"MZ") => {
                format!("the binary is cut short or damaged ({error}); copy it again")
            }
            Err(_) if self.data.is_empty() => "the file is empty, where an ELF or PE binary is needed".to_owned(),
            Err(_) => "The file was not recognized as a valid object file; an ELF or PE binary is needed".to_owned(),
        };
        Err(Error::in_file(&self.path, why))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.data
    }

    /// Where `part`, which the parsed file gave, lies in [`Self::bytes`].
    pub fn range_of(&self, part: &[u8]) -> Range<usize> {
        let start = part.first().and_then(|first| self.data.element_offset(first)).unwrap_or(0);
        start..start + part.len()
    }

    pub fn share(&self, part: &[u8]) -> Bytes {
        Bytes { owner: self.data.clone(), range: self.range_of(part) }
    }

    pub fn build_id(&self) -> Option<BuildId> {
        Some(BuildId(self.parse().ok()?.build_id().ok()??.into()))
    }

    pub fn section_address(&self, name: &str) -> Option<Address> {
        Some(Address(find_section(&self.parse().ok()?, name)?.address()))
    }

    /// What a linked file has at these addresses, if they lie in one section.
    pub fn loaded_bytes(&self, addresses: Range<Address>) -> Option<Bytes> {
        let length = addresses.end.0.checked_sub(addresses.start.0)?;
        let file = self.parse().ok()?;
        let mut loaded = file.sections().filter(|section| section.address() != 0);
        Some(self.share(loaded.find_map(|section| section.data_range(addresses.start.0, length).ok()?)?))
    }

    pub fn has_dwarf(&self) -> bool {
        self.parse()
            .is_ok_and(|file| find_section(&file, ".debug_info").is_some_and(|info| info.file_range().is_some()))
    }

    /// Whether it has entries or only strings, either of which `dwz` can move to a file of their own.
    pub fn can_supplement(&self) -> bool {
        self.has_dwarf() || self.parse().is_ok_and(|file| find_section(&file, ".debug_str").is_some())
    }

    /// The section's contents, decompressed and, in a kernel module, relocated.
    pub fn section(&self, name: &str) -> Result<Option<Bytes>> {
        self.read_section(name).map_err(|error| self.check_unchanged().err().unwrap_or(error))
    }

    /// The section as it is stored, if that is compressed and needs no relocating.
    pub(super) fn packed_section(&self, name: &str) -> Option<PackedSection<'_>> {
        let file = self.parse().ok().filter(|file| file.kind() != ObjectKind::Relocatable)?;
        PackedSection::new(&self.data, find_section(&file, name)?.compressed_data().ok()?)
    }

    /// The contents of all sections of this name.
    pub fn sections(&self, name: &str) -> Result<Vec<Bytes>> {
        let file = self.parse()?;
        let named = file.sections().filter(|section| section.name() == Ok(name));
        named.map(|section| self.contents(&file, &section, name)).collect()
    }

    fn read_section(&self, name: &str) -> Result<Option<Bytes>> {
        let file = self.parse()?;
        find_section(&file, name).map(|section| self.contents(&file, &section, name)).transpose()
    }

    fn contents(&self, file: &object::File, section: &object::Section, name: &str) -> Result<Bytes> {
        let damaged =
            |error: &dyn std::fmt::Display| Error::in_file(&self.path, format!("section {name} is damaged: {error}"));
        let stored = section.compressed_data().map_err(|error| damaged(&error))?;
        let bytes = match PackedSection::new(&self.data, stored) {
            Some(packed) => packed.unpack().map_err(|error| damaged(&error))?.into(),
            None => self.share(stored.data),
        };
        self.data.release(stored.data);
        if file.kind() == ObjectKind::Relocatable && section.relocations().next().is_some() {
            return relocate(file, section, bytes.to_vec()).map(Bytes::from).in_file(&self.path);
        }
        Ok(bytes)
    }
}

fn find_section<'data, 'file>(file: &'file object::File<'data>, name: &str) -> Option<object::Section<'data, 'file>> {
    let named = |name: &str| {
        // An unlinked file may hold type units in groups of their own, under the same name.
        file.sections().filter(|section| section.name() == Ok(name)).last()
    };
    named(name).or_else(|| named(&name.replacen(".debug_", ".zdebug_", 1)))
}

/// Applies the absolute and the relative relocations, to a section that is taken to be at address 0.
fn relocate(file: &object::File, section: &object::Section, mut bytes: Vec<u8>) -> object::Result<Vec<u8>> {
    let addresses = SectionAddresses::of(file);
    for (offset, relocation) in section.relocations() {
        let width = usize::from(relocation.size() / 8).min(8);
        let counted_from = match relocation.kind() {
            RelocationKind::Absolute => 0,
            RelocationKind::Relative => offset,
            _ => continue,
        };
        if let RelocationTarget::Symbol(symbol) = relocation.target()
            && let Some(field) = bytes.get_mut(offset as usize..).and_then(|rest| rest.get_mut(..width))
        {
            let mut implicit = [0; 8];
            if relocation.has_implicit_addend() {
                implicit[..width].copy_from_slice(field);
            }
            let symbol = file.symbol_by_index(symbol)?;
            let value = addresses.place(symbol.section_index(), symbol.address()).0.wrapping_sub(counted_from);
            let value = value.wrapping_add_signed(relocation.addend()).wrapping_add(u64::from_le_bytes(implicit));
            field.copy_from_slice(&value.to_le_bytes()[..width]);
        }
    }
    Ok(bytes)
}
