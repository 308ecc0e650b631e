//! One thread's counting: finds the target binaries that a sample touches, and notes what became of it.

use super::file_counts::{CountOptions, FileCounts, SampleOutcome};
use super::loads::{self, Load};
use super::outside::{Elsewhere, OutsideWork};
use super::placement::Placement;
use super::target::{TargetFinder, TargetId};
use super::vector;
use crate::account::WorkUnit;
use crate::base::{HashMap, Memo, RuntimeAddress};
use crate::samples::{AddressSpace, FileId, Sample, SampleSink, SpaceId, Stack};

/// How many address spaces' placements a thread keeps.
const MAX_PLACEMENTS: usize = 4096;

/// The threads' sinks lie side by side. The alignment keeps each, with the parser that holds it, on cache lines of its
/// own.
#[repr(align(128))]
pub(crate) struct CountingSink<'a> {
    finder: &'a dyn TargetFinder,
    options: CountOptions,
    placements: Memo<SpaceId, KnownSpace>,
    /// The placement for the current sample alone, while its address space has none.
    partial_placement: Placement,
    /// The index in `files` of each file that is taken for a target binary.
    file_indexes: HashMap<(TargetId, Option<FileId>), usize>,
    /// The indexes of the files that the current sample touches.
    touched: Vec<usize>,
    pub files: Vec<FileCounts>,
    /// The samples that touched no target binary, by where they were.
    pub elsewhere: HashMap<Elsewhere, u64>,
    /// The branches that lead to no target binary's code.
    pub branches_outside: OutsideWork,
    /// The same for the samples that have only an address.
    pub addresses_outside: OutsideWork,
    pub samples_with_branches: u64,
    /// The most that any sample held, in a target binary or not.
    pub richest_sample: SampleContents,
}

/// What a sample holds, from the least to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SampleContents {
    #[default]
    Address,
    Branches,
    BranchesAndStack,
}

impl SampleContents {
    /// What work is measured in, if no sample holds more than this.
    pub fn unit_of_work(self) -> WorkUnit {
        if self == Self::Address { WorkUnit::Samples } else { WorkUnit::Branches }
    }

    #[inline]
    fn of(sample: &Sample) -> Self {
        match sample.stack {
            _ if sample.branches.is_empty() => Self::Address,
            Stack::NotRecorded => Self::Branches,
            Stack::Addresses(_) | Stack::FileOffsets(_) => Self::BranchesAndStack,
        }
    }
}

/// What a thread has worked out for one address space.
#[derive(Default)]
struct KnownSpace {
    placement: Option<Placement>,
    /// How many samples were placed one by one.
    samples: usize,
}

impl KnownSpace {
    /// A process that maps thousands of target binaries, with a few samples after each, would take quadratic time if
    /// all of them were placed anew each time. So only the sample's own are placed, in `partial`, until that has cost
    /// about as much as placing all. Both ways give the same counts.
    #[cold]
    fn place<'a>(
        &'a mut self,
        sample: &Sample,
        space: &AddressSpace,
        finder: &dyn TargetFinder,
        owner_of: impl FnMut(&Load) -> usize,
        partial: &'a mut Placement,
    ) -> &'a Placement {
        if loads::count(space) <= loads::FEW + self.samples {
            return self.placement.insert(Placement::new(loads::all(space, finder), owner_of));
        }
        self.samples += 1;
        *partial = Placement::new(loads::around(sample, space, finder), owner_of);
        partial
    }
}

/// The file that answers for a sample in the tally, and what it made of it.
#[derive(Clone, Copy)]
struct Claim {
    outcome: SampleOutcome,
    file_index: usize,
}

impl<'a> CountingSink<'a> {
    pub fn new(finder: &'a dyn TargetFinder, options: CountOptions) -> Self {
        Self {
            finder,
            options,
            placements: Memo::new(MAX_PLACEMENTS),
            partial_placement: Placement::default(),
            file_indexes: HashMap::default(),
            touched: Vec::new(),
            files: Vec::new(),
            elsewhere: HashMap::default(),
            branches_outside: OutsideWork::default(),
            addresses_outside: OutsideWork::default(),
            samples_with_branches: 0,
            richest_sample: SampleContents::default(),
        }
    }
}

impl SampleSink for CountingSink<'_> {
    #[inline]
    fn sample(&mut self, sample: &Sample, space: &AddressSpace) {
        let sample = if self.options.leading_address_only { &Sample { branches: &[], ..*sample } } else { sample };
        self.richest_sample = self.richest_sample.max(SampleContents::of(sample));

        let file_index_of = |load: &Load| {
            *self.file_indexes.entry((load.target.id, load.file)).or_insert_with(|| {
                self.files.push(FileCounts::new(load.target.clone(), load.file));
                self.files.len() - 1
            })
        };
        let known = self.placements.get(space.wanted_id, KnownSpace::default);
        let placement = match &known.placement {
            Some(placement) => placement,
            None => known.place(sample, space, self.finder, file_index_of, &mut self.partial_placement),
        };
        list_touched_files(sample, placement, &mut self.touched);
        if sample.branches.is_empty() {
            share_out_work(
                sample.address,
                sample.weight,
                space,
                placement,
                &mut self.files,
                &mut self.addresses_outside,
            );
        } else {
            self.samples_with_branches = self.samples_with_branches.saturating_add(sample.weight);
            share_out_branches(sample, space, placement, &mut self.files, &mut self.branches_outside);
        }

        // Every file that the sample touches counts it, but the tally has it once: the best outcome claims it.
        let mut best: Option<Claim> = None;
        for &file_index in &self.touched {
            let file = &mut self.files[file_index];
            let outcome = file.count(sample, placement, file_index, self.options);
            file.book_work(sample, outcome);
            if let Some(outcome) = outcome
                && best.is_none_or(|best| outcome < best.outcome)
            {
                best = Some(Claim { outcome, file_index });
            }
        }
        match best {
            Some(claim) => self.files[claim.file_index].claim(claim.outcome, sample.weight),
            None => {
                let address = sample.branches.first().map(|newest| newest.target).or(sample.address);
                let count = self.elsewhere.entry(Elsewhere::at(address.unwrap_or_default(), space)).or_default();
                *count = count.saturating_add(sample.weight);
            }
        }
    }
}

/// Tells each file how many of a sample's `addresses` are in its code, and adds the others to `outside`.
#[inline]
fn share_out_work(
    addresses: impl IntoIterator<Item = RuntimeAddress>,
    weight: u64,
    space: &AddressSpace,
    placement: &Placement,
    files: &mut [FileCounts],
    outside: &mut OutsideWork,
) {
    for address in addresses {
        match placement.window_at(address) {
            Some(window) => files[window.owner].work_in_sample += 1,
            None => outside.add(address, space, weight),
        }
    }
}

/// Does what [`share_out_work`] does, for the targets of a sample's branches.
#[inline]
fn share_out_branches(
    &Sample { branches, weight, .. }: &Sample,
    space: &AddressSpace,
    placement: &Placement,
    files: &mut [FileCounts],
    outside: &mut OutsideWork,
) {
    let targets = branches.iter().map(|branch| branch.target);
    let Some(window) = placement.only_window() else {
        return share_out_work(targets, weight, space, placement, files, outside);
    };
    // Most samples are in the binary and at most one library, the same as last time.
    let [in_binary, in_library] = vector::count_targets(branches, window.extent(), outside.latest_extent(space));
    files[window.owner].work_in_sample = in_binary as u64;
    if in_binary + in_library == branches.len() {
        return outside.add_to_latest((in_library as u64).saturating_mul(weight));
    }
    for target in targets.filter(|&target| !window.extent().contains(target)) {
        outside.add(target, space, weight);
    }
}

/// Lists the files that the sample may be in, each once, that of its newest branch first.
#[inline]
fn list_touched_files(sample: &Sample, placement: &Placement, touched: &mut Vec<usize>) {
    touched.clear();
    if let Some(only) = placement.only_owner {
        touched.push(only);
        return;
    }
    let addresses = sample.branches.iter().flat_map(|branch| [branch.target, branch.source]).chain(sample.address);
    for window in addresses.filter_map(|address| placement.window_at(address)) {
        if !touched.contains(&window.owner) {
            touched.push(window.owner);
        }
    }
}
