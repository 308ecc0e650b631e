//! What a build shows of its functions.

use std::collections::{BTreeMap, BTreeSet};

use profgen_profile::{Location, Profile};
use rayon::prelude::*;

use super::kin::family_of;
use crate::base::{Diagnostics, Guid, HashMap, HashSet, Name, Result};
use crate::binary::{Binary, FunctionId, Kinds, SourceFact, SourceLine};
use crate::profile_tools::names_in;

/// A place in a function's source that has code, with what all copies of that code do. In `if (n % 4) total += n;` the
/// test is one spot and the addition another. Formatting moves spots, but changes neither their order nor their work.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Spot {
    /// The number of lines below the function's declaration, modulo 65536.
    pub offset: u16,
    pub column: u16,
    pub discriminator: u32,
    pub kinds: Kinds,
    /// Each constant sets one bit, which [`bit_of`] picks.
    pub constants: u32,
    /// These are called directly, or inlined. They are sorted.
    pub callees: Vec<Name>,
}

/// The spots of a function by their lines, as a profile sees them.
pub(crate) type Lines = BTreeMap<u16, Line>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Line {
    pub discriminators: BTreeSet<u32>,
    /// The callees, each with the discriminators of its calls.
    pub callees: BTreeMap<Name, BTreeSet<u32>>,
    pub calls_indirectly: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FunctionOutline {
    pub declared: Option<SourceLine>,
    /// The name in the source. For Rust it has the generic arguments, which the symbol only has a hash of.
    pub source_name: String,
    /// This is empty without probes. Static functions of one name have one each.
    pub checksums: Vec<u64>,
    /// Which of the outline's binaries has it, counted from 0.
    pub(super) binary: u32,
    /// These are in the order of the source. Code without a line has none.
    pub(super) spots: Vec<Spot>,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Outline {
    pub(super) functions: HashMap<Name, FunctionOutline>,
    pub has_probes: bool,
    /// It is from a file of version 1, whose spots have only lines and columns, with all calls of a line at column 0.
    /// Nor does that say which binary has a function.
    pub(super) is_coarse: bool,
}

/// How much of a binary is looked at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    /// Another build may have renamed the profile's functions, and inlined them anywhere.
    Whole,
    /// In the profiled build itself, they are where the profile has them. That is far less to read.
    Sampled,
}

/// Outlines are stored, so this must never change.
fn bit_of(constant: u64) -> u32 {
    1 << (constant.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 59)
}

impl Spot {
    /// Lines above the declaration, as of a macro, are negative.
    pub(super) fn line(&self) -> i32 {
        self.offset.cast_signed().into()
    }

    pub(super) fn location(&self) -> Location {
        Location::new(self.offset.into(), self.discriminator)
    }

    pub(super) fn place_in_source(&self) -> (i32, u16, u32) {
        (self.line(), self.column, self.discriminator)
    }

    fn add(&mut self, fact: SourceFact) {
        self.kinds |= fact.shape.kinds;
        self.constants |= fact.shape.constant.map_or(0, bit_of);
        if let Some(callee) = fact.callee
            && let Err(index) = self.callees.binary_search(&callee)
        {
            self.callees.insert(index, callee);
        }
    }
}

impl FunctionOutline {
    /// The offset at which a profile counts the code that has no line, which is to say line 0.
    pub(super) fn offset_of_no_line(&self) -> Option<u16> {
        Some(self.declared.as_ref()?.line.wrapping_neg() as u16)
    }

    pub fn lines(&self) -> Lines {
        let mut lines = Lines::new();
        for spot in &self.spots {
            let line = lines.entry(spot.offset).or_default();
            line.discriminators.insert(spot.discriminator);
            line.calls_indirectly |= spot.kinds.meets(Kinds::INDIRECT);
            for callee in &spot.callees {
                line.callees.entry(callee.clone()).or_default().insert(spot.discriminator);
            }
        }
        lines
    }

    pub(super) fn callees(&self) -> impl Iterator<Item = &Name> {
        self.spots.iter().flat_map(|spot| &spot.callees)
    }

    fn add(&mut self, fact: SourceFact) {
        if self.offset_of_no_line() == Some(fact.offset) {
            return;
        }
        let SourceFact { offset, column, discriminator, .. } = fact;
        let spot = Spot { offset, column, discriminator, ..Spot::default() };
        let index = self.spots.binary_search_by_key(&spot.place_in_source(), Spot::place_in_source);
        let index = index.inspect_err(|&index| self.spots.insert(index, spot)).unwrap_or_else(|index| index);
        self.spots[index].add(fact);
    }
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
        let is_wanted = |guid: Guid| extent == Extent::Whole || guids.contains(&guid);
        let described = binary.describe(&|name| is_wanted(Guid::of(name)))?;
        restore_names(profiles, described.keys());

        let mut functions = HashMap::default();
        for (name, function) in described {
            // A copy such as `f.isra.0` is no rival of `f`, unless the profile goes by it.
            if is_wanted(name.guid()) && (!function.is_copy || guids.contains(&name.guid())) {
                let (declared, source_name, checksums) = (function.declared, function.source_name, function.checksums);
                functions.insert(name, FunctionOutline { declared, source_name, checksums, ..Default::default() });
            }
        }
        let is_read = |&id: &FunctionId| is_wanted(binary.functions[id].canonical_name().guid());
        binary.for_each_source_fact(&Vec::from_iter(binary.functions.ids().filter(is_read)), |name, fact| {
            if let Some(function) = functions.get_mut(name) {
                function.add(fact);
            }
        })?;
        binary.warn_of_unreadable_units(diagnostics);
        Ok(Self { functions, has_probes: binary.image.has_probes(), is_coarse: false })
    }

    pub fn function(&self, name: &Name) -> Option<&FunctionOutline> {
        self.functions.get(name)
    }

    /// Keeps what it takes to carry `profiles` from this build to another: their functions, all that could be mistaken
    /// for those, and a caller for each.
    pub fn narrowed_to(mut self, profiles: &[Profile]) -> Self {
        let named: HashSet<&Name> = profiles.iter().flat_map(names_in).collect();
        let families: HashSet<String> = named.par_iter().map(|name| family_of(name)).collect();
        let called: HashSet<&Name> =
            named.iter().filter_map(|name| self.function(name)).flat_map(FunctionOutline::callees).collect();
        let is_kept = |(name, function): &(&Name, &FunctionOutline)| {
            families.contains(&family_of(name))
                || function.callees().any(|callee| named.contains(callee) && !called.contains(callee))
        };
        let kept: HashSet<Name> = self.functions.par_iter().filter(is_kept).map(|(name, _)| name.clone()).collect();
        self.functions.retain(|name, _| kept.contains(name));
        self
    }

    /// Leaves it as a file of version 1 would have it, so that it can be compared with one.
    fn coarsened(&self) -> Self {
        let coarsen = |(name, function): (&Name, &FunctionOutline)| {
            let lines = function.spots.chunk_by(|one, next| one.offset == next.offset).flat_map(|line| {
                let code = line.iter().filter(|spot| spot.callees.is_empty() || spot.kinds != Kinds::NONE);
                let callees = line.iter().flat_map(|spot| spot.callees.iter().cloned());
                let calls_indirectly = line.iter().any(|spot| spot.kinds.meets(Kinds::INDIRECT));
                coarse_spots(
                    line[0].offset,
                    code.map(|spot| spot.column).collect(),
                    callees.collect(),
                    calls_indirectly,
                )
            });
            (name.clone(), FunctionOutline { spots: lines.collect(), ..function.clone() })
        };
        Self { functions: self.functions.par_iter().map(coarsen).collect(), is_coarse: true, ..*self }
    }

    /// Calls `compare` with the two, in the same detail.
    pub(super) fn in_equal_detail<T>(old: &Self, new: &Self, compare: impl FnOnce(&Self, &Self) -> T) -> T {
        match (old.is_coarse, new.is_coarse) {
            (true, false) => compare(old, &new.coarsened()),
            (false, true) => compare(&old.coarsened(), new),
            _ => compare(old, new),
        }
    }

    /// Where both have a function, as they do for many inline ones, this one's stands.
    pub fn joined_with(mut self, library: Self) -> Self {
        let first_free = self.functions.values().map(|function| function.binary + 1).max().unwrap_or(0);
        for (name, function) in library.functions {
            let function = FunctionOutline { binary: first_free.saturating_add(function.binary), ..function };
            // A program may have a library's function as a bare symbol or declaration.
            if self.function(&name).is_none_or(|own| own.spots.is_empty() && own.checksums.is_empty()) {
                self.functions.insert(name, function);
            }
        }
        self.has_probes |= library.has_probes;
        self.is_coarse |= library.is_coarse;
        self
    }
}

/// The spots of one line in a coarse outline.
pub(super) fn coarse_spots(
    offset: u16,
    columns: BTreeSet<u16>,
    callees: BTreeSet<Name>,
    calls_indirectly: bool,
) -> impl Iterator<Item = Spot> {
    let kinds = if calls_indirectly { Kinds::INDIRECT } else { Kinds::NONE };
    let has_calls = calls_indirectly || !callees.is_empty();
    let calls = Spot { offset, kinds, callees: callees.into_iter().collect(), ..Spot::default() };
    let code = columns.into_iter().map(move |column| Spot { offset, column, ..Spot::default() });
    has_calls.then_some(calls).into_iter().chain(code)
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
