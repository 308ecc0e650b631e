//! What a build shows of the functions that a profile names, and of those that they may have been renamed to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use crate::base::{Diagnostics, Error, Guid, HashMap, HashSet, Name, Result};
use crate::binary::{Binary, BinaryOptions, FunctionId, Image, LineFact, SourceLine};
use crate::profile::{Profile, bare_name, names_in};

/// A line is known by how far it is below its function's declaration, modulo 65536.
pub(crate) type Lines = BTreeMap<u16, Line>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Line {
    pub columns: BTreeSet<u16>,
    /// These are called directly, or inlined.
    pub callees: BTreeSet<Name>,
    pub calls_indirectly: bool,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct FunctionOutline {
    pub declared: Option<SourceLine>,
    /// The name in the source. For Rust it has the generic arguments, which the symbol only has a hash of.
    pub source_name: String,
    /// This is empty without probes. Static functions of one name have one each.
    pub checksums: Vec<u64>,
    pub lines: Lines,
}

impl FunctionOutline {
    /// The offset at which a profile counts the code that has no line, which is to say line 0.
    pub(super) fn offset_of_no_line(&self) -> Option<u16> {
        Some(self.declared.as_ref()?.line.wrapping_neg() as u16)
    }
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Outline {
    pub(super) functions: HashMap<Name, FunctionOutline>,
    pub has_probes: bool,
}

/// How much of a binary is looked at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    /// Another build may have renamed the profile's functions, and inlined them anywhere.
    Whole,
    /// In the profiled build itself, they are where the profile has them. That is far less to read.
    Sampled,
}

impl Outline {
    /// Also gives `profiles` back the names that they have only hashes of.
    pub fn of(
        binary: &Binary,
        extent: Extent,
        profiles: &mut [Profile],
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        let guids: HashSet<Guid> = profiles.iter().flat_map(names_in).map(Name::guid).collect();
        let mut all = binary.describe(&|name| extent == Extent::Whole || guids.contains(&Guid::of(name)))?;
        restore_names(profiles, all.keys());
        let named: HashSet<&Name> = profiles.iter().flat_map(names_in).collect();
        let bare_names: HashSet<String> = named.par_iter().map(|name| bare_name(name)).collect();
        let is_related =
            |name: &&Name| named.contains(name) || (extent == Extent::Whole && bare_names.contains(&bare_name(name)));
        let related: Vec<Name> = all.par_iter().map(|(name, _)| name).filter(is_related).cloned().collect();

        let mut functions = HashMap::default();
        for (name, described) in related.iter().filter_map(|name| all.remove_entry(name)) {
            // A copy such as `f.isra.0` is no rival of `f`, unless the profile goes by it.
            if !described.is_copy || named.contains(&name) {
                let (declared, source_name) = (described.declared, described.source_name);
                let lines = Lines::new();
                functions
                    .insert(name, FunctionOutline { declared, source_name, checksums: described.checksums, lines });
            }
        }
        let is_read =
            |&id: &FunctionId| extent == Extent::Whole || named.contains(&binary.functions[id].canonical_name());
        binary.for_each_line_fact(&Vec::from_iter(binary.functions.ids().filter(is_read)), |name, offset, fact| {
            let Some(function) = functions.get_mut(name) else { return };
            if function.offset_of_no_line() == Some(offset) {
                return;
            }
            let line = function.lines.entry(offset).or_default();
            match fact {
                LineFact::CodeAt { column } => drop(line.columns.insert(column)),
                LineFact::Calls(callee) => drop(line.callees.insert(callee)),
                LineFact::CallsIndirectly => line.calls_indirectly = true,
            }
        })?;
        binary.warn_of_unreadable_units(diagnostics);
        Ok(Self { functions, has_probes: binary.image.has_probes() })
    }

    pub fn function(&self, name: &Name) -> Option<&FunctionOutline> {
        self.functions.get(name)
    }

    /// The outline of a program, which comes first, and its libraries. Any of them may lack debug information, as long as
    /// one has it.
    pub fn of_all(files: &[PathBuf], mut read: impl FnMut(&Path) -> Result<Self>) -> Result<Self> {
        let join = |one: Result<Self>, next: Result<Self>| match (one, next) {
            (Ok(one), Ok(next)) => Ok(one.joined_with(next)),
            (Err(_), Ok(next)) => Ok(next),
            (one, Err(_)) => one,
        };
        files.iter().map(|file| read(file)).reduce(join).unwrap_or_else(|| Ok(Self::default()))
    }

    pub fn joined_with(self, mut library: Self) -> Self {
        library.functions.extend(self.functions);
        Self { functions: library.functions, has_probes: self.has_probes || library.has_probes }
    }
}

/// Opens a binary as [`Outline::of`] needs it.
pub(crate) fn open_binary(path: &Path) -> Result<Binary> {
    open_binary_with(path, Vec::new())
}

/// Its debug file may be in one of these folders.
pub(crate) fn open_binary_with(path: &Path, debug_directories: Vec<PathBuf>) -> Result<Binary> {
    let options = BinaryOptions {
        functions_from_symbols: true,
        compilers_names: true,
        debug_directories,
        ..BinaryOptions::default()
    };
    let image = Image::open(path, &options)?;
    if !image.has_dwarf() && !image.has_probes() {
        return Err(match image.fetch_failure {
            Some(failure) => failure.about(path),
            None => Error::in_file(path, "has no debug information; build it with -g, and do not strip it"),
        });
    }
    // The warnings are about how well samples could be attributed, which is done with.
    Binary::index(Arc::new(image), &options, &mut Diagnostics::default())
}

pub(super) fn restore_names<'a>(profiles: &mut [Profile], known: impl Iterator<Item = &'a Name>) {
    if !profiles.iter().any(Profile::has_hashed_names) {
        return;
    }
    let by_guid: HashMap<Guid, &Name> = known.map(|name| (name.guid(), name)).collect();
    for profile in profiles.iter_mut().filter(|profile| profile.has_hashed_names()) {
        profile.rename(|hash| by_guid.get(&hash.guid()).copied().unwrap_or(hash).clone());
    }
}
