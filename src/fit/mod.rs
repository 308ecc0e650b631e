//! Holds a profile against a build, and carries it to another. Knows nothing of recordings.
//!
//! Both work on a build's `outline`: its functions, and for each line what it calls and at which columns it has code.
//! `alignment` finds where the lines of one version of a function went in another. `check` aligns a profile with a
//! build. `remap` aligns two builds, whose functions `renaming` pairs up.

mod alignment;
mod check;
mod outline;
mod outline_file;
mod remap;
mod renaming;

pub(crate) use check::{Fit, Misfit, MisfitCause};
pub(crate) use outline::{Extent, FunctionOutline, Outline, open_binary, open_binary_with};
pub(crate) use remap::{Remapped, remap};

/// A profile of which less than this fits, in percent, is stale.
pub(crate) const LEAST_FIT: f64 = 90.0;
