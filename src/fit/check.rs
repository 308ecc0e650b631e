//! How much of a profile a compiler can still use for a build's source.

use std::cmp::Reverse;

use rayon::prelude::*;

use super::alignment::Alignment;
use super::outline::{Lines, Outline};
use crate::base::{HashMap, HashSet, Name, percent};
use crate::profile::{Attributes, FunctionProfile, Profile, bare_name, for_each_instance};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum MisfitCause {
    /// The build has the function only with another hash, unique suffix or signature.
    Renamed,
    Gone,
    LinesMoved,
    /// The probes' checksum differs.
    ControlFlowChanged,
}

pub(crate) struct Misfit {
    pub function: Name,
    pub cause: MisfitCause,
    /// These include the samples of sound functions that are nested in the part that does not fit.
    pub samples: u64,
}

pub(crate) struct Fit {
    pub samples: u64,
    /// The one with most samples comes first.
    pub misfits: Vec<Misfit>,
}

impl Fit {
    pub fn of(profile: &Profile, build: &Outline) -> Self {
        let mut judge = Judge {
            build,
            bare_names: build.functions.par_iter().map(|(name, _)| bare_name(name)).collect(),
            alignments: if profile.traits.probe_based { HashMap::default() } else { align(profile, build) },
            absent: HashMap::default(),
            samples: 0,
            lost: HashMap::default(),
        };
        for (context, function) in &profile.functions {
            judge.add(context.function(), function, None);
        }
        Self::with_losses(judge.samples, judge.lost)
    }

    /// The fit of instrumented counts, which a compiler uses for a function only if its control flow is as it was. The
    /// two builds were made with those counts, so a function that has not changed has the same code at the same columns.
    /// The sample profile says how much each function matters.
    pub fn of_counts(weights: &Profile, earlier: &Outline, build: &Outline) -> Self {
        let cause_for = |name: &Name| match (earlier.function(name), build.function(name)) {
            (Some(old), Some(new)) => {
                (!old.lines.values().eq(new.lines.values())).then_some(MisfitCause::ControlFlowChanged)
            }
            (Some(_), None) => Some(MisfitCause::Gone),
            (None, _) => None,
        };
        let mut samples = 0u64;
        let mut lost = HashMap::<Blame, u64>::default();
        for_each_instance(weights, |name, instance| {
            let own = instance.body.values().map(|record| record.count).fold(0, u64::saturating_add);
            samples = samples.saturating_add(own);
            if let Some(cause) = cause_for(name) {
                let lost = lost.entry((name, cause)).or_default();
                *lost = lost.saturating_add(own);
            }
        });
        Self::with_losses(samples, lost)
    }

    fn with_losses(samples: u64, lost: HashMap<Blame, u64>) -> Self {
        let misfit = |((function, cause), samples): (Blame, u64)| Misfit { function: function.clone(), cause, samples };
        let mut misfits: Vec<_> = lost.into_iter().filter(|&(_, samples)| samples != 0).map(misfit).collect();
        misfits.sort_by_key(|misfit| (Reverse(misfit.samples), misfit.function.clone(), misfit.cause));
        Self { samples, misfits }
    }

    pub fn lost_samples(&self) -> u64 {
        self.misfits.iter().map(|misfit| misfit.samples).fold(0, u64::saturating_add)
    }

    /// The share that fits, in percent, rounded to the two decimals that are shown.
    pub fn percent(&self) -> f64 {
        (100.0 * (100.0 - percent(self.lost_samples(), self.samples))).round() / 100.0
    }
}

/// What a profile by lines shows of its functions: the lines that have records, and what they call.
pub(super) fn lines_of(profile: &Profile) -> HashMap<&Name, Lines> {
    let mut functions = HashMap::<&Name, Lines>::default();
    for_each_instance(profile, |name, instance| {
        let lines = functions.entry(name).or_default();
        for (location, record) in instance.body.iter() {
            lines.entry(location.offset as u16).or_default().callees.extend(record.targets.keys().cloned());
        }
        for site in instance.inlinees.keys() {
            lines.entry(site.location.offset as u16).or_default().callees.insert(site.callee.clone());
        }
    });
    for frames in profile.functions.keys().flat_map(|context| context.frames().windows(2)) {
        let line = functions.entry(&frames[0].name).or_default().entry(frames[0].location.offset as u16);
        line.or_default().callees.insert(frames[1].name.clone());
    }
    functions
}

fn align<'a>(profile: &'a Profile, build: &Outline) -> HashMap<&'a Name, Alignment> {
    let align_one = |(name, mut lines): (&'a Name, Lines)| {
        let function = build.function(name)?;
        function.offset_of_no_line().and_then(|offset| lines.remove(&offset));
        Some((name, Alignment::of(&lines, &function.lines)))
    };
    lines_of(profile).into_par_iter().filter_map(align_one).collect()
}

/// The function for whose sake samples are lost, and why.
type Blame<'a> = (&'a Name, MisfitCause);

struct Judge<'a> {
    build: &'a Outline,
    bare_names: HashSet<String>,
    alignments: HashMap<&'a Name, Alignment>,
    /// The verdicts so far on functions that the build lacks.
    absent: HashMap<&'a Name, MisfitCause>,
    samples: u64,
    lost: HashMap<Blame<'a>, u64>,
}

impl<'a> Judge<'a> {
    /// A compiler finds a nested profile only by way of its caller's, so that one's blame is `inherited`.
    fn add(&mut self, name: &'a Name, instance: &'a FunctionProfile, inherited: Option<Blame<'a>>) {
        let whole = self.cause_for_whole(name, instance).map(|cause| (name, cause)).or(inherited);
        let blame_at = |judge: &Self, offset: u32| {
            let has_moved = judge.alignments.get(name).is_some_and(|alignment| alignment.has_moved(offset as u16));
            whole.or(has_moved.then_some((name, MisfitCause::LinesMoved)))
        };
        for (location, record) in instance.body.iter() {
            self.samples = self.samples.saturating_add(record.count);
            if let Some(blame) = blame_at(self, location.offset) {
                let lost = self.lost.entry(blame).or_default();
                *lost = lost.saturating_add(record.count);
            }
        }
        for (site, inlinee) in instance.inlinees.iter().filter(|(_, it)| !it.attributes.has(Attributes::DUPLICATED)) {
            self.add(&site.callee, inlinee, blame_at(self, site.location.offset));
        }
    }

    /// Only a function that has a checksum on both sides can be seen to have changed its control flow.
    fn cause_for_whole(&mut self, name: &'a Name, instance: &FunctionProfile) -> Option<MisfitCause> {
        let Some(function) = self.build.function(name) else {
            let has_namesake = || self.bare_names.contains(&bare_name(name));
            let cause = || if has_namesake() { MisfitCause::Renamed } else { MisfitCause::Gone };
            return Some(*self.absent.entry(name).or_insert_with(cause));
        };
        let is_comparable = instance.checksum != 0 && !function.checksums.is_empty();
        (is_comparable && !function.checksums.contains(&instance.checksum)).then_some(MisfitCause::ControlFlowChanged)
    }
}
