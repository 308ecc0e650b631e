//! The errors and warnings of a conversion that a setting can remedy. Those about empty profiles are in `empty`.

use std::fmt;
use std::path::PathBuf;

use crate::account::Loss;
use crate::base::{BuildId, Cause};

#[derive(Debug)]
pub(crate) enum ConvertProblem {
    CannotStartThreads {
        threads: usize,
        why: String,
    },
    NeedsOneBinary,
    OtherBuild {
        ours: BuildId,
        theirs: BuildId,
        recording: PathBuf,
        recorded_as: String,
    },
    VtablesNeedFlatLines,
    HashedNamesNeedExtBinary,
    NoDensity,
    /// The profile has too few samples, and not because too few were recorded.
    ThinnedByLoss {
        loss: Loss,
        percent: f64,
    },
}

impl Cause for ConvertProblem {}

impl fmt::Display for ConvertProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CannotStartThreads { threads, why } => write!(f, "cannot start {threads} threads ({why})"),
            Self::NeedsOneBinary => f.write_str("this kind of input needs exactly one binary"),
            Self::OtherBuild { ours, theirs, recording, recorded_as } => write!(
                f,
                "its build id is {ours}, but {} recorded {recorded_as} with build id {theirs}; give the binary that \
                 was recorded",
                recording.display()
            ),
            Self::VtablesNeedFlatLines => f.write_str(
                "Symbolizing vtables from data access profiles is not yet supported for context-sensitive perf traces \
                 or when pseudo-probe based mapping is enabled.",
            ),
            Self::HashedNamesNeedExtBinary => f.write_str("only the extbinary format stores hashes in place of names"),
            Self::NoDensity => f.write_str("The output profile is empty."),
            Self::ThinnedByLoss { loss, percent } => {
                write!(f, "The profile has too few samples, because {percent:.1}% of the binary's work is {loss}")
            }
        }
    }
}
