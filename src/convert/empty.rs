//! Finds out why a profile is empty, and whether that is an error.

use std::fmt;
use std::path::{Path, PathBuf};

use super::counting::MappingsSeen;
use super::output::Output;
use super::settings::{Destination, InputKind, Settings, WhenEmpty};
use crate::account::{Balance, Loss};
use crate::attribute::Unsymbolized;
use crate::base::{Cause, Diagnostics, Error, Result, percent};
use crate::count::{DropReason, SampleTally};
use crate::samples::RecordingFormat;

/// How many of a recording's objects a message lists.
const MAX_LISTED: usize = 10;

#[derive(Debug)]
pub(crate) struct EmptyProfile {
    /// There is none if no binary was found.
    binary: Option<PathBuf>,
    pub cause: EmptyCause,
    /// A sentence that lists where the samples are, if that helps with this cause.
    where_samples_are: String,
    /// Whether llvm-profgen stops with an error here, where it mostly writes the empty profile.
    stops_llvm_profgen: bool,
    /// Whether this is an error only because the settings do not allow an empty profile.
    pub could_be_allowed: bool,
}

#[derive(Debug)]
pub(crate) enum EmptyCause {
    NoBinaryFound,
    NoProgramFound,
    NoSamples,
    NamedTooLate { recorded_as: String },
    KernelNotMapped,
    NotMapped,
    Lost { loss: Loss, percent: f64 },
    SamplesDropped { reason: DropReason, percent: f64 },
    NoSampleInCode,
    NoCountInFunction,
}

/// Whether there was anything to attribute.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CountsFound {
    None,
    Some,
}

impl CountsFound {
    pub fn of(unsymbolized: &Unsymbolized) -> Self {
        if unsymbolized.is_empty() { Self::None } else { Self::Some }
    }
}

pub(super) fn fail_or_warn(
    empty: Option<EmptyProfile>,
    settings: &Settings,
    diagnostics: &mut Diagnostics,
) -> Result<()> {
    let Some(empty) = empty else { return Ok(()) };
    match settings.when_empty {
        WhenEmpty::Fail => Err(Error::caused_by(EmptyProfile { could_be_allowed: true, ..empty })),
        WhenEmpty::LikeLlvmProfgen if empty.stops_llvm_profgen => Err(Error::caused_by(empty)),
        WhenEmpty::LikeLlvmProfgen | WhenEmpty::Warn => {
            diagnostics.warn_of(empty);
            Ok(())
        }
    }
}

pub(super) fn no_binary_found(tally: &SampleTally, settings: &Settings) -> EmptyProfile {
    let cause = match settings.destination {
        _ if tally.read() == 0 => EmptyCause::NoSamples,
        Destination::Directory(_) if settings.product.needs_functions() => EmptyCause::NoBinaryFound,
        _ => EmptyCause::NoProgramFound,
    };
    EmptyProfile { where_samples_are: where_samples_are(tally), ..EmptyProfile::new(None, cause) }
}

/// An unsymbolized profile may well have no counts. Those that it has should land in functions.
pub(super) fn diagnose_unsymbolized(binary: &Path, counts: CountsFound, output: &Output) -> Option<EmptyProfile> {
    if counts == CountsFound::None || !output.nothing_attributed {
        return None;
    }
    Some(EmptyProfile::new(Some(binary), main_loss(&output.balance).unwrap_or(EmptyCause::NoCountInFunction)))
}

pub(super) fn diagnose_samples(
    binary: &Path,
    counts: CountsFound,
    output: &Output,
    mappings: &MappingsSeen,
    tally: &SampleTally,
    settings: &Settings,
) -> Option<EmptyProfile> {
    if counts != CountsFound::None && !output.nothing_attributed {
        return None;
    }
    let mut empty =
        EmptyProfile::new(Some(binary), likeliest_cause(&output.balance, counts, mappings, tally, settings));
    if matches!(empty.cause, EmptyCause::NotMapped | EmptyCause::NoSampleInCode) {
        empty.where_samples_are = where_samples_are(tally);
    }
    let is_perf_data = settings.input_kind == InputKind::Recording(RecordingFormat::PerfData);
    empty.stops_llvm_profgen = !mappings.was_mapped && (settings.kernel || is_perf_data);
    Some(empty)
}

fn likeliest_cause(
    balance: &Balance,
    counts: CountsFound,
    mappings: &MappingsSeen,
    tally: &SampleTally,
    settings: &Settings,
) -> EmptyCause {
    let was_never_seen = !mappings.was_mapped && counts == CountsFound::None;
    let main_drop_reason = main_drop_reason(tally);
    if tally.read() == 0 {
        EmptyCause::NoSamples
    } else if let Some(path) = &mappings.named_too_late {
        EmptyCause::NamedTooLate { recorded_as: path.clone() }
    } else if was_never_seen && settings.kernel {
        EmptyCause::KernelNotMapped
    } else if was_never_seen && main_drop_reason.is_none() {
        EmptyCause::NotMapped
    } else if let Some(loss) = main_loss(balance) {
        loss
    } else if let Some(reason) = main_drop_reason {
        EmptyCause::SamplesDropped { reason, percent: percent(tally.dropped(reason), tally.read()) }
    } else {
        EmptyCause::NoSampleInCode
    }
}

/// The commonest reason, if it dropped more samples than were outside the binary.
fn main_drop_reason(tally: &SampleTally) -> Option<DropReason> {
    let commonest = DropReason::ALL.into_iter().max_by_key(|&reason| tally.dropped(reason))?;
    (tally.dropped(commonest) > tally.dropped(DropReason::OutsideBinary)).then_some(commonest)
}

/// What cost the binary most of its work, unless that only shows that its addresses do not fit.
fn main_loss(balance: &Balance) -> Option<EmptyCause> {
    let loss = *balance.losses().first()?;
    let percent = balance.percent(balance.lost(loss));
    (loss != Loss::OffInstruction).then_some(EmptyCause::Lost { loss, percent })
}

fn where_samples_are(tally: &SampleTally) -> String {
    let objects = tally.other_objects();
    let mut text = String::from(if objects.is_empty() { "" } else { ". The samples are in:" });
    for object in objects.iter().take(MAX_LISTED) {
        text += &format!("\n{:8.2}%  {}", percent(object.samples, tally.read()), object.path);
    }
    text
}

impl EmptyProfile {
    fn new(binary: Option<&Path>, cause: EmptyCause) -> Self {
        let binary = binary.map(Path::to_owned);
        Self { binary, cause, where_samples_are: String::new(), stops_llvm_profgen: false, could_be_allowed: false }
    }

    /// The whole message, with `remedy` right after the cause.
    pub fn text_with(&self, remedy: &str) -> String {
        let Self { cause, where_samples_are, .. } = self;
        match &self.binary {
            Some(path) => format!("{}: the profile is empty: {cause}{remedy}{where_samples_are}", path.display()),
            None => format!("{cause}{remedy}{where_samples_are}"),
        }
    }
}

impl Cause for EmptyProfile {}

impl fmt::Display for EmptyProfile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let remedy = match self.cause {
            EmptyCause::Lost { loss, .. } => loss.remedy(),
            _ => None,
        };
        f.write_str(&self.text_with(&remedy.map_or(String::new(), |remedy| format!("; {remedy}"))))
    }
}

impl fmt::Display for EmptyCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NamedTooLate { recorded_as } => {
                return write!(
                    f,
                    "it was recorded as {recorded_as}, which a pipe reveals only after the samples; give the recording \
                     as a file"
                );
            }
            Self::SamplesDropped { reason, percent } => return write!(f, "{percent:.0}% of the samples are {reason}"),
            Self::Lost { loss, percent } => return write!(f, "{percent:.0}% of its work is {loss}"),
            Self::NoBinaryFound => "no sampled object was found with debug information",
            Self::NoProgramFound => "no sampled program was found that can be converted",
            Self::NoSamples => "the recording holds no samples; record for longer, or more often",
            Self::KernelNotMapped => {
                "Kernel is requested, but no kernel is found in mmap events; record as root, with kernel.kptr_restrict=0"
            }
            Self::NotMapped => "no mapping in the recording has its build id, path or name",
            Self::NoSampleInCode => {
                "no sample lands on its instructions; check that this is the recorded build, and that it ran"
            }
            Self::NoCountInFunction => {
                "no counter lands in a function; check that this is the binary, and these are the offset options, that \
                 they were made with"
            }
        })
    }
}
