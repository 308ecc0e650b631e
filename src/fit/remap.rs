//! Carries a profile from the build that it was made from to another.

use profgen_profile::{Context, Frame, FunctionProfile, Location, Profile};

use super::changes::{Changes, Fate};
use super::kin::family_of;
use super::outline::Outline;
use super::places::Places;
use crate::base::{HashSet, Name};
use crate::profile_tools::{names_in, samples_in};

#[derive(Default)]
pub(crate) struct Remapped {
    pub profile: Profile,
    /// These count the profile's functions.
    pub renamed: usize,
    pub with_moved_lines: usize,
    /// The samples of the old profile.
    pub samples: u64,
    /// The samples of functions that are gone, have several candidates, or have another probe checksum.
    pub dropped_with_functions: u64,
    /// The samples on lines that are gone.
    pub dropped_with_lines: u64,
    /// The samples of functions in binaries that were not given. They stay as they are.
    pub out_of_sight: u64,
    /// The samples in and under functions that have a wholly new name, and were known only by their code.
    pub under_new_names: u64,
}

pub(crate) fn remap(profile: &Profile, old: &Outline, new: &Outline) -> Remapped {
    Outline::in_equal_detail(old, new, |old, new| follow_changes(profile, old, new))
}

fn follow_changes(profile: &Profile, old: &Outline, new: &Outline) -> Remapped {
    let carrier = Carrier(Changes::between(profile, old, new));
    let mut result = Remapped::default();
    for name in names_in(profile) {
        result.renamed += usize::from(carrier.name(name).is_some_and(|now| now != name));
        result.with_moved_lines += usize::from(carrier.places(name).is_some_and(|places| {
            let no_line = old.function(name).and_then(|function| function.offset_of_no_line());
            !places.parts.is_empty()
                || places.lines.iter().any(|(before, now)| before != now && Some(*before) != no_line)
        }));
    }
    let has_new_name =
        |name: &&Name| carrier.name(name).is_some_and(|now| now != *name && family_of(now) != family_of(name));
    let with_new_names: HashSet<&Name> = names_in(profile).into_iter().filter(has_new_name).collect();
    result.profile.traits = profile.traits;
    for (context, function) in &profile.functions {
        result.samples = result.samples.saturating_add(samples_in(function));
        result.under_new_names =
            result.under_new_names.saturating_add(samples_under(&with_new_names, context.function(), function));
        if let Some((name, carried)) = carrier.carry(context.function(), function, &mut result) {
            result.profile.add(Context::new(carrier.callers(context), name.clone()), carried);
        }
    }
    result.profile.symbol_list = profile.symbol_list.iter().filter_map(|name| carrier.name(name)).cloned().collect();
    result.profile.symbol_list.sort();
    result
}

fn samples_under(names: &HashSet<&Name>, name: &Name, function: &FunctionProfile) -> u64 {
    if names.contains(name) {
        return samples_in(function);
    }
    let nested = function.inlinees.iter().map(|(site, inlinee)| samples_under(names, &site.callee, inlinee));
    nested.fold(0, u64::saturating_add)
}

struct Carrier<'a>(Changes<'a>);

impl<'a> Carrier<'a> {
    fn name(&self, name: &'a Name) -> Option<&'a Name> {
        match self.0.fates[name] {
            Fate::Found { name, .. } => Some(name),
            Fate::OutOfSight => Some(name),
            Fate::Lost(_) => None,
        }
    }

    fn places(&self, function: &Name) -> Option<&Places<'a>> {
        match &self.0.fates[function] {
            Fate::Found { places, .. } => places.as_ref(),
            Fate::OutOfSight | Fate::Lost(_) => None,
        }
    }

    fn of_record(&self, function: &Name, location: Location) -> Vec<Location> {
        self.places(function).map_or(vec![location], |places| places.of_record(location))
    }

    fn of_call(&self, function: &Name, location: Location, callee: &Name) -> Vec<Location> {
        self.places(function).map_or(vec![location], |places| places.of_call(location, callee))
    }

    /// A context keeps its inner callers, as far as they can be carried.
    fn callers(&self, context: &'a Context) -> Vec<Frame> {
        let carry = |call: &'a [Frame]| {
            let location = *self.of_call(&call[0].name, call[0].location, &call[1].name).first()?;
            Some(Frame { name: self.name(&call[0].name)?.clone(), location })
        };
        let mut callers: Vec<_> = context.frames().windows(2).rev().map_while(carry).collect();
        callers.reverse();
        callers
    }

    fn carry(
        &self,
        name: &'a Name,
        old: &'a FunctionProfile,
        result: &mut Remapped,
    ) -> Option<(&'a Name, FunctionProfile)> {
        let Some(new_name) = self.name(name).filter(|new_name| !self.0.has_other_flow(new_name, old.checksum)) else {
            result.dropped_with_functions = result.dropped_with_functions.saturating_add(samples_in(old));
            return None;
        };
        let dropped_before = result.dropped();
        let mut new = FunctionProfile::default();
        (new.head, new.checksum, new.attributes) = (old.head, old.checksum, old.attributes);
        self.carry_records(name, old, &mut new, result);
        for (&location, reads) in old.vtables.iter() {
            for now in self.of_record(name, location).into_iter().take(1) {
                reads.iter().for_each(|(vtable, &count)| new.add_vtable(now, vtable, count));
            }
        }
        for (site, inlinee) in old.inlinees.iter() {
            let locations = self.of_call(name, site.location, &site.callee);
            if locations.is_empty() {
                result.dropped_with_lines = result.dropped_with_lines.saturating_add(samples_in(inlinee));
            } else if let Some((callee, carried)) = self.carry(&site.callee, inlinee, result) {
                for location in locations {
                    let known = new.inlinee(location, callee);
                    known.attributes = carried.attributes;
                    known.add(&carried);
                }
            }
        }
        // A total has a unit of its own, so it shrinks in proportion.
        new.total = match result.dropped() - dropped_before {
            0 => old.total,
            dropped => (old.total as f64 * (1.0 - dropped as f64 / samples_in(old) as f64)) as u64,
        };
        Some((new_name, new))
    }

    /// Where lines were joined, the record has the count of the hottest, as it would in a fresh profile.
    fn carry_records(&self, name: &Name, old: &'a FunctionProfile, new: &mut FunctionProfile, result: &mut Remapped) {
        for (&location, record) in old.body.iter() {
            let locations = self.of_record(name, location);
            if locations.is_empty() {
                result.dropped_with_lines = result.dropped_with_lines.saturating_add(record.count);
            } else if matches!(self.0.fates[name], Fate::OutOfSight) {
                result.out_of_sight = result.out_of_sight.saturating_add(record.count);
            }
            for now in locations {
                let carried = new.record(now);
                carried.count = carried.count.max(record.count);
            }
            for (target, &count) in record.targets.iter() {
                let Some(new_target) = self.name(target) else { continue };
                for now in self.of_call(name, location, target).into_iter().take(1) {
                    new.record(now).add_target(new_target, count);
                }
            }
        }
    }
}

impl Remapped {
    pub fn dropped(&self) -> u64 {
        self.dropped_with_functions.saturating_add(self.dropped_with_lines)
    }
}
