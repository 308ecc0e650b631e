//! Finds where the lines that a profile has of a function are in a build.
//!
//! An edit shifts all the lines below it by one amount. So each old line is given a *shift*, at a cost for how unlike
//! the line is that it lands on, and a further cost wherever the shift changes. The cheapest choice wins:
//!
//! ```text
//! old  1: code   2: calls f   3: calls g   4: code        shifts 0, 0, 2, 2 cost one change
//! new  1: code   2: calls f   5: calls g   6: code        shifts 0, 0, 0, 0 cost two absent lines and a displaced call
//! ```
//!
//! Two optimized builds of one source lack different lines. That is why a change costs more than two absent lines.

use super::outline::{Line, Lines};
use crate::base::{HashMap, HashSet, Name};

const CHANGE_OF_SHIFT: i32 = 5;
/// The new build has no code on the line.
const ABSENT: i32 = 2;
/// The profile has parts of the line that the build lacks.
const OTHER_PARTS: i32 = 1;
/// The line does not call what it did, and another line has taken that up.
const DISPLACED_CALL: i32 = 4;

/// Shifts up to this size are always tried. Larger ones must be suggested by a call.
const NEAR: i32 = 12;
/// This bounds the suggested shifts of a long function, and so the time and the memory.
const MOST_LINES_TIMES_SHIFTS: usize = 4_000_000;
/// A call that more lines than this have suggests nothing.
const MOST_LOOKALIKES: usize = 8;

/// The offsets from here on stand for lines above the declaration, as of a macro's file. They are not aligned.
const FIRST_ABOVE: u16 = 1 << 15;

#[derive(Default)]
pub(super) struct Alignment {
    /// The lines that are surely not where they were, each with where it is now, if that can be told.
    moved: HashMap<u16, Option<u16>>,
    /// How unlike the two versions are, even so.
    pub cost: i32,
}

impl Alignment {
    pub fn of(old: &Lines, new: &Lines, has_discriminators: bool) -> Self {
        let costs = Costs::new(old, new, has_discriminators);
        let old: Vec<(u16, &Line)> = old.range(..FIRST_ABOVE).map(|(&offset, line)| (offset, line)).collect();
        let in_place = old.iter().map(|&(offset, line)| costs.of(line, offset, 0)).sum();
        if new.is_empty() || in_place < CHANGE_OF_SHIFT {
            return Self { cost: in_place, ..Self::default() };
        }
        let shifts = shifts_to_try(&old, new);
        let row = |&(offset, line): &(u16, &Line)| shifts.iter().map(|&shift| costs.of(line, offset, shift)).collect();
        let own_costs: Vec<Vec<i32>> = old.iter().map(row).collect();

        let mut alignment = Self::default();
        for (&(offset, _), totals) in old.iter().zip(least_totals(&own_costs)) {
            alignment.cost = totals.iter().copied().min().unwrap_or(0);
            if totals[0] > alignment.cost {
                let best: Vec<_> = (0..shifts.len()).filter(|&index| totals[index] == alignment.cost).collect();
                alignment.moved.insert(offset, shifted(offset, shifts[best[0]]).filter(|_| best.len() == 1));
            }
        }
        alignment
    }

    pub fn has_moves(&self) -> bool {
        !self.moved.is_empty()
    }

    pub fn is_perfect(&self) -> bool {
        self.cost == 0
    }

    /// Gives `None` where that cannot be told.
    pub fn destination(&self, offset: u16) -> Option<u16> {
        self.moved.get(&offset).copied().unwrap_or(Some(offset))
    }
}

fn shifted(offset: u16, shift: i32) -> Option<u16> {
    u16::try_from(i32::from(offset) + shift).ok().filter(|&offset| offset < FIRST_ABOVE)
}

struct Costs<'a> {
    new: &'a Lines,
    has_discriminators: bool,
    /// The functions that the new version calls from a line where the old one does not.
    displaced: HashSet<&'a Name>,
}

impl<'a> Costs<'a> {
    fn new(old: &Lines, new: &'a Lines, has_discriminators: bool) -> Self {
        let mut displaced = HashSet::default();
        for (offset, line) in new {
            let was_there = |callee: &&Name| old.get(offset).is_some_and(|line| line.callees.contains_key(*callee));
            displaced.extend(line.callees.keys().filter(|callee| !was_there(callee)));
        }
        Self { new, has_discriminators, displaced }
    }

    fn of(&self, old: &Line, offset: u16, shift: i32) -> i32 {
        // A shift must not take a line away from a call that is where it was, either.
        let in_place = self.new.get(&offset).filter(|_| shift != 0);
        let is_elsewhere = |callee: &Name| {
            self.displaced.contains(callee) || in_place.is_some_and(|line| line.callees.contains_key(callee))
        };
        let lost_call = if old.callees.keys().any(is_elsewhere) { DISPLACED_CALL } else { 0 };
        let Some(new) = shifted(offset, shift).and_then(|offset| self.new.get(&offset)) else {
            return ABSENT + lost_call;
        };
        let shares_a_callee = old.callees.keys().any(|callee| new.callees.contains_key(callee));
        let may_make_calls = old.callees.is_empty() || new.calls_indirectly || shares_a_callee;
        let lacks_parts = self.has_discriminators && !old.discriminators.is_subset(&new.discriminators);
        (if may_make_calls { 0 } else { lost_call.max(ABSENT) }) + if lacks_parts { OTHER_PARTS } else { 0 }
    }
}

/// The first is 0.
fn shifts_to_try(old: &[(u16, &Line)], new: &Lines) -> Vec<i32> {
    let mut by_callee = HashMap::<&Name, Vec<u16>>::default();
    for (&offset, line) in new.range(..FIRST_ABOVE) {
        line.callees.keys().for_each(|callee| by_callee.entry(callee).or_default().push(offset));
    }
    let mut votes = HashMap::<i32, usize>::default();
    for &(offset, line) in old {
        let lookalikes = line.callees.keys().filter_map(|callee| by_callee.get(callee));
        for &there in lookalikes.filter(|lines| lines.len() <= MOST_LOOKALIKES).flatten() {
            *votes.entry(i32::from(there) - i32::from(offset)).or_default() += 1;
        }
    }
    let mut far: Vec<_> = votes.into_iter().filter(|(shift, _)| shift.abs() > NEAR).collect();
    far.sort_unstable_by_key(|&(shift, votes)| (std::cmp::Reverse(votes), shift));
    let far = far.into_iter().take(MOST_LINES_TIMES_SHIFTS / old.len()).map(|(shift, _)| shift);
    (0..=NEAR).chain(-NEAR..0).chain(far).collect()
}

/// For each line and shift, the least cost of the whole function if that line has that shift.
fn least_totals(own_costs: &[Vec<i32>]) -> Vec<Vec<i32>> {
    let width = own_costs.first().map_or(0, Vec::len);
    // Passing a line adds its costs, and lets any shift follow from the cheapest.
    let pass = |before: &mut Vec<i32>, own: &Vec<i32>| {
        let sums: Vec<i32> = before.iter().zip(own).map(|(before, own)| before + own).collect();
        let by_change = sums.iter().min()? + CHANGE_OF_SHIFT;
        Some(std::mem::replace(before, sums.into_iter().map(|sum| sum.min(by_change)).collect()))
    };
    // The declaration itself has not moved.
    let at_start = (0..width).map(|index| if index == 0 { 0 } else { CHANGE_OF_SHIFT }).collect();
    let above = own_costs.iter().scan(at_start, pass);
    let below: Vec<_> = own_costs.iter().rev().scan(vec![0; width], pass).collect();
    let total = |((above, own), below): ((Vec<i32>, &Vec<i32>), &Vec<i32>)| {
        (0..width).map(|index| above[index] + own[index] + below[index]).collect()
    };
    above.zip(own_costs).zip(below.iter().rev()).map(total).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(all: &[(u16, &str)]) -> Lines {
        let line = |&(offset, callees): &(u16, &str)| {
            let callees = callees.split_whitespace().map(|callee| (Name::new(callee), [0].into())).collect();
            (offset, Line { callees, ..Line::default() })
        };
        all.iter().map(line).collect()
    }

    fn destinations(old: &Lines, new: &Lines) -> Vec<Option<u16>> {
        let alignment = Alignment::of(old, new, true);
        old.keys().map(|&offset| alignment.destination(offset)).collect()
    }

    #[test]
    fn the_example_of_the_module() {
        let old = lines(&[(1, ""), (2, "f"), (3, "g"), (4, "")]);
        let new = lines(&[(1, ""), (2, "f"), (5, "g"), (6, "")]);
        assert_eq!(destinations(&old, &new), [1, 2, 5, 6].map(Some));
    }

    #[test]
    fn a_line_with_two_equal_candidates_goes_to_neither() {
        assert_eq!(destinations(&lines(&[(1, "f")]), &lines(&[(4, "f"), (7, "f")])), [None]);
    }

    #[test]
    fn lines_that_were_optimized_away_have_not_moved() {
        let old = lines(&[(1, "f"), (2, ""), (3, "f"), (4, ""), (5, "g")]);
        assert!(!Alignment::of(&old, &lines(&[(1, "f"), (5, "g")]), true).has_moves());
    }

    #[test]
    fn drawn_insertions_are_followed() {
        for seed in 0..60 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut old, mut new, mut expected) = (Lines::new(), Lines::new(), Vec::new());
            let mut shift = 0;
            // The first function has hundreds of different shifts.
            for offset in 0..if seed == 0 { 1200 } else { 40 } {
                shift += if offset % 4 == 0 && rng.bool() { rng.u16(1..30) } else { 0 };
                let callee = format!("f{offset}");
                old.extend(lines(&[(offset, &callee)]));
                new.extend(lines(&[(offset + shift, &callee)]));
                expected.push(Some(offset + shift));
            }
            assert_eq!(destinations(&old, &new), expected, "seed {seed}");
        }
    }
}
