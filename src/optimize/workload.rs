//! The command that gives the program typical work.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::shell::command_line;

#[derive(Clone, Default)]
pub(crate) struct Workload {
    /// There is at least one.
    pub words: Vec<OsString>,
    /// It runs here, and not in the current directory.
    pub directory: Option<PathBuf>,
    /// It gets these variables besides ours.
    pub environment: Vec<(OsString, OsString)>,
}

impl Workload {
    pub fn of_words(words: Vec<OsString>) -> Self {
        Self { words, ..Self::default() }
    }

    pub fn in_shell(command: OsString) -> Self {
        Self::of_words(vec!["sh".into(), "-c".into(), command])
    }

    pub fn describe(&self) -> String {
        command_line(&self.words)
    }

    /// The workload as the last arguments of `wrapper`, which may be empty.
    pub(super) fn command(&self, wrapper: &[OsString], binary: &Path) -> Command {
        let words = [wrapper, &self.words].concat();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).envs(self.environment.iter().cloned());
        command.env("PROFGEN_BINARY", std::path::absolute(binary).unwrap_or_default());
        // These would send an instrumented program's counts elsewhere.
        command.env_remove("LLVM_PROFILE_FILE").env_remove("GCOV_PREFIX").env_remove("GCOV_PREFIX_STRIP");
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        command
    }
}
