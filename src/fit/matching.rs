//! Finds what each spot of one version of a function has become in another.
//!
//! It works like a diff. First come runs of spots that are alike and occur once on each side, wherever they have moved:
//!
//! ```text
//! old   test 3, branch, add | multiply, compare 97, branch | return
//! new   multiply, compare 97, branch | call log | test 3, branch, add | return
//! ```
//!
//! Then each gap between such runs is aligned with its counterpart, by how alike the spots are. The two builds may be
//! optimized differently, and so lack different spots, which is why a weak match cannot overrule its neighbours.

use std::hash::Hash;
use std::ops::Range;

use super::outline::Spot;
use crate::base::{HashMap, Name};
use crate::binary::Kinds;

/// A match that scores this much stands on its own.
const STRONG: i32 = 6;
/// A gap that would take a larger table is aligned in halves.
const MOST_CELLS: usize = 1 << 22;
/// Gaps of one length up to this are matched in order, even if nothing else speaks for that.
const LONGEST_BLIND_GAP: usize = 3;

/// A spot, with its callees in terms that both versions share.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Token {
    line: i32,
    column: i32,
    discriminator: u32,
    pub work: Work,
    /// The lines and columns from the token before, and to the one after.
    steps: [(i32, i32); 2],
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Work {
    kinds: Kinds,
    constants: u32,
    callees: Vec<u64>,
}

impl Work {
    /// Whether it tells its spot from most others.
    pub fn is_telling(&self) -> bool {
        self.constants != 0 || !self.callees.is_empty()
    }
}

/// `key_of` gives a callee a number that its counterpart in the other version gets too.
pub(super) fn tokens(spots: &[Spot], key_of: impl Fn(&Name) -> u64) -> Vec<Token> {
    let token = |spot: &Spot| {
        let mut callees: Vec<_> = spot.callees.iter().map(&key_of).collect();
        callees.sort_unstable();
        callees.dedup();
        let work = Work { kinds: spot.kinds, constants: spot.constants, callees };
        Token {
            line: spot.line(),
            column: spot.column.into(),
            discriminator: spot.discriminator,
            work,
            steps: [(0, 0); 2],
        }
    };
    let mut tokens: Vec<_> = spots.iter().map(token).collect();
    for next in 1..tokens.len() {
        let step = (tokens[next].line - tokens[next - 1].line, tokens[next].column - tokens[next - 1].column);
        (tokens[next - 1].steps[1], tokens[next].steps[0]) = (step, step);
    }
    tokens
}

/// Above 0, the two are more likely one spot than not.
fn score(old: &Token, new: &Token) -> i32 {
    let (ours, theirs) = (&old.work, &new.work);
    let by_calls = match (ours.callees.is_empty(), theirs.callees.is_empty()) {
        (true, true) => 0,
        (false, false) if ours.callees.iter().any(|callee| theirs.callees.binary_search(callee).is_ok()) => 6,
        (false, false) => -4,
        _ => -2,
    };
    let by_sets = |ours: u32, theirs: u32| match () {
        () if ours == 0 || theirs == 0 => 0,
        () if ours == theirs => 3,
        () if ours & theirs != 0 => 1,
        () => -2,
    };
    let by_place = match (old.column == new.column, old.line == new.line) {
        (true, true) => 5,
        (true, false) => 2,
        (false, _) => 0,
    };
    let by_steps = (0..2).filter(|&side| old.steps[side] == new.steps[side] && old.steps[side] != (0, 0)).count();
    let by_work = by_sets(ours.kinds.0.into(), theirs.kinds.0.into()) + by_sets(ours.constants, theirs.constants);
    by_calls + by_work + by_place + by_steps as i32 + i32::from(old.discriminator == new.discriminator) - 2
}

pub(super) struct Matching<'a> {
    old: &'a [Token],
    new: &'a [Token],
    /// For each old token, the index of the new one.
    pub partners: Vec<Option<usize>>,
    is_taken: Vec<bool>,
}

impl<'a> Matching<'a> {
    /// If it `has_kept_its_length`, the function has as many lines as it had.
    pub fn of(old: &'a [Token], new: &'a [Token], has_kept_its_length: bool) -> Self {
        let mut matching = Self { old, new, partners: vec![None; old.len()], is_taken: vec![false; new.len()] };
        matching.match_runs(3, |token| (&token.work, token.steps[1]), |_| true);
        matching.match_runs(4, |token| &token.work, |run| run.iter().any(|token| token.work.is_telling()));
        matching.match_runs(4, |token| (token.column, token.steps[1], &token.work.callees), |_| true);
        let in_runs: Vec<bool> = matching.partners.iter().map(Option::is_some).collect();
        for gap in matching.gaps() {
            matching.align_gap(gap);
        }
        let leftovers = (matching.unmatched(0..old.len()), matching.untaken(0..new.len()));
        matching.align(&leftovers.0, &leftovers.1, STRONG);
        matching.drop_strays(&in_runs, has_kept_its_length);
        matching
    }

    /// How alike the work of the two versions is, from 0 to 1.
    pub fn likeness(&self) -> f64 {
        let weight = |work: &Work| if work.is_telling() { 2.0 } else { 1.0 };
        let shared = |(old, partner): (&Token, &Option<usize>)| {
            let (ours, theirs) = (&old.work, &self.new[(*partner)?].work);
            let is_near = ours.callees == theirs.callees && ours.kinds.meets(theirs.kinds);
            Some(
                weight(ours)
                    * if ours == theirs {
                        1.0
                    } else if is_near {
                        0.5
                    } else {
                        0.0
                    },
            )
        };
        let shared: f64 = self.old.iter().zip(&self.partners).filter_map(shared).sum();
        let whole: f64 = self.old.iter().chain(self.new).map(|token| weight(&token.work)).sum();
        if whole == 0.0 { 1.0 } else { 2.0 * shared / whole }
    }

    fn pair(&mut self, old: usize, new: usize) {
        (self.partners[old], self.is_taken[new]) = (Some(new), true);
    }

    fn are_free(&self, old: usize, new: usize) -> bool {
        self.partners.get(old) == Some(&None) && self.is_taken.get(new) == Some(&false)
    }

    fn unmatched(&self, old: Range<usize>) -> Vec<usize> {
        old.filter(|&index| self.partners[index].is_none()).collect()
    }

    fn untaken(&self, new: Range<usize>) -> Vec<usize> {
        new.filter(|&index| !self.is_taken[index]).collect()
    }

    /// Matches the runs of this length whose keys occur once on each side, and goes on from them while the keys agree.
    fn match_runs<Key: Hash + Eq>(
        &mut self,
        length: usize,
        key_of: impl Fn(&'a Token) -> Key,
        is_telling: impl Fn(&[Token]) -> bool,
    ) {
        let [old_keys, new_keys] = [self.old, self.new].map(|tokens| Vec::from_iter(tokens.iter().map(&key_of)));
        let mut starts = HashMap::<&[Key], [Vec<usize>; 2]>::default();
        for (side, keys) in [&old_keys, &new_keys].into_iter().enumerate() {
            let is_free = |index: usize| if side == 0 { self.partners[index].is_none() } else { !self.is_taken[index] };
            for (start, run) in
                keys.windows(length).enumerate().filter(|&(start, _)| (start..start + length).all(is_free))
            {
                starts.entry(run).or_default()[side].push(start);
            }
        }
        let unique = |[old, new]: [Vec<usize>; 2]| (old.len() == 1 && new.len() == 1).then(|| (old[0], new[0]));
        let mut seeds: Vec<_> = starts.into_values().filter_map(unique).collect();
        seeds.retain(|&(old, _)| is_telling(&self.old[old..old + length]));
        seeds.sort_unstable();
        for &(old, new) in &seeds {
            for step in 0..length {
                if self.are_free(old + step, new + step) {
                    self.pair(old + step, new + step);
                }
            }
        }
        for (old, new) in seeds {
            let forwards = (length..).map(|step| (old + step, new + step));
            let backwards = (1..=old.min(new)).map(|step| (old - step, new - step));
            let agree = |&(old, new): &(usize, usize)| self.are_free(old, new) && old_keys[old] == new_keys[new];
            let more: Vec<_> = forwards.take_while(agree).chain(backwards.take_while(agree)).collect();
            more.into_iter().for_each(|(old, new)| self.pair(old, new));
        }
    }

    /// The runs of old tokens that are not matched.
    fn gaps(&self) -> Vec<Range<usize>> {
        let indices = self.unmatched(0..self.old.len());
        indices.chunk_by(|one, next| one + 1 == *next).map(|run| run[0]..run[run.len() - 1] + 1).collect()
    }

    /// The counterpart is what is free after the partner of the token before, and before that of the token after. Those
    /// are the same tokens unless code has moved.
    fn align_gap(&mut self, gap: Range<usize>) {
        let from = gap.start.checked_sub(1).and_then(|before| self.partners[before]).map_or(0, |partner| partner + 1);
        let to = self.partners.get(gap.end).copied().flatten().unwrap_or(self.new.len());
        let is_free = |index: &usize| !self.is_taken[*index];
        let mut counterpart: Vec<_> = (from..self.new.len()).take_while(is_free).collect();
        let mut before_next: Vec<_> = (0..to).rev().take_while(is_free).collect();
        before_next.reverse();
        if before_next != counterpart {
            counterpart.extend(before_next);
        }
        self.align(&Vec::from_iter(gap.clone()), &counterpart, 1);

        for rest in self.unmatched(gap).chunk_by(|one, next| one + 1 == *next) {
            let first = rest[0].checked_sub(1).map_or(Some(0), |before| Some(self.partners[before]? + 1));
            let end = self.partners.get(rest[0] + rest.len()).map_or(Some(self.new.len()), |&partner| partner);
            let Some(first) = first.filter(|first| Some(first + rest.len()) == end) else { continue };
            for (&old, new) in rest.iter().zip(first..).filter(|_| rest.len() <= LONGEST_BLIND_GAP) {
                if self.are_free(old, new) && self.old[old].work.callees == self.new[new].work.callees {
                    self.pair(old, new);
                }
            }
        }
    }

    /// Matches these tokens in their order, for the greatest sum of scores. Each match has to score `least`.
    fn align(&mut self, old: &[usize], new: &[usize], least: i32) {
        if old.len() * new.len() > MOST_CELLS {
            let ((old_first, old_rest), (new_first, new_rest)) =
                (old.split_at(old.len() / 2), new.split_at(new.len() / 2));
            self.align(old_first, new_first, least);
            return self.align(old_rest, new_rest, least);
        }
        // The cell of a row and a column has the best sum for the tokens from there on.
        let width = new.len() + 1;
        let mut best = vec![0; (old.len() + 1) * width];
        for row in (0..old.len()).rev() {
            for column in (0..new.len()).rev() {
                let cell = row * width + column;
                let score = score(&self.old[old[row]], &self.new[new[column]]);
                let if_matched = if score >= least { score + best[cell + width + 1] } else { 0 };
                best[cell] = if_matched.max(best[cell + width]).max(best[cell + 1]);
            }
        }
        let (mut row, mut column) = (0, 0);
        while row < old.len() && column < new.len() {
            let cell = row * width + column;
            let score = score(&self.old[old[row]], &self.new[new[column]]);
            if score >= least && best[cell] == score + best[cell + width + 1] {
                self.pair(old[row], new[column]);
                (row, column) = (row + 1, column + 1);
            } else if best[cell] == best[cell + width] {
                row += 1;
            } else {
                column += 1;
            }
        }
    }

    /// Undoes the weak matches that move by other lines than the sure ones on both sides, where those move alike.
    fn drop_strays(&mut self, in_runs: &[bool], has_kept_its_length: bool) {
        let shift_of = |index: usize| Some(self.new[self.partners[index]?].line - self.old[index].line);
        let is_sure = |&index: &usize| {
            let old = &self.old[index];
            let is_strong = |partner: usize| {
                let new = &self.new[partner];
                score(old, new) >= STRONG && (old.line == new.line || (old.work.is_telling() && new.work.is_telling()))
            };
            in_runs[index] || self.partners[index].is_some_and(is_strong)
        };
        let anchors = (0..self.old.len()).filter(is_sure).map(|index| (index, shift_of(index)));
        let (mut from, mut before) = (0, Some(0));
        let mut strays = Vec::new();
        for (anchor, after) in anchors.chain([(self.old.len(), has_kept_its_length.then_some(0))]) {
            strays.extend((from..anchor).filter(|&index| before == after && shift_of(index) != after));
            (from, before) = (anchor + 1, after);
        }
        strays.into_iter().for_each(|index| self.partners[index] = None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Statements of two to five spots each, whose work is drawn from few kinds and constants.
    fn statements(random: &mut fastrand::Rng, count: usize) -> Vec<Vec<Spot>> {
        let spot = |random: &mut fastrand::Rng| {
            let constants = if random.bool() { 1 << random.u32(..32) } else { 0 };
            Spot { kinds: Kinds(1 << random.u16(..10)), constants, ..Spot::default() }
        };
        (0..count).map(|_| (0..random.usize(2..6)).map(|_| spot(random)).collect()).collect()
    }

    /// Gives the spots, laid out with drawn spaces and line breaks, and the statement and place that each is from.
    fn formatted(random: &mut fastrand::Rng, all: &[Vec<Spot>], order: &[usize]) -> (Vec<Token>, Vec<(usize, usize)>) {
        let (mut spots, mut origins, mut offset) = (Vec::new(), Vec::new(), 0);
        for &statement in order {
            let mut column = random.u16(1..9);
            offset += 1;
            for (place, spot) in all[statement].iter().enumerate() {
                offset += u16::from(random.u8(..5) == 0);
                column += random.u16(1..9);
                spots.push(Spot { offset, column, ..spot.clone() });
                origins.push((statement, place));
            }
        }
        (tokens(&spots, |_| 0), origins)
    }

    #[test]
    fn spots_are_followed_through_formatting_insertions_and_moves() {
        let (mut right, mut all) = (0, 0);
        for seed in 0..50 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let statements = statements(random, 44);
            let old_order: Vec<_> = (0..40).collect();
            let mut new_order = old_order.clone();
            new_order[random.usize(..20)..random.usize(30..40)].rotate_left(3);
            (40..44).for_each(|inserted| new_order.insert(random.usize(..40), inserted));
            let (old, old_origins) = formatted(random, &statements, &old_order);
            let (new, new_origins) = formatted(random, &statements, &new_order);
            let partners = Matching::of(&old, &new, false).partners;
            let is_right = |(partner, origin): &(&Option<usize>, &(usize, usize))| {
                partner.is_some_and(|it| new_origins[it] == **origin)
            };
            right += partners.iter().zip(&old_origins).filter(is_right).count();
            all += old.len();
        }
        assert!(100 * right >= 98 * all, "{right} of {all}");
    }

    #[test]
    fn spots_that_only_one_build_has_move_nothing() {
        for seed in 0..50 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let statements = statements(random, 30);
            let (whole, _) = formatted(random, &statements, &Vec::from_iter(0..30));
            let [old, new] = [(); 2].map(|()| Vec::from_iter(whole.iter().filter(|_| random.u8(..6) != 0).cloned()));
            let partners = Matching::of(&old, &new, true).partners;
            let has_moved =
                |(token, partner): &(&Token, &Option<usize>)| partner.is_some_and(|it| new[it].line != token.line);
            assert!(old.iter().zip(&partners).filter(has_moved).count() <= 2, "seed {seed}");
        }
    }
}
