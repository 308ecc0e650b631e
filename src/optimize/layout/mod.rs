//! The layouts that are made from a recording of the optimized build: `bolt` and `propeller`.

pub(super) mod bolt;
pub(super) mod propeller;
