//! Every kind of profile as one tree of contexts, and its functions with their samples over all contexts.

use std::cmp::Reverse;
use std::ops::Index;

use profgen_profile::{Attributes, CallSite, FunctionProfile, Location, Profile};
use rayon::prelude::*;
use serde::Serialize;

use super::names::display_name;
use crate::base::table::Key;
use crate::base::{HashMap, Name};

#[derive(Clone, Copy, Default, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub(super) struct FunctionId(pub usize);

impl Key for FunctionId {
    fn bits(self) -> u64 {
        self.0 as u64
    }
}

/// A context's callers have smaller ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ContextId(pub usize);

/// A function, with its counts over all of its contexts.
pub(super) struct FunctionTotals<'a> {
    pub name: &'a Name,
    pub display_name: String,
    /// The samples in its own code, wherever that was inlined.
    pub samples: u64,
    /// The entries that were counted. A profile by lines has none for an inlined copy.
    pub entries: u64,
    /// Whether it has such copies, so that it was entered more often than that.
    pub has_uncounted_entries: bool,
    /// It has samples, if only in what is nested in it.
    has_run: bool,
    /// How many of its contexts have samples.
    pub contexts: usize,
}

/// How a context comes to be under its parent. Where two are drawn as one, the greater shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Entered {
    #[default]
    Called,
    /// It was inlined in the profiled binary.
    Inlined,
    /// The pre-inliner asks for it to be inlined.
    Preinlined,
}

pub(super) struct SampledContext<'a> {
    pub parent: Option<ContextId>,
    /// The place of the call in the parent.
    pub site: Location,
    pub function: FunctionId,
    pub entered: Entered,
    /// The context's own samples, without those of the contexts under it. No sample is in two contexts.
    pub samples: u64,
    /// This is an estimate unless `are_entries_counted`.
    pub entries: u64,
    are_entries_counted: bool,
    /// This is `None` for a caller without samples, and for a copy whose records the function's base profile repeats.
    pub profile: Option<&'a FunctionProfile>,
}

#[derive(Default)]
pub(super) struct Contexts<'a> {
    /// These include the functions that are only ever called.
    pub functions: Vec<FunctionTotals<'a>>,
    /// The samples of the whole profile.
    pub samples: u64,
    /// What a nested profile without attributes stands for.
    nested_profiles_are: Entered,
    contexts: Vec<SampledContext<'a>>,
    function_ids: HashMap<&'a Name, FunctionId>,
    context_ids: HashMap<(Option<ContextId>, Location, FunctionId), ContextId>,
}

impl<'a> Contexts<'a> {
    pub fn of(profile: &'a Profile) -> Self {
        // Only profiles of calling contexts have attributes. In the others, whatever is nested was inlined.
        let nested_profiles_are = if has_attributes(profile) { Entered::Called } else { Entered::Inlined };
        let mut tree = Self { nested_profiles_are, ..Self::default() };
        for (context, function) in &profile.functions {
            let mut parent = None;
            let mut site = Location::default();
            for caller in context.callers() {
                parent = Some(tree.add_context(parent, site, &caller.name));
                site = caller.location;
            }
            let id = tree.add_context(parent, site, context.function());
            tree.fill(id, function, Records::Original);
        }
        for (site, inlinee) in profile.functions.values().flat_map(|function| function.inlinees.iter()) {
            if inlinee.attributes.has(Attributes::DUPLICATED) {
                tree.subtract(None, Location::default(), &site.callee, inlinee);
            }
        }
        tree.sum_by_function();
        tree
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &SampledContext<'a>> {
        self.contexts.iter()
    }

    /// The profiles, among which no record is repeated.
    pub fn profiles(&self) -> impl Iterator<Item = (FunctionId, &'a FunctionProfile)> {
        self.iter().filter_map(|context| Some((context.function, context.profile?)))
    }

    /// `name` must occur in the profile.
    pub fn id_of(&self, name: &Name) -> FunctionId {
        self.function_ids[name]
    }

    pub fn find(&self, name: &Name) -> Option<FunctionId> {
        self.function_ids.get(name).copied()
    }

    pub fn has_run(&self, name: &Name) -> bool {
        self.find(name).is_some_and(|id| self[id].has_run)
    }

    pub fn child(&self, parent: Option<ContextId>, site: Location, name: &Name) -> Option<ContextId> {
        self.context_ids.get(&(parent, site, *self.function_ids.get(name)?)).copied()
    }

    /// The functions that have samples, the hottest first.
    pub fn hottest(&self) -> Vec<&FunctionTotals<'a>> {
        let mut functions: Vec<_> = self.functions.iter().filter(|function| function.samples != 0).collect();
        functions.sort_by_key(|function| (Reverse(function.samples), function.name));
        functions
    }

    /// Each context's samples, with those of the contexts under it.
    pub fn inclusive_samples(&self) -> Vec<u64> {
        let mut sums: Vec<_> = self.iter().map(|it| it.samples).collect();
        for (index, context) in self.contexts.iter().enumerate().rev() {
            if let Some(parent) = context.parent {
                sums[parent.0] = sums[parent.0].saturating_add(sums[index]);
            }
        }
        sums
    }

    fn add_function(&mut self, name: &'a Name) -> FunctionId {
        *self.function_ids.entry(name).or_insert_with(|| {
            self.functions.push(FunctionTotals {
                name,
                display_name: String::new(),
                samples: 0,
                entries: 0,
                has_uncounted_entries: false,
                has_run: false,
                contexts: 0,
            });
            FunctionId(self.functions.len() - 1)
        })
    }

    fn add_context(&mut self, parent: Option<ContextId>, site: Location, name: &'a Name) -> ContextId {
        let function = self.add_function(name);
        let entered = Entered::Called;
        *self.context_ids.entry((parent, site, function)).or_insert_with(|| {
            self.contexts.push(SampledContext {
                parent,
                site,
                function,
                entered,
                samples: 0,
                entries: 0,
                are_entries_counted: true,
                profile: None,
            });
            ContextId(self.contexts.len() - 1)
        })
    }

    fn fill(&mut self, id: ContextId, profile: &'a FunctionProfile, records: Records) {
        let context = &mut self.contexts[id.0];
        context.samples = own_samples(profile);
        context.entries = if context.parent.is_some() { estimate_entries(profile) } else { profile.head };
        if context.parent.is_some() && profile.head == 0 {
            // The first line may be a loop's, and the first probe is the entry block's.
            let first_probe = profile.body.get(&Location::new(1, 0)).filter(|_| profile.checksum != 0);
            context.entries = first_probe.map_or(context.entries, |record| record.count);
            context.are_entries_counted = first_probe.is_some() || context.samples == 0;
        }
        context.profile = (records == Records::Original).then_some(profile);
        if context.parent.is_some() && profile.attributes.has(Attributes::SHOULD_INLINE) {
            context.entered = Entered::Preinlined;
        } else if context.parent.is_some() && profile.attributes.has(Attributes::WAS_INLINED) {
            context.entered = Entered::Inlined;
        }
        for target in profile.body.values().flat_map(|record| record.targets.keys()) {
            self.add_function(target);
        }
        for (site, inlinee) in profile.inlinees.iter() {
            let child = self.add_context(Some(id), site.location, &site.callee);
            self.contexts[child.0].entered = self.nested_profiles_are;
            let is_duplicated = inlinee.attributes.has(Attributes::DUPLICATED);
            self.fill(child, inlinee, if is_duplicated { Records::Repeated } else { records });
        }
    }

    /// Takes a nested profile's samples out of the base profile that repeats them, so that they count once.
    fn subtract(&mut self, parent: Option<ContextId>, site: Location, name: &Name, copy: &FunctionProfile) {
        let Some(id) = self.child(parent, site, name) else { return };
        self.contexts[id.0].samples = self[id].samples.saturating_sub(own_samples(copy));
        for (CallSite { location, callee }, inlinee) in copy.inlinees.iter() {
            self.subtract(Some(id), *location, callee, inlinee);
        }
    }

    fn sum_by_function(&mut self) {
        for (context, inclusive) in self.contexts.iter().zip(self.inclusive_samples()) {
            let function = &mut self.functions[context.function.0];
            function.has_run |= inclusive != 0;
            function.samples = function.samples.saturating_add(context.samples);
            function.has_uncounted_entries |= !context.are_entries_counted;
            if context.profile.is_some()
                && context.are_entries_counted
                && (context.samples != 0 || context.parent.is_none())
            {
                function.entries = function.entries.saturating_add(context.entries);
            }
            function.contexts += usize::from(context.samples != 0);
            self.samples = self.samples.saturating_add(context.samples);
        }
        self.functions.par_iter_mut().for_each(|function| function.display_name = display_name(function.name));
    }
}

/// Whether a profile's records are also in its function's base profile.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Records {
    Original,
    Repeated,
}

fn has_attributes(profile: &Profile) -> bool {
    let mut found = profile.traits.preinlined;
    for top_level in profile.functions.values() {
        top_level.for_each(&mut |function| found |= function.attributes != Attributes::default());
    }
    found
}

fn own_samples(profile: &FunctionProfile) -> u64 {
    profile.body.values().fold(0, |sum, record| sum.saturating_add(record.count))
}

/// Files keep no head count for a nested profile, but its first line or probe ran about as often as it was entered.
fn estimate_entries(profile: &FunctionProfile) -> u64 {
    if profile.head == 0
        && let Some((site, first_inlinee)) = profile.inlinees.iter().next()
        && profile.body.keys().next().is_none_or(|&first_record| site.location < first_record)
    {
        return estimate_entries(first_inlinee);
    }
    profile.entry_count()
}

impl<'a> Index<ContextId> for Contexts<'a> {
    type Output = SampledContext<'a>;

    fn index(&self, id: ContextId) -> &SampledContext<'a> {
        &self.contexts[id.0]
    }
}

impl<'a> Index<FunctionId> for Contexts<'a> {
    type Output = FunctionTotals<'a>;

    fn index(&self, id: FunctionId) -> &FunctionTotals<'a> {
        &self.functions[id.0]
    }
}
