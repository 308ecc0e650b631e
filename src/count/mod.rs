//! From samples to [`Counters`], which hold addresses and nothing else. Every output is made from them.
//!
//! The input is large, but what it says is small. So the threads that read it only count distinct *steps*, each a
//! taken branch with the run of code after it, and the calling contexts that they are met in. A sample goes this way:
//!
//! 1. `sink` finds the target binaries that it touches, with the help of `loads` and `placement`.
//! 2. `file_counts` counts it for one of them: `step_table` counts its steps, and `in_context` counts them again under
//!    the callers that `unwind` finds.
//! 3. `totals` adds up all threads and all recordings, and makes the counters.
//!
//! llvm-profgen's rules judge each address while the samples are counted, and forget those that they cannot use. Ours
//! first keep them all, as [`RawCounters`], which add up and can be stored in a `file`. Then `interpret` judges them.
//! Arm SPE's `single_branches` become steps just before that.
//!
//! The [`SampleTally`] says what became of every sample on that way. The work in the samples is counted too, each branch
//! for the object that it leads to: by `file_counts` in a target binary, and by `outside` elsewhere.

mod counters;
mod effect;
mod extent;
mod file;
mod file_counts;
mod in_context;
mod interpret;
mod loads;
mod open_account;
mod outside;
mod placement;
mod raw;
mod single_branches;
mod sink;
mod step_table;
mod sums;
mod tally;
mod target;
#[cfg(test)]
pub(crate) mod testing;
mod totals;
mod unwind;
mod vector;

pub(crate) use counters::{CallPaths, Caller, Counters, Run, RunKind, StackStatistics, Step, StepInContext, StepParts};
pub(crate) use file::{Allowance, CountersFile, Provenance};
pub(crate) use file_counts::{CountOptions, FileCounts};
pub(crate) use open_account::OpenAccount;
pub(crate) use outside::Elsewhere;
pub(crate) use raw::{RawCounters, RawStep, RawSum};
pub(crate) use sink::{CountingSink, SampleContents};
pub(crate) use tally::{DropReason, SampleTally};
pub(crate) use target::{Candidate, IndexedBinary, TargetBinary, TargetFinder, TargetId};
pub(crate) use totals::Totals;
