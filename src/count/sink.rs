//! One thread's counting: finds the binaries that a sample touches, and notes what became of it.

use super::placement::{Placement, Subject, SubjectId, Subjects, Translator};
use super::tally::{Tally, Verdict};
use crate::base::{HashMap, Memo};
use crate::recording::{AddressSpace, FileId, Sample, SampleSink, SpaceId, Stack};

/// How many address spaces' placements a thread keeps.
const MAX_PLACEMENTS: usize = 4096;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CountOptions {
    /// Make flat counters from samples with call stacks.
    pub ignore_stacks: bool,
    /// Count each sample's own address, and none of its branches.
    pub leading_address_only: bool,
    /// Scale counts to stand for all events, of which one in this many was sampled.
    pub sample_period: Option<u64>,
}

/// The threads' counters lie side by side. The alignment keeps each, with the parser that holds it, on cache lines of
/// its own.
#[repr(align(128))]
pub(crate) struct Counter<'a> {
    subjects: &'a dyn Subjects,
    options: CountOptions,
    placements: Memo<SpaceId, Placement>,
    tally_indexes: HashMap<(SubjectId, Option<FileId>), usize>,
    touched: Vec<usize>,
    pub tallies: Vec<Tally>,
    /// The samples that touched no binary of interest, by where they were.
    pub elsewhere: HashMap<Elsewhere, u64>,
    /// Whether any sample had a branch stack.
    pub saw_branches: bool,
    /// Whether any had a call stack too.
    pub saw_stacks: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Elsewhere {
    File(FileId),
    Kernel,
    Unmapped,
}

impl<'a> Counter<'a> {
    pub fn new(subjects: &'a dyn Subjects, options: CountOptions) -> Self {
        let (tally_indexes, touched, tallies, elsewhere) = Default::default();
        Self {
            subjects,
            options,
            placements: Memo::new(MAX_PLACEMENTS),
            tally_indexes,
            touched,
            tallies,
            elsewhere,
            saw_branches: false,
            saw_stacks: false,
        }
    }
}

impl SampleSink for Counter<'_> {
    #[inline]
    fn sample(&mut self, sample: &Sample, space: &AddressSpace) {
        let placement = self.placements.get(space.id, || {
            Placement::new(space, self.subjects, |subject: &Subject, file| {
                *self.tally_indexes.entry((subject.id, file)).or_insert_with(|| {
                    self.tallies.push(Tally::new(subject.clone(), file));
                    self.tallies.len() - 1
                })
            })
        });
        let sample = if self.options.leading_address_only { &Sample { branches: &[], ..*sample } } else { sample };
        self.saw_branches |= !sample.branches.is_empty();
        self.saw_stacks |= !sample.branches.is_empty() && !matches!(sample.stack, Stack::NotRecorded);

        self.touched.clear();
        if let Some(only) = placement.only_tally {
            self.touched.push(only);
        } else {
            let addresses =
                sample.branches.iter().flat_map(|branch| [branch.target, branch.source]).chain(sample.address);
            for window in addresses.filter_map(|address| placement.window_at(address)) {
                if !self.touched.contains(&window.tally) {
                    self.touched.push(window.tally);
                }
            }
        }
        // A sample that several binaries share is booked once: by the first that used it, or else the first it touched.
        let mut booking: Option<(Verdict, usize)> = None;
        for &index in &self.touched {
            let Tally { subject, counts, .. } = &mut self.tallies[index];
            let translator = Translator::new(&subject.image, placement, index);
            let verdict =
                counts.add(sample, translator, self.options, |work| self.subjects.with_functions(subject.id, work));
            booking =
                booking.filter(|&(best, _)| verdict.is_none_or(|it| best <= it)).or(verdict.map(|it| (it, index)));
        }
        let count = match booking {
            Some((verdict, index)) => &mut self.tallies[index].booked[verdict as usize],
            None => self.elsewhere.entry(whereabouts(sample, space)).or_default(),
        };
        *count = count.saturating_add(sample.weight);
    }
}

fn whereabouts(sample: &Sample, space: &AddressSpace) -> Elsewhere {
    let address = sample.branches.first().map(|newest| newest.target).or(sample.address).unwrap_or_default();
    match space.mapping_at(address) {
        Some(mapping) => Elsewhere::File(mapping.file.id),
        None if address.is_kernel() => Elsewhere::Kernel,
        None => Elsewhere::Unmapped,
    }
}
