//! Every kind of profile as one tree of contexts, and its functions with their samples over all contexts.

use std::cmp::Reverse;
use std::ops::Index;

use rayon::prelude::*;

use super::names::display_name;
use crate::base::table::Key;
use crate::base::{HashMap, Name};
use crate::profile::{Attributes, FunctionProfile, Location, Profile};

#[derive(Clone, Copy, Default, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct FunctionId(pub usize);

impl Key for FunctionId {
    fn bits(self) -> u64 {
        self.0 as u64
    }
}

/// A context's callers have smaller ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ContextId(pub usize);

pub(super) struct Function<'a> {
    pub name: &'a Name,
    pub shown: String,
    /// In its own code, wherever that was inlined.
    pub samples: u64,
    pub entries: u64,
    pub contexts: usize,
}

/// How a context comes to be under its parent. Where two are drawn as one, the greater shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Entered {
    Called,
    /// In the profiled binary.
    Inlined,
    /// The pre-inliner asks for it to be inlined.
    Preinlined,
}

pub(super) struct Context<'a> {
    pub parent: Option<ContextId>,
    /// The place of the call in the parent.
    pub site: Location,
    pub function: FunctionId,
    pub entered: Entered,
    /// Its own, without those of the contexts under it. No sample is in two contexts.
    pub samples: u64,
    pub entries: u64,
    /// `None` for a caller without samples, and for a profile whose records the function's base profile repeats.
    pub profile: Option<&'a FunctionProfile>,
}

#[derive(Default)]
pub(super) struct Contexts<'a> {
    /// These include the functions that are only ever called.
    pub functions: Vec<Function<'a>>,
    pub samples: u64,
    contexts: Vec<Context<'a>>,
    function_ids: HashMap<&'a Name, FunctionId>,
    context_ids: HashMap<(Option<ContextId>, Location, FunctionId), ContextId>,
}

impl<'a> Contexts<'a> {
    pub fn of(profile: &'a Profile) -> Self {
        let (mut tree, mut marks_inlining) = (Self::default(), profile.traits.preinlined);
        for function in profile.functions.values() {
            function.for_each(&mut |it| marks_inlining |= it.attributes != Attributes::default());
        }
        // Only profiles of calling contexts have attributes. In the others, whatever is nested was inlined.
        let nested = if marks_inlining { Entered::Called } else { Entered::Inlined };
        for (context, function) in &profile.functions {
            let (mut id, mut site) = (None, Location::default());
            for frame in context.frames() {
                id = Some(tree.add_context(id, site, &frame.name));
                site = frame.location;
            }
            id.into_iter().for_each(|id| tree.fill(id, function, nested, false));
        }
        for (crate::profile::CallSite { callee: name, .. }, copy) in
            profile.functions.values().flat_map(|function| function.inlinees.iter())
        {
            if copy.attributes.has(Attributes::DUPLICATED) {
                tree.subtract(None, Location::default(), name, copy);
            }
        }
        tree.sum_by_function();
        tree
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Context<'a>> {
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

    pub fn child(&self, parent: Option<ContextId>, site: Location, name: &Name) -> Option<ContextId> {
        self.context_ids.get(&(parent, site, *self.function_ids.get(name)?)).copied()
    }

    /// The functions that have samples, the hottest first.
    pub fn hottest(&self) -> Vec<&Function<'a>> {
        let mut functions: Vec<_> = self.functions.iter().filter(|it| it.samples != 0).collect();
        functions.sort_by_key(|it| (Reverse(it.samples), it.name));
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
            self.functions.push(Function { name, shown: String::new(), samples: 0, entries: 0, contexts: 0 });
            FunctionId(self.functions.len() - 1)
        })
    }

    fn add_context(&mut self, parent: Option<ContextId>, site: Location, name: &'a Name) -> ContextId {
        let (function, entered) = (self.add_function(name), Entered::Called);
        *self.context_ids.entry((parent, site, function)).or_insert_with(|| {
            self.contexts.push(Context { parent, site, function, entered, samples: 0, entries: 0, profile: None });
            ContextId(self.contexts.len() - 1)
        })
    }

    fn fill(&mut self, id: ContextId, profile: &'a FunctionProfile, nested: Entered, is_copy: bool) {
        let context = &mut self.contexts[id.0];
        context.samples = own_samples(profile);
        context.entries = if context.parent.is_some() { estimate_entries(profile) } else { profile.head };
        context.profile = (!is_copy).then_some(profile);
        if context.parent.is_some() && profile.attributes.has(Attributes::SHOULD_INLINE) {
            context.entered = Entered::Preinlined;
        } else if context.parent.is_some() && profile.attributes.has(Attributes::WAS_INLINED) {
            context.entered = Entered::Inlined;
        }
        for target in profile.body.values().flat_map(|record| record.targets.keys()) {
            self.add_function(target);
        }
        for (crate::profile::CallSite { location: site, callee: name }, inlinee) in profile.inlinees.iter() {
            let child = self.add_context(Some(id), *site, name);
            self.contexts[child.0].entered = nested;
            self.fill(child, inlinee, nested, is_copy || inlinee.attributes.has(Attributes::DUPLICATED));
        }
    }

    /// Takes a nested profile's samples out of the base profile that repeats them, so that they count once.
    fn subtract(&mut self, parent: Option<ContextId>, site: Location, name: &Name, copy: &FunctionProfile) {
        let Some(id) = self.child(parent, site, name) else { return };
        self.contexts[id.0].samples = self[id].samples.saturating_sub(own_samples(copy));
        copy.inlinees.iter().for_each(|(crate::profile::CallSite { location: site, callee: name }, inlinee)| {
            self.subtract(Some(id), *site, name, inlinee)
        });
    }

    fn sum_by_function(&mut self) {
        for context in &self.contexts {
            let function = &mut self.functions[context.function.0];
            function.samples = function.samples.saturating_add(context.samples);
            function.entries = function.entries.saturating_add(context.profile.map_or(0, |_| context.entries));
            function.contexts += usize::from(context.samples != 0);
            self.samples = self.samples.saturating_add(context.samples);
        }
        self.functions.par_iter_mut().for_each(|function| function.shown = display_name(function.name));
    }
}

fn own_samples(profile: &FunctionProfile) -> u64 {
    profile.body.values().fold(0, |sum, record| sum.saturating_add(record.count))
}

/// Files keep no head count for a nested profile, but its first line or probe ran about as often as it was entered.
fn estimate_entries(profile: &FunctionProfile) -> u64 {
    match (profile.inlinees.iter().next(), profile.body.keys().next()) {
        (Some((crate::profile::CallSite { location: site, .. }, inlinee)), first)
            if profile.head == 0 && first.is_none_or(|first| site < first) =>
        {
            estimate_entries(inlinee)
        }
        _ => profile.entry_count(),
    }
}

impl<'a> Index<ContextId> for Contexts<'a> {
    type Output = Context<'a>;

    fn index(&self, id: ContextId) -> &Context<'a> {
        &self.contexts[id.0]
    }
}

impl<'a> Index<FunctionId> for Contexts<'a> {
    type Output = Function<'a>;

    fn index(&self, id: FunctionId) -> &Function<'a> {
        &self.functions[id.0]
    }
}
