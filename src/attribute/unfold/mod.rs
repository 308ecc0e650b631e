//! Gives each of the functions that the linker has folded the counts that its callers show to be its own.
//!
//! Attribution credits a fold's code, and all calls to it, to one of its twins. The debug information says which twin
//! each direct call names, so the counts are then shared out by calls:
//!
//! ```text
//! main:1 calls idle, 10 times        before    idle:  entered 100 times, line 1 ran 300 times
//! main:2 calls busy, 90 times        after     idle:  entered  10 times, line 1 ran  30 times
//!                                              busy:  entered  90 times, line 1 ran 270 times
//! ```
//!
//! A call that names no twin, as an indirect one, is shared equally. `sites` finds the calls, and `share` scales a
//! profile and moves it to a twin's lines.

mod share;
mod sites;

use std::collections::BTreeMap;

use profgen_profile::{Attributes, Context, FunctionProfile, Location};

use self::share::{Twins, split};
pub(super) use self::sites::Places;
use self::sites::{CallSite, Sites};
use super::problems::AttributeProblem;
use super::unsymbolized::Unsymbolized;
use crate::base::{Diagnostics, HashMap, Name, Result};
use crate::binary::{Binary, FunctionId};
use crate::profile_tools::{ContextTree, NodeId, sibling_key};

/// The folds of the sampled code, and how often each twin was called.
pub(super) struct Unfolding {
    folds: Vec<Twins>,
    /// The index of the fold that each twin is in.
    fold_of: HashMap<Name, usize>,
    sites: Sites,
    /// How many of the calls that were met so far named no single twin, and how many there were in all.
    unclear_calls: u64,
    all_calls: u64,
}

impl Unfolding {
    /// Gives `None` if no sampled function is folded.
    pub fn prepare(
        binary: &Binary,
        sampled: &[FunctionId],
        unsymbolized: &Unsymbolized,
        places: Places,
    ) -> Result<Option<Self>> {
        let folds = binary.folds(sampled)?;
        if folds.is_empty() {
            return Ok(None);
        }
        let sites = Sites::find(binary, &folds, unsymbolized, places)?;
        let folds: Vec<_> = folds.iter().map(|fold| Twins::of(fold, binary, places)).collect();
        let names =
            folds.iter().enumerate().flat_map(|(index, fold)| fold.names().map(move |name| (name.clone(), index)));
        Ok(Some(Self { fold_of: names.collect(), folds, sites, unclear_calls: 0, all_calls: 0 }))
    }

    pub fn apply_to_flat(mut self, functions: &mut BTreeMap<Context, FunctionProfile>, diagnostics: &mut Diagnostics) {
        for (context, function) in functions.iter_mut() {
            self.rename_targets(context.function(), function);
        }
        self.folds.iter().for_each(|fold| share_flat(fold, functions));
        self.warn_of_unclear_calls(diagnostics);
    }

    pub fn apply_to_contexts(mut self, tree: &mut ContextTree, diagnostics: &mut Diagnostics) {
        for node in tree.breadth_first() {
            let name = tree[node].name.clone();
            if let Some(profile) = &mut tree[node].profile {
                self.rename_targets(&name, profile);
            }
        }
        for caller in tree.children_first().into_iter().chain([NodeId::ROOT]) {
            self.share_callees(tree, caller);
        }
        self.warn_of_unclear_calls(diagnostics);
    }

    fn warn_of_unclear_calls(&self, diagnostics: &mut Diagnostics) {
        AttributeProblem::CallsOfFoldsAreUnclear.warn_of_share(self.unclear_calls, self.all_calls, diagnostics);
    }

    /// Makes the calls in `function` and its inlinees name the twins that they are of, and counts them for those.
    fn rename_targets(&mut self, name: &Name, function: &mut FunctionProfile) {
        let locations: Vec<Location> = function.body.keys().copied().collect();
        for location in locations {
            let record = function.record(location);
            for (target, calls) in std::mem::take(&mut record.targets).iter() {
                self.all_calls = self.all_calls.saturating_add(*calls);
                let Some((fold, named)) = self.twins_called(name, location, target) else {
                    record.add_target(target, *calls);
                    continue;
                };
                if named.len() > 1 {
                    self.unclear_calls = self.unclear_calls.saturating_add(*calls);
                }
                for (&twin, calls) in named.iter().zip(split(*calls, named.len())).filter(|&(_, calls)| calls != 0) {
                    record.add_target(self.folds[fold].count_calls(twin, calls), calls);
                }
            }
        }
        let inlined: Vec<Name> = function.inlinees.keys().map(|site| site.callee.clone()).collect();
        for (name, inlinee) in inlined.iter().zip(function.inlinees.values_mut()) {
            self.rename_targets(name, inlinee);
        }
    }

    /// The fold of `callee`, and those of its twins that the calls at this place may name.
    fn twins_called(&self, caller: &Name, location: Location, callee: &Name) -> Option<(usize, Vec<usize>)> {
        let fold = *self.fold_of.get(callee)?;
        Some((fold, self.sites.twins_at(&CallSite { caller: caller.clone(), location, fold })?))
    }

    /// Shares out the contexts of folded code right beneath `caller`, with all that is beneath those.
    fn share_callees(&self, tree: &mut ContextTree, caller: NodeId) {
        let is_folded_code = |&node: &NodeId| {
            let was_inlined = tree[node].profile.as_ref().is_some_and(|it| it.attributes.has(Attributes::WAS_INLINED));
            !was_inlined && self.fold_of.contains_key(&tree[node].name)
        };
        let callees: Vec<NodeId> = tree.children(caller).filter(is_folded_code).collect();
        for &callee in &callees {
            let key = sibling_key(tree[callee].site, &tree[callee].name);
            tree[caller].children.remove(&key);
        }
        for callee in callees {
            let site = tree[callee].site;
            let fold = &self.folds[self.fold_of[&tree[callee].name]];
            let shares = match self.twins_called(&tree[caller].name, site, &tree[callee].name) {
                Some((_, named)) => fold.equal_shares(&named),
                None => fold.shares(0),
            };
            for share in shares {
                let twin = tree.child(caller, site, share.name());
                share.copy_context(tree, callee, twin);
            }
            tree.clear_beneath(callee);
        }
    }
}

fn share_flat(fold: &Twins, functions: &mut BTreeMap<Context, FunctionProfile>) {
    // The code may have been credited to one twin and the calls to another.
    let credited: Vec<_> = fold.names().filter_map(|name| functions.remove(&Context::base(name.clone()))).collect();
    let entries = credited.iter().map(|function| function.head).max().unwrap_or(0);
    let Some(mut whole) = credited.into_iter().max_by_key(|function| function.total) else { return };
    whole.head = entries;
    for share in fold.shares(entries) {
        functions.insert(Context::base(share.name().clone()), share.of_own_profile(&whole));
    }
}
