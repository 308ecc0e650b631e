//! The words for the optimizer's problems whose remedy is a flag.

use crate::optimize::OptimizeProblem;

pub(super) fn wording(problem: &OptimizeProblem) -> String {
    use OptimizeProblem::{BuildFailed, TestsFailed, WorkloadFailed};
    let remedy = match problem {
        BuildFailed { is_plain: true, failure }
        | WorkloadFailed { is_plain: true, failure }
        | TestsFailed { is_plain: true, failure }
            if failure.passed_its_time =>
        {
            "\nIf it needs longer, raise --timeout."
        }
        OptimizeProblem::BinaryNotBuilt { .. } | OptimizeProblem::NotABinary { .. } => {
            "; give --binary the path of the program that --build makes"
        }
        OptimizeProblem::FolderRemoved { .. } => "; name a folder elsewhere with --keep-in",
        OptimizeProblem::OutputDiffers(_) => {
            ". If that is only a time or the like, leave the line out with --ignore-lines"
        }
        OptimizeProblem::NothingToCompare => {
            "; have it print its results or a checksum of them, or give your tests to --check"
        }
        OptimizeProblem::NotStable { .. } => "; raise --record-for, or give the workload the same work each time",
        OptimizeProblem::NothingRecorded => "; give a workload or --recording, or run `cargo profgen record`",
        OptimizeProblem::NothingToResume => "; run the command without --resume",
        OptimizeProblem::Stale { .. } => ", or lower --fail-below",
        OptimizeProblem::StaleByNames { .. } => "; pass --update to carry it over to them, or lower --fail-below",
        OptimizeProblem::RecordedBuildNotFound { .. } | OptimizeProblem::RecordedBuildLacksSymbols { .. } => {
            "; give --recorded-build that build, its debug file, or the folder of symbols that was kept with it"
        }
        OptimizeProblem::MayBeSlower { .. } => "; give a workload, or --accept to write it all the same",
        OptimizeProblem::LayoutUnavailable { .. } => "; install what it takes, or change --layout",
        OptimizeProblem::OldBoltLayoutLeftOut => "; pass --layout bolt to use it",
        _ => "",
    };
    format!("{problem}{remedy}")
}
