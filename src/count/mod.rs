//! From samples to counters of address ranges and branches, flat or per calling context.
//!
//! The input is large, but what it says is small. So the threads that read it only count distinct *steps*, each a
//! branch and the run of code after it, and the calling contexts that they are met in. Each distinct step is checked and symbolized afterwards, once.

mod account;
mod compress;
mod counters;
mod line_contexts;
mod placement;
mod probe_contexts;
mod range_warnings;
mod sink;
mod step;
mod step_table;
mod steps;
mod sums;
mod tally;
mod timer;
mod unsymbolized;
mod unwind;

pub(crate) use account::{Account, Fate, RangeAccount};
pub(crate) use compress::ContextLimits;
pub(crate) use counters::{AddressRange, Block, Counters, Coverage, Edge, LineContext};
pub(crate) use line_contexts::push_frames;
pub(crate) use placement::{Subject, SubjectId, Subjects, biases};
pub(crate) use sink::{CountOptions, Counter, Elsewhere};
pub(crate) use steps::Steps;
pub(crate) use tally::Tally;
pub(crate) use unsymbolized::{read_unsymbolized, write_unsymbolized};
