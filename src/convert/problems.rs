//! The errors and warnings of a conversion that a setting can remedy. Those about empty profiles are in `empty`.

use std::fmt;
use std::path::PathBuf;

use super::discovery::Unusable;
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
    /// Samples were used or left out without proof that `recorded_as` is, or is not, the binary.
    InDoubt {
        doubt: Doubt,
        binary: PathBuf,
        recording: PathBuf,
        recorded_as: String,
    },
    ObjectSkipped {
        path: String,
        percent: f64,
        why: Unusable,
        /// It did more work than any other, so the conversion fails.
        is_main: bool,
    },
    LesserObjectsSkipped {
        count: usize,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Doubt {
    Mixed,
    Replaced,
    Guessed,
    LeftOut,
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
            Self::InDoubt { doubt, binary, recording, recorded_as } => {
                let [binary, recording] = [binary, recording].map(|path| path.display());
                match doubt {
                    Doubt::Mixed => write!(
                        f,
                        "{recording}: the samples of different files are added up for {binary}, and nothing shows that \
                         they are one build; one ran as {recorded_as}. Record with `perf record --buildid-mmap`"
                    ),
                    Doubt::Replaced => write!(
                        f,
                        "{recording}: the file that ran as {recorded_as} has been replaced, and its build id was not \
                         recorded; the profile is wrong unless {binary} is that build. Record with `perf record \
                         --buildid-mmap`"
                    ),
                    Doubt::Guessed => write!(
                        f,
                        "{recording}: no mapping has the build id or name of {binary}, so {recorded_as} is taken for it, \
                         by its address, size or inode number alone"
                    ),
                    Doubt::LeftOut => write!(
                        f,
                        "{recording}: another file ran as {recorded_as}, and nothing shows that it is the same build as \
                         {binary}, so its samples are left out. Record with `perf record --buildid-mmap`"
                    ),
                }
            }
            Self::ObjectSkipped { path, percent, why, is_main } => {
                let role = if *is_main { "is the main object, " } else { "" };
                write!(f, "{path} {role}has {percent:.1}% of the work and gets no profile: {why}")
            }
            Self::LesserObjectsSkipped { count } => {
                write!(f, "objects that get no profile, with under 1% of the work each: {count}")
            }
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
