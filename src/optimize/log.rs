//! Runs other programs, and keeps their output in a log.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use super::folder::Folder;
use super::shell::command_line;
use crate::base::{InFile, Result};

/// A failure is shown with this many of the last lines of its output.
const LINES_SHOWN: usize = 15;
const BYTES_SEARCHED: u64 = 8 << 10;

pub(super) struct Log {
    file: File,
    shown: PathBuf,
}

/// A program that could not be started, or that did not succeed.
#[derive(Debug)]
pub(crate) struct Failure {
    pub why: String,
    pub last_lines: String,
    pub log: PathBuf,
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.last_lines.as_str() {
            "" => write!(f, "{}, and printed nothing", self.why),
            lines => write!(f, "{}. Its output is in {}, and ends:\n{lines}", self.why, self.log.display()),
        }
    }
}

impl Log {
    pub fn create(folder: &Folder) -> Result<Self> {
        let shown = folder.shown(Folder::LOG);
        let file = File::options().create(true).read(true).append(true).open(folder.file(Folder::LOG));
        let file = file.and_then(|file| file.set_len(0).map(|()| file)).in_file(&shown)?;
        Ok(Self { file, shown })
    }

    pub fn note(&self, text: &str) {
        // A full disk shows in what the programs do.
        let _ = writeln!(&self.file, "{text}");
    }

    /// Runs `command` with no input. Its standard output goes to `output`, or else into the log with its errors.
    pub fn run(&self, command: &mut Command, output: Option<&Path>) -> Result<(), Failure> {
        self.note(&format!("$ {}", command_line([command.get_program()].into_iter().chain(command.get_args()))));
        let start = self.length();
        let run = |command: &mut Command| -> std::io::Result<ExitStatus> {
            let output = output.map_or_else(|| self.file.try_clone(), File::create)?;
            command.stdin(Stdio::null()).stdout(output).stderr(self.file.try_clone()?).status()
        };
        let why = match run(command) {
            Ok(status) if status.success() => return Ok(()),
            Ok(status) => format!("it ended with {status}"),
            Err(error) => format!("{} could not be started ({error})", command.get_program().display()),
        };
        Err(Failure { why, last_lines: self.last_lines_from(start), log: self.shown.clone() })
    }

    fn length(&self) -> u64 {
        self.file.metadata().map_or(0, |metadata| metadata.len())
    }

    fn last_lines_from(&self, start: u64) -> String {
        let end = self.length();
        let start = start.max(end.saturating_sub(BYTES_SEARCHED));
        let mut bytes = vec![0; end.saturating_sub(start) as usize];
        let text =
            self.file.read_exact_at(&mut bytes, start).map(|()| String::from_utf8_lossy(&bytes)).unwrap_or_default();
        let lines: Vec<_> = text.lines().map(|line| format!("  | {line}")).collect();
        lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n")
    }
}
