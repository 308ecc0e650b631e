//! What the subcommands need to run a job and print its result.

use std::path::Path;

use crate::base::Result;
use crate::convert::with_threads;
use crate::files::write_output;

/// Writes to standard output.
pub(super) fn print(bytes: &[u8]) -> Result<()> {
    write_output(Path::new("-"), bytes)
}

/// Profiles are read, walked and dropped by recursion, which takes the workers' large stacks.
pub(super) fn on_workers<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    with_threads(std::thread::available_parallelism().map_or(1, usize::from), work)
}
