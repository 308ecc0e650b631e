//! Counts the work that is done outside the target binaries, by the object that it is in.

use super::extent::Extent;
use crate::base::{HashMap, RuntimeAddress};
use crate::samples::{AddressSpace, FileId, SpaceId};

/// How many extents are remembered with their objects. A few libraries draw most of the branches.
const RECENT: usize = 8;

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
    extent: Extent,
    space: SpaceId,
    object: Elsewhere,
    /// This much work is not in the totals yet.
    work: u64,
}

#[derive(Default)]
pub(crate) struct OutsideWork {
    /// The latest comes first.
    recent: [Option<Recent>; RECENT],
    totals: HashMap<Elsewhere, u64>,
}

impl OutsideWork {
    pub(super) fn add(&mut self, address: RuntimeAddress, space: &AddressSpace, work: u64) {
        let has_address = |recent: Recent| recent.space == space.id && recent.extent.contains(address);
        match self.recent.iter().position(|recent| recent.is_some_and(has_address)) {
            Some(0) => {}
            Some(index) => self.recent.swap(0, index),
            None => self.look_up(address, space),
        }
        self.add_to_latest(work);
    }

    /// The extent of the last address that was added, if that was in the same space.
    #[inline]
    pub(super) fn latest_extent(&self, space: &AddressSpace) -> Extent {
        match &self.recent[0] {
            Some(latest) if latest.space == space.id => latest.extent,
            _ => Extent::default(),
        }
    }

    /// Adds work that was done within [`Self::latest_extent`].
    #[inline]
    pub(super) fn add_to_latest(&mut self, work: u64) {
        if let Some(latest) = &mut self.recent[0] {
            latest.work = latest.work.saturating_add(work);
        }
    }

    #[cold]
    fn look_up(&mut self, address: RuntimeAddress, space: &AddressSpace) {
        let object = Elsewhere::at(address, space);
        let mut around = space.extent_at(address);
        // A gap between mappings may be partly the kernel's and partly not, so only the address's own half is kept.
        if address.is_kernel() {
            around.start = around.start.max(RuntimeAddress::KERNEL_START.0);
        } else {
            around.end = around.end.min(RuntimeAddress::KERNEL_START.0);
        }
        let extent = Extent { start: around.start, length: around.end - around.start };
        self.push_front(Some(Recent { extent, space: space.id, object, work: 0 }));
    }

    fn push_front(&mut self, new: Option<Recent>) {
        self.recent.rotate_right(1);
        if let Some(old) = std::mem::replace(&mut self.recent[0], new) {
            let total = self.totals.entry(old.object).or_default();
            *total = total.saturating_add(old.work);
        }
    }

    pub fn into_totals(mut self) -> HashMap<Elsewhere, u64> {
        for _ in 0..RECENT {
            self.push_front(None);
        }
        self.totals
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_is_the_kernels_only_in_the_upper_half() {
        let space = AddressSpace::default();
        let mut outside = OutsideWork::default();
        for (address, work) in [(0, 1), (1 << 63, 10), ((1 << 63) - 1, 2), (u64::MAX, 20), (0x1000, 4)] {
            outside.add(RuntimeAddress(address), &space, work);
        }
        assert_eq!(outside.into_totals(), HashMap::from_iter([(Elsewhere::Unmapped, 7), (Elsewhere::Kernel, 30)]));
    }
}
