//! Views of finished profiles, for people and for scripts. Knows nothing of how a profile was made.
//!
//! "Samples" here are the counts of a profile's records, added up. Unlike the stored totals, which are weighted by
//! bytes in one kind of profile and by instructions in another, they mean the same in every kind and format.

mod advice;
mod analysis;
mod calls;
mod check;
mod contexts;
mod diff;
mod flame;
mod html;
mod json;
mod names;
mod profiled_binary;
mod source;
mod stats;
mod table;
mod terminal;

pub(crate) use advice::{HashedNames, LostWork, ThinForUnknownCause};
pub(crate) use analysis::Analysis;
pub(crate) use check::Check;
pub(crate) use diff::Diff;
pub(crate) use html::Findings;
pub(crate) use profiled_binary::ProfiledBinary;
pub(crate) use stats::{BadStats, DropReasonLabel, RecordingStats};
