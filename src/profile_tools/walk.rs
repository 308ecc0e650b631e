//! Walks over all of a profile, at every depth.

use profgen_profile::{FunctionProfile, Profile};
use rayon::prelude::*;

use crate::base::{HashSet, Name};

/// Calls `visit` with each top-level or nested profile, and the name of its function.
pub(crate) fn for_each_instance<'a>(profile: &'a Profile, mut visit: impl FnMut(&'a Name, &'a FunctionProfile)) {
    let mut pending: Vec<_> = profile.functions.iter().map(|(context, it)| (context.function(), it)).collect();
    while let Some((name, instance)) = pending.pop() {
        visit(name, instance);
        pending.extend(instance.inlinees.iter().map(|(site, inlinee)| (&site.callee, inlinee)));
    }
}

/// Every function that the profile names, if only as a caller or as a call's target.
pub(crate) fn names_in(profile: &Profile) -> HashSet<&Name> {
    let mut names: HashSet<_> =
        profile.functions.keys().flat_map(|context| context.frames()).map(|frame| &frame.name).collect();
    for_each_instance(profile, |_, instance| names.extend(instance.callees()));
    names
}

/// The counts of the records of a function and of all that is nested in it, added up.
pub(crate) fn samples_in(function: &FunctionProfile) -> u64 {
    let mut sum = 0u64;
    function.for_each(&mut |it| sum = it.body.values().fold(sum, |sum, record| sum.saturating_add(record.count)));
    sum
}

pub(crate) fn samples_of(profile: &Profile) -> u64 {
    profile.functions.par_iter().map(|(_, function)| samples_in(function)).reduce(|| 0, u64::saturating_add)
}
