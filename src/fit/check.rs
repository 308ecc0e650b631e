//! How much of a profile is right for a build's source.
//!
//! A record fits as far as the code that is now at its location would have its count. Say that a line is inserted above
//! three lines that ran 90, 90 and 10 times:
//!
//! ```text
//! line          1     2     3     4
//! profile      90    90    10
//! the code            90    90    10       0 + 90 + 10 of 190 fit
//! ```
//!
//! That is also how two profiles are compared, so the figure foretells the likeness to a fresh profile.

use std::cmp::Reverse;

use profgen_profile::{Attributes, FunctionProfile, Location, Profile};

use super::changes::{Changes, Fate, MisfitCause};
use super::outline::{FunctionOutline, Outline};
use super::places::Places;
use crate::base::{HashMap, HashSet, Name, percent};
use crate::binary::Kinds;
use crate::profile_tools::for_each_instance;

/// An outline is taken for that of the profile's own build if this much of the profile fits it, in percent.
const FIT_OF_ITS_OWN_BUILD: f64 = 98.0;

pub(crate) struct Misfit {
    pub function: Name,
    pub cause: MisfitCause,
    /// These include the samples of sound functions that are nested in the part that does not fit.
    pub samples: u64,
}

/// What is lost in and under the last function of a stack, for the sake of that function or of one above it.
pub(crate) struct StackLoss {
    pub samples: u64,
    pub culprit: Name,
    pub cause: MisfitCause,
}

pub(crate) struct Fit {
    pub samples: u64,
    /// The one with most samples comes first.
    pub misfits: Vec<Misfit>,
    /// A stack has its outermost function first.
    pub by_stack: HashMap<Vec<Name>, StackLoss>,
}

impl Fit {
    pub fn of(profile: &Profile, build: &Outline) -> Self {
        Self::despite(profile, &Changes::guessed(profile, build))
    }

    /// The outline of the profile's own build shows changes that the profile alone does not.
    pub fn knowing(profile: &Profile, earlier: &Outline, build: &Outline) -> Self {
        if Self::of(profile, earlier).percent() < FIT_OF_ITS_OWN_BUILD {
            return Self::of(profile, build);
        }
        Outline::in_equal_detail(earlier, build, |old, new| {
            Self::despite(profile, &Changes::between(profile, old, new))
        })
    }

    fn despite<'a>(profile: &'a Profile, changes: &'a Changes<'a>) -> Self {
        let mut judge = Judge::new(Some(changes));
        for (context, function) in &profile.functions {
            judge.stack = context.frames().iter().map(|frame| &frame.name).collect();
            judge.add(function, None, true);
        }
        judge.conclude()
    }

    /// The fit of instrumented counts, which a compiler uses for a function only if its control flow is as it was. The
    /// two builds were made with those counts, so a function that has not changed has the same branches and calls.
    /// The sample profile says how much each function matters.
    pub fn of_counts(weights: &Profile, earlier: &Outline, build: &Outline) -> Self {
        let cause_for = |name: &Name| match (earlier.function(name), build.function(name)) {
            (Some(old), Some(new)) => (!flow_of(old).eq(flow_of(new))).then_some(MisfitCause::ControlFlowChanged),
            (Some(_), None) => Some(MisfitCause::Gone),
            (None, _) => None,
        };
        let mut judge = Judge::new(None);
        for_each_instance(weights, |name, instance| {
            let own = instance.body.values().map(|record| record.count).fold(0, u64::saturating_add);
            add(&mut judge.samples, own);
            if let Some(cause) = cause_for(name) {
                add(judge.lost.entry((name, cause)).or_default(), own);
            }
        });
        judge.conclude()
    }

    pub fn lost_samples(&self) -> u64 {
        self.lost_to(|_| true)
    }

    pub fn lost_to(&self, is_wanted: impl Fn(MisfitCause) -> bool) -> u64 {
        let misfits = self.misfits.iter().filter(|misfit| is_wanted(misfit.cause));
        misfits.map(|misfit| misfit.samples).fold(0, u64::saturating_add)
    }

    /// The share that fits, in percent, rounded to the two decimals that are shown.
    pub fn percent(&self) -> f64 {
        (100.0 * (100.0 - percent(self.lost_samples(), self.samples))).round() / 100.0
    }
}

/// For each spot that decides or calls, its callees.
fn flow_of(function: &FunctionOutline) -> impl Iterator<Item = &[Name]> {
    let decides = |kinds: Kinds| [Kinds::BRANCH, Kinds::SELECT, Kinds::INDIRECT].iter().any(|&it| kinds.meets(it));
    let spots = function.spots.iter().filter(move |spot| decides(spot.kinds) || !spot.callees.is_empty());
    spots.map(|spot| spot.callees.as_slice())
}

fn add(sum: &mut u64, count: u64) {
    *sum = sum.saturating_add(count);
}

/// The function for whose sake samples are lost, and why.
type Blame<'a> = (&'a Name, MisfitCause);

struct Judge<'a> {
    changes: Option<&'a Changes<'a>>,
    /// The function that is being judged comes last.
    stack: Vec<&'a Name>,
    samples: u64,
    lost: HashMap<Blame<'a>, u64>,
    by_stack: HashMap<Vec<Name>, StackLoss>,
}

impl<'a> Judge<'a> {
    fn new(changes: Option<&'a Changes<'a>>) -> Self {
        Self { changes, stack: Vec::new(), samples: 0, lost: HashMap::default(), by_stack: HashMap::default() }
    }

    fn conclude(self) -> Fit {
        let misfit = |((function, cause), samples): (Blame, u64)| Misfit { function: function.clone(), cause, samples };
        let mut misfits: Vec<_> = self.lost.into_iter().filter(|&(_, samples)| samples != 0).map(misfit).collect();
        misfits.sort_by_key(|misfit| (Reverse(misfit.samples), misfit.function.clone(), misfit.cause));
        Fit { samples: self.samples, misfits, by_stack: self.by_stack }
    }

    /// Gives the instance's places, unless it is lost as a whole.
    fn verdict(
        &self,
        name: &Name,
        instance: &FunctionProfile,
    ) -> Result<Option<(&'a Places<'a>, MisfitCause)>, MisfitCause> {
        let Some(changes) = self.changes else { return Ok(None) };
        match &changes.fates[name] {
            Fate::Lost(cause) => Err(*cause),
            Fate::OutOfSight if changes.new.function(name).is_some() => Ok(None),
            Fate::OutOfSight => Err(MisfitCause::Unverified),
            Fate::Found { name: now, .. } if *now != name => Err(MisfitCause::Renamed),
            Fate::Found { .. } if changes.has_other_flow(name, instance.checksum) => {
                Err(MisfitCause::ControlFlowChanged)
            }
            Fate::Found { places, cause_of_no_place, .. } => {
                Ok(places.as_ref().map(|places| (places, *cause_of_no_place)))
            }
        }
    }

    /// A compiler finds a nested profile only by way of its caller's, so that one's blame is `inherited`. An instance whose
    /// records its function's base profile repeats is judged, but not `counted`. Gives the samples in and under it.
    fn add(&mut self, instance: &'a FunctionProfile, inherited: Option<Blame<'a>>, counted: bool) -> u64 {
        let name = self.stack[self.stack.len() - 1];
        let verdict = self.verdict(name, instance);
        let whole = inherited.or(verdict.err().map(|cause| (name, cause)));
        let places = verdict.ok().flatten().filter(|_| whole.is_none());
        let expected = places.map(|(places, _)| Expected::of(instance, places));
        let blame_at = |location: Location| {
            let cause = |(places, of_no_place): (&Places, MisfitCause)| {
                if places.of_record(location).is_empty() { of_no_place } else { MisfitCause::LinesMoved }
            };
            whole.or(places.map(|places| (name, cause(places))))
        };

        let (mut samples, mut lost_here, mut last_blame) = (0, 0, None);
        for (&location, record) in instance.body.iter() {
            add(&mut samples, record.count);
            let fitting = match &expected {
                Some(expected) => expected.counts.get(&location).map_or(0, |&count| count.min(record.count)),
                None => {
                    if whole.is_some() {
                        0
                    } else {
                        record.count
                    }
                }
            };
            if let Some(blame) = blame_at(location).filter(|_| fitting < record.count) {
                add(self.lost.entry(blame).or_default(), if counted { record.count - fitting } else { 0 });
                add(&mut lost_here, record.count - fitting);
                last_blame = Some(blame);
            }
        }
        add(&mut self.samples, if counted { samples } else { 0 });
        for (site, inlinee) in instance.inlinees.iter() {
            let is_there = expected.as_ref().is_none_or(|it| it.calls.contains(&(site.location, &site.callee)));
            let blame = if is_there { whole } else { blame_at(site.location) };
            self.stack.push(&site.callee);
            let nested = self.add(inlinee, blame, counted && !inlinee.attributes.has(Attributes::DUPLICATED));
            self.stack.pop();
            add(&mut samples, nested);
            add(&mut lost_here, if blame.is_some() { nested } else { 0 });
            last_blame = blame.or(last_blame);
        }
        if let Some((culprit, cause)) = last_blame.filter(|_| lost_here != 0) {
            let stack = self.stack.iter().copied().cloned().collect();
            let loss = self.by_stack.entry(stack).or_insert(StackLoss { samples: 0, culprit: culprit.clone(), cause });
            add(&mut loss.samples, lost_here);
        }
        samples
    }
}

/// What a fresh profile would have for one instance.
struct Expected<'a> {
    counts: HashMap<Location, u64>,
    calls: HashSet<(Location, &'a Name)>,
}

impl<'a> Expected<'a> {
    fn of(instance: &'a FunctionProfile, places: &Places) -> Self {
        let mut expected = Self { counts: HashMap::default(), calls: HashSet::default() };
        for (&location, record) in instance.body.iter() {
            for now in places.of_record(location) {
                let count = expected.counts.entry(now).or_default();
                *count = record.count.max(*count);
            }
        }
        for site in instance.inlinees.keys() {
            expected
                .calls
                .extend(places.of_call(site.location, &site.callee).into_iter().map(|now| (now, &site.callee)));
        }
        expected
    }
}
