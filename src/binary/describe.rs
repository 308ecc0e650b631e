//! What a binary knows of its functions, by the names that a profile may have for them.

use super::dwarf::{Select, SourceLine};
use super::indexed::Binary;
use super::{probes, suffixes};
use crate::base::{HashMap, Name, Result};

#[derive(Debug, Default)]
pub(crate) struct FunctionDescription {
    pub declared: Option<SourceLine>,
    /// The name without its scope, as the debug information has it.
    pub source_name: String,
    /// This is empty without probes. Static functions of one name have one each.
    pub checksums: Vec<u64>,
    /// Only a symbol has this name, such as that of a part or a copy of a function.
    pub is_copy: bool,
}

impl Binary {
    /// Describes the selected functions that the binary has, if only as inlined copies.
    pub fn describe(&self, select: Select) -> Result<HashMap<Name, FunctionDescription>> {
        let mut found = HashMap::<Name, FunctionDescription>::default();
        for function in self.unless_changed(self.debug_info.declarations(select))? {
            let description = found.entry(function.name).or_default();
            if description.declared.is_none() {
                (description.declared, description.source_name) = (function.line, function.source_name);
            }
        }
        let checksums = probes::for_each_checksum(&self.image, |name, checksum| {
            found.entry(Name::new(name)).or_default().checksums.push(checksum)
        });
        self.unless_changed(checksums)?;
        let symbols = &self.image.symbols;
        for spelling in symbols.in_code().flat_map(|symbol| spellings(symbols.name(symbol))).filter(|name| select(name))
        {
            let is_function = self.functions.named(&Name::new(spelling)).is_some();
            let description = || FunctionDescription { is_copy: !is_function, ..FunctionDescription::default() };
            found.entry(Name::new(spelling)).or_insert_with(description);
        }
        Ok(found)
    }
}

/// What a profile may call a function: its name, or that without the suffixes that LLVM or GCC take off.
fn spellings(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    let shorter = memchr::memchr(b'.', name).map(|dot| [suffixes::canonical(name), &name[..dot]]);
    [name].into_iter().chain(shorter.into_iter().flatten())
}
