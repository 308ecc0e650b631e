//! A binary, seen from the profiles that are held against it.

use std::path::Path;
use std::sync::Arc;

use crate::base::{Diagnostics, Error, Guid, HashMap, HashSet, Name, Result};
use crate::binary::{Binary, BinaryOptions, FunctionDescription, Image};
use crate::profile::Profile;

pub(crate) struct ProfiledBinary {
    pub(super) binary: Binary,
    functions: HashMap<Guid, FunctionDescription>,
}

impl ProfiledBinary {
    /// Also gives `profiles` back the names that they have only hashes of.
    pub fn open(path: &Path, profiles: &mut [Profile], diagnostics: &mut Diagnostics) -> Result<Self> {
        let options = BinaryOptions { functions_from_symbols: true, ..BinaryOptions::default() };
        let image = Image::open(path, &options)?;
        if !image.has_dwarf() && !image.has_probes() {
            return Err(match image.fetch_failure {
                Some(failure) => failure.about(path),
                None => Error::in_file(path, "has no debug information; build it with -g, and do not strip it"),
            });
        }
        // The warnings are about how well samples could be attributed, which is done with.
        let binary = Binary::index(Arc::new(image), &options, &mut Diagnostics::default())?;
        let profiled = Self { functions: binary.describe(&guids(profiles))?, binary };
        profiled.binary.warn_of_unreadable_units(diagnostics);
        for profile in profiles.iter_mut().filter(|profile| profile.has_hashed_names()) {
            profile.rename(|hash| profiled.function(hash).map_or(hash, |function| &function.name).clone());
        }
        Ok(profiled)
    }

    pub(super) fn function(&self, name: &Name) -> Option<&FunctionDescription> {
        self.functions.get(&name.guid())
    }

    pub(super) fn path(&self) -> &Path {
        self.binary.image.path()
    }
}

fn guids(profiles: &[Profile]) -> HashSet<Guid> {
    let mut names = HashSet::default();
    for (context, top_level) in profiles.iter().flat_map(|profile| &profile.functions) {
        names.extend(context.frames().iter().map(|frame| &frame.name));
        top_level.for_each(&mut |function| names.extend(function.callees()));
    }
    names.into_iter().map(Name::guid).collect()
}
