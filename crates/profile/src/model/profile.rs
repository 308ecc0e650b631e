//! A whole profile.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::context::Context;
use super::function::FunctionProfile;
use super::name::Name;

/// What kind of profile this is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traits {
    /// Top-level profiles are keyed by calling context, and have no inlinees.
    pub full_context: bool,
    /// Locations are the indexes of pseudo probes, not lines.
    pub probe_based: bool,
    /// Discriminators are flow-sensitive.
    pub flow_sensitive: bool,
    /// The pre-inliner has marked the contexts that the compiler should inline.
    pub preinlined: bool,
}

/// A whole sample profile.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// What kind of profile this is.
    pub traits: Traits,
    /// The top-level profiles.
    pub functions: BTreeMap<Context, FunctionProfile>,
    /// Every function of the profiled binary, sorted, so that a compiler can tell cold functions from new ones. It may
    /// be empty, and only [`Format::ExtBinary`](crate::Format::ExtBinary) stores it.
    pub symbol_list: Vec<Name>,
}

impl Profile {
    /// Adds `function` to the profile that `context` has already, or makes it the first.
    pub fn add(&mut self, context: Context, function: FunctionProfile) {
        match self.functions.entry(context) {
            Entry::Vacant(free) => drop(free.insert(function)),
            Entry::Occupied(known) => known.into_mut().add(&function),
        }
    }

    /// Whether the profile was stored with GUIDs in place of names.
    pub fn has_hashed_names(&self) -> bool {
        self.functions.keys().next().is_some_and(|context| context.function().is_guid_only())
    }

    /// Whether any function has counts of vtables, which need [`Encoding::vtables`](crate::Encoding::vtables).
    pub fn has_vtables(&self) -> bool {
        let mut found = false;
        for top_level in self.functions.values() {
            top_level.for_each(&mut |function| found |= !function.vtables.is_empty());
        }
        found
    }

    /// The top-level profiles in the order that LLVM's files list them.
    pub(crate) fn hottest_first(&self) -> Vec<(&Context, &FunctionProfile)> {
        let mut functions: Vec<_> = self.functions.iter().collect();
        functions.sort_by_key(|(_, function)| Reverse(function.total));
        functions
    }
}
