//! The pool of threads that a job's parallel parts run on.

use super::problems::ConvertProblem;
use super::settings::default_threads;
use crate::base::{Error, Result};
use crate::files::HeldSignals;

/// Profiles nest, and are walked by recursion, as deeply as the limits on stacks and inlining allow. Only the pages
/// that are used cost memory.
const STACK_BYTES: usize = 64 << 20;

/// Runs `work` with `threads` threads for its parallel parts.
pub(crate) fn with_threads<T: Send>(threads: usize, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    // The threads inherit the held signals and keep them, so that only the caller's thread ever takes one.
    let held = HeldSignals::new();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).build();
    drop(held);
    match pool {
        Ok(pool) => pool.install(work),
        Err(error) => Err(Error::caused_by(ConvertProblem::CannotStartThreads { threads, why: error.to_string() })),
    }
}

/// Profiles are read, walked and dropped by recursion, which takes the workers' large stacks.
pub(crate) fn on_workers<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    with_threads(default_threads(), work)
}
