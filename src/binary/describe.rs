//! What a binary knows of the functions that a finished profile names.

use super::dwarf::SourceLine;
use super::indexed::Binary;
use super::{probes, suffixes};
use crate::base::{Guid, HashMap, HashSet, Name, Result};

#[derive(Debug)]
pub(crate) struct FunctionDescription {
    pub name: Name,
    pub declared: Option<SourceLine>,
    /// This is empty without probes. Static functions of one name have one each.
    pub checksums: Vec<u64>,
}

impl Binary {
    /// Describes those of the `wanted` functions that the binary has, if only as inlined copies.
    pub fn describe(&self, wanted: &HashSet<Guid>) -> Result<HashMap<Guid, FunctionDescription>> {
        let select = |name: &[u8]| spellings(name).find(|spelling| wanted.contains(&Guid::of(spelling))).map(Name::new);
        let mut found = HashMap::default();
        for (name, declared) in self.unless_changed(self.debug_info.declarations(&select))? {
            let known = &mut description(&mut found, name).declared;
            *known = known.take().or(declared);
        }
        for name in self.image.symbols.in_code().filter_map(|symbol| select(self.image.symbols.name(symbol))) {
            description(&mut found, name);
        }
        let checksums = probes::for_each_checksum(&self.image, |name, checksum| {
            if let Some(name) = select(name) {
                description(&mut found, name).checksums.push(checksum);
            }
        });
        self.unless_changed(checksums)?;
        Ok(found)
    }
}

fn description(found: &mut HashMap<Guid, FunctionDescription>, name: Name) -> &mut FunctionDescription {
    found.entry(name.guid()).or_insert(FunctionDescription { name, declared: None, checksums: Vec::new() })
}

/// What a profile may call a function: its name, or that without the suffixes that LLVM or GCC take off.
fn spellings(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    let shorter = memchr::memchr(b'.', name).map(|dot| [suffixes::canonical(name), &name[..dot]]);
    [name].into_iter().chain(shorter.into_iter().flatten())
}
