//! One twin's share of the profile of folded code.

use profgen_profile::{CallSite, FunctionProfile, Location};

use super::sites::Places;
use crate::attribute::frames::line_location;
use crate::base::{HashMap, Name};
use crate::binary::{Binary, Flow, Fold};
use crate::profile_tools::{ContextTree, NodeId};

/// Splits `count` into parts that differ by at most 1.
pub(super) fn split(count: u64, parts: usize) -> impl Iterator<Item = u64> {
    let parts = parts as u64;
    (0..parts).map(move |index| count / parts + u64::from(index < count % parts))
}

struct Twin {
    name: Name,
    /// Its own locations, by those that the shared code was credited to. The others are taken to be the same.
    locations: HashMap<Location, Location>,
    calls: u64,
}

/// The functions of one fold.
pub(super) struct Twins(Vec<Twin>);

impl Twins {
    pub fn of(fold: &Fold, binary: &Binary, places: Places) -> Self {
        let code = &binary.image.code;
        let twins = fold.twins.iter().map(|twin| {
            let mut locations = HashMap::default();
            if let Places::Lines(stacks) = places {
                for instruction in stacks.within(fold.code.clone()) {
                    if let Some(credited) = instruction.position.filter(|at| stacks[at.scope].caller.is_none())
                        && let Some(own) = twin.own_position(instruction.address, credited)
                    {
                        // Where one line stands for several of the twin's, that of a call is taken, for its targets.
                        let location =
                            locations.entry(line_location(binary, credited)).or_insert(line_location(binary, own));
                        if code.flow(code.locate(instruction.address)) == Flow::Call {
                            *location = line_location(binary, own);
                        }
                    }
                }
            }
            Twin { name: twin.name.clone(), locations, calls: 0 }
        });
        Self(twins.collect())
    }

    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.0.iter().map(|twin| &twin.name)
    }

    /// Counts calls of the twin with this index, and gives its name.
    pub fn count_calls(&mut self, twin: usize, calls: u64) -> &Name {
        let twin = &mut self.0[twin];
        twin.calls = twin.calls.saturating_add(calls);
        &twin.name
    }

    /// The shares by the calls that were counted. What is left of the fold's `entries` came from unknown callers.
    pub fn shares(&self, entries: u64) -> Vec<Share<'_>> {
        let known = self.0.iter().map(|twin| twin.calls).fold(0, u64::saturating_add);
        let whole = known.max(entries);
        if whole == 0 {
            return self.equal_shares(&Vec::from_iter(0..self.0.len()));
        }
        let twins = self.0.iter().zip(split(whole - known, self.0.len()));
        let shares = twins.map(|(twin, unknown)| Share { twin, part: twin.calls + unknown, whole });
        shares.filter(|share| share.part != 0).collect()
    }

    pub fn equal_shares(&self, twins: &[usize]) -> Vec<Share<'_>> {
        twins.iter().map(|&index| Share { twin: &self.0[index], part: 1, whole: twins.len() as u64 }).collect()
    }
}

pub(super) struct Share<'a> {
    twin: &'a Twin,
    part: u64,
    whole: u64,
}

impl Share<'_> {
    pub fn name(&self) -> &Name {
        &self.twin.name
    }

    /// This rounds up, since a count of 0 would say that the code never ran.
    fn of_count(&self, count: u64) -> u64 {
        (u128::from(count) * u128::from(self.part)).div_ceil(self.whole.into()) as u64
    }

    fn of_profile(&self, whole: &FunctionProfile) -> FunctionProfile {
        let mut share = whole.clone();
        share.for_each_mut(&mut |function| {
            function.total = self.of_count(function.total);
            function.head = self.of_count(function.head);
            for record in function.body.values_mut() {
                record.count = self.of_count(record.count);
                record.targets.values_mut().for_each(|calls| *calls = self.of_count(*calls));
            }
        });
        share
    }

    fn own_location(&self, credited: Location) -> Location {
        self.twin.locations.get(&credited).copied().unwrap_or(credited)
    }

    /// The share of the folded code's own profile, at the twin's lines.
    ///
    /// With probes it keeps the checksum, so the compiler uses it only if the twin's control flow is the same.
    pub fn of_own_profile(&self, whole: &FunctionProfile) -> FunctionProfile {
        let mut share = self.of_profile(whole);
        for (&location, record) in std::mem::take(&mut share.body).iter() {
            let moved = share.record(self.own_location(location));
            moved.count = moved.count.max(record.count);
            record.targets.iter().for_each(|(target, &calls)| moved.add_target(target, calls));
        }
        for (site, inlinee) in std::mem::take(&mut share.inlinees).iter() {
            let moved = CallSite { location: self.own_location(site.location), callee: site.callee.clone() };
            share.inlinees.entry(moved).add(inlinee);
        }
        share
    }

    /// Adds the share of the folded code's context `whole`, and of all beneath that, to the twin's context `own`.
    pub fn copy_context(&self, tree: &mut ContextTree, whole: NodeId, own: NodeId) {
        let mut pending = vec![(whole, own)];
        while let Some((from, to)) = pending.pop() {
            let is_own = from == whole;
            if let Some(profile) = &tree[from].profile {
                let share = if is_own { self.of_own_profile(profile) } else { self.of_profile(profile) };
                let sum = tree.profile_mut(to);
                sum.attributes.insert(share.attributes);
                sum.add(&share);
            }
            for callee in Vec::from_iter(tree.children(from)) {
                let site = if is_own { self.own_location(tree[callee].site) } else { tree[callee].site };
                let name = tree[callee].name.clone();
                pending.push((callee, tree.child(to, site, &name)));
            }
        }
    }
}
