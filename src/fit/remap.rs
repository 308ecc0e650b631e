//! Carries a profile from the build that it was made from to another.

use rayon::prelude::*;

use super::alignment::Alignment;
use super::check::lines_of;
use super::outline::{FunctionOutline, Line, Lines, Outline};
use super::renaming::pair_up;
use crate::base::{HashMap, Name};
use crate::profile::{Context, Frame, FunctionProfile, Location, Profile, names_in, samples_in};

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
    /// The samples on lines that are gone, or have several candidates.
    pub dropped_with_lines: u64,
}

pub(crate) fn remap(profile: &Profile, old: &Outline, new: &Outline) -> Remapped {
    let new_names = pair_up(old, new);
    let recorded = if profile.traits.probe_based { HashMap::default() } else { lines_of(profile) };
    let align = |(name, recorded): (&&Name, &Lines)| {
        let (before, after) = (old.function(name)?, new.function(new_names.get(name)?)?);
        Some(((*name).clone(), LineMap::of(before, after, recorded, &new_names)))
    };
    let line_maps: HashMap<Name, LineMap> = recorded.par_iter().filter_map(align).collect();
    let has_moved_lines = |(name, map): &(&Name, &LineMap)| {
        recorded[name].keys().any(|&offset| map.alignment.destination(offset).is_some_and(|now| now != offset))
    };
    let mut result = Remapped {
        renamed: names_in(profile).iter().filter(|&name| new_names.get(name).is_some_and(|new| new != name)).count(),
        with_moved_lines: line_maps.iter().filter(has_moved_lines).count(),
        ..Remapped::default()
    };

    let carrier = Carrier { old, new, new_names, line_maps };
    result.profile.traits = profile.traits;
    for (context, function) in &profile.functions {
        result.samples = result.samples.saturating_add(samples_in(function));
        if let Some((name, carried)) = carrier.carry(context.function(), function, &mut result) {
            result.profile.add(Context::new(carrier.callers(context), name), carried);
        }
    }
    result.profile.symbol_list = profile.symbol_list.iter().filter_map(|name| carrier.name(name)).collect();
    result.profile.symbol_list.sort();
    result
}

struct LineMap {
    alignment: Alignment,
    /// The offsets of the code without a line, before and after.
    no_line: Option<(u16, u16)>,
}

impl LineMap {
    /// The profile may be of a build that was optimized otherwise, and so have lines that the old outline lacks.
    fn of(old: &FunctionOutline, new: &FunctionOutline, recorded: &Lines, new_names: &HashMap<&Name, &Name>) -> Self {
        let no_line = old.offset_of_no_line().zip(new.offset_of_no_line());
        let mut lines = old.lines.clone();
        for Line { callees, .. } in lines.values_mut() {
            *callees = callees.iter().map(|callee| new_names.get(callee).copied().unwrap_or(callee).clone()).collect();
        }
        if lines == new.lines {
            return Self { alignment: Alignment::default(), no_line };
        }
        for &offset in recorded.keys().filter(|&&offset| Some(offset) != old.offset_of_no_line()) {
            lines.entry(offset).or_default();
        }
        Self { alignment: Alignment::of(&lines, &new.lines), no_line }
    }

    fn destination(&self, offset: u16) -> Option<u16> {
        match self.no_line {
            Some((before, after)) if offset == before => Some(after),
            _ => self.alignment.destination(offset),
        }
    }
}

struct Carrier<'a> {
    old: &'a Outline,
    new: &'a Outline,
    new_names: HashMap<&'a Name, &'a Name>,
    line_maps: HashMap<Name, LineMap>,
}

impl Carrier<'_> {
    /// A name that the old build lacks, such as that of a library's function, stays as it is.
    fn name(&self, name: &Name) -> Option<Name> {
        match self.new_names.get(name) {
            Some(&new) => Some(new.clone()),
            None => self.old.function(name).is_none().then(|| name.clone()),
        }
    }

    fn location(&self, function: &Name, location: Location) -> Option<Location> {
        let Some(map) = self.line_maps.get(function) else { return Some(location) };
        Some(Location::new(map.destination(location.offset as u16)?.into(), location.discriminator))
    }

    /// A context keeps its inner callers, as far as they can be carried.
    fn callers(&self, context: &Context) -> Vec<Frame> {
        let carry = |Frame { name, location }: &Frame| {
            Some(Frame { name: self.name(name)?, location: self.location(name, *location)? })
        };
        let mut callers: Vec<_> = context.callers().iter().rev().map_while(carry).collect();
        callers.reverse();
        callers
    }

    fn carry(&self, name: &Name, old: &FunctionProfile, result: &mut Remapped) -> Option<(Name, FunctionProfile)> {
        let has_same_flow = |new_name: &Name| {
            let checksums = self.new.function(new_name).map_or(&[][..], |function| &function.checksums);
            old.checksum == 0 || checksums.is_empty() || checksums.contains(&old.checksum)
        };
        let Some(new_name) = self.name(name).filter(has_same_flow) else {
            result.dropped_with_functions = result.dropped_with_functions.saturating_add(samples_in(old));
            return None;
        };
        let dropped_before = result.dropped();
        let mut new = FunctionProfile::default();
        (new.head, new.checksum, new.attributes) = (old.head, old.checksum, old.attributes);
        for (&location, record) in old.body.iter() {
            let Some(location) = self.location(name, location) else {
                result.dropped_with_lines = result.dropped_with_lines.saturating_add(record.count);
                continue;
            };
            let carried = new.record(location);
            carried.add(record.count);
            for (target, count) in record.targets.iter().filter_map(|(it, &count)| Some((self.name(it)?, count))) {
                carried.add_target(&target, count);
            }
        }
        for (location, reads) in old.vtables.iter().filter_map(|(&at, reads)| Some((self.location(name, at)?, reads))) {
            reads.iter().for_each(|(vtable, &count)| new.add_vtable(location, vtable, count));
        }
        for (site, inlinee) in old.inlinees.iter() {
            let Some(location) = self.location(name, site.location) else {
                result.dropped_with_lines = result.dropped_with_lines.saturating_add(samples_in(inlinee));
                continue;
            };
            if let Some((callee, carried)) = self.carry(&site.callee, inlinee, result) {
                *new.inlinee(location, &callee) = carried;
            }
        }
        // A total has a unit of its own, so it shrinks in proportion.
        new.total = match result.dropped() - dropped_before {
            0 => old.total,
            dropped => (old.total as f64 * (1.0 - dropped as f64 / samples_in(old) as f64)) as u64,
        };
        Some((new_name, new))
    }
}

impl Remapped {
    pub fn dropped(&self) -> u64 {
        self.dropped_with_functions.saturating_add(self.dropped_with_lines)
    }
}
