//! The calls in a profile, added up over the contexts of their callers.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use profgen_profile::{Attributes, Location, Traits};

use super::contexts::{ContextId, Contexts, Entered, FunctionId};
use super::names::display_path;
use crate::fit::Outline;

/// By this many calls, a small count may be off.
const SPREAD: f64 = 10.0;

/// A place in a function that makes calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Site {
    pub caller: FunctionId,
    pub location: Location,
}

/// How often one site called one function, by the way that the profile holds the calls.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct CallCounts {
    /// These calls are counted as a call target.
    pub kept: u64,
    /// These entered contexts that the pre-inliner wants inlined.
    pub preinlined: u64,
    /// The samples in and under those contexts.
    pub preinlined_samples: u64,
    /// These entered other nested profiles.
    nested: u64,
    /// Whether the profiled binary made any of these calls, and did not have the callee inlined.
    was_called: bool,
    /// Whether a record has more calls than runs, so that it must have several calls.
    shares_a_record: bool,
}

type CallsBySite = BTreeMap<Site, BTreeMap<FunctionId, CallCounts>>;

pub(super) struct IndirectCall {
    pub site: Site,
    /// The file and the line, if the binary is known.
    pub source: Option<String>,
    pub calls: u64,
    /// The most frequent target comes first.
    pub targets: Vec<CallTarget>,
}

pub(super) struct CallTarget {
    pub function: FunctionId,
    pub calls: u64,
}

pub(super) struct Calls {
    pub by_site: CallsBySite,
    /// The sites with several targets, the busiest first. A profile has no other mark of an indirect call.
    pub indirect: Vec<IndirectCall>,
    /// Otherwise, a line whose branches make different direct calls may be among them.
    pub are_surely_indirect: bool,
}

impl Calls {
    pub fn of(contexts: &Contexts, traits: Traits) -> Self {
        let mut by_site = CallsBySite::new();
        add_call_targets(&mut by_site, contexts, traits);
        add_nested_profiles(&mut by_site, contexts, traits);
        let mut indirect: Vec<_> = by_site.iter().filter_map(|(&site, calls)| indirect(site, calls, traits)).collect();
        indirect.sort_by_key(|call| Reverse(call.calls));
        Self { by_site, indirect, are_surely_indirect: traits.probe_based }
    }

    /// Leaves out the targets that a line calls directly, and says where each call is. This is for a profile by lines.
    pub fn keep_truly_indirect(&mut self, contexts: &Contexts, outline: &Outline) {
        self.are_surely_indirect = true;
        self.indirect.retain_mut(|call| {
            let Some(caller) = outline.function(contexts[call.site.caller].name) else { return false };
            let offset = call.site.location.offset as u16;
            // Calls that the compiler has merged have no line.
            let Some(line) = caller.lines().remove(&offset).filter(|line| line.calls_indirectly) else { return false };
            call.source = caller.declared.as_ref().map(|start| {
                let file = display_path(Path::new(start.file.file_name().unwrap_or_default()));
                format!("{file}:{}", start.line.wrapping_add_signed((offset as i16).into()))
            });
            call.targets.retain(|target| !line.callees.contains_key(contexts[target.function].name));
            call.calls = call.targets.iter().map(|target| target.calls).fold(0, u64::saturating_add);
            !call.targets.is_empty()
        });
        self.indirect.sort_by_key(|call| Reverse(call.calls));
    }
}

fn add(sum: &mut u64, count: u64) {
    *sum = sum.saturating_add(count);
}

fn add_call_targets(sites: &mut CallsBySite, contexts: &Contexts, traits: Traits) {
    for (index, context) in contexts.iter().enumerate() {
        let Some(profile) = context.profile else { continue };
        for (&location, record) in profile.body.iter() {
            // Sampling counts a call a little more often than the code before it, by chance.
            let calls: f64 = record.targets.values().map(|&count| count as f64).sum();
            let has_several_calls =
                !traits.probe_based && record.count != 0 && calls > 1.5 * record.count as f64 + SPREAD;
            for (target, &count) in record.targets.iter() {
                // With full contexts, an inlined call has a context of its own and is among the targets too.
                if traits.full_context
                    && let Some(callee) = contexts.child(Some(ContextId(index)), location, target)
                    && contexts[callee].entered != Entered::Called
                {
                    continue;
                }
                let calls = sites.entry(Site { caller: context.function, location }).or_default();
                let counts = calls.entry(contexts.id_of(target)).or_default();
                add(&mut counts.kept, count);
                counts.was_called = true;
                counts.shares_a_record |= has_several_calls;
            }
        }
    }
}

fn add_nested_profiles(sites: &mut CallsBySite, contexts: &Contexts, traits: Traits) {
    for (context, inclusive_samples) in contexts.iter().zip(contexts.inclusive_samples()) {
        let Some(caller) = context.parent.map(|parent| &contexts[parent]) else { continue };
        if caller.profile.is_none() {
            continue;
        }
        let calls = sites.entry(Site { caller: caller.function, location: context.site }).or_default();
        let counts = calls.entry(context.function).or_default();
        counts.was_called |= context.entered == Entered::Called && !traits.full_context;
        match context.entered {
            Entered::Called if traits.full_context => {}
            Entered::Called | Entered::Inlined => add(&mut counts.nested, context.entries),
            Entered::Preinlined => {
                counts.was_called |= context.profile.is_some_and(|it| !it.attributes.has(Attributes::WAS_INLINED));
                add(&mut counts.preinlined, context.entries);
                add(&mut counts.preinlined_samples, inclusive_samples);
            }
        }
    }
}

/// A probe is one call, so two functions that were called from it show that the call is indirect. Inlined callees do not
/// show that. When a compiler merges equal code from several inlined copies, it cuts their chains of callers down to the
/// part that they share, and so the binary itself has helpers from deep within a callee at the callee's probe.
///
/// On a line, an inlined callee is mostly another call. The calls that a compiler has merged have no line, and all share one
/// offset above the function.
fn indirect(site: Site, callees: &BTreeMap<FunctionId, CallCounts>, traits: Traits) -> Option<IndirectCall> {
    let mut targets = Vec::new();
    for (&function, counts) in callees {
        let mut calls = counts.kept.saturating_add(counts.preinlined);
        if traits.probe_based {
            add(&mut calls, counts.nested);
        }
        if calls != 0 {
            targets.push(CallTarget { function, calls });
        }
    }
    let is_one_call = match traits.probe_based {
        true => callees.values().filter(|counts| counts.was_called).count() >= 2,
        false => {
            callees.values().any(|counts| counts.kept != 0) && !callees.values().any(|counts| counts.shares_a_record)
        }
    };
    let has_a_line = traits.probe_based || site.location.offset <= i16::MAX as u32;
    if targets.len() < 2 || !is_one_call || !has_a_line {
        return None;
    }
    targets.sort_by_key(|target| Reverse(target.calls));
    let calls = targets.iter().map(|target| target.calls).fold(0, u64::saturating_add);
    Some(IndirectCall { site, source: None, calls, targets })
}
