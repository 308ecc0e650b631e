//! Pairs each function of an old build with the one that it has become.
//!
//! A name that is in both builds stands for itself, unless it has a number in it. The others are paired by ever weaker
//! evidence. Take an edit that puts a new lambda before the one in `each(n, [](int x) { … })`:
//!
//! | Evidence | Pair |
//! |---|---|
//! | Among lambdas of one function, the likest body | `$_0` and `$_1` |
//! | Of its kin, only it calls that one | `invoke<$_0>` and `invoke<$_1>` |
//! | Its paired caller calls it at the same spot | `function(const $_0&)` and `function(const $_1&)` |
//!
//! The last of these also finds a function that has a wholly new name.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::path::Path;

use rayon::prelude::*;

use super::kin::{Description, family_of};
use super::matching::{Matching, Token, tokens};
use super::outline::{FunctionOutline, Outline, Spot};
use crate::base::{Guid, HashMap, HashSet, Name};

/// Functions of different names are one if a caller says so, and their bodies are this alike.
const ALIKE: f64 = 0.6;
/// Without a caller's word, it takes this.
const VERY_ALIKE: f64 = 0.8;
const MOST_BODIES_COMPARED: usize = 400;
/// A lambda is paired with the likest of its kin if it is at least this alike, and ahead of the next by this.
const LEAST_LIKENESS: f64 = 0.35;
const LEAST_LEAD: f64 = 0.05;
/// Between two builds that are optimized differently, a lambda is not wholly like itself.
const BONUS_OF_THE_SAME_NAME: f64 = 0.2;
const MOST_LAMBDAS_COMPARED: usize = 200;
/// A body with this many calls and constants is not like another by chance.
const TELLING_SPOTS: usize = 3;

const OLD: usize = 0;
const NEW: usize = 1;

struct Unpaired<'a> {
    name: &'a Name,
    function: &'a FunctionOutline,
    family: String,
    description: Description,
    /// The other build has a function of this name.
    has_namesake: bool,
}

impl<'a> Unpaired<'a> {
    /// The folder may hold a version.
    fn file(&self) -> Option<&'a Path> {
        Some(Path::new(self.function.declared.as_ref()?.file.file_name()?))
    }

    /// Its name without scope and generic arguments.
    fn short_name(&self) -> &'a str {
        self.function.source_name.split('<').next().unwrap_or_default()
    }

    fn line(&self) -> u32 {
        self.function.declared.as_ref().map_or(0, |declared| declared.line)
    }
}

/// What is kept for both builds has the old one's first.
pub(super) struct Pairing<'a> {
    outlines: [&'a Outline; 2],
    /// The other build's name for each function that is paired.
    partners: [HashMap<&'a Name, &'a Name>; 2],
    unpaired: [HashMap<&'a Name, Unpaired<'a>>; 2],
    /// A number for each callee whose family both builds have.
    family_keys: HashMap<&'a Name, u64>,
    /// The old functions that are paired, and whose calls have not been looked at yet.
    unvisited: Vec<&'a Name>,
}

impl<'a> Pairing<'a> {
    pub fn of(old: &'a Outline, new: &'a Outline) -> Self {
        let outlines = [old, new];
        let unpaired = [OLD, NEW].map(|side| {
            let describe = |(name, function): (&'a Name, &'a FunctionOutline)| {
                let has_namesake = outlines[1 - side].function(name).is_some();
                let (family, description) = (family_of(name), Description::of(name, &function.source_name));
                (name, Unpaired { name, function, family, description, has_namesake })
            };
            outlines[side].functions.par_iter().map(describe).collect()
        });
        let family_keys = family_keys(outlines);
        let mut pairing = Self { outlines, partners: Default::default(), unpaired, family_keys, unvisited: Vec::new() };

        pairing.pair_by(|_, it| (!it.description.was_numbered).then_some(it.name));
        pairing.pair_by(|_, it| Some(it.description.text.clone()));
        pairing.pair_by(|_, it| Some((it.description.text.clone(), it.file())));
        pairing.pair_lambdas();
        pairing.follow_calls();
        pairing.pair_by(|_, it| Some(it.name));
        pairing.pair_by(|_, it| Some((it.description.text.clone(), it.file(), it.line())));
        pairing.pair_by(|_, it| Some(it.description.text.clone()));
        // Rust's generic arguments are in the source's name, so only a signature may differ here.
        pairing.pair_by(|_, it| Some((it.family.clone(), &it.function.source_name, it.file())));
        pairing.pair_equal_bodies();
        pairing.follow_calls();
        pairing.pair_like_bodies();
        pairing.follow_calls();
        pairing
    }

    pub fn new_name(&self, old: &Name) -> Option<&'a Name> {
        self.partners[OLD].get(old).copied()
    }

    /// Whether a function of the new build may be what an old one without a partner has become.
    pub fn has_candidates(&self) -> HashSet<&'a Name> {
        let families: HashSet<&str> = self.unpaired[NEW].values().map(|it| it.family.as_str()).collect();
        let has_any = |it: &&Unpaired| it.has_namesake || families.contains(it.family.as_str());
        self.unpaired[OLD].values().filter(has_any).map(|it| it.name).collect()
    }

    /// The spots of two functions, in terms that both builds share.
    pub fn tokens_of(&self, old: &[Spot], new: &[Spot]) -> [Vec<Token>; 2] {
        [self.tokens(OLD, old), self.tokens(NEW, new)]
    }

    fn tokens(&self, side: usize, spots: &[Spot]) -> Vec<Token> {
        // Callees of which the other build has no kin may have been renamed, so they all look alike.
        tokens(spots, |callee| match self.partners[side].get(callee) {
            Some(partner) => if side == OLD { partner } else { callee }.guid().0,
            None => self.family_keys.get(callee).copied().unwrap_or(0),
        })
    }

    fn likeness(&self, old: &Unpaired, new: &Unpaired) -> f64 {
        let [old, new] = self.tokens_of(&old.function.spots, &new.function.spots);
        Matching::of(&old, &new, false).likeness()
    }

    /// Gives whether there were any. A function that is in two pairs stays in the first.
    fn add(&mut self, mut pairs: Vec<(&'a Name, &'a Name)>) -> bool {
        pairs.sort_unstable();
        for &(old, new) in &pairs {
            if self.unpaired[OLD].contains_key(old) && self.unpaired[NEW].remove(new).is_some() {
                self.unpaired[OLD].remove(old);
                self.partners[OLD].insert(old, new);
                self.partners[NEW].insert(new, old);
                self.unvisited.push(old);
            }
        }
        !pairs.is_empty()
    }

    fn groups<Key: Hash + Eq>(
        &self,
        key_of: impl Fn(usize, &Unpaired<'a>) -> Option<Key>,
    ) -> impl Iterator<Item = [Vec<&Unpaired<'a>>; 2]> {
        let mut groups = HashMap::<Key, [Vec<&Unpaired>; 2]>::default();
        for side in [OLD, NEW] {
            for function in self.unpaired[side].values() {
                if let Some(key) = key_of(side, function) {
                    groups.entry(key).or_default()[side].push(function);
                }
            }
        }
        groups.into_values()
    }

    /// The functions that are alone with their key on both sides.
    fn alone_with<Key: Hash + Eq>(
        &self,
        key_of: impl Fn(usize, &Unpaired<'a>) -> Option<Key>,
    ) -> Vec<(&'a Name, &'a Name)> {
        let of_one = self.groups(key_of).filter(|[old, new]| old.len() == 1 && new.len() == 1);
        of_one.map(|[old, new]| (old[0].name, new[0].name)).collect()
    }

    fn pair_by<Key: Hash + Eq>(&mut self, key_of: impl Fn(usize, &Unpaired<'a>) -> Option<Key>) {
        self.add(self.alone_with(key_of));
    }

    /// Instances of one template have one line and one body, so only functions with a line to themselves are compared.
    fn pair_lambdas(&mut self) {
        let numbered = |_, it: &Unpaired| it.description.was_numbered.then(|| it.description.text.clone());
        let groups: Vec<_> = self.groups(numbered).collect();
        let pairs = groups.into_par_iter().flat_map_iter(|group| {
            let [old, new] = group.map(|mut side| {
                side.sort_by_key(|it| (it.line(), it.name));
                let on_one_line = side.chunk_by(|one, next| one.line() == next.line());
                let alone = on_one_line.filter(|functions| functions.len() == 1).map(|functions| functions[0]);
                Vec::from_iter(alone.filter(|it| !it.function.spots.is_empty()).take(MOST_LAMBDAS_COMPARED))
            });
            let rate = |old: &Unpaired, new: &Unpaired| {
                self.likeness(old, new) + if old.name == new.name { BONUS_OF_THE_SAME_NAME } else { 0.0 }
            };
            let rate_all = |old| new.iter().map(move |new| (rate(old, new), old.name, new.name));
            clear_winners(old.iter().copied().flat_map(rate_all).collect(), LEAST_LIKENESS, LEAST_LEAD)
        });
        self.add(pairs.collect());
    }

    fn pair_equal_bodies(&mut self) {
        let body = |side, it: &Unpaired| {
            let body = Vec::from_iter(self.tokens(side, &it.function.spots).into_iter().map(|token| token.work));
            let is_telling = body.iter().filter(|work| work.is_telling()).count() >= TELLING_SPOTS;
            (is_telling && !it.has_namesake).then_some(body)
        };
        self.add(self.alone_with(body));
    }

    /// This finds a function that was edited, and renamed or moved to another module, where no paired caller calls it
    /// directly. It is compared with those that have its short name, or a callee in common.
    fn pair_like_bodies(&mut self) {
        #[derive(PartialEq, Eq, Hash)]
        enum InCommon<'a> {
            ShortName(&'a str),
            Callee(&'a Name),
        }
        let mut groups = HashMap::<InCommon, [Vec<&Unpaired>; 2]>::default();
        for side in [OLD, NEW] {
            for function in self.unpaired[side].values().filter(|it| !it.has_namesake && !it.function.spots.is_empty())
            {
                let new_name =
                    |callee| self.partners[side].get(callee).map(|&it| if side == OLD { it } else { callee });
                let callees: BTreeSet<&Name> = function.function.callees().filter_map(new_name).collect();
                for key in callees.into_iter().map(InCommon::Callee).chain([InCommon::ShortName(function.short_name())])
                {
                    groups.entry(key).or_default()[side].push(function);
                }
            }
        }
        let mut candidates = HashMap::default();
        for [old, new] in groups.values().filter(|[old, new]| old.len() * new.len() <= MOST_BODIES_COMPARED) {
            candidates
                .extend(old.iter().flat_map(|&old| new.iter().map(move |&new| ((old.name, new.name), (old, new)))));
        }
        let rate = |(old, new): (&Unpaired<'a>, &Unpaired<'a>)| {
            let bonus = if old.short_name() == new.short_name() { BONUS_OF_THE_SAME_NAME } else { 0.0 };
            let is_telling = old.function.callees().count() >= TELLING_SPOTS;
            (bonus > 0.0 || is_telling).then(|| (self.likeness(old, new) + bonus, old.name, new.name))
        };
        let rated = Vec::from_iter(candidates.into_values()).into_par_iter().filter_map(rate).collect();
        self.add(clear_winners(rated, VERY_ALIKE, LEAST_LEAD));
    }

    fn follow_calls(&mut self) {
        while self.add(self.by_renamed_callees()) || !self.unvisited.is_empty() {
            // What callees show is surer, and helps to match their callers' spots.
            if self.by_renamed_callees().is_empty() {
                let callers = std::mem::take(&mut self.unvisited);
                self.add(self.by_callers(&callers));
            }
        }
    }

    fn by_renamed_callees(&self) -> Vec<(&'a Name, &'a Name)> {
        self.alone_with(|side, it| {
            let new_name = |callee: &'a Name| {
                let partner = *self.partners[side].get(callee).filter(|&&partner| partner != callee)?;
                Some(if side == OLD { partner } else { callee })
            };
            let renamed: BTreeSet<_> = it.function.callees().filter_map(new_name).collect();
            (!renamed.is_empty()).then(|| (it.description.text.clone(), renamed))
        })
    }

    /// Each matched spot of the callers is a vote.
    fn by_callers(&self, callers: &[&'a Name]) -> Vec<(&'a Name, &'a Name)> {
        let mut votes = HashMap::<(&Name, &Name), f64>::default();
        for pair in callers.par_iter().flat_map_iter(|caller| self.votes_of(caller)).collect::<Vec<_>>() {
            *votes.entry(pair).or_default() += 1.0;
        }
        clear_winners(votes.into_iter().map(|((old, new), votes)| (votes, old, new)).collect(), 1.0, 1.0)
    }

    fn votes_of(&self, caller: &'a Name) -> Vec<(&'a Name, &'a Name)> {
        let old = &self.outlines[OLD].functions[caller];
        if !old.callees().any(|callee| self.unpaired[OLD].contains_key(callee)) {
            return Vec::new();
        }
        let new = &self.outlines[NEW].functions[self.partners[OLD][caller]];
        let [old_tokens, new_tokens] = self.tokens_of(&old.spots, &new.spots);
        let unpaired_at = |side: usize, spot: &Spot| -> Vec<&Unpaired> {
            spot.callees.iter().filter_map(|callee| self.unpaired[side].get(callee)).collect()
        };
        let mut votes = Vec::new();
        for (spot, partner) in old.spots.iter().zip(Matching::of(&old_tokens, &new_tokens, false).partners) {
            let Some(partner) = partner else { continue };
            let candidates = unpaired_at(NEW, &new.spots[partner]);
            for callee in unpaired_at(OLD, spot) {
                let may_be = |other: &&&Unpaired| {
                    let are_both_new = !callee.has_namesake && !other.has_namesake;
                    callee.description.text == other.description.text
                        || (are_both_new && self.likeness(callee, other) >= ALIKE)
                };
                votes.extend(candidates.iter().filter(may_be).map(|other| (callee.name, other.name)));
            }
        }
        votes
    }
}

/// The pairs that are rated at least `least`, and ahead by `lead` of every other pair that has one of their two.
fn clear_winners<'a>(mut rated: Vec<(f64, &'a Name, &'a Name)>, least: f64, lead: f64) -> Vec<(&'a Name, &'a Name)> {
    rated.sort_by(|one, other| other.0.total_cmp(&one.0));
    let mut best_two = HashMap::<(usize, &Name), Vec<f64>>::default();
    for &(rating, old, new) in &rated {
        for function in [(OLD, old), (NEW, new)] {
            let ratings = best_two.entry(function).or_default();
            ratings.extend((ratings.len() < 2).then_some(rating));
        }
    }
    let leads = |rating: f64, function| match best_two[&function][..] {
        [first, second] => rating == first && first - second >= lead,
        _ => true,
    };
    rated.retain(|&(rating, old, new)| rating >= least && leads(rating, (OLD, old)) && leads(rating, (NEW, new)));
    rated.into_iter().map(|(_, old, new)| (old, new)).collect()
}

fn family_keys(outlines: [&Outline; 2]) -> HashMap<&Name, u64> {
    let [old, new] = outlines.map(|outline| {
        let callees: HashSet<&Name> = outline.functions.values().flat_map(FunctionOutline::callees).collect();
        let key = |callee| (callee, Guid::of(family_of(callee).as_bytes()).0);
        callees.into_par_iter().map(key).collect::<Vec<_>>()
    });
    let [in_old, in_new] = [&old, &new].map(|keys| HashSet::from_iter(keys.iter().map(|&(_, key)| key)));
    old.into_iter().chain(new).filter(|(_, key)| in_old.contains(key) && in_new.contains(key)).collect()
}
