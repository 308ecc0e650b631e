//! Holds a profile against a build, and carries it to another. Knows nothing of recordings.
//!
//! Both work on a build's `outline`: its functions, each a list of *spots* at which it has code. `builds` reads one.
//!
//! With two outlines, `pairing` finds what each function has become, with the help of its `kin`, and `matching` what each
//! spot has become. `changes` holds the result, and `remap` follows it. With the new outline alone, `guessing` works the
//! changes out from the profile's own lines, by `alignment`. `check` says how much of a profile is right despite them.

mod alignment;
mod builds;
mod changes;
mod check;
mod guessing;
mod kin;
mod matching;
mod outline;
mod outline_file;
mod pairing;
mod places;
mod remap;

pub(crate) use builds::{open_binary, open_binary_with};
pub(crate) use changes::MisfitCause;
pub(crate) use check::{Fit, Misfit, StackLoss};
pub(crate) use outline::{Extent, FunctionOutline, Outline};
pub(crate) use remap::{Remapped, remap};

/// A profile of which less than this fits, in percent, is stale.
pub(crate) const LEAST_FIT: f64 = 90.0;
