//! The static symbol table.

use std::ops::Range;

use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};
use rayon::prelude::*;

use super::layout::{SectionAddresses, is_code};
use super::object_file::ObjectFile;
use crate::base::{Address, Result};

#[derive(Clone, Debug)]
pub(crate) struct Symbol {
    pub address: Address,
    pub size: u64,
    pub is_function: bool,
    /// It lies within an executable section.
    pub in_code: bool,
    /// It lies in a loaded section of data that has contents in the file.
    in_data: bool,
    name: Range<usize>,
}

pub(crate) struct Symbols {
    file: ObjectFile,
    table: Vec<Symbol>,
}

impl Symbols {
    pub(super) fn read(file: &ObjectFile) -> Result<Self> {
        let parsed = file.parse()?;
        let addresses = SectionAddresses::of(&parsed);
        // A separate debug file keeps no section's contents, so it cannot say which ones had any.
        let has_contents = parsed.sections().any(|section| is_code(&section) && section.file_range().is_some());
        let symbol = |symbol: object::Symbol| {
            if symbol.is_undefined() {
                // mold gives imports a size. As in llvm-profgen, they then count as functions at address 0.
                let (size, name) = (symbol.size(), file.range_of(symbol.name_bytes().ok()?));
                let import =
                    Symbol { address: Address(0), size, is_function: true, in_code: false, in_data: false, name };
                return (size != 0 && symbol.kind() == SymbolKind::Text).then_some(import);
            }
            let section = parsed.section_by_index(symbol.section_index()?).ok()?;
            let name = match (symbol.kind(), symbol.name_bytes()) {
                (SymbolKind::Section, Ok([])) => section.name_bytes(),
                (_, name) => name,
            };
            let in_data = match section.kind() {
                SectionKind::Data | SectionKind::ReadOnlyData | SectionKind::ReadOnlyDataWithRel => true,
                SectionKind::UninitializedData => !has_contents && section.name() != Ok(".bss"),
                kind => kind == SectionKind::ReadOnlyString,
            };
            Some(Symbol {
                address: addresses.place(Some(section.index()), symbol.address()),
                size: symbol.size(),
                is_function: symbol.kind() == SymbolKind::Text,
                in_code: is_code(&section) && symbol.address().wrapping_sub(section.address()) < section.size(),
                in_data,
                name: file.range_of(name.ok()?),
            })
        };
        Ok(Self { file: file.clone(), table: parsed.symbols().filter_map(symbol).collect() })
    }

    /// Every symbol, in table order.
    pub fn all(&self) -> &[Symbol] {
        &self.table
    }

    pub fn in_code(&self) -> impl Iterator<Item = &Symbol> {
        self.table.iter().filter(|symbol| symbol.in_code)
    }

    pub fn par_in_code(&self) -> impl ParallelIterator<Item = &Symbol> {
        self.table.par_iter().with_min_len(1000).filter(|symbol| symbol.in_code)
    }

    pub fn name(&self, symbol: &Symbol) -> &[u8] {
        &self.file.bytes()[symbol.name.clone()]
    }

    pub fn find(&self, name: &[u8]) -> Option<&Symbol> {
        self.table.iter().find(|symbol| self.name(symbol) == name)
    }

    /// Whether the compiler left its mark for flow-sensitive discriminators.
    pub(super) fn marks_flow_sensitive(&self) -> bool {
        self.table.iter().any(|symbol| symbol.in_data && self.name(symbol) == b"__llvm_fs_discriminator__")
    }
}
