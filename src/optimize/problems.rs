//! What can go wrong in an optimization.

use std::fmt;
use std::path::PathBuf;

use super::flags::Stage;
use super::log::Failure;
use crate::base::{Cause, Error};

#[derive(Debug)]
pub(crate) enum OptimizeProblem {
    BuildFailed {
        stage: Stage,
        failure: Failure,
    },
    BinaryNotBuilt {
        binary: PathBuf,
    },
    BuildDidNotRerun {
        binary: PathBuf,
    },
    FolderRemoved {
        folder: PathBuf,
    },
    UnknownCompiler {
        binary: PathBuf,
    },
    /// The profiled build has no symbols.
    Stripped {
        binary: PathBuf,
    },
    FlagsDidNotArrive {
        binary: PathBuf,
    },
    /// This share of the program's work, in percent, is in code that the flags did not reach.
    FlagsMissedSome {
        percent: f64,
    },
    WorkloadFailed {
        stage: Stage,
        failure: Failure,
    },
    RecordingFailed(Failure),
    NeverRan {
        binary: PathBuf,
    },
    TooShort {
        binary: PathBuf,
        branches: u64,
        runs: usize,
    },
    /// Most of the recorded work is in other objects, of which this is the busiest.
    MostlyElsewhere {
        percent_in_program: f64,
        object: String,
    },
    NotStable {
        percent: f64,
    },
    NothingRecorded,
    /// Only this share of a profile that was made earlier fits, in percent.
    Stale {
        percent: f64,
    },
    RecordedBuildNotFound {
        binary: PathBuf,
    },
    ProfileIgnored {
        binary: PathBuf,
    },
    OutputDiffers {
        stage: Stage,
    },
    LayoutUnavailable {
        why: &'static str,
    },
    LayoutFailed(Error),
    BoltFailed(Failure),
}

impl Cause for OptimizeProblem {}

impl fmt::Display for OptimizeProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuildFailed { stage: Stage::Plain, failure } => {
                write!(f, "the build failed, with no flags added: {failure}")
            }
            Self::BuildFailed { stage, failure } => write!(f, "the {stage} build failed: {failure}"),
            Self::BinaryNotBuilt { binary } => {
                write!(f, "the build succeeded, and there is no file {}", binary.display())
            }
            Self::BuildDidNotRerun { binary } => write!(
                f,
                "the build did not rerun: it left {} as it was. It must build from clean, as `make -B`, `make clean all` or \
                 `cmake --build DIR --clean-first` do",
                binary.display()
            ),
            Self::FolderRemoved { folder } => {
                write!(f, "the build removed {}, where the other builds are kept", folder.display())
            }
            Self::UnknownCompiler { binary } => write!(
                f,
                "{}: its .comment section names none of clang, GCC and rustc; build it with one of those, and keep that section",
                binary.display()
            ),
            Self::Stripped { binary } => write!(
                f,
                "{} has no symbols after the profiled build; leave out the step that runs `strip`, and strip the output instead",
                binary.display()
            ),
            Self::FlagsDidNotArrive { binary } => write!(
                f,
                "the flags did not arrive: the code that ran in {} has no debug information. The build must compile all \
                 objects again, and not strip them; and it must pass its environment on to the compiler, which `env -i`, \
                 `sudo`, a container or a build server does not",
                binary.display()
            ),
            Self::FlagsMissedSome { percent } => write!(
                f,
                "{percent:.0}% of the program's work is in code that the flags did not reach, such as objects or libraries \
                 that the build did not compile again"
            ),
            Self::WorkloadFailed { stage: Stage::Plain, failure } => {
                write!(f, "the workload failed on the plain build: {failure}")
            }
            Self::WorkloadFailed { stage, failure } => {
                write!(f, "the {stage} build fails the workload, which the plain build passes: {failure}")
            }
            Self::RecordingFailed(failure) => write!(f, "the workload failed while it was recorded: {failure}"),
            Self::NeverRan { binary } => write!(
                f,
                "the workload never ran {}; it must start that very file, and not an installed copy or a server that runs already",
                binary.display()
            ),
            Self::TooShort { binary, branches, runs } => write!(
                f,
                "the workload is too short: it gave only {} branches a run in {}. Give it input that keeps the \
                 program busy for a second or more",
                branches / *runs as u64,
                binary.display()
            ),
            Self::MostlyElsewhere { percent_in_program, object } => write!(
                f,
                "only {percent_in_program:.0}% of the workload's branches are in the program, which limits the gain that \
                 can be measured; the most are in {object}"
            ),
            Self::NotStable { percent } => {
                write!(f, "the profile is not stable yet: it is {percent:.1}% like that of half the runs")
            }
            Self::Stale { percent } => write!(f, "only {percent:.1}% of the profile fits today's source; record again"),
            Self::NothingRecorded => f.write_str("nothing has been recorded, and no profile is kept"),
            Self::RecordedBuildNotFound { binary } => write!(
                f,
                "the recordings have no samples of {0}, and their own build of it was not found; put the recorded \
                 build, with its debug information, at {0}",
                binary.display()
            ),
            Self::ProfileIgnored { binary } => write!(
                f,
                "the compiler ignored the profile: {} has the same code with it as without. The build must compile all \
                 objects again, with -O2 or the like, and pass its environment on to the compiler",
                binary.display()
            ),
            Self::OutputDiffers { stage } => write!(
                f,
                "the workload prints something else on the {stage} build, though the same on every run of the plain one; \
                 check that this is only a time or the like"
            ),
            Self::LayoutUnavailable { why } => write!(f, "the program cannot be laid out: {why}"),
            Self::LayoutFailed(error) => write!(f, "going on without a layout, because {error}"),
            Self::BoltFailed(failure) => write!(f, "BOLT failed: {failure}"),
        }
    }
}
