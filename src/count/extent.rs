//! A run of run-time addresses, in the form that is quickest to test.

use crate::base::RuntimeAddress;

/// The default has no addresses.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Extent {
    pub start: u64,
    pub length: u64,
}

impl Extent {
    /// How far `address` is from the start, if it lies within.
    #[inline(always)]
    pub fn distance_to(self, address: RuntimeAddress) -> Option<u64> {
        let distance = address.0.wrapping_sub(self.start);
        (distance < self.length).then_some(distance)
    }

    #[inline(always)]
    pub fn contains(self, address: RuntimeAddress) -> bool {
        self.distance_to(address).is_some()
    }
}
