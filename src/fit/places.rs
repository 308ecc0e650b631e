//! Where the locations of one function's profile are in its new version.

use std::collections::BTreeMap;

use profgen_profile::Location;

use super::outline::Spot;
use crate::base::{HashMap, Name};
use crate::binary::Kinds;

/// A location that is in neither map has no place in the new version.
#[derive(Default)]
pub(super) struct Places<'a> {
    /// The lines that have moved in one piece, or not at all.
    pub lines: HashMap<u16, u16>,
    /// The locations of lines that were split, joined or rewritten, each with its old spots and where those are now. A
    /// location that is here is not looked up by its line.
    pub parts: HashMap<Location, Vec<(&'a Spot, Location)>>,
}

/// What is known of a function's two versions, besides their spots.
pub(super) struct Circumstances {
    /// The lines that the profile has records on. It may be of a build that was optimized otherwise than the old one.
    pub recorded: Vec<u16>,
    /// Otherwise the profile or one of the builds lacks discriminators, and each line goes where most of it has gone.
    pub has_discriminators: bool,
    pub has_kept_its_length: bool,
}

impl<'a> Places<'a> {
    /// `partners` has the index of the new spot for each old one.
    pub fn of(old: &'a [Spot], new: &[Spot], partners: &[Option<usize>], circumstances: &Circumstances) -> Self {
        let pairs: Vec<(&Spot, &Spot)> =
            old.iter().zip(partners).filter_map(|(spot, partner)| Some((spot, &new[(*partner)?]))).collect();
        let mut places = Self::default();
        // The shift at the start and at the end of each line that has a match.
        let mut shifts = BTreeMap::new();
        for line in pairs.chunk_by(|one, next| one.0.offset == next.0.offset) {
            let shift = |(old, new): &(&Spot, &Spot)| new.line() - old.line();
            shifts.insert(line[0].0.line(), (shift(&line[0]), shift(&line[line.len() - 1])));
            places.add_line(line, circumstances.has_discriminators);
        }

        // A line of which nothing was matched goes along with its neighbours, if they agree.
        for offset in old.iter().map(|spot| spot.offset).chain(circumstances.recorded.iter().copied()) {
            let line = i32::from(offset.cast_signed());
            let same_side = |&(&other, _): &(&i32, _)| (other < 0) == (line < 0);
            let before = shifts.range(..line).next_back().filter(same_side).map(|(_, &(_, at_end))| at_end);
            let after = shifts.range(line..).next().filter(same_side).map(|(_, &(at_start, _))| at_start);
            let before = before.or((line >= 0).then_some(0));
            let after = after.or(circumstances.has_kept_its_length.then_some(0));
            let shift = match (before, after) {
                (Some(before), Some(after)) => (before == after).then_some(before),
                (one, other) => one.or(other).or(Some(0)),
            };
            if let Some(shift) = shift.filter(|_| !shifts.contains_key(&line)) {
                places.lines.insert(offset, (line + shift) as u16);
            }
        }
        places
    }

    /// `pairs` are the matched spots of one old line.
    fn add_line(&mut self, pairs: &[(&'a Spot, &Spot)], has_discriminators: bool) {
        let count_on = |offset: u16| pairs.iter().filter(|(_, new)| new.offset == offset).count();
        let destinations = pairs.chunk_by(|one, next| one.1.offset == next.1.offset).map(|run| run[0].1.offset);
        let main = destinations.rev().max_by_key(|&offset| count_on(offset)).expect("a line has spots");
        let keeps_discriminator = pairs.iter().filter(|(old, new)| old.discriminator == new.discriminator).count();
        let is_split = count_on(main) < pairs.len();
        let is_renumbered = has_discriminators && 2 * keeps_discriminator <= pairs.len();
        if !is_renumbered {
            self.lines.insert(pairs[0].0.offset, main);
        }
        if !has_discriminators || !(is_split || is_renumbered) {
            return;
        }
        for &(old, new) in pairs {
            self.parts.entry(old.location()).or_default().push((old, new.location()));
        }
    }

    /// A record's count holds for all code at its location.
    pub fn of_record(&self, location: Location) -> Vec<Location> {
        self.of_spots(location, |_| true)
    }

    /// Where the calls of `callee` are, by its old name.
    pub fn of_call(&self, location: Location, callee: &Name) -> Vec<Location> {
        let direct = self.of_spots(location, |spot| spot.callees.contains(callee));
        let indirect = || self.of_spots(location, |spot| spot.kinds.meets(Kinds::INDIRECT));
        let any = || self.of_record(location).into_iter().take(1).collect();
        let found = if direct.is_empty() { indirect() } else { direct };
        if found.is_empty() { any() } else { found }
    }

    fn of_spots(&self, location: Location, is_wanted: impl Fn(&Spot) -> bool) -> Vec<Location> {
        let Some(parts) = self.parts.get(&location) else {
            let line = self.lines.get(&(location.offset as u16));
            return line.map(|&offset| Location::new(offset.into(), location.discriminator)).into_iter().collect();
        };
        let mut found: Vec<_> = parts.iter().filter(|(spot, _)| is_wanted(spot)).map(|&(_, now)| now).collect();
        found.sort_unstable();
        found.dedup();
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spots(all: &[(u16, u32)]) -> Vec<Spot> {
        all.iter().map(|&(offset, discriminator)| Spot { offset, discriminator, ..Spot::default() }).collect()
    }

    fn destinations(old: &[(u16, u32)], new: &[(u16, u32)], partners: &[Option<usize>]) -> Vec<Vec<(u32, u32)>> {
        let circumstances =
            Circumstances { recorded: Vec::new(), has_discriminators: true, has_kept_its_length: false };
        let (old, new) = (spots(old), spots(new));
        let places = Places::of(&old, &new, partners, &circumstances);
        let pairs =
            |spot: &Spot| places.of_record(spot.location()).iter().map(|it| (it.offset, it.discriminator)).collect();
        old.iter().map(pairs).collect()
    }

    /// `if (a + b) c();` becomes three lines, of which the first two run as often as the test did.
    #[test]
    fn a_line_that_is_split_gives_each_part_its_count() {
        let found = destinations(&[(1, 0), (1, 0), (1, 1)], &[(1, 0), (2, 0), (3, 0)], &[0, 1, 2].map(Some));
        assert_eq!(found, [vec![(1, 0), (2, 0)], vec![(1, 0), (2, 0)], vec![(3, 0)]]);
    }

    #[test]
    fn lines_that_are_joined_are_told_apart_by_discriminators() {
        assert_eq!(destinations(&[(1, 0), (2, 0)], &[(1, 0), (1, 1)], &[0, 1].map(Some)), [[(1, 0)], [(1, 1)]]);
    }

    #[test]
    fn a_line_without_a_match_follows_its_neighbours_unless_it_was_deleted() {
        let (old, partners) = ([(1, 0), (2, 0), (3, 0)], [Some(0), None, Some(1)]);
        assert_eq!(destinations(&old, &[(5, 0), (7, 0)], &partners)[1], [(6, 0)]);
        assert_eq!(destinations(&old, &[(5, 0), (6, 0)], &partners)[1], []);
    }
}
