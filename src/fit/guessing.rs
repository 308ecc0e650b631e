//! Works out what has become of a profile's functions from the new build alone. The profile stands in for the old build:
//! it shows which lines had code, and what they called.

use profgen_profile::{Location, Profile};
use rayon::prelude::*;

use super::alignment::Alignment;
use super::changes::{Changes, Fate, MisfitCause, has_discriminators_of, lines_of};
use super::kin::{Description, family_of};
use super::outline::{FunctionOutline, Line, Lines, Outline};
use super::places::Places;
use crate::base::{HashMap, Name};
use crate::profile_tools::names_in;

/// Another lambda has taken a lambda's number if its lines fit the profile better by this much.
const LEAD_OF_A_RIVAL: i32 = 3;
const MOST_RIVALS: usize = 200;

impl<'a> Changes<'a> {
    pub fn guessed(profile: &'a Profile, build: &'a Outline) -> Self {
        let recorded = lines_of(profile);
        let mut families = HashMap::<String, Vec<&Name>>::default();
        for (name, family) in build.functions.par_iter().map(|(name, _)| (name, family_of(name))).collect::<Vec<_>>() {
            families.entry(family).or_default().push(name);
        }
        families.values_mut().for_each(|names| names.sort_unstable());
        let guesser = Guesser { build, has_discriminators: has_discriminators_of(&recorded, build), families };
        let fate_of = |name: &'a Name| (name, guesser.fate_of(name, recorded.get(name), profile.traits.probe_based));
        Self { fates: names_in(profile).into_par_iter().map(fate_of).collect(), new: build }
    }
}

struct Guesser<'a> {
    build: &'a Outline,
    has_discriminators: bool,
    families: HashMap<String, Vec<&'a Name>>,
}

impl<'a> Guesser<'a> {
    fn fate_of(&self, name: &'a Name, recorded: Option<&Lines>, is_by_probes: bool) -> Fate<'a> {
        let kin = || self.families.get(&family_of(name));
        let Some(function) = self.build.function(name) else {
            return Fate::Lost(if kin().is_some() { MisfitCause::Renamed } else { MisfitCause::Gone });
        };
        let as_it_was = Fate::Found { name, places: None, cause_of_no_place: MisfitCause::LinesMoved };
        let Some(recorded) = recorded else {
            let is_unverified = is_by_probes && function.checksums.is_empty();
            return if is_unverified { Fate::Lost(MisfitCause::Unverified) } else { as_it_was };
        };
        let mut with_lines = recorded.clone();
        function.offset_of_no_line().and_then(|offset| with_lines.remove(&offset));
        let lines = function.lines();
        // GCC gives a lambda no line, so a profile by llvm-profgen's rules counts its lines from the top of the file.
        if function.declared.is_none() && !lines.is_empty() && with_lines.keys().next() > lines.keys().next_back() {
            return as_it_was;
        }
        let alignment = Alignment::of(&with_lines, &lines, self.has_discriminators);
        let is_outdone = || self.has_a_better_rival(name, kin().map_or(&[], Vec::as_slice), &with_lines, &alignment);
        if !alignment.is_perfect() && is_outdone() {
            return Fate::Lost(MisfitCause::Renamed);
        }
        let mut places = self.places(&with_lines, &lines, &alignment);
        places.lines.extend(function.offset_of_no_line().map(|offset| (offset, offset)));
        let cause_of_no_place = if alignment.has_moves() { MisfitCause::LinesMoved } else { MisfitCause::Unverified };
        Fate::Found { name, places: Some(places), cause_of_no_place }
    }

    /// Instances of one template share their line, and only differ by what the optimizer has left of them.
    fn has_a_better_rival(&self, name: &Name, kin: &[&Name], recorded: &Lines, own: &Alignment) -> bool {
        let function = &self.build.functions[name];
        let description = Description::of(name, &function.source_name);
        if !description.was_numbered {
            return false;
        }
        let line_of = |function: &FunctionOutline| function.declared.as_ref().map(|declared| declared.line);
        let others = kin.iter().map(|&other| (other, &self.build.functions[other]));
        let rivals = others.filter(|(other, rival)| {
            line_of(rival) != line_of(function) && Description::of(other, &rival.source_name).text == description.text
        });
        rivals.take(MOST_RIVALS).any(|(_, rival)| {
            let alignment = Alignment::of(recorded, &rival.lines(), self.has_discriminators);
            alignment.is_perfect() || alignment.cost + LEAD_OF_A_RIVAL <= own.cost
        })
    }

    /// An optimizer drops and merges lines. So where nothing has moved, a line without code still has its place, unless the
    /// function has no code at all, or has some nearby that the profile knows nothing of.
    fn places(&self, recorded: &Lines, lines: &Lines, alignment: &Alignment) -> Places<'a> {
        let mut places = Places::default();
        for (&offset, line) in recorded {
            let Some(destination) = alignment.destination(offset) else { continue };
            let Some(now) = lines.get(&destination) else {
                let mut nearby = [offset.wrapping_sub(1), offset.wrapping_add(1)].into_iter();
                let may_have_moved = nearby.any(|near| lines.contains_key(&near) && !recorded.contains_key(&near));
                let is_mostly_there = 2 * recorded.keys().filter(|it| lines.contains_key(it)).count() > recorded.len();
                if !alignment.has_moves() && is_mostly_there && !may_have_moved {
                    places.lines.insert(offset, offset);
                }
                continue;
            };
            places.lines.insert(offset, destination);
            for &discriminator in line.discriminators.iter().filter(|_| self.has_discriminators) {
                let is_absent = alignment.has_moves() && !now.discriminators.contains(&discriminator);
                if is_absent || has_lost_a_call(line, now, discriminator) {
                    places.parts.insert(Location::new(offset.into(), discriminator), Vec::new());
                }
            }
        }
        places
    }
}

/// Whether a function that was called at this discriminator is now called only at others, where it was not.
fn has_lost_a_call(recorded: &Line, now: &Line, discriminator: u32) -> bool {
    let here = recorded.callees.iter().filter(|(_, at)| at.contains(&discriminator));
    let mut still_called = here.filter_map(|(callee, before)| Some((before, now.callees.get(callee)?)));
    still_called.any(|(before, after)| !after.contains(&discriminator) && !after.is_subset(before))
}
