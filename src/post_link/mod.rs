//! From counters to the files of the optimizers that lay out a finished program. Knows nothing of debug information
//! or of sample profiles.

pub(crate) mod bolt;
pub(crate) mod propeller;
