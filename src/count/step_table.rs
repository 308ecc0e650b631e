//! One thread's distinct steps. These are the loops that every branch of the input goes through.

use std::hint::select_unpredictable;

use super::effect::{CompactStep, Effect};
use super::placement::Translator;
use crate::base::RuntimeAddress;
use crate::base::table::{Fetched, Key, Table};
use crate::binary::{Code, Place, PlacePair};
use crate::recording::Branch;

/// Identifies a step in one [`StepTable`]. Ids count from 1.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct StepId(u32);

impl StepId {
    /// Stands for a branch of which neither end is an instruction of the binary.
    const OUTSIDE: Self = Self(0);

    /// Its index in [`StepTable::steps`].
    pub fn index(self) -> usize {
        self.0 as usize - 1
    }

    /// A number to hash.
    #[inline(always)]
    pub fn bits(self) -> u64 {
        self.0.into()
    }
}

/// A step before it is known whether instructions start at its places.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C, packed(4))]
struct UncheckedStep {
    branch: PlacePair,
    next_source: Place,
}

impl Key for UncheckedStep {
    #[inline(always)]
    fn bits(self) -> u64 {
        // A target has few possible next sources, so the two may share bits.
        self.branch.bits() ^ self.next_source.bits() << 17
    }
}

impl UncheckedStep {
    /// Gives `None` if neither end of the branch is an instruction of the binary.
    fn check(self, code: &Code) -> Option<CompactStep> {
        let [source, target] = self.branch.places().map(|place| code.instruction_at(place));
        let next_source = code.instruction_at(self.next_source);
        if source.is_external() && target.is_external() {
            return None;
        }
        Some(CompactStep { source, target, next_source })
    }
}

/// This is packed, so that it fills half a cache line together with its key.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
struct Slot {
    count: u64,
    id: StepId,
    effect: Effect,
}

/// A step that has been checked against the instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct CheckedStep {
    pub step: CompactStep,
    pub effect: Effect,
}

/// Steps are looked up unchecked, so that each is checked against the instructions only once. Several ids stand for
/// the same step if the samples have different addresses that are no instructions.
#[derive(Default)]
pub(super) struct StepTable {
    slots: Table<UncheckedStep, Slot>,
    steps: Vec<CheckedStep>,
    /// This is room for one sample's steps, whose slots are on their way into the cache.
    fetched: Vec<Fetched<UncheckedStep>>,
    /// How many steps there were before the previous sample.
    known_before: usize,
}

impl StepTable {
    /// Counts a sample's steps and calls `visit` with each, newest first.
    ///
    /// Branches with both ends outside the binary are dropped, so that their neighbours become adjacent. A call of a
    /// library and the return from it thus have one run between them, which has both ends outside.
    #[inline(always)]
    pub fn count(
        &mut self,
        branches: &[Branch],
        translator: &mut Translator,
        weight: u64,
        mut visit: impl FnMut(StepId, Effect),
    ) {
        let code = translator.code;
        let length = match translator.only_window() {
            Some(window) => self.prefetch(branches, move |address| window.place_or_external(address)),
            None => self.prefetch(branches, |address| translator.place(address)),
        };
        let Self { slots, steps, fetched, known_before } = self;
        // New steps come in spells, and each is checked against the code at both ends of its branch.
        if *known_before != steps.len() {
            *known_before = steps.len();
            for place in fetched[..length].iter().flat_map(|step| step.key.branch.places()) {
                code.prefetch(place);
            }
        }
        let mut new_slot = |unchecked: UncheckedStep| {
            let Some(step) = unchecked.check(code) else { return Slot::default() };
            let effect = step.effect(code);
            steps.push(CheckedStep { step, effect });
            Slot { count: 0, id: StepId(steps.len() as u32), effect }
        };
        let mut rest = &mut fetched[..length];
        while let Some(&mut step) = rest.split_off_first_mut() {
            let slot = slots.fetched_entry(step, &mut new_slot);
            slot.count = slot.count.saturating_add(weight);
            let Slot { id, effect, .. } = *slot;
            if id != StepId::OUTSIDE {
                visit(id, effect);
            } else if let Some(older) = rest.first_mut() {
                // The branch turned out to be outside after all, so the older one's run goes on past it.
                *older = slots.prefetch(UncheckedStep { next_source: step.key.next_source, ..older.key });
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
        let fetched = self.fetched.as_mut_slice();
        let mut length = 0;
        let mut next_source = Place::NONE;
        for branch in branches {
            let source = place(branch.source);
            let branch = PlacePair::new(source, place(branch.target));
            fetched[length] = self.slots.prefetch(UncheckedStep { branch, next_source });
            // A branch that is outside the binary is overwritten by the next one.
            let is_inside = branch != PlacePair::new(Place::EXTERNAL, Place::EXTERNAL);
            length += usize::from(is_inside);
            next_source = select_unpredictable(is_inside, source, next_source);
        }
        length
    }

    /// The steps in the order of their ids.
    pub fn steps(&self) -> &[CheckedStep] {
        &self.steps
    }

    /// Gives each step with its count, in no particular order. Afterwards, only [`Self::steps`] is left. `stray` is
    /// called with the targets that lie in the binary and are no instruction.
    pub fn take_counts(&mut self, mut stray: impl FnMut(Place, u64)) -> Vec<(CheckedStep, u64)> {
        let mut counts = Vec::with_capacity(self.steps.len());
        for (unchecked, Slot { id, count, .. }) in std::mem::take(&mut self.slots).entries() {
            let [_, target] = unchecked.branch.places();
            if target != Place::EXTERNAL && (id == StepId::OUTSIDE || self.steps[id.index()].step.target.is_external())
            {
                stray(target, count);
            }
            if id != StepId::OUTSIDE {
                counts.push((self.steps[id.index()], count));
            }
        }
        counts
    }
}
