//! One thread's distinct steps. These are the loops that every branch of the input goes through.

use std::hint::select_unpredictable;

use super::effect::{CompactStep, Effect, effect_of_recorded};
use super::placement::Translator;
use super::raw::RawStep;
use crate::base::HashMap;
use crate::base::table::{Fetched, Key, Table};
use crate::binary::{Code, Image, Place, PlacePair, Stub};
use crate::samples::Branch;

/// Identifies a step in one [`StepTable`]. Ids count from 1.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct StepId(u32);

impl StepId {
    /// Stands for a step that is not counted as it is: a branch of which neither end is an instruction of the binary
    /// or, if steps are kept as recorded, one out of a shared thunk.
    const NONE: Self = Self(0);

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
    fn with_origin(self, origin: Place) -> PlacedStep {
        let [source, target] = self.branch.places();
        PlacedStep { source, target, next_source: self.next_source, origin }
    }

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

/// It is packed, so that it takes 24 bytes with its key and not 32.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
struct Slot {
    count: u64,
    id: StepId,
}

/// A [`RawStep`] in the compact form that counting uses. [`Place::NONE`] stands for no address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct PlacedStep {
    pub source: Place,
    pub target: Place,
    pub next_source: Place,
    pub origin: Place,
}

impl PlacedStep {
    pub fn expand(self, code: &Code) -> RawStep {
        let address_or_none = |place| (place != Place::NONE).then(|| code.address_of_place(place));
        RawStep {
            source: code.address_of_place(self.source),
            target: code.address_of_place(self.target),
            next_source: address_or_none(self.next_source),
            origin: address_or_none(self.origin),
        }
    }
}

impl From<CompactStep> for PlacedStep {
    fn from(CompactStep { source, target, next_source }: CompactStep) -> Self {
        Self { source: source.into(), target: target.into(), next_source: next_source.into(), origin: Place::NONE }
    }
}

/// A step whose effect has been worked out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct CheckedStep {
    pub step: PlacedStep,
    pub effect: Effect,
}

impl Slot {
    fn of_new(step: PlacedStep, effect: Effect, steps: &mut Vec<CheckedStep>) -> Self {
        steps.push(CheckedStep { step, effect });
        Self { count: 0, id: StepId(steps.len() as u32) }
    }
}

/// Steps are looked up unchecked, so that each is checked against the instructions only once. Several ids stand for
/// the same step if the samples have different addresses that are no instructions.
#[derive(Default)]
pub(super) struct StepTable {
    slots: Table<UncheckedStep, Slot>,
    /// The branches out of shared thunks are counted here, apart for each origin.
    out_of_thunks: HashMap<PlacedStep, Slot>,
    steps: Vec<CheckedStep>,
    /// This is room for the places of one sample's branches.
    placed: Vec<PlacePair>,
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
        mut visit: impl FnMut(StepId),
    ) {
        let code = translator.code;
        let length = self.fetch::<true>(branches, translator);
        let Self { slots, steps, fetched, .. } = self;
        let mut new_slot = |unchecked: UncheckedStep| match unchecked.check(code) {
            Some(step) => Slot::of_new(step.into(), step.effect(code), steps),
            None => Slot::default(),
        };
        let mut rest = &mut fetched[..length];
        while let Some(&mut step) = rest.split_off_first_mut() {
            let slot = slots.fetched_entry(step, &mut new_slot);
            slot.count = slot.count.saturating_add(weight);
            let id = slot.id;
            if id != StepId::NONE {
                visit(id);
            } else if let Some(older) = rest.first_mut() {
                // The branch turned out to be outside after all, so the older one's run goes on past it.
                *older = slots.prefetch(UncheckedStep { next_source: step.key.next_source, ..older.key });
            }
        }
    }

    /// Does what [`Self::count`] does, and keeps every address that lies in the binary's code.
    #[inline(always)]
    pub fn count_as_recorded(
        &mut self,
        branches: &[Branch],
        translator: &mut Translator,
        image: &Image,
        weight: u64,
        mut visit: impl FnMut(StepId),
    ) {
        let length = self.fetch::<false>(branches, translator);
        let Self { slots, out_of_thunks, steps, fetched, .. } = self;
        let mut slot_of =
            |step: PlacedStep| Slot::of_new(step, effect_of_recorded(step.expand(&image.code), image), steps);
        let mut rest = &fetched[..length];
        while let Some(&step) = rest.split_off_first() {
            let mut slot = slots.fetched_entry(step, |unchecked| {
                let [source, target] = unchecked.branch.places();
                let leaves_a_thunk = is_in_shared_thunk(source, image) && !is_in_shared_thunk(target, image);
                if leaves_a_thunk { Slot::default() } else { slot_of(unchecked.with_origin(Place::NONE)) }
            });
            if { slot.id } == StepId::NONE {
                let step = step.key.with_origin(origin_of(step.key, rest, image));
                slot = out_of_thunks.entry(step).or_insert_with(|| slot_of(step));
            }
            slot.count = slot.count.saturating_add(weight);
            visit(slot.id);
        }
    }

    /// Lists a sample's steps in `fetched`, and returns their number. `BRIDGE` says whether a run goes on past the
    /// branches that are outside the binary.
    #[inline(always)]
    fn fetch<const BRIDGE: bool>(&mut self, branches: &[Branch], translator: &mut Translator) -> usize {
        if self.fetched.len() < branches.len() {
            self.placed.resize(branches.len(), PlacePair::default());
            self.fetched.resize(branches.len(), Fetched::default());
        }
        translator.place_all(branches, &mut self.placed);
        let length = self.prefetch::<BRIDGE>(branches.len());
        // New steps come in spells, and each is checked against the code at both ends of its branch.
        if self.known_before != self.steps.len() {
            self.known_before = self.steps.len();
            for place in self.fetched[..length].iter().flat_map(|step| step.key.branch.places()) {
                translator.code.prefetch(place);
            }
        }
        length
    }

    /// Lists the steps as if every place were an instruction, and returns their number. This loop has no branch to
    /// mispredict, so the cache misses of a whole sample overlap.
    #[inline(never)]
    fn prefetch<const BRIDGE: bool>(&mut self, branches: usize) -> usize {
        let fetched = self.fetched.as_mut_slice();
        let mut length = 0;
        let mut next_source = Place::NONE;
        for &branch in &self.placed[..branches] {
            let [source, _] = branch.places();
            fetched[length] = self.slots.prefetch(UncheckedStep { branch, next_source });
            // A branch that is outside the binary is overwritten by the next one.
            let is_inside = branch != PlacePair::new(Place::EXTERNAL, Place::EXTERNAL);
            length += usize::from(is_inside);
            next_source = select_unpredictable(is_inside || !BRIDGE, source, next_source);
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
            if count != 0 && (id == StepId::NONE || self.steps[id.index()].step.target != target) {
                stray(target, count);
            }
            if id != StepId::NONE {
                counts.push((self.steps[id.index()], count));
            }
        }
        counts.extend(self.out_of_thunks.drain().map(|(_, Slot { id, count, .. })| (self.steps[id.index()], count)));
        counts
    }
}

fn is_in_shared_thunk(place: Place, image: &Image) -> bool {
    image.stub_at(image.code.address_of_place(place)) == Some(Stub::SharedThunk)
}

/// Follows the `older` steps back to the branch that led into the thunk which `exit` leaves. If the sample does not
/// reach back so far, this gives the oldest branch within the thunk.
#[cold]
fn origin_of(exit: UncheckedStep, older: &[Fetched<UncheckedStep>], image: &Image) -> Place {
    let [mut origin, _] = exit.branch.places();
    for [source, target] in older.iter().map(|step| step.key.branch.places()) {
        if !is_in_shared_thunk(origin, image) || !is_in_shared_thunk(target, image) {
            break;
        }
        origin = source;
    }
    origin
}
