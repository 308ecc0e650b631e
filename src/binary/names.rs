//! The names by which the compiler will look functions up, where the debug information has others.
//!
//! - clang splits a coroutine `f` into `f`, `f.resume` and more, after it has applied the profile to the whole.
//! - GCC gives no linkage name to a C++ function with internal linkage. It looks for the symbol's name all the same.

use std::ops::Range;

use super::dwarf::Definition;
use super::scope::{EntryKey, Scope};
use super::suffixes;
use super::symbols::Symbols;
use crate::base::{Address, HashMap, HashSet, Name};

#[derive(Default)]
pub(super) struct CompilersNames {
    /// The names of entries without a linkage name. One that several functions are declared by has none.
    from_symbols: HashMap<EntryKey, Option<Name>>,
    /// The code that the debug information names otherwise, sorted.
    misnamed: Vec<Range<Address>>,
    pub coroutines: HashSet<Name>,
}

impl CompilersNames {
    pub fn find(definitions: &[Definition], symbols: &Symbols) -> Self {
        let unlinked = definitions.iter().filter(|definition| definition.unlinked.is_some());
        let mut symbols_at: HashMap<Address, Vec<&[u8]>> = unlinked.map(|it| (it.range.start, Vec::new())).collect();
        for symbol in symbols.in_code() {
            if let Some(names) = symbols_at.get_mut(&symbol.address) {
                names.push(suffixes::original(symbols.name(symbol)));
            }
        }

        let mut names = Self::default();
        for definition in definitions {
            if let Some(entries) = definition.unlinked
                && let Some(mangled) = mangled_name(&definition.name, &symbols_at[&definition.range.start])
            {
                names.from_symbols.entry(entries.own).or_insert(Some(mangled.clone()));
                let of_declaration = names.from_symbols.entry(entries.declaring).or_insert(Some(mangled.clone()));
                if entries.declaring != entries.own {
                    of_declaration.take_if(|known| *known != mangled);
                }
                names.misnamed.push(definition.range.clone());
            } else if let Some(coroutine) = suffixes::coroutine_of(definition.name.as_bytes()) {
                names.coroutines.insert(Name::new(coroutine));
                names.misnamed.push(definition.range.clone());
            }
        }
        names.misnamed.sort_by_key(|range| range.start);
        names
    }

    pub fn differ_at(&self, address: Address) -> bool {
        let at_or_below = &self.misnamed[..self.misnamed.partition_point(|range| range.start <= address)];
        at_or_below.last().is_some_and(|range| range.contains(&address))
    }

    pub fn rename_definition(&self, definition: &mut Definition) {
        self.rename(&mut definition.name, definition.unlinked.map(|entries| entries.own));
    }

    pub fn rename_scope(&self, scope: &mut Scope) {
        self.rename(&mut scope.name, scope.unlinked);
    }

    fn rename(&self, name: &mut Name, unlinked: Option<EntryKey>) {
        if let Some(Some(mangled)) = unlinked.and_then(|entry| self.from_symbols.get(&entry)) {
            *name = mangled.clone();
        }
        if let Some(coroutine) = suffixes::coroutine_of(name.as_bytes()) {
            *name = Name::new(coroutine);
        }
    }
}

/// The C++ name among the `symbols` at the start of the function that is called `plain`, unless it is a C function.
fn mangled_name(plain: &Name, symbols: &[&[u8]]) -> Option<Name> {
    if symbols.contains(&plain.as_bytes()) {
        return None;
    }
    // Folded functions share their address, so one that holds the identifier is preferred.
    let identifier = plain.as_bytes().split(|&byte| byte == b'<').next()?;
    let mangled = symbols.iter().filter(|symbol| symbol.starts_with(b"_Z"));
    mangled.min_by_key(|symbol| memchr::memmem::find(symbol, identifier).is_none()).map(Name::new)
}
