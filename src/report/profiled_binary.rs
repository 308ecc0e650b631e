//! A binary, seen from the profiles that are held against it.

use std::path::Path;

use profgen_profile::Profile;

use crate::base::{Diagnostics, Name, Result};
use crate::binary::Binary;
use crate::fit::{Extent, FunctionOutline, Outline, open_binary};

pub(crate) struct ProfiledBinary {
    pub(super) binary: Binary,
    pub(super) outline: Outline,
}

impl ProfiledBinary {
    /// Also gives `profiles` back the names that they have only hashes of.
    pub fn open(path: &Path, profiles: &mut [Profile], diagnostics: &mut Diagnostics) -> Result<Self> {
        let binary = open_binary(path)?;
        Ok(Self { outline: Outline::of(&binary, Extent::Sampled, profiles, diagnostics)?, binary })
    }

    pub(super) fn function(&self, name: &Name) -> Option<&FunctionOutline> {
        self.outline.function(name)
    }

    pub(super) fn path(&self) -> &Path {
        self.binary.image.path()
    }
}
