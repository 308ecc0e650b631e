//! The errors and warnings about a recording that a setting can remedy.

use std::fmt;

use crate::base::Cause;

#[derive(Debug)]
pub(crate) enum RecordingProblem {
    TextAsPerfData,
    ScriptWithoutSamples,
    SpeIsUnwanted,
    /// This and the following arise when only some events are wanted.
    EventsHaveNoNames,
    NoSuchEvent {
        names: Vec<String>,
    },
    LineWithoutEvent {
        line: u64,
        text: String,
    },
    /// No event was asked for, and different ones have branch stacks.
    SeveralBranchEvents {
        used: String,
        left_out: Vec<String>,
    },
}

impl Cause for RecordingProblem {}

impl fmt::Display for RecordingProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TextAsPerfData => f.write_str("not a perf.data file; it holds text"),
            Self::ScriptWithoutSamples => f.write_str(
                "Invalid perf script input! It holds no samples; make it with \
                 `perf script --show-mmap-events -F pid,ip,brstack`",
            ),
            Self::SpeIsUnwanted => f.write_str("holds Arm SPE's records, for which llvm-profgen has no rules"),
            Self::EventsHaveNoNames => f.write_str("it lacks the events' names, or has them only at its end"),
            Self::NoSuchEvent { names } => write!(f, "none of its events is wanted; they are: {}", names.join(", ")),
            Self::LineWithoutEvent { line, text } => write!(f, "Line {line} names no event: {text}"),
            Self::SeveralBranchEvents { used, left_out } => write!(
                f,
                "different events have branch stacks, and do not measure the same; using {used} and leaving out {}",
                left_out.join(", ")
            ),
        }
    }
}
