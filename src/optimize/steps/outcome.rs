//! What came of an optimization.

use std::path::PathBuf;

use crate::optimize::timing::Comparison;

/// What became of one candidate.
#[derive(Clone)]
pub(crate) enum Standing {
    /// It was compared with the plain build, beside other candidates.
    Timed(Comparison),
    Dropped,
}

pub(crate) struct Outcome {
    /// The candidates that were timed against others or dropped, by their titles.
    pub standings: Vec<(String, Standing)>,
    /// The title of the best.
    pub best: String,
    /// Where its program is staged.
    pub best_program: PathBuf,
    /// How it compares with the plain build, in runs that had no part in choosing it.
    pub comparison: Option<Comparison>,
    pub has_run_the_workload: bool,
    pub has_passed_the_tests: bool,
    /// This is absent if the verdict was against it.
    pub published: Option<Published>,
}

pub(crate) struct Published {
    /// The program and its libraries, each with its size in the plain build and now.
    pub sizes: Vec<(PathBuf, u64, u64)>,
    pub has_changed_the_folder: bool,
    /// After BOLT, the programs for stripping that were tried, each with whether the result still worked.
    pub strippers: Vec<(String, bool)>,
}
