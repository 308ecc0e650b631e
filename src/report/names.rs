//! Text from files as people should see it: on one line, and harmless to a terminal.

use std::path::Path;

pub(super) use crate::profile_tools::{display_name, one_line};

pub(super) fn display_path(path: &Path) -> String {
    one_line(&path.to_string_lossy())
}
