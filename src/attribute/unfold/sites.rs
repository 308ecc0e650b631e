//! The places in a profile at which folded functions are called, and the twins that each names.

use std::collections::BTreeSet;

use profgen_profile::Location;
use rayon::prelude::*;

use crate::attribute::frames::line_location;
use crate::attribute::unsymbolized::Unsymbolized;
use crate::base::{Address, HashMap, Name, Result};
use crate::binary::{Binary, Flow, Fold, InlineStacks, Probes};

/// What a profile locates its records by.
#[derive(Clone, Copy)]
pub(in crate::attribute) enum Places<'a> {
    Lines(&'a InlineStacks),
    Probes(&'a Probes),
}

impl Places<'_> {
    /// The instructions that have been looked up. They include the callers in all contexts.
    fn instructions(self) -> Vec<Address> {
        match self {
            Self::Lines(stacks) => {
                stacks.within(Address(0)..Address(u64::MAX)).map(|located| located.address).collect()
            }
            Self::Probes(probes) => probes.all().iter().map(|probe| probe.address).collect(),
        }
    }

    /// The function that the call at `address` is in, inlined or not, and its location there.
    fn of_call(self, address: Address, binary: &Binary) -> Option<(Name, Location)> {
        match self {
            Self::Lines(stacks) => {
                stacks.at(address).map(|at| (stacks[at.scope].name.clone(), line_location(binary, at)))
            }
            Self::Probes(probes) => probes
                .call_at(address)
                .map(|probe| (probes[probe.instance].name.clone(), Location::new(probe.index, 0))),
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct CallSite {
    pub caller: Name,
    pub location: Location,
    /// The index of the fold that is called.
    pub fold: usize,
}

pub(super) struct Sites(HashMap<CallSite, BTreeSet<usize>>);

impl Sites {
    pub fn find(binary: &Binary, folds: &[Fold], unsymbolized: &Unsymbolized, places: Places) -> Result<Self> {
        let code = &binary.image.code;
        let fold_at = |target: Address| folds.binary_search_by_key(&target, |fold| fold.code.start).ok();
        // A call that takes long is on the stack of many samples, and among the branches of hardly any.
        let direct = places.instructions().into_par_iter().filter_map(|address| {
            let instruction = Some(code.locate(address)).filter(|&instruction| code.flow(instruction) == Flow::Call)?;
            Some((address, fold_at(code.static_target(instruction)?)?))
        });
        let branches = unsymbolized.all_counts().into_par_iter().flat_map(|counts| &counts.branches);
        let sampled = branches.filter_map(|(branch, _)| Some((branch.source, fold_at(branch.target)?)));
        let calls: BTreeSet<(Address, usize)> = direct.chain(sampled).collect();

        let callees = binary.callees_in_source(&Vec::from_iter(calls.iter().map(|&(call, _)| call)))?;
        let mut sites = HashMap::<CallSite, BTreeSet<usize>>::default();
        for (call, fold) in calls {
            let Some((caller, location)) = places.of_call(call, binary) else { continue };
            let twins = &folds[fold].twins;
            let named = callees.get(&call).and_then(|callee| twins.iter().position(|twin| twin.name == *callee));
            sites
                .entry(CallSite { caller, location, fold })
                .or_default()
                .extend(named.map_or(0..twins.len(), |one| one..one + 1));
        }
        Ok(Self(sites))
    }

    /// The indexes of the twins that the calls at `site` may name, if there are calls of the fold there.
    pub fn twins_at(&self, site: &CallSite) -> Option<Vec<usize>> {
        Some(self.0.get(site)?.iter().copied().collect())
    }
}
