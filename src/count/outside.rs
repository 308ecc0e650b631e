//! Counts the work that is done outside the target binaries, by the object that it is in.

use crate::base::{HashMap, RuntimeAddress};
use crate::recording::{AddressSpace, FileId, SpaceId};

/// How many addresses are remembered with their objects. Few places draw most of the branches.
const RECENT: usize = 1024;

/// Where an address is that belongs to no target binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Elsewhere {
    File(FileId),
    Kernel,
    Unmapped,
}

impl Elsewhere {
    pub(super) fn at(address: RuntimeAddress, space: &AddressSpace) -> Self {
        match space.mapping_at(address) {
            Some(mapping) => Self::File(mapping.file.id),
            None if address.is_kernel() => Self::Kernel,
            None => Self::Unmapped,
        }
    }
}

#[derive(Clone, Copy)]
struct Recent {
    address: RuntimeAddress,
    space: SpaceId,
    object: Elsewhere,
    /// This much work is not in the totals yet.
    work: u64,
}

pub(crate) struct OutsideWork {
    recent: Box<[Option<Recent>; RECENT]>,
    totals: HashMap<Elsewhere, u64>,
}

impl Default for OutsideWork {
    fn default() -> Self {
        Self { recent: Box::new([None; RECENT]), totals: HashMap::default() }
    }
}

impl OutsideWork {
    #[inline]
    pub(super) fn add(&mut self, address: RuntimeAddress, space: &AddressSpace, work: u64) {
        let slot = (address.0 ^ address.0 >> 10) as usize % RECENT;
        match &mut self.recent[slot] {
            Some(recent) if recent.address == address && recent.space == space.id => {
                recent.work = recent.work.saturating_add(work);
            }
            _ => self
                .replace(slot, Some(Recent { address, space: space.id, object: Elsewhere::at(address, space), work })),
        }
    }

    #[cold]
    fn replace(&mut self, slot: usize, new: Option<Recent>) {
        if let Some(old) = std::mem::replace(&mut self.recent[slot], new) {
            let total = self.totals.entry(old.object).or_default();
            *total = total.saturating_add(old.work);
        }
    }

    pub fn into_totals(mut self) -> HashMap<Elsewhere, u64> {
        for slot in 0..RECENT {
            self.replace(slot, None);
        }
        self.totals
    }
}
