//! What became of a recording's samples, read back from the statistics that a conversion wrote as JSON.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use profgen_profile::Profile;
use serde::Deserialize;

use super::names::one_line;
use crate::account::{Balance, Loss};
use crate::base::{Cause, Error, Printable, Result};
use crate::files::Input;
use crate::profile_tools::samples_of;

/// A conversion writes a few kilobytes, and some hundred bytes more for each output and each warning.
const MAX_BYTES: u64 = 64 << 20;

/// A reason for which samples go unused: its field in the file, and its words for people.
pub(crate) struct DropReasonLabel {
    pub json_field: &'static str,
    pub description: String,
}

pub(crate) struct RecordingStats {
    pub(super) read: u64,
    pub(super) used: u64,
    /// The most frequent reason comes first.
    pub(super) unused: Vec<UnusedSamples>,
    pub(super) lost_by_kernel: u64,
    /// Where the samples outside the binary were.
    pub(super) other_objects: Vec<OtherObject>,
    pub(super) warnings: Vec<String>,
    /// Older files have no account of the work.
    pub(super) work: Option<Balance>,
    /// Where the work in other objects was, the busiest first.
    pub(super) work_by_object: Vec<ObjectWork>,
    outputs: Vec<OutputCounts>,
}

/// What the conversion wrote into one file. Older files have no count of the samples.
#[derive(Default, Deserialize)]
#[serde(default)]
struct OutputCounts {
    profiles: Option<usize>,
    samples: Option<u64>,
}

pub(super) struct UnusedSamples {
    pub reason: String,
    pub samples: u64,
}

#[derive(Deserialize)]
pub(super) struct OtherObject {
    pub path: String,
    pub samples: u64,
}

#[derive(Deserialize)]
pub(super) struct ObjectWork {
    pub path: String,
    pub work: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WorkCounts {
    in_profile: u64,
    lost: BTreeMap<String, u64>,
    other_objects: Vec<ObjectWork>,
}

impl WorkCounts {
    fn balance(&self) -> Balance {
        let mut balance = Balance::keeping(self.in_profile);
        for loss in Loss::ALL {
            balance.lose(loss, self.lost.get(loss.json_field()).copied().unwrap_or(0));
        }
        balance
    }
}

/// The parts of the file that a report shows. Other fields are ignored, so files of other releases open too.
#[derive(Default, Deserialize)]
#[serde(default)]
struct StatsFile {
    samples: SampleCounts,
    other_objects: Vec<OtherObject>,
    warnings: Vec<String>,
    work: Option<WorkCounts>,
    outputs: Vec<OutputCounts>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SampleCounts {
    read: Option<u64>,
    used: Option<u64>,
    lost_by_kernel: Option<u64>,
    unused: BTreeMap<String, u64>,
}

/// Why a file is not a conversion's statistics.
#[derive(Debug)]
pub(crate) enum BadStats {
    NotJson(String),
    MissingCount(&'static str),
    OfAnotherProfile,
}

impl Cause for BadStats {}

impl fmt::Display for BadStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotJson(error) => write!(f, "not JSON ({error})"),
            Self::OfAnotherProfile => f.write_str("is of a conversion that wrote another profile"),
            Self::MissingCount(field) => write!(f, "has no count samples.{field}"),
        }
    }
}

impl RecordingStats {
    /// Reasons that are equally frequent keep the order of `reasons`.
    pub fn read(path: &Path, reasons: Vec<DropReasonLabel>) -> Result<Self> {
        let refuse = |why: BadStats| Error::caused_by(why).about(path);
        let input = Input::open(path)?;
        if input.is_binary() {
            return Err(refuse(BadStats::NotJson("it has zero bytes".into())));
        }
        let text = input.read_up_to(MAX_BYTES)?;
        let StatsFile { samples: counts, mut other_objects, warnings, work, outputs } =
            match serde_json::from_slice(&text) {
                Ok(file) => file,
                // JSON of another shape, such as a report's own, has none of the counts.
                Err(error) if error.is_data() => StatsFile::default(),
                Err(error) => return Err(refuse(BadStats::NotJson(error.to_string()))),
            };
        let mut unused = Vec::new();
        for DropReasonLabel { json_field, description } in reasons {
            if let Some(samples @ 1..) = counts.unused.get(json_field).copied() {
                unused.push(UnusedSamples { reason: description, samples });
            }
        }
        unused.sort_by_key(|unused| Reverse(unused.samples));
        for object in &mut other_objects {
            object.path = one_line(&object.path);
        }
        let balance = work.as_ref().map(WorkCounts::balance).filter(|balance| balance.total() != 0);
        let mut work_by_object = work.unwrap_or_default().other_objects;
        for object in &mut work_by_object {
            object.path = one_line(&object.path);
        }
        let required = |count: Option<u64>, field| count.ok_or_else(|| refuse(BadStats::MissingCount(field)));
        Ok(Self {
            read: required(counts.read, "read")?,
            used: required(counts.used, "used")?,
            unused,
            lost_by_kernel: required(counts.lost_by_kernel, "lost_by_kernel")?,
            other_objects,
            warnings: warnings.into_iter().map(|warning| Printable(&warning).to_string()).collect(),
            work: balance,
            work_by_object,
            outputs,
        })
    }

    /// Fails if the conversion wrote other profiles than this one, in whichever format it is now.
    pub fn require_to_be_of(&self, profile: &Profile, path: &Path) -> Result<()> {
        let samples = samples_of(profile);
        let is_it = |output: &OutputCounts| match output.samples {
            Some(written) => written == samples,
            None => output.profiles == Some(profile.functions.len()),
        };
        if self.outputs.is_empty() || self.outputs.iter().any(is_it) {
            return Ok(());
        }
        Err(Error::caused_by(BadStats::OfAnotherProfile).about(path))
    }
}
