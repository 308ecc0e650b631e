//! The samples of one function.

use std::cmp::Reverse;

use super::context::Location;
use super::name::Name;
use super::small_map::SmallMap;

/// A set of flags on one context's profile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attributes(pub(crate) u32);

impl Attributes {
    /// The context was inlined in the profiled binary.
    pub const WAS_INLINED: Self = Self(1);
    /// The pre-inliner asks the compiler to inline the context.
    pub const SHOULD_INLINE: Self = Self(2);
    /// The context's samples are also counted in the function's base profile.
    pub const DUPLICATED: Self = Self(4);

    /// Whether `flag` is set.
    #[inline]
    pub fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    /// Sets `flags`.
    #[inline]
    pub fn insert(&mut self, flags: Self) {
        self.0 |= flags.0;
    }
}

/// How often one location ran, and what it called. A count of 0 says "never", and an absent record says "unknown".
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// How often the location ran.
    pub count: u64,
    /// How often it called each function that is not inlined there.
    pub targets: SmallMap<Name, u64>,
}

impl Record {
    /// Adds to the count.
    #[inline]
    pub fn add(&mut self, count: u64) {
        self.count = self.count.saturating_add(count);
    }

    /// Adds to the calls of `target`.
    #[inline]
    pub fn add_target(&mut self, target: &Name, count: u64) {
        add_named_count(&mut self.targets, target, count);
    }

    /// The targets in the order that LLVM's files list them.
    pub(crate) fn hottest_targets(&self) -> Vec<(&Name, u64)> {
        let mut targets: Vec<_> = self.targets.iter().map(|(name, &count)| (name, count)).collect();
        targets.sort_by_key(|&(_, count)| Reverse(count));
        targets
    }
}

/// Identifies an inlined call within its caller. One location can have several callees.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallSite {
    /// The place of the call in the caller.
    pub location: Location,
    /// The function that is called.
    pub callee: Name,
}

/// The samples of one function in one context. The function's name is in the key that this is stored under.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FunctionProfile {
    /// The function's weight, inlined callees included. It is stored, and need not be the sum of the records.
    pub total: u64,
    /// How often the function was entered. Files keep this for top-level profiles only.
    pub head: u64,
    /// The checksum of the function's control flow in a probe-based profile, and otherwise 0.
    pub checksum: u64,
    /// The flags of a calling context.
    pub attributes: Attributes,
    /// The counts of the function's own code.
    pub body: SmallMap<Location, Record>,
    /// The profiles of the callees that are nested in this one.
    pub inlinees: SmallMap<CallSite, FunctionProfile>,
    /// How often each vtable was read at a location.
    pub vtables: SmallMap<Location, SmallMap<Name, u64>>,
}

impl FunctionProfile {
    /// The record at `location`, which starts empty. Changing it does not change [`Self::total`].
    #[inline]
    pub fn record(&mut self, location: Location) -> &mut Record {
        self.body.entry(location)
    }

    /// The profile of `callee` where it is inlined at `location`, which starts empty.
    #[inline]
    pub fn inlinee(&mut self, location: Location, callee: &Name) -> &mut Self {
        self.inlinees.entry(CallSite { location, callee: callee.clone() })
    }

    /// Adds to the reads of `vtable` at `location`.
    pub fn add_vtable(&mut self, location: Location, vtable: &Name, count: u64) {
        add_named_count(self.vtables.entry(location), vtable, count);
    }

    /// Adds `other`'s counts at every depth, and keeps this profile's attributes. A profile with another checksum is
    /// of another version of the function, and is left out.
    pub fn add(&mut self, other: &Self) {
        if self.checksum == 0 {
            self.checksum = other.checksum;
        } else if self.checksum != other.checksum {
            return;
        }
        self.add_total(other.total);
        self.add_head(other.head);
        self.body.add_each(&other.body, |ours, theirs| {
            ours.add(theirs.count);
            add_named_counts(&mut ours.targets, &theirs.targets);
        });
        self.vtables.add_each(&other.vtables, add_named_counts);
        for (site, theirs) in other.inlinees.iter() {
            match self.inlinees.get_mut(site) {
                Some(ours) => ours.add(theirs),
                None => *self.inlinees.entry(site.clone()) = theirs.clone(),
            }
        }
    }

    /// Calls `visit` with this profile, and then with its inlinees at every depth.
    pub fn for_each<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        self.inlinees.values().for_each(|inlinee| inlinee.for_each(visit));
    }

    /// Adds `inlinee` to the one that is at `site` already, or makes it the first.
    pub(crate) fn add_inlinee(&mut self, site: CallSite, inlinee: Self) {
        match self.inlinees.get_mut(&site) {
            Some(known) => known.add(&inlinee),
            None => *self.inlinees.entry(site) = inlinee,
        }
    }
}

/// These serve `profgen` alone, and are not supported.
#[doc(hidden)]
impl FunctionProfile {
    #[inline]
    pub fn add_total(&mut self, count: u64) {
        self.total = self.total.saturating_add(count);
    }

    #[inline]
    pub fn add_head(&mut self, count: u64) {
        self.head = self.head.saturating_add(count);
    }

    /// Credits the line of a call that was inlined, and so left no samples of its own.
    #[inline]
    pub fn add_inlined_call(&mut self, location: Location, callee: &Name, count: u64) {
        let record = self.record(location);
        record.add(count);
        record.add_target(callee, count);
        self.add_total(count);
    }

    /// The targets of the function's own calls, and its own inlinees. A name can come more than once.
    pub fn callees(&self) -> impl Iterator<Item = &Name> {
        let targets = self.body.values().flat_map(|record| record.targets.keys());
        targets.chain(self.inlinees.keys().map(|site| &site.callee))
    }

    /// How often the context was entered: its head count, or else a guess from its first record.
    #[inline]
    pub fn entry_count(&self) -> u64 {
        if self.head != 0 {
            return self.head;
        }
        match self.body.values().next() {
            Some(first) if first.count != 0 => first.count,
            _ => self.total.min(1),
        }
    }

    /// Does what [`Self::for_each`] does. Inlinees that `visit` removes are not visited.
    pub fn for_each_mut(&mut self, visit: &mut impl FnMut(&mut Self)) {
        visit(self);
        self.inlinees.values_mut().for_each(|inlinee| inlinee.for_each_mut(visit));
    }
}

fn add_named_count(counts: &mut SmallMap<Name, u64>, name: &Name, count: u64) {
    match counts.get_mut(name) {
        Some(known) => *known = known.saturating_add(count),
        None => *counts.entry(name.clone()) = count,
    }
}

#[inline]
fn add_named_counts(ours: &mut SmallMap<Name, u64>, theirs: &SmallMap<Name, u64>) {
    ours.add_each(theirs, |our_count, their_count| *our_count = our_count.saturating_add(*their_count));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_come_from_the_head_then_the_first_record_then_the_total() {
        let mut function = FunctionProfile::default();
        assert_eq!(function.entry_count(), 0);
        function.total = 50;
        function.record(Location::new(1, 0));
        function.record(Location::new(2, 0)).add(9);
        assert_eq!(function.entry_count(), 1);
        function.record(Location::new(1, 0)).add(7);
        assert_eq!(function.entry_count(), 7);
        function.head = 3;
        assert_eq!(function.entry_count(), 3);
    }
}
