//! What would make a better profile, as far as this one shows it.

use std::fmt;

use profgen_profile::FunctionProfile;

use super::analysis::Analysis;
use super::stats::RecordingStats;
use crate::account::{Balance, Loss};
use crate::base::{Cause, percent};
use crate::shape::ENOUGH_DENSITY;

/// Fewer records than this may lack calls or discriminators by chance.
const TELLING_RECORDS: usize = 100;
/// The shares of a recording, in percent, whose loss is worth a remark.
const NOTABLE_UNUSED: f64 = 50.0;
const NOTABLE_DROPPED: f64 = 1.0;
const NOTABLE_LOSS: f64 = 10.0;

/// A share of the recorded work is not in the profile.
#[derive(Debug)]
pub(crate) struct LostWork {
    pub loss: Loss,
    percent: f64,
    /// For work in other objects, this is the busiest of them.
    object: Option<String>,
}

impl Cause for LostWork {}

impl fmt::Display for LostWork {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.1}% of the recorded work is not in the profile, as it is {}", self.percent, self.loss)?;
        self.object.iter().try_for_each(|object| write!(f, ", above all {object}"))
    }
}

/// The profile has too few samples, and nothing says whether the recording had more.
#[derive(Debug)]
pub(crate) struct ThinForUnknownCause {
    factor: f64,
}

impl Cause for ThinForUnknownCause {}

impl fmt::Display for ThinForUnknownCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} That holds unless the conversion lost much of the recording, which its summary says.",
            record_more(self.factor)
        )
    }
}

fn record_more(factor: f64) -> String {
    let amount = if factor < 1.05 { "a few more".to_owned() } else { format!("{factor:.1} times as many") };
    format!("Record {amount} samples: run for longer, or sample more often.")
}

/// The profile's names can be shown only with its binary.
#[derive(Debug)]
pub(crate) struct HashedNames;

impl Cause for HashedNames {}

impl fmt::Display for HashedNames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("The profile holds hashes in place of names.")
    }
}

impl Analysis<'_> {
    pub(super) fn advice(&self) -> Vec<String> {
        let mut advice = Vec::new();
        if let Some(recording) = &self.recording {
            match &recording.work {
                Some(work) => advice.extend(self.on_losses(work, recording)),
                None => advice.extend(on_unused_samples(recording)),
            }
            advice.extend(on_dropped_samples(recording));
        }
        advice.extend(self.on_density());
        let is_telling = self.profiles().map(|profile| profile.body.len()).sum::<usize>() >= TELLING_RECORDS;
        if is_telling && !self.traits.preinlined && !self.profiles().any(shows_calls) {
            advice.push(
                "No call was seen, so the recording seems to have had no branch stacks. Use perf record -b, or \
                 profgen record."
                    .into(),
            );
        }
        if is_telling && !self.traits.probe_based && !self.profiles().any(has_discriminators) {
            advice.push(
                "No record has a discriminator, so the branches within a line cannot be told apart. With clang, build \
                 with -fdebug-info-for-profiling."
                    .into(),
            );
        }
        let functions = &self.contexts.functions;
        if !functions.is_empty() && functions.iter().all(|function| function.name.is_guid_only()) {
            advice.push((self.wording)(&HashedNames.into()));
        }
        advice
    }

    fn profiles(&self) -> impl Iterator<Item = &FunctionProfile> {
        self.contexts.profiles().map(|(_, profile)| profile)
    }

    fn loss_behind_thinness(&self) -> Option<Loss> {
        self.work()?.loss_behind_thinness(self.density, ENOUGH_DENSITY).filter(|_| !self.has_enough_samples())
    }

    /// The largest comes first.
    fn on_losses(&self, work: &Balance, recording: &RecordingStats) -> Vec<String> {
        let mut advice = Vec::new();
        for loss in work.losses() {
            let percent = work.percent(work.lost(loss));
            if percent >= NOTABLE_LOSS || Some(loss) == self.loss_behind_thinness() {
                let busiest = recording.work_by_object.first().filter(|_| loss == Loss::OtherObjects);
                let object = busiest.map(|object| object.path.clone());
                advice.push((self.wording)(&LostWork { loss, percent, object }.into()));
            }
        }
        advice
    }

    fn on_density(&self) -> Option<String> {
        if self.loss_behind_thinness().is_some() {
            return None;
        }
        if self.density == 0.0 {
            return Some("The profile has no samples. Check that the recording is of this binary.".into());
        }
        if self.has_enough_samples() {
            return None;
        }
        // The conversion's warning has this very factor, and the page shows both.
        let factor = ENOUGH_DENSITY / self.density;
        Some(match self.work() {
            Some(_) => record_more(factor),
            None => (self.wording)(&ThinForUnknownCause { factor }.into()),
        })
    }
}

fn shows_calls(profile: &FunctionProfile) -> bool {
    profile.head != 0 || profile.body.values().any(|record| !record.targets.is_empty())
}

fn has_discriminators(profile: &FunctionProfile) -> bool {
    profile.body.keys().any(|location| location.discriminator != 0)
}

fn on_unused_samples(recording: &RecordingStats) -> Option<String> {
    let used = percent(recording.used, recording.read);
    if used >= 100.0 - NOTABLE_UNUSED {
        return None;
    }
    let commonest = recording.unused.first()?;
    let share = percent(commonest.samples, recording.read);
    Some(format!("Only {used:.1}% of the recording was used; {share:.1}% of its samples were {}.", commonest.reason))
}

fn on_dropped_samples(recording: &RecordingStats) -> Option<String> {
    let share = percent(recording.lost_by_kernel, recording.read.saturating_add(recording.lost_by_kernel));
    (share >= NOTABLE_DROPPED).then(|| {
        format!("The kernel dropped {share:.1}% of the samples. Give perf record a larger buffer (-m) or a lower rate.")
    })
}
