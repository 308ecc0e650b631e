//! The first phase: reads the recordings, makes each binary's counters, and accounts for every sample.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use super::best_files::{BestFiles, CountedFile, Evidence, Kinship};
use super::catalog::Catalog;
use super::discovery::Unusable;
use super::matching::Matcher;
use super::settings::Settings;
use super::skipped::UnusableObjects;
use super::work::{WorkSum, WorkSums};
use crate::account::{Balance, WorkAccount, WorkUnit};
use crate::base::{Diagnostics, HashSet, Result};
use crate::binary::{Binary, LoadBias};
use crate::count::{
    Account, Counters, CountingSink, DropReason, Elsewhere, FileCounts, SampleContents, TargetBinary, TargetId, Totals,
};
use crate::recording::{
    self, BuildIdTable, FileId, Mapping, MappingKind, ReadOptions, ReadRecording, RecordingFormat, Skipped,
};

pub(super) struct Counted {
    pub binaries: Vec<CountedBinary>,
    pub account: Account,
    /// The work that is in none of the `binaries`.
    pub work_elsewhere: WorkAccount,
    /// This is empty if the binaries were asked for.
    pub unusable: UnusableObjects,
}

pub(super) struct CountedBinary {
    pub binary: Arc<Binary>,
    pub counters: Counters,
    /// The work in its code. What this keeps is in the counters.
    pub balance: Balance,
    pub mappings: MappingsSeen,
}

/// What the recordings showed of a binary's mappings.
#[derive(Default)]
pub(super) struct MappingsSeen {
    pub was_mapped: bool,
    /// The path of another file that has its build id, which a pipe showed only after the samples.
    pub named_too_late: Option<String>,
    pub last_bias: LoadBias,
}

pub(super) fn count(
    settings: &Settings,
    format: RecordingFormat,
    progress: &(dyn Fn(u64) + Sync),
    diagnostics: &mut Diagnostics,
) -> Result<Counted> {
    let catalog = &Catalog::open(settings, diagnostics)?;
    let options = ReadOptions {
        pid: settings.pid,
        events: &settings.events,
        files: catalog,
        threads: settings.threads,
        list_mappings: settings.list_mappings,
        progress,
    };
    let new_sink = || CountingSink::new(catalog, settings.count);
    let mut sum = RecordingsSum::default();
    for path in &settings.inputs {
        let recording = diagnostics.phase("read and count", |_| recording::read(path, format, options, &new_sink))?;
        diagnostics.phase("merge counts", |diagnostics| sum.add(path, recording, catalog, settings, diagnostics))?;
    }
    sum.finish(catalog, settings, diagnostics)
}

/// What the recordings that have been read so far add up to.
#[derive(Default)]
struct RecordingsSum {
    binaries: BTreeMap<TargetId, BinarySum>,
    account: Account,
    work: WorkSums,
    /// How many samples in a target binary have no branches. They are not in the account yet.
    samples_without_branches: u64,
    richest_sample: SampleContents,
    /// The objects that were found, and then turned out to be of no use.
    unusable: UnusableObjects,
}

#[derive(Default)]
struct BinarySum {
    totals: Totals,
    mappings: MappingsSeen,
}

impl RecordingsSum {
    fn add(
        &mut self,
        path: &Path,
        recording: ReadRecording<CountingSink>,
        catalog: &Catalog,
        settings: &Settings,
        diagnostics: &mut Diagnostics,
    ) -> Result<()> {
        let ReadRecording { sinks, skipped, lost, last_mappings, build_ids, warnings, listing } = recording;
        diagnostics.listing.extend(listing);
        for warning in warnings {
            diagnostics.warn_of(warning);
        }
        self.account_for_unread(skipped, lost);
        let mut counts_by_binary = self.empty_sinks(sinks, &last_mappings);
        let mut files_by_binary = counted_files(&counts_by_binary, &last_mappings, catalog);

        for binary in catalog.binaries() {
            let counts = counts_by_binary.remove(&binary.target.id).unwrap_or_default();
            let files = files_by_binary.remove(&binary.target.id).unwrap_or_default();
            let best = Evidence { binary: &binary, recording: path, build_ids: &build_ids }.best_of(files);
            match best.refuse_other_build() {
                Err(_) if settings.binary_options.ignore_build_id => {}
                // A stream shows its build ids only after the file at the recorded path has been found and counted.
                Err(_) if settings.binaries.is_empty() => {
                    let path = binary.target.image.name.to_string_lossy().into_owned();
                    counts.iter().for_each(|counts| self.add_other_object(&path, counts));
                    self.unusable.insert(path, Unusable::OtherBuild);
                    continue;
                }
                result => result?,
            }
            self.add_binary(&binary, &best, counts, &last_mappings, diagnostics);
            if !settings.binaries.is_empty() {
                let seen = &mut self.binaries.entry(binary.target.id).or_default().mappings;
                seen.named_too_late = named_too_late(&binary, &last_mappings, &build_ids, catalog);
            }
        }
        Ok(())
    }

    fn account_for_unread(&mut self, skipped: Skipped, lost: u64) {
        self.account.lost_by_kernel = self.account.lost_by_kernel.saturating_add(lost);
        self.account.add_dropped(DropReason::OtherProcess, skipped.other_process);
        self.account.add_dropped(DropReason::Guest, skipped.guest);
        self.account.add_dropped(DropReason::OtherEvent, skipped.other_event);
        self.account.add_dropped(DropReason::Malformed, skipped.malformed);
        self.account.add_dropped(DropReason::AmbiguousAddress, skipped.ambiguous_address);
    }

    /// Accounts for the samples outside the target binaries, and sorts the counts of the others by binary.
    fn empty_sinks(
        &mut self,
        sinks: Vec<CountingSink>,
        mappings: &[Arc<Mapping>],
    ) -> BTreeMap<TargetId, Vec<FileCounts>> {
        let path_of = |place: Elsewhere| match place {
            Elsewhere::File(id) => mappings[id.index()].file.path_text(),
            Elsewhere::Kernel => "[kernel]".to_owned(),
            Elsewhere::Unmapped => "[no mapped file]".to_owned(),
        };
        let mut counts_by_binary = BTreeMap::<TargetId, Vec<FileCounts>>::new();
        for sink in sinks {
            self.richest_sample = self.richest_sample.max(sink.richest_sample);
            for counts in sink.files {
                counts_by_binary.entry(counts.target.id).or_default().push(counts);
            }
            for (place, samples) in sink.elsewhere {
                self.account.add_outside(&path_of(place), samples);
            }
            for (place, branches) in sink.branches_outside.into_totals() {
                self.work.in_branches.elsewhere.lose_to_object(&path_of(place), branches);
            }
            for (place, samples) in sink.addresses_outside.into_totals() {
                self.work.in_samples.elsewhere.lose_to_object(&path_of(place), samples);
            }
            self.work.samples_with_branches =
                self.work.samples_with_branches.saturating_add(sink.samples_with_branches);
        }
        counts_by_binary
    }

    /// Books the counts of a file that is neither a target binary nor a namesake of one.
    fn add_other_object(&mut self, path: &str, counts: &FileCounts) {
        if has_work(counts) {
            self.account.add_outside(path, counts.samples());
            self.work.add_other_object(path, counts);
        }
    }

    fn add_binary(
        &mut self,
        binary: &Matcher,
        best: &BestFiles,
        all: Vec<FileCounts>,
        mappings: &[Arc<Mapping>],
        diagnostics: &mut Diagnostics,
    ) {
        let image = &binary.target.image;
        let mut chosen = Vec::new();
        for counts in all {
            match counts.file.map(|file| (file, best.kinship_of(file))) {
                None | Some((_, Kinship::TheBinary)) => chosen.push(counts),
                Some((_, Kinship::Namesake)) => {
                    self.account.add_dropped(DropReason::OtherBuild, counts.samples());
                    self.work.add_other_build(&counts);
                }
                Some((file, Kinship::Unrelated)) => {
                    self.add_other_object(&mappings[file.index()].file.path_text(), &counts);
                }
            }
        }
        for counts in &chosen {
            self.work.add_file(counts);
            counts.account_for_branches(&mut self.account);
            self.samples_without_branches =
                self.samples_without_branches.saturating_add(counts.samples_without_branches());
        }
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

        let BinarySum { totals, mappings } = self.binaries.entry(binary.target.id).or_default();
        totals.add(chosen);
        if let Some(mapping) = best.last_mapping() {
            mappings.was_mapped = true;
            mappings.last_bias = binary.biases(mapping).first().copied().unwrap_or(mappings.last_bias);
        }
    }

    fn finish(mut self, catalog: &Catalog, settings: &Settings, diagnostics: &mut Diagnostics) -> Result<Counted> {
        self.account_for_samples_without_branches(settings, diagnostics);
        let unit = if self.richest_sample == SampleContents::Address { WorkUnit::Samples } else { WorkUnit::Branches };
        let WorkSum { elsewhere: mut work_elsewhere, mut in_binaries } = self.work.finish(unit, &self.account);
        let mut targets: Vec<_> = catalog.binaries().into_iter().map(|binary| binary.target).collect();
        if settings.binaries.is_empty() {
            let is_unsampled =
                |target: &mut Arc<TargetBinary>| self.binaries.get(&target.id).is_none_or(|sum| sum.totals.is_empty());
            for target in targets.extract_if(.., is_unsampled) {
                if let Some(balance) = in_binaries.remove(&target.id).filter(|balance| balance.total() != 0) {
                    work_elsewhere.lose_to_object(&target.image.name.to_string_lossy(), balance.total());
                }
            }
            targets.sort_by(|one, other| one.image.name.cmp(&other.image.name));
        }
        let mut unusable = catalog.take_unusable();
        unusable.append(&mut self.unusable);
        let mut binaries = Vec::new();
        for target in targets {
            let indexed = diagnostics.phase("index functions", |_| target.indexed());
            for warning in &indexed.warnings {
                diagnostics.warn_of(warning.clone().prefixed(format_args!("{}: ", target.image.name.display())));
            }
            let balance = in_binaries.remove(&target.id).unwrap_or_default();
            if let Err(error) = &indexed.binary
                && settings.binaries.is_empty()
            {
                let path = target.image.name.to_string_lossy().into_owned();
                work_elsewhere.lose_to_object(&path, balance.total());
                unusable.insert(path, Unusable::Unreadable(error.clone()));
                continue;
            }
            let BinarySum { totals, mappings } = self.binaries.remove(&target.id).unwrap_or_default();
            let counters = diagnostics.phase("merge counts", |_| {
                totals.into_counters(&target.image.code, self.richest_sample, settings.count)
            });
            binaries.push(CountedBinary { binary: indexed.binary.clone()?, counters, balance, mappings });
        }
        Ok(Counted { binaries, account: self.account, work_elsewhere, unusable })
    }

    /// They give only estimates, which are not mixed with true counts. So they are used only if no sample has branches.
    fn account_for_samples_without_branches(&mut self, settings: &Settings, diagnostics: &mut Diagnostics) {
        if self.richest_sample != SampleContents::Address {
            self.account.add_dropped(DropReason::NoBranchStack, self.samples_without_branches);
            return;
        }
        self.account.add_used(self.samples_without_branches);
        if self.samples_without_branches != 0 && !settings.count.leading_address_only {
            diagnostics.warn(
                "The samples have no branch stacks, so counts are estimated from time. Branches would add true counts, \
                 the targets of indirect calls and calling contexts: record with `perf record -b` or `profgen record`.",
            );
        }
    }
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
