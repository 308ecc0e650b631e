//! The words for the optimizer's problems whose remedy is a flag.

use crate::optimize::OptimizeProblem;

pub(super) fn wording(problem: &OptimizeProblem) -> String {
    let remedy = match problem {
        OptimizeProblem::BinaryNotBuilt { .. } => "; give --binary the path of the program that --build makes",
        OptimizeProblem::FolderRemoved { .. } => "; name a folder elsewhere with --keep-in",
        OptimizeProblem::NotStable { .. } => "; raise --record-for, or give the workload the same work each time",
        OptimizeProblem::NothingRecorded => "; give a workload or --recording, or run `cargo profgen record`",
        OptimizeProblem::LayoutUnavailable { .. } => "; install what it takes, or change --layout",
        _ => "",
    };
    format!("{problem}{remedy}")
}
