//! What the subcommands need to run a job and print its result.

use std::path::Path;

use crate::base::Result;
pub(super) use crate::convert::on_workers;
use crate::files::write_output;

/// Writes to standard output.
pub(super) fn print(bytes: &[u8]) -> Result<()> {
    write_output(Path::new("-"), bytes)
}
