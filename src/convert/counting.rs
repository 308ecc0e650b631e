//! The first phase: reads the recordings and the counters files, adds them up by binary, and accounts for every sample.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::catalog::Catalog;
use super::discovery::Unusable;
use super::inputs::{Contents, Inputs, OpenInput};
use super::problems::ConvertProblem;
use super::settings::{Product, Settings};
use super::skipped::UnusableObjects;
use super::stored::{StoredSum, StoredSums};
use crate::base::{Diagnostics, Error, HashSet, Result};
use crate::binary::{Build, LoadBias};
use crate::count::{CountingSink, DropReason, Elsewhere, FileCounts, OpenAccount, TargetId, Totals};
use crate::files::FileKind;
use crate::locate::{BestFiles, CountedFile, Evidence, Kinship, Matcher, path_of};
use crate::samples::{
    BuildIdTable, FileId, KernelLosses, Mapping, MappingKind, Period, ReadOptions, ReadRecording, RecordingProblem,
    Skipped,
};

/// What the inputs that have been read so far add up to.
#[derive(Default)]
pub(super) struct InputsSum {
    pub binaries: BTreeMap<TargetId, BinarySum>,
    pub stored: BTreeMap<Build, StoredSum>,
    /// The account of the recordings that had no target binary.
    pub elsewhere: OpenAccount,
    /// The objects that were found, and then turned out to be of no use.
    pub unusable: UnusableObjects,
}

/// What the recordings hold of one binary.
#[derive(Default)]
pub(super) struct BinarySum {
    pub totals: Totals,
    /// All that a recording holds outside the target binaries is in the account of its busiest one.
    pub account: OpenAccount,
    pub period: Period,
    /// Of the paths that it ran from, the first in the order of their bytes.
    pub path: Option<PathBuf>,
    pub mappings: MappingsSeen,
}

/// What the recordings showed of a binary's mappings.
#[derive(Clone, Default)]
pub(super) struct MappingsSeen {
    pub was_mapped: bool,
    /// The path of another file that has its build id, which a pipe showed only after the samples.
    pub named_too_late: Option<String>,
    pub last_bias: LoadBias,
}

pub(super) fn count(
    mut inputs: Inputs,
    catalog: &Catalog,
    settings: &Settings,
    progress: &(dyn Fn(u64) + Sync),
    diagnostics: &mut Diagnostics,
) -> Result<InputsSum> {
    let options = ReadOptions {
        pid: settings.pid,
        events: &settings.events,
        files: catalog,
        threads: settings.reading_threads(),
        list_mappings: settings.list_mappings,
        wants_mispredictions: matches!(settings.product, Product::Counters | Product::Bolt(_)),
        wants_single_branches: settings.count.as_recorded,
        progress,
    };
    let new_sink = || CountingSink::new(catalog, settings.count);
    let mut sum = InputsSum::default();
    let mut stored = StoredSums::new(settings.reading_threads(), progress);
    while let Some(OpenInput { path, contents, was_in_folder }) = inputs.next(diagnostics)? {
        match contents {
            Contents::Recording(recording) => {
                match diagnostics.phase("read and count", |_| recording.read(options, &new_sink)) {
                    Err(error)
                        if was_in_folder
                            && matches!(error.message().cause(), Some(RecordingProblem::ScriptWithoutSamples)) =>
                    {
                        diagnostics.warn_of(ConvertProblem::PassedOver { path, kind: FileKind::Text });
                    }
                    read => diagnostics.phase("merge counts", |diagnostics| {
                        sum.add_recording(&path, read?, catalog, settings, diagnostics)
                    })?,
                }
            }
            Contents::Counters(_) if settings.looks_at_samples() => {
                return Err(Error::caused_by(ConvertProblem::SamplesAreCounted).about(&path));
            }
            Contents::Counters(input) => diagnostics.phase("read counters", |_| stored.add(input))?,
            Contents::Unsymbolized(_) => return Err(Error::caused_by(ConvertProblem::UnsymbolizedIsMixed).about(&path)),
        }
    }
    if !stored.is_empty() {
        sum.stored = diagnostics.phase("read counters", |_| stored.finish())?;
    }
    Ok(sum)
}

impl InputsSum {
    fn add_recording(
        &mut self,
        path: &Path,
        recording: ReadRecording<CountingSink>,
        catalog: &Catalog,
        settings: &Settings,
        diagnostics: &mut Diagnostics,
    ) -> Result<()> {
        let ReadRecording { sinks, skipped, lost, period, last_mappings, build_ids, warnings, listing } = recording;
        diagnostics.listing.extend(listing);
        for warning in warnings {
            diagnostics.warn_of(warning);
        }
        let mut elsewhere = account_of_unread(skipped, lost);
        let mut counts_by_binary = empty_sinks(sinks, &last_mappings, &mut elsewhere);
        let mut files_by_binary = counted_files(&counts_by_binary, &last_mappings, catalog);

        let mut accounts = Vec::new();
        for binary in catalog.binaries() {
            let counts = counts_by_binary.remove(&binary.target.id).unwrap_or_default();
            let files = files_by_binary.remove(&binary.target.id).unwrap_or_default();
            let evidence = Evidence { binary: &binary, recording: path, build_ids: &build_ids };
            let best = if settings.live.is_some() { evidence.all_of(files) } else { evidence.best_of(files) };
            match refusal_of(&best, settings) {
                None => {}
                // A stream shows its build ids only after the file at the recorded path has been found and counted.
                Some((why, _)) if settings.binaries.is_empty() => {
                    let path = binary.target.image.name.to_string_lossy().into_owned();
                    counts
                        .iter()
                        .for_each(|counts| elsewhere.add(&OpenAccount::of_file(counts).into_other_object(&path)));
                    self.unusable.insert(path, why);
                    continue;
                }
                Some((_, error)) => return Err(error),
            }
            let chosen = only_the_binarys(counts, &best, &last_mappings, &mut elsewhere);
            let sum = self.binaries.entry(binary.target.id).or_default();
            if !settings.binaries.is_empty() {
                sum.mappings.named_too_late = named_too_late(&binary, &last_mappings, &build_ids, catalog);
            }
            if chosen.iter().any(has_work) || !settings.binaries.is_empty() {
                let mut account = OpenAccount { richest_sample: elsewhere.richest_sample, ..OpenAccount::default() };
                chosen.iter().for_each(|counts| account.add(&OpenAccount::of_file(counts)));
                accounts.push((binary.target.id, account));
                sum.period.add(&period);
            }
            sum.add(&binary, &best, chosen, diagnostics);
        }

        match accounts.iter_mut().max_by_key(|(_, account)| account.own_work(elsewhere.unit()).total()) {
            Some((_, busiest)) => busiest.add(&elsewhere),
            None => self.elsewhere.add(&elsewhere),
        }
        for (binary, account) in accounts {
            self.binaries.entry(binary).or_default().account.add(&account);
        }
        Ok(())
    }
}

/// Why none of the files that were counted for a binary can be trusted to be it.
fn refusal_of(best: &BestFiles, settings: &Settings) -> Option<(Unusable, Error)> {
    if settings.locator.ignore_build_id {
        return None;
    }
    let refusal = |why, verdict: Result<()>| verdict.err().map(|error| (why, error));
    let unproven = refusal(Unusable::SeveralFiles, best.refuse_a_mixture())
        .or_else(|| refusal(Unusable::OtherBuild, best.refuse_a_successor()));
    refusal(Unusable::OtherBuild, best.refuse_other_build()).or(unproven.filter(|_| !settings.trusts_paths))
}

impl BinarySum {
    fn add(&mut self, binary: &Matcher, best: &BestFiles, chosen: Vec<FileCounts>, diagnostics: &mut Diagnostics) {
        let image = &binary.target.image;
        for doubt in best.doubts() {
            diagnostics.warn_of(doubt);
        }
        if chosen.iter().any(|counts| counts.file.is_none() && counts.samples() != 0) {
            diagnostics.warn(format!(
                "No relevant mmap event is matched for {}, will use preferred address ({:#x}) as the base loading \
                 address!",
                image.path().file_name().unwrap_or_default().display(),
                image.layout.preferred_base
            ));
        }
        self.totals.add(chosen);
        if let Some(mapping) = best.last_mapping() {
            self.mappings.was_mapped = true;
            self.mappings.last_bias = binary.biases(mapping).first().copied().unwrap_or(self.mappings.last_bias);
            let path = path_of(&mapping.file);
            if mapping.kind == MappingKind::Code
                && self.path.as_ref().is_none_or(|known| path.as_os_str() < known.as_os_str())
            {
                self.path = Some(path.to_owned());
            }
        }
    }
}

fn account_of_unread(skipped: Skipped, lost: KernelLosses) -> OpenAccount {
    let mut account = OpenAccount::default();
    let samples = &mut account.samples;
    samples.lost_by_kernel = lost;
    samples.add_dropped(DropReason::OtherProcess, skipped.other_process);
    samples.add_dropped(DropReason::Guest, skipped.guest);
    samples.add_dropped(DropReason::OtherEvent, skipped.other_event);
    samples.add_dropped(DropReason::Malformed, skipped.malformed);
    samples.add_dropped(DropReason::AmbiguousAddress, skipped.ambiguous_address);
    samples.add_dropped(DropReason::NoRetiredBranch, skipped.no_retired_branch);
    samples.add_dropped(DropReason::UnknownProcess, skipped.unknown_process);
    account
}

/// Accounts for the samples outside the target binaries, and sorts the counts of the others by binary.
fn empty_sinks(
    sinks: Vec<CountingSink>,
    mappings: &[Arc<Mapping>],
    elsewhere: &mut OpenAccount,
) -> BTreeMap<TargetId, Vec<FileCounts>> {
    let path_of = |place: Elsewhere| match place {
        Elsewhere::File(id) => mappings[id.index()].file.path_text(),
        Elsewhere::Kernel => "[kernel]".to_owned(),
        Elsewhere::Unmapped => "[no mapped file]".to_owned(),
    };
    let mut counts_by_binary = BTreeMap::<TargetId, Vec<FileCounts>>::new();
    for sink in sinks {
        elsewhere.richest_sample = elsewhere.richest_sample.max(sink.richest_sample);
        elsewhere.samples_with_branches = elsewhere.samples_with_branches.saturating_add(sink.samples_with_branches);
        for counts in sink.files {
            counts_by_binary.entry(counts.target.id).or_default().push(counts);
        }
        for (place, samples) in sink.elsewhere {
            elsewhere.samples.add_outside(&path_of(place), samples);
        }
        for (place, branches) in sink.branches_outside.into_totals() {
            elsewhere.in_branches.lose_to_object(&path_of(place), branches);
        }
        for (place, samples) in sink.addresses_outside.into_totals() {
            elsewhere.in_samples.lose_to_object(&path_of(place), samples);
        }
    }
    counts_by_binary
}

/// Of the files that were counted for a binary, gives those that are it, and accounts for the others.
fn only_the_binarys(
    all: Vec<FileCounts>,
    best: &BestFiles,
    mappings: &[Arc<Mapping>],
    elsewhere: &mut OpenAccount,
) -> Vec<FileCounts> {
    let mut chosen = Vec::new();
    for counts in all {
        match counts.file.map(|file| (file, best.kinship_of(file))) {
            None | Some((_, Kinship::TheBinary)) => chosen.push(counts),
            Some((_, Kinship::Namesake)) => elsewhere.add(&OpenAccount::of_file(&counts).into_other_build()),
            Some((file, Kinship::Unrelated)) => {
                elsewhere
                    .add(&OpenAccount::of_file(&counts).into_other_object(&mappings[file.index()].file.path_text()));
            }
        }
    }
    chosen
}

fn has_work(counts: &FileCounts) -> bool {
    counts.samples() != 0 || counts.branches.total() != 0 || counts.sampled_addresses != 0
}

/// The files of one recording that were taken for each binary, in the order of their ids.
fn counted_files<'a>(
    counts: &BTreeMap<TargetId, Vec<FileCounts>>,
    last_mappings: &'a [Arc<Mapping>],
    catalog: &Catalog,
) -> BTreeMap<TargetId, Vec<CountedFile<'a>>> {
    let with_work = counts.values().flatten().filter(|counts| has_work(counts));
    let sampled: HashSet<_> = with_work.filter_map(|counts| Some((counts.target.id, counts.file?))).collect();
    let code = last_mappings.iter().filter(|mapping| mapping.kind == MappingKind::Code);
    let mapped = code.filter_map(|mapping| Some((catalog.binary_of(mapping)?, mapping.file.id)));
    let all: BTreeSet<(TargetId, FileId)> = mapped.chain(sampled.iter().copied()).collect();

    let mut files = BTreeMap::<_, Vec<_>>::new();
    for (binary, file) in all {
        let was_sampled = sampled.contains(&(binary, file));
        files.entry(binary).or_default().push(CountedFile { mapping: &last_mappings[file.index()], was_sampled });
    }
    files
}

/// The path of a file that has the binary's build id and was not counted, because a pipe showed the id only after the
/// samples.
fn named_too_late(
    binary: &Matcher,
    last_mappings: &[Arc<Mapping>],
    build_ids: &BuildIdTable,
    catalog: &Catalog,
) -> Option<String> {
    let ours = binary.build_id()?;
    let mut without_id = last_mappings.iter().filter(|it| it.kind == MappingKind::Code && it.file.build_id.is_none());
    let late = without_id.find(|mapping| {
        build_ids.only_id_of(&mapping.file.identity).is_some_and(|theirs| theirs.matches(ours))
            && catalog.binary_of(mapping) != Some(binary.target.id)
    });
    late.map(|mapping| mapping.file.path_text())
}
