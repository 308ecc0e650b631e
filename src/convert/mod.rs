//! The order of the phases.
//!
//! ```text
//! recordings ─count─► counters ─split─► unsymbolized ─attribute─► profile ─shape─► shaped profile ─encode─► file
//!                       ▲  │
//!       counters files ─┘  └─► a counters file, or the files of BOLT or Propeller
//! ```
//!
//! Each kind of input enters this way at its own place, in one of the `from_` functions below. `inputs` opens them,
//! `counting` is the first phase, and `choice` says which binaries go on. `products` makes each one's output, for
//! which `phases` has a function for each further phase of a profile.
//!
//! Counting must know which recorded files the binaries are, which the room `locate` decides. `catalog` holds the
//! binaries, and `discovery` and `live` add those that were not given.

mod catalog;
mod choice;
mod counting;
mod discovery;
mod empty;
mod identify;
mod inputs;
mod library;
mod live;
mod output;
mod phases;
mod problems;
mod products;
mod settings;
mod skipped;
mod stored;
mod threads;
mod vtables;
mod writing;

pub(crate) use catalog::load_binary;
pub(crate) use empty::{EmptyCause, EmptyProfile};
pub(crate) use identify::{Identity, identify};
pub use library::{Conversion, Converted};
pub(crate) use output::Contents;
pub(crate) use problems::ConvertProblem;
pub(crate) use settings::{Destination, HeldFile, InputKind, LiveFiles, OffsetBase, Product, Settings, WhenEmpty};
pub(crate) use skipped::is_part_of_the_system;
pub(crate) use threads::{on_workers, with_threads};
pub(crate) use writing::Written;

use self::catalog::Catalog;
use self::empty::CountsFound;
use self::inputs::Inputs;
use self::phases::Phases;
use self::products::Maker;
use self::writing::NamedOutput;
use crate::account::{Balance, WorkAccount, WorkUnit};
use crate::base::{Diagnostics, Error, Result};
use crate::binary::{Binary, LoadBias};
use crate::count::SampleTally;
use crate::files::OutputFiles;

/// What a conversion did, whether or not it went on to fail.
#[derive(Default)]
pub(crate) struct Report {
    pub diagnostics: Diagnostics,
    /// This is present once the recordings have been read.
    pub tally: Option<SampleTally>,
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
    files: Vec<NamedOutput>,
    /// The error for the first binary that was asked for and came out empty. Nothing is written then.
    failure: Option<Error>,
}

impl From<NamedOutput> for Outputs {
    fn from(output: NamedOutput) -> Self {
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
    report.diagnostics = settings.new_diagnostics();
    let mut inputs = Inputs::list(settings)?;
    let read_files: Vec<_> = settings.named_inputs().chain(inputs.paths()).cloned().collect();
    writing::check_destination(settings, &read_files)?;
    let outputs = with_threads(settings.threads, || {
        if settings.input_kind == InputKind::Profile {
            from_profiles(settings, report).map(Outputs::from)
        } else if inputs.are_unsymbolized(&mut report.diagnostics)? {
            from_unsymbolized(inputs, settings, report).map(Outputs::from)
        } else {
            from_samples(inputs, settings, progress, report)
        }
    })?;
    if let Some(failure) = outputs.failure {
        report.lacks_a_profile = true;
        return Err(failure);
    }
    writing::assign_files(outputs.files, settings, &read_files, &mut report.written)
}

/// The inputs are recordings and counters files.
fn from_samples(
    inputs: Inputs,
    settings: &Settings,
    progress: &(dyn Fn(u64) + Sync),
    report: &mut Report,
) -> Result<Outputs> {
    let diagnostics = &mut report.diagnostics;
    let catalog = Catalog::open(settings, diagnostics)?;
    let sum = counting::count(inputs, &catalog, settings, progress, diagnostics)?;
    let chosen = choice::choose(sum, &catalog, settings, diagnostics)?;
    drop(catalog);
    let tally = report.tally.insert(chosen.tally);

    let mut work = chosen.work_elsewhere;
    let mut outputs = Outputs::default();
    let most_converted = chosen.binaries.iter().map(|binary| binary.work(work.unit).total()).max().unwrap_or(0);
    for binary in chosen.binaries {
        let is_main = binary.work(work.unit).total() == most_converted;
        let name = binary.name().to_owned();
        if matches!(settings.destination, Destination::Directory(_)) {
            diagnostics.subject = Some(name.display().to_string());
        }
        let mappings = binary.mappings.clone();
        let mut maker = Maker { settings, richest_sample: chosen.richest_sample, tally, diagnostics };
        let (output, counts) = maker.make(binary)?;
        work.balance = work.balance.plus(output.balance);
        let empty = empty::diagnose_samples(&name, counts, &output, &mappings, tally, settings);
        match empty::fail_or_warn(empty, settings, diagnostics) {
            Ok(()) => outputs.files.push(NamedOutput { binary: name, output }),
            // A lesser binary that was only found along the way is passed over.
            Err(error) if settings.binaries.is_empty() && !is_main => diagnostics.warn_of(error.message().clone()),
            Err(error) => outputs.failure = outputs.failure.or(Some(error)),
        }
    }
    diagnostics.subject = None;
    // Where nothing was converted, the error is that, and it lists all objects.
    let to_beat = if outputs.files.is_empty() { u64::MAX } else { most_converted };
    let main_was_skipped = skipped::explain(&chosen.unusable, &work, to_beat, settings, diagnostics);
    outputs.failure = main_was_skipped.or(outputs.failure);
    report.work = Some(work);
    if outputs.files.is_empty() && outputs.failure.is_none() {
        let nothing_found = empty::no_binary_found(tally, settings);
        outputs.failure = match settings.destination {
            Destination::File(_) => Some(Error::caused_by(nothing_found)),
            Destination::Directory(_) => empty::fail_or_warn(Some(nothing_found), settings, diagnostics).err(),
        };
    }
    Ok(outputs)
}

fn from_unsymbolized(inputs: Inputs, settings: &Settings, report: &mut Report) -> Result<NamedOutput> {
    let diagnostics = &mut report.diagnostics;
    let binary = &load_only_binary(settings, diagnostics)?;
    let mut phases = Phases { binary, settings, balance: Balance::default(), diagnostics };
    let unsymbolized = phases.read_unsymbolized(inputs)?;
    let counts = CountsFound::of(&unsymbolized);
    let output = phases.attribute_and_finish(unsymbolized, LoadBias::default())?;
    report.work = Some(WorkAccount::new(WorkUnit::Ranges, output.balance));
    empty::fail_or_warn(empty::diagnose_unsymbolized(binary.image.path(), counts, &output), settings, diagnostics)?;
    Ok(NamedOutput { binary: binary.image.name.clone(), output })
}

fn from_profiles(settings: &Settings, report: &mut Report) -> Result<NamedOutput> {
    let diagnostics = &mut report.diagnostics;
    let binary = &load_only_binary(settings, diagnostics)?;
    let mut phases = Phases { binary, settings, balance: Balance::default(), diagnostics };
    let unshaped = phases.read_profiles()?;
    let output = phases.finish(unshaped)?;
    report.work = Some(WorkAccount::new(WorkUnit::Counts, output.balance));
    Ok(NamedOutput { binary: binary.image.name.clone(), output })
}

fn load_only_binary(settings: &Settings, diagnostics: &mut Diagnostics) -> Result<Binary> {
    match &settings.binaries[..] {
        _ if !settings.product.needs_functions() => Err(Error::caused_by(ConvertProblem::ProductNeedsSteps)),
        [path] => load_binary(path, settings, diagnostics),
        _ => Err(Error::caused_by(ConvertProblem::NeedsOneBinary)),
    }
}
