//! The order of the phases.
//!
//! ```text
//! recordings ─count─► counters ─split─► unsymbolized ─attribute─► profile ─shape─► shaped profile ─encode─► file
//! ```
//!
//! Each kind of input enters this way at its own place, in one of the `from_` functions below. `counting` is the first
//! phase, and `phases` has a function for each of the others.
//!
//! Counting must know which recorded files the binaries are. `catalog` holds the binaries, `discovery` and `archives`
//! find files, `matching` rates each file, `biases` places it, and `best_files` makes the final choice.

mod archives;
mod best_files;
mod biases;
mod catalog;
mod counting;
mod discovery;
mod empty;
mod inodes;
mod library;
mod matching;
mod phases;
mod problems;
mod settings;
mod skipped;
mod threads;
mod vtables;
mod work;
mod writing;

pub(crate) use catalog::load_binary;
pub(crate) use empty::{EmptyCause, EmptyProfile};
pub use library::{Conversion, Converted};
pub(crate) use problems::{ConvertProblem, Doubt};
pub(crate) use settings::{Destination, InputKind, OffsetBase, RecordedAs, Settings, WhenEmpty};
pub(crate) use threads::with_threads;
pub(crate) use writing::Written;

use self::counting::CountedBinary;
use self::phases::{Output, Phases};
use crate::account::{Balance, WorkAccount, WorkUnit};
use crate::base::parallel::drop_later;
use crate::base::{Diagnostics, Error, Result};
use crate::binary::{Binary, LoadBias};
use crate::count::Account;
use crate::files::OutputFiles;
use crate::recording::RecordingFormat;

/// What a conversion did, whether or not it went on to fail.
#[derive(Default)]
pub(crate) struct Report {
    pub diagnostics: Diagnostics,
    /// This is present once the recordings have been read.
    pub account: Option<Account>,
    /// This is present once all phases have run.
    pub work: Option<WorkAccount>,
    /// The files that are to be written.
    pub written: Vec<Written>,
    /// Whether it failed only because the samples gave a binary no profile.
    pub lacks_a_profile: bool,
}

/// The files that are ready to be written.
#[derive(Default)]
struct Outputs {
    files: Vec<Output>,
    /// The error for the first binary that was asked for and came out empty. Nothing is written then.
    failure: Option<Error>,
}

impl From<Output> for Outputs {
    fn from(output: Output) -> Self {
        Self { files: vec![output], failure: None }
    }
}

/// Does all but write the files, so that the caller can add its own and then replace all or none.
/// `progress` is told of each further chunk of bytes that has been read.
pub(crate) fn convert(
    settings: &Settings,
    progress: &(dyn Fn(u64) + Sync),
    report: &mut Report,
) -> Result<OutputFiles> {
    writing::check_destination(settings)?;
    report.diagnostics.detailed = settings.detailed_warnings;
    let outputs = with_threads(settings.threads, || match settings.input_kind {
        InputKind::Recording(format) => from_recordings(settings, format, progress, report),
        InputKind::Unsymbolized => from_unsymbolized(settings, report).map(Outputs::from),
        InputKind::Profile => from_profiles(settings, report).map(Outputs::from),
    })?;
    if let Some(failure) = outputs.failure {
        report.lacks_a_profile = true;
        return Err(failure);
    }
    writing::assign_files(outputs.files, settings, &mut report.written)
}

fn from_recordings(
    settings: &Settings,
    format: RecordingFormat,
    progress: &(dyn Fn(u64) + Sync),
    report: &mut Report,
) -> Result<Outputs> {
    let diagnostics = &mut report.diagnostics;
    let counted = counting::count(settings, format, progress, diagnostics)?;
    let account = report.account.insert(counted.account);

    let mut work = counted.work_elsewhere;
    let mut outputs = Outputs::default();
    let most_converted = counted.binaries.iter().map(|binary| binary.balance.total()).max().unwrap_or(0);
    for counted_binary in counted.binaries {
        let is_main = counted_binary.balance.total() == most_converted;
        if matches!(settings.destination, Destination::Directory(_)) {
            diagnostics.subject = Some(counted_binary.binary.image.path().display().to_string());
        }
        let (output, empty) = from_counters(counted_binary, account, settings, diagnostics)?;
        work.balance = work.balance.plus(output.balance);
        match empty::fail_or_warn(empty, settings, diagnostics) {
            Ok(()) => outputs.files.push(output),
            // A lesser binary that was only found along the way is passed over.
            Err(error) if settings.binaries.is_empty() && !is_main => diagnostics.warn_of(error.message().clone()),
            Err(error) => outputs.failure = outputs.failure.or(Some(error)),
        }
    }
    diagnostics.subject = None;
    // Where nothing was converted, the error is that, and it lists all objects.
    let to_beat = if outputs.files.is_empty() { u64::MAX } else { most_converted };
    let main_was_skipped = skipped::explain(&counted.unusable, &work, to_beat, settings, diagnostics);
    outputs.failure = main_was_skipped.or(outputs.failure);
    report.work = Some(work);
    if outputs.files.is_empty() && outputs.failure.is_none() {
        outputs.failure = empty::fail_or_warn(Some(empty::no_binary_found(account)), settings, diagnostics).err();
    }
    Ok(outputs)
}

/// Makes one binary's output, and says why it is empty, if it is.
fn from_counters(
    CountedBinary { binary, counters, balance, mappings }: CountedBinary,
    account: &mut Account,
    settings: &Settings,
    diagnostics: &mut Diagnostics,
) -> Result<(Output, Option<EmptyProfile>)> {
    let mut phases = Phases { binary: &binary, settings, balance, diagnostics };
    account.ranges.add(counters.range_account());
    let unsymbolized = phases.split(counters)?;
    let counts = empty::CountsFound::of(&unsymbolized);
    let output = phases.attribute_and_finish(unsymbolized, mappings.last_bias)?;
    let empty = empty::diagnose_samples(&binary, counts, &output, &mappings, account, settings);
    drop_later(binary);
    Ok((output, empty))
}

fn from_unsymbolized(settings: &Settings, report: &mut Report) -> Result<Output> {
    let diagnostics = &mut report.diagnostics;
    let binary = &load_only_binary(settings, diagnostics)?;
    let mut phases = Phases { binary, settings, balance: Balance::default(), diagnostics };
    let unsymbolized = phases.read_unsymbolized()?;
    let counts = empty::CountsFound::of(&unsymbolized);
    let output = phases.attribute_and_finish(unsymbolized, LoadBias::default())?;
    report.work = Some(WorkAccount::new(WorkUnit::Ranges, output.balance));
    empty::fail_or_warn(empty::diagnose_unsymbolized(binary, counts, &output), settings, diagnostics)?;
    Ok(output)
}

fn from_profiles(settings: &Settings, report: &mut Report) -> Result<Output> {
    let diagnostics = &mut report.diagnostics;
    let binary = &load_only_binary(settings, diagnostics)?;
    let mut phases = Phases { binary, settings, balance: Balance::default(), diagnostics };
    let unshaped = phases.read_profiles()?;
    let output = phases.finish(unshaped)?;
    report.work = Some(WorkAccount::new(WorkUnit::Counts, output.balance));
    Ok(output)
}

fn load_only_binary(settings: &Settings, diagnostics: &mut Diagnostics) -> Result<Binary> {
    match &settings.binaries[..] {
        [path] => load_binary(path, settings, diagnostics),
        _ => Err(Error::caused_by(ConvertProblem::NeedsOneBinary)),
    }
}
