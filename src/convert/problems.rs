//! The errors and warnings of a conversion that a setting can remedy. Those about empty profiles are in `empty`.

use std::fmt;
use std::path::PathBuf;

use super::discovery::Unusable;
use crate::account::Loss;
use crate::base::Cause;
use crate::binary::Build;
use crate::files::FileKind;

#[derive(Debug)]
pub(crate) enum ConvertProblem {
    CannotStartThreads {
        threads: usize,
        why: String,
    },
    NeedsOneBinary,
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
    /// The counters file is of none of the binaries that were asked for.
    CountersOfOtherBuild {
        counters: PathBuf,
        recorded_as: PathBuf,
        theirs: Build,
        binary: PathBuf,
        ours: Build,
    },
    /// There is one output, and no binary was asked for.
    SeveralBuilds {
        builds: Vec<(PathBuf, Build)>,
    },
    /// A file in a folder of inputs is none.
    PassedOver {
        path: PathBuf,
        kind: FileKind,
    },
    SamplesAreCounted,
    UnsymbolizedIsMixed,
    /// The product is made from whole steps, and the input has none.
    ProductNeedsSteps,
    SomeLackStacks {
        percent: f64,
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
            Self::ObjectSkipped { path, percent, why, is_main } => {
                let role = if *is_main { "is the main object, " } else { "" };
                write!(f, "{path} {role}has {percent:.1}% of the work and gets no profile: {why}")
            }
            Self::LesserObjectsSkipped { count } => {
                write!(f, "objects that get no profile, with under 1% of the work each: {count}")
            }
            Self::CountersOfOtherBuild { counters, recorded_as, theirs, binary, ours } => write!(
                f,
                "{}: these counters are of {} with {theirs}, but {} has {ours}, so all of that build are left out",
                counters.display(),
                recorded_as.display(),
                binary.display()
            ),
            Self::SeveralBuilds { builds } => {
                let builds: Vec<_> = builds.iter().map(|(path, build)| format!("{} with {build}", path.display())).collect();
                write!(f, "the inputs are of several builds, which cannot be added up: {}", builds.join(", "))
            }
            Self::PassedOver { path, kind } => write!(f, "{}: passed over in its folder, because it {kind}", path.display()),
            Self::SamplesAreCounted => f.write_str("its samples have been counted, so they can no longer be chosen or weighed"),
            Self::UnsymbolizedIsMixed => f.write_str(
                "LLVM's unsymbolized text adds up only with more of its kind; convert it by itself, and add the profiles \
                 up with `profgen merge`",
            ),
            Self::ProductNeedsSteps => f.write_str(
                "this format needs each branch together with the run after it, which neither unsymbolized text nor a \
                 profile has; give recordings or counters files",
            ),
            Self::SomeLackStacks { percent } => {
                write!(f, "{percent:.1}% of the branches were recorded without call stacks, so they count without callers")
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
