//! One thread's distinct steps. These are the loops that every branch of the input goes through.

use std::hint::select_unpredictable;

use super::placement::Translator;
use super::step::{Effect, Step};
use crate::base::RuntimeAddress;
use crate::base::table::{Fetched, Key, Table};
use crate::binary::{Code, Place, PlacePair};
use crate::recording::Branch;

/// Counts from 1. The default stands for a branch outside the binary.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct StepId(u32);

impl StepId {
    /// For hashing.
    #[inline(always)]
    pub fn bits(self) -> u64 {
        self.0.into()
    }
}

/// A step before it is checked against the instructions.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C, packed(4))]
struct Places {
    branch: PlacePair,
    run_end: Place,
}

impl Key for Places {
    #[inline(always)]
    fn bits(self) -> u64 {
        // A target has few possible ends, so the two may share bits.
        self.branch.bits() ^ self.run_end.bits() << 17
    }
}

impl Places {
    /// `None` if neither end of the branch is an instruction of the binary.
    fn locate(self, code: &Code) -> Option<Step> {
        let [source, target] = self.branch.places();
        let [source, target, run_end] = [source, target, self.run_end].map(|it| code.instruction_at(it));
        (!source.is_external() || !target.is_external()).then_some(Step { source, target, run_end })
    }
}

/// Packed, so that it fills half a cache line with its key.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
struct Counted {
    count: u64,
    id: StepId,
    effect: Effect,
}

/// Steps are looked up by their places, so that each is checked against the instructions only once. Several ids
/// stand for the same step if the samples have different addresses that are no instructions.
#[derive(Default)]
pub(super) struct StepTable {
    counts: Table<Places, Counted>,
    steps: Vec<(Step, Effect)>,
    /// Room for one sample's steps.
    fetched: Vec<Fetched<Places>>,
    /// How many steps there were before the last sample.
    known_before: usize,
}

impl StepTable {
    /// Counts a sample's steps and calls `visit` with each, newest first. Drops the branches with both ends outside the
    /// binary, so that their neighbours become adjacent.
    #[inline(always)]
    pub fn count(
        &mut self,
        branches: &[Branch],
        translator: &mut Translator,
        weight: u64,
        mut visit: impl FnMut(StepId, Effect),
    ) {
        let code = &translator.image.code;
        let length = match translator.only_window() {
            Some(window) => self.prefetch(branches, move |it| window.place_or_external(it)),
            None => self.prefetch(branches, |it| translator.place(it)),
        };
        let Self { counts, steps, fetched, known_before } = self;
        // New steps come in spells, and each is checked against the code at both of its ends.
        if std::mem::replace(known_before, steps.len()) != steps.len() {
            fetched[..length].iter().flat_map(|it| it.key.branch.places()).for_each(|place| code.prefetch(place));
        }
        let mut new_step = |places: Places| {
            let Some(step) = places.locate(code) else { return Counted::default() };
            let effect = step.effect(code);
            steps.push((step, effect));
            Counted { count: 0, id: StepId(steps.len() as u32), effect }
        };
        let mut rest = &mut fetched[..length];
        while let Some(&mut step) = rest.split_off_first_mut() {
            let counted = counts.fetched_entry(step, &mut new_step);
            counted.count = counted.count.wrapping_add(weight);
            let Counted { id, effect, .. } = *counted;
            if id != StepId::default() {
                visit(id, effect);
            } else if let Some(older) = rest.first_mut() {
                *older = counts.prefetch(Places { run_end: step.key.run_end, ..older.key });
            }
        }
    }

    /// Lists the steps as if every place were an instruction, and returns their number. This loop has no branch to
    /// mispredict, so the cache misses of a whole sample overlap.
    #[inline(never)]
    fn prefetch(&mut self, branches: &[Branch], mut place: impl FnMut(RuntimeAddress) -> Place) -> usize {
        if self.fetched.len() < branches.len() {
            self.fetched.resize(branches.len(), Fetched::default());
        }
        let (fetched, mut length, mut run_end) = (self.fetched.as_mut_slice(), 0, Place::NONE);
        for branch in branches {
            let (source, target) = (place(branch.source), place(branch.target));
            let branch = PlacePair::new(source, target);
            fetched[length] = self.counts.prefetch(Places { branch, run_end });
            let is_inside = branch != PlacePair::new(Place::EXTERNAL, Place::EXTERNAL);
            (length, run_end) = (length + usize::from(is_inside), select_unpredictable(is_inside, source, run_end));
        }
        length
    }

    #[inline(always)]
    pub fn get(&self, id: StepId) -> (Step, Effect) {
        self.steps[id.0.wrapping_sub(1) as usize]
    }

    pub fn len(&self) -> usize {
        self.steps.len()
    }

    pub fn counts(&self) -> impl Iterator<Item = ((Step, Effect), u64)> {
        let counted = self.counts.entries().map(|(_, counted)| (counted.id, counted.count));
        counted.filter(|&(id, _)| id != StepId::default()).map(|(id, count)| (self.get(id), count))
    }
}
