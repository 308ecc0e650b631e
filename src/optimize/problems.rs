//! What can go wrong in an optimization.

use std::fmt;
use std::path::PathBuf;

use super::answers::Difference;
use super::process::Failure;
use crate::base::Cause;
use crate::binary::RewritingHazard;

#[derive(Debug)]
pub(crate) enum OptimizeProblem {
    BuildFailed {
        is_plain: bool,
        failure: Failure,
    },
    BinaryNotBuilt {
        binary: PathBuf,
    },
    NotABinary {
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
    FlagsDidNotArrive {
        binary: PathBuf,
    },
    /// This share of the program's work, in percent, is in code that the flags did not reach.
    FlagsMissedSome {
        percent: f64,
    },
    /// `others` is the number of further files that went without it.
    FlagLeftOut {
        flag: String,
        file: String,
        others: usize,
    },
    ProfileRejected,
    WorkloadFailed {
        is_plain: bool,
        failure: Failure,
    },
    OutputDiffers(Difference),
    NothingToCompare,
    TestsFailed {
        is_plain: bool,
        failure: Failure,
    },
    TestsRebuilt {
        binary: PathBuf,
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
    NoCountsWritten,
    CannotInstrument {
        why: String,
    },
    GainsLess {
        why: &'static str,
    },
    NothingRecorded,
    NothingToResume,
    /// Only this share of a profile that was made earlier fits, in percent, and `least` has to.
    Stale {
        percent: f64,
        least: f64,
    },
    /// This share of the kept profile, in percent, is in functions that seem to have been renamed.
    StaleByNames {
        percent: f64,
    },
    /// The kept or given profile is for another compiler than the build's main one.
    NoProfileFor {
        compiler: String,
    },
    RecordedBuildNotFound {
        binary: PathBuf,
    },
    RecordedBuildLacksSymbols {
        path: PathBuf,
    },
    RecordedBuildLeftOut {
        path: PathBuf,
        why: &'static str,
    },
    MayBeSlower {
        why: &'static str,
    },
    ProfileIgnored {
        binary: PathBuf,
        saw_flags_arrive: bool,
    },
    LayoutUnavailable {
        why: &'static str,
    },
    LayoutLeftOut {
        why: &'static str,
    },
    OldBoltLayoutLeftOut,
    UnsafeForBolt {
        binary: PathBuf,
        hazard: RewritingHazard,
    },
    BoltFailed(Failure),
    NoCandidateLeft,
}

impl Cause for OptimizeProblem {}

impl fmt::Display for OptimizeProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuildFailed { is_plain: true, failure } => write!(f, "the build failed, with no flags added: {failure}"),
            Self::BuildFailed { is_plain: false, failure } => write!(f, "the build failed with our flags: {failure}"),
            Self::BinaryNotBuilt { binary } => {
                write!(f, "the build succeeded, and there is no file {}", binary.display())
            }
            Self::NotABinary { binary } => write!(f, "{} is no compiled program or library", binary.display()),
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
                "no call of clang, GCC or rustc was seen, and the .comment section of {} names none of them",
                binary.display()
            ),
            Self::FlagsDidNotArrive { binary } => write!(
                f,
                "the flags did not arrive: the code that ran in {} has no debug information. The build must compile all \
                 objects again. If it clears its environment, as `env -i`, `sudo`, a container or Bazel does, it must run \
                 its compilers under $PROFGEN_DIR/run, or pass the flags on by itself",
                binary.display()
            ),
            Self::FlagsMissedSome { percent } => write!(
                f,
                "{percent:.0}% of the program's work is in code that the flags did not reach, such as objects or libraries \
                 that the build did not compile again"
            ),
            Self::FlagLeftOut { flag, file, others: 0 } => write!(f, "going on without {flag} for {file}, which fails with it"),
            Self::FlagLeftOut { flag, file, others } => {
                write!(f, "going on without {flag} for {file} and {others} more, which fail with it")
            }
            Self::ProfileRejected => f.write_str("no call of a compiler worked with the profile"),
            Self::WorkloadFailed { is_plain: true, failure } => write!(f, "the workload failed on the plain build: {failure}"),
            Self::WorkloadFailed { is_plain: false, failure } => {
                write!(f, "it fails the workload, which the plain build passes: {failure}")
            }
            Self::OutputDiffers(difference) => write!(f, "it prints something else than the plain build: {difference}"),
            Self::NothingToCompare => f.write_str(
                "the workload prints nothing that is the same on each run, so only the builds' exit status is compared",
            ),
            Self::TestsFailed { is_plain: true, failure } => write!(f, "the tests fail on the plain build: {failure}"),
            Self::TestsFailed { is_plain: false, failure } => write!(f, "it fails the tests, which the plain build passes: {failure}"),
            Self::TestsRebuilt { binary } => write!(
                f,
                "the tests built {} anew, so they did not test the optimized one; give a command that only runs them",
                binary.display()
            ),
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
            Self::NoCountsWritten => f.write_str(
                "the instrumented program wrote no counts; it must end by returning from main or calling exit, and not by a signal",
            ),
            Self::CannotInstrument { why } => write!(f, "going on with samples alone, since {why}"),
            Self::GainsLess { why } => write!(f, "samples may gain less than they could, since {why}"),
            Self::NothingRecorded => f.write_str("nothing has been recorded, and no profile is kept"),
            Self::NothingToResume => f.write_str("the latest run in this folder has left no best build of this program"),
            Self::Stale { percent, least } => write!(
                f,
                "the profile is stale: only {percent:.1}% of it fits today's source, and not {least}%. Make a new one, from \
                 a workload or from new recordings"
            ),
            Self::StaleByNames { percent } => {
                write!(f, "the profile is stale: {percent:.1}% of it is in functions that seem to have been renamed")
            }
            Self::NoProfileFor { compiler } => write!(f, "the profile is not for {compiler}, which this build uses; make a new one"),
            Self::RecordedBuildNotFound { binary } => {
                write!(f, "the recordings have no samples of {}, or their build of it was not found", binary.display())
            }
            Self::RecordedBuildLacksSymbols { path } => {
                write!(f, "the build that was recorded as {} was not found with its debug information", path.display())
            }
            Self::RecordedBuildLeftOut { path, why } => {
                write!(f, "the samples of one build of {} are left out of the profile, since {why}", path.display())
            }
            Self::MayBeSlower { why } => write!(f, "{why}, and without a workload nothing is timed"),
            Self::ProfileIgnored { binary, saw_flags_arrive } => {
                write!(f, "the compiler ignored the profile: {} has the same code with it as without. ", binary.display())?;
                f.write_str(match saw_flags_arrive {
                    true => "The build must optimize, with -O2 or the like; if it does, this code has nothing to gain",
                    false => "The build must compile all objects again, with -O2 or the like, and under $PROFGEN_DIR/run if \
                              it clears its environment",
                })
            }
            Self::LayoutUnavailable { why } => write!(f, "the program cannot be laid out: {why}"),
            Self::LayoutLeftOut { why } => write!(f, "this build goes without a layout, since {why}"),
            Self::OldBoltLayoutLeftOut => f.write_str("BOLT runs only when it is asked for, so its kept profile is not used"),
            Self::UnsafeForBolt { binary, hazard } => write!(f, "BOLT could break {}: {hazard}", binary.display()),
            Self::BoltFailed(failure) => write!(f, "BOLT failed: {failure}"),
            Self::NoCandidateLeft => f.write_str("every candidate was dropped, for the reasons above"),
        }
    }
}
