//! Other programs: `runner` runs them within limits, and `signals` lets a run end in good order.

mod runner;
mod signals;

use std::path::PathBuf;

pub(crate) use runner::Failure;
pub(super) use runner::{Finished, Limits, Runner};
pub(crate) use signals::Signals;

pub(super) fn on_path(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| path.is_file())
}
