//! The errors and warnings about which file is which. The command line adds the flag that remedies each.

use std::fmt;
use std::path::PathBuf;

use crate::base::{BuildId, Cause};

#[derive(Debug)]
pub(crate) enum LocateProblem {
    DebugFileOfOtherBuild { binary: PathBuf, binary_id: BuildId, debug_file_id: BuildId },
    OtherBuild { ours: BuildId, theirs: BuildId, recording: PathBuf, recorded_as: String },
    SeveralCandidates { recording: PathBuf, recorded_as: String },
    Successor { recording: PathBuf, recorded_as: String },
    InDoubt { doubt: Doubt, binary: PathBuf, recording: PathBuf, recorded_as: String },
}

/// How samples were used or left out without proof that their file is, or is not, the binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Doubt {
    Mixed,
    Replaced,
    Guessed,
    LeftOut,
}

impl Cause for LocateProblem {}

impl fmt::Display for LocateProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DebugFileOfOtherBuild { binary, binary_id, debug_file_id } => write!(
                f,
                "its build id is {debug_file_id}, but that of {} is {binary_id}; give the debug file of the same build",
                binary.display()
            ),
            Self::SeveralCandidates { recording, recorded_as } => write!(
                f,
                "{} has samples of different files that may be this binary, and nothing shows which of them is; one ran \
                 as {recorded_as}. Record with `perf record --buildid-mmap`",
                recording.display()
            ),
            Self::OtherBuild { ours, theirs, recording, recorded_as } => write!(
                f,
                "its build id is {ours}, but {} recorded {recorded_as} with build id {theirs}; give the binary that \
                 was recorded",
                recording.display()
            ),
            Self::Successor { recording, recorded_as } => write!(
                f,
                "it has replaced the file that ran as {recorded_as}, and {} has no build id to compare; give the build \
                 that was recorded",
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
        }
    }
}
