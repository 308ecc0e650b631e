//! Pairs each function of an old build with the one that it has become.
//!
//! A name that is in both builds stands for itself. The others are put into groups, and a group with just one function
//! on each side is a pair. The groups go by the bare name and by ever more evidence: the signature, the name in the
//! source, the file, the line, and at last the callers and callees that are paired already.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::path::Path;

use super::outline::{FunctionOutline, Outline};
use crate::base::{HashMap, HashSet, Name};
use crate::profile::{bare_name, display_name};

/// Pairs that are found through the call graph lead to more. They have long dried up by this many rounds.
const MOST_ROUNDS: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Old,
    New,
}

struct Unpaired<'a> {
    side: Side,
    name: &'a Name,
    function: &'a FunctionOutline,
    bare_name: String,
    display_name: String,
}

impl<'a> Unpaired<'a> {
    /// The folder may hold a version.
    fn file(&self) -> Option<&'a Path> {
        Some(Path::new(self.function.declared.as_ref()?.file.file_name()?))
    }

    fn line(&self) -> u32 {
        self.function.declared.as_ref().map_or(0, |declared| declared.line)
    }

    fn description(&self) -> (String, &'a str, Option<&'a Path>) {
        (self.display_name.clone(), &self.function.source_name, self.file())
    }
}

struct Pairing<'a> {
    unpaired: Vec<Unpaired<'a>>,
    new_names: HashMap<&'a Name, &'a Name>,
}

/// Gives the new name of each old function that has one.
pub(super) fn pair_up<'a>(old: &'a Outline, new: &'a Outline) -> HashMap<&'a Name, &'a Name> {
    let mut pairing = Pairing { unpaired: Vec::new(), new_names: HashMap::default() };
    for (side, ours, theirs) in [(Side::Old, old, new), (Side::New, new, old)] {
        for (name, function) in &ours.functions {
            if theirs.functions.contains_key(name) {
                pairing.new_names.insert(name, name);
            } else {
                let (bare_name, display_name) = (bare_name(name), display_name(name));
                pairing.unpaired.push(Unpaired { side, name, function, bare_name, display_name });
            }
        }
    }
    pairing.pair_by(Unpaired::description);
    pairing.pair_by(|function| (function.description(), function.line()));
    for _ in 0..MOST_ROUNDS {
        let before = pairing.unpaired.len();
        pairing.pair_by_neighbours(old, new);
        if pairing.unpaired.len() == before {
            break;
        }
    }
    pairing.pair_by(|function| (function.display_name.clone(), &function.function.source_name));
    // Rust's generic arguments are in the source's name, so only a signature may differ here.
    pairing.pair_by(|function| (function.bare_name.clone(), &function.function.source_name, function.file()));
    pairing.new_names
}

impl<'a> Pairing<'a> {
    fn pair_by<Key: Hash + Eq>(&mut self, key: impl Fn(&Unpaired<'a>) -> Key) {
        let mut groups = HashMap::<Key, Vec<&Unpaired>>::default();
        for function in &self.unpaired {
            groups.entry(key(function)).or_default().push(function);
        }
        let mut paired = HashSet::default();
        for group in groups.values() {
            // The old functions were listed first.
            if let [old @ Unpaired { side: Side::Old, .. }, new @ Unpaired { side: Side::New, .. }] = group[..] {
                self.new_names.insert(old.name, new.name);
                paired.extend([old.name, new.name]);
            }
        }
        self.unpaired.retain(|function| !paired.contains(function.name));
    }

    /// Tells functions that look alike apart by their paired callers, and then by their paired callees.
    fn pair_by_neighbours(&mut self, old: &'a Outline, new: &'a Outline) {
        let mut callers = HashMap::<&Name, BTreeSet<&Name>>::default();
        let mut callees = HashMap::<&Name, BTreeSet<&Name>>::default();
        // Both sides go by the new names.
        let old_side: BTreeMap<&Name, &Name> = self.new_names.iter().map(|(&old, &new)| (old, new)).collect();
        let new_side = old_side.values().map(|&new| (new, new)).collect();
        for (outline, paired) in [(old, &old_side), (new, &new_side)] {
            for (caller, function) in &outline.functions {
                for callee in function.lines.values().flat_map(|line| &line.callees) {
                    callers.entry(callee).or_default().extend(paired.get(caller));
                    callees.entry(caller).or_default().extend(paired.get(callee));
                }
            }
        }
        for neighbours in [callers, callees] {
            // A function with no paired neighbour has no evidence, and so is in a group of its own.
            self.pair_by(|function| match neighbours.get(function.name).filter(|names| !names.is_empty()) {
                Some(names) => Ok((function.description(), names)),
                None => Err(function.name),
            });
        }
    }
}
