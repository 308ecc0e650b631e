//! What has become of each of a profile's functions in a new build.

use std::collections::BTreeMap;
use std::path::Path;

use profgen_profile::{Location, Profile};
use rayon::prelude::*;

use super::matching::Matching;
use super::outline::{FunctionOutline, Lines, Outline};
use super::pairing::Pairing;
use super::places::{Circumstances, Places};
use crate::base::{HashMap, HashSet, Name};
use crate::profile_tools::{for_each_instance, names_in};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum MisfitCause {
    /// The build has the function only with another name, hash, number, unique suffix or signature.
    Renamed,
    Gone,
    LinesMoved,
    /// The probes' checksum differs.
    ControlFlowChanged,
    /// The build shows neither that it fits nor that it does not.
    Unverified,
}

pub(super) enum Fate<'a> {
    /// Without places, its locations are as they were. A location that has lost its place is lost to the cause.
    Found {
        name: &'a Name,
        places: Option<Places<'a>>,
        cause_of_no_place: MisfitCause,
    },
    /// It is in a binary that was not given.
    OutOfSight,
    Lost(MisfitCause),
}

pub(super) struct Changes<'a> {
    /// This has every function that the profile names.
    pub fates: HashMap<&'a Name, Fate<'a>>,
    pub new: &'a Outline,
}

impl<'a> Changes<'a> {
    /// `profile` fits the `old` build.
    pub fn between(profile: &'a Profile, old: &'a Outline, new: &'a Outline) -> Self {
        let pairing = Pairing::of(old, new);
        let recorded = lines_of(profile);
        let comparison = Comparison {
            has_discriminators: has_discriminators_of(&recorded, old) && keeps_discriminators(old, new, &pairing),
            of_the_same_length: of_the_same_length(old, new, &pairing),
            binaries_in_sight: binaries_in_sight(old, &pairing),
            with_candidates: pairing.has_candidates(),
            recorded,
            pairing,
            old,
            new,
        };
        let named: HashSet<&Name> = names_in(profile).into_iter().chain(&profile.symbol_list).collect();
        Self { fates: named.into_par_iter().map(|name| (name, comparison.fate_of(name))).collect(), new }
    }

    /// Only a function that has a checksum on both sides can be seen to have changed its control flow.
    pub fn has_other_flow(&self, new_name: &Name, checksum: u64) -> bool {
        let checksums = self.new.function(new_name).map_or(&[][..], |function| &function.checksums);
        checksum != 0 && !checksums.is_empty() && !checksums.contains(&checksum)
    }
}

struct Comparison<'a> {
    old: &'a Outline,
    new: &'a Outline,
    pairing: Pairing<'a>,
    recorded: HashMap<&'a Name, Lines>,
    has_discriminators: bool,
    of_the_same_length: HashSet<&'a Name>,
    binaries_in_sight: HashSet<u32>,
    with_candidates: HashSet<&'a Name>,
}

impl<'a> Comparison<'a> {
    fn fate_of(&self, name: &'a Name) -> Fate<'a> {
        let cause_of_no_place = MisfitCause::LinesMoved;
        let Some(old) = self.old.function(name) else { return Fate::OutOfSight };
        match self.pairing.new_name(name) {
            Some(new_name) => {
                let places = self.places_of(name, old, &self.new.functions[new_name]);
                Fate::Found { name: new_name, places, cause_of_no_place }
            }
            None if self.with_candidates.contains(name) => Fate::Lost(MisfitCause::Renamed),
            None if self.binaries_in_sight.contains(&old.binary) => Fate::Lost(MisfitCause::Gone),
            None => Fate::OutOfSight,
        }
    }

    fn places_of(&self, name: &Name, old: &'a FunctionOutline, new: &FunctionOutline) -> Option<Places<'a>> {
        let circumstances = Circumstances {
            recorded: self.recorded.get(name)?.keys().copied().collect(),
            has_discriminators: self.has_discriminators,
            has_kept_its_length: self.of_the_same_length.contains(name),
        };
        let [old_tokens, new_tokens] = self.pairing.tokens_of(&old.spots, &new.spots);
        let partners = match old_tokens == new_tokens {
            true => (0..old_tokens.len()).map(Some).collect(),
            false => Matching::of(&old_tokens, &new_tokens, circumstances.has_kept_its_length).partners,
        };
        let mut places = Places::of(&old.spots, &new.spots, &partners, &circumstances);
        places.lines.extend(old.offset_of_no_line().zip(new.offset_of_no_line()));
        Some(places)
    }
}

/// What a profile shows of its functions' lines: where it has records, and what they call. One by probes has no lines.
pub(super) fn lines_of(profile: &Profile) -> HashMap<&Name, Lines> {
    let mut functions = HashMap::<&Name, Lines>::default();
    if profile.traits.probe_based {
        return functions;
    }
    let add_call = |lines: &mut Lines, at: Location, callee: &Name| {
        let line = lines.entry(at.offset as u16).or_default();
        line.discriminators.insert(at.discriminator);
        line.callees.entry(callee.clone()).or_default().insert(at.discriminator);
    };
    for_each_instance(profile, |name, instance| {
        let lines = functions.entry(name).or_default();
        for (&location, record) in instance.body.iter() {
            lines.entry(location.offset as u16).or_default().discriminators.insert(location.discriminator);
            record.targets.keys().for_each(|target| add_call(lines, location, target));
        }
        instance.inlinees.keys().for_each(|site| add_call(lines, site.location, &site.callee));
    });
    for frames in profile.functions.keys().flat_map(|context| context.frames().windows(2)) {
        add_call(functions.entry(&frames[0].name).or_default(), frames[0].location, &frames[1].name);
    }
    functions
}

/// Whether the build numbers the parts of a line as the profile does. It does not if it was built without
/// `-fdebug-info-for-profiling`, or if the profile is for GCC.
pub(super) fn has_discriminators_of(recorded: &HashMap<&Name, Lines>, build: &Outline) -> bool {
    let (mut shared, mut in_profile, mut in_build) = (0usize, 0, 0);
    for (name, recorded) in recorded {
        let lines = build.function(name).map(FunctionOutline::lines).unwrap_or_default();
        for (ours, theirs) in recorded.iter().filter_map(|(offset, line)| Some((line, lines.get(offset)?))) {
            shared += ours.discriminators.range(1..).filter(|it| theirs.discriminators.contains(it)).count();
            in_profile += ours.discriminators.range(1..).count();
            in_build += theirs.discriminators.range(1..).count();
        }
    }
    !build.is_coarse && if in_profile == 0 { in_build == 0 } else { 2 * shared >= in_profile }
}

/// Formatting can do away with many discriminators, but only a change of flags does away with nearly all.
fn keeps_discriminators(old: &Outline, new: &Outline, pairing: &Pairing) -> bool {
    const TOO_FEW_TO_TELL: usize = 10;
    let count = |function: &FunctionOutline| function.spots.iter().filter(|spot| spot.discriminator != 0).count();
    let counts =
        old.functions.iter().filter_map(|(name, it)| Some((count(it), count(new.function(pairing.new_name(name)?)?))));
    let (before, after) = counts.fold((0, 0), |sums, (old, new)| (sums.0 + old, sums.1 + new));
    !new.is_coarse && (before < TOO_FEW_TO_TELL || 10 * after >= before)
}

/// The functions after which the next one in their file is as far away as it was. The last one must not have moved.
fn of_the_same_length<'a>(old: &'a Outline, new: &Outline, pairing: &Pairing) -> HashSet<&'a Name> {
    let mut by_file = HashMap::<&Path, BTreeMap<u32, Vec<(&Name, i64)>>>::default();
    for (name, function) in &old.functions {
        let now = pairing.new_name(name).and_then(|name| new.functions[name].declared.as_ref());
        if let Some((before, now)) = function.declared.as_ref().zip(now) {
            let shift = i64::from(now.line) - i64::from(before.line);
            by_file.entry(&before.file).or_default().entry(before.line).or_default().push((name, shift));
        }
    }
    let mut found = HashSet::default();
    for by_line in by_file.values() {
        let mut shifts_below = HashSet::from_iter([0]);
        for functions in by_line.values().rev() {
            found.extend(functions.iter().filter(|(_, shift)| shifts_below.contains(shift)).map(|&(name, _)| name));
            shifts_below = functions.iter().map(|&(_, shift)| shift).collect();
        }
    }
    found
}

/// The old binaries that the new build has too, under whatever name: those of which a fair share of functions is paired.
fn binaries_in_sight(old: &Outline, pairing: &Pairing) -> HashSet<u32> {
    let mut counts = HashMap::<u32, (usize, usize)>::default();
    for (name, function) in old.functions.iter().filter(|_| !old.is_coarse) {
        let (paired, all) = counts.entry(function.binary).or_default();
        *paired += usize::from(pairing.new_name(name).is_some());
        *all += 1;
    }
    counts.into_iter().filter(|(_, (paired, all))| 2 * paired >= *all).map(|(binary, _)| binary).collect()
}
