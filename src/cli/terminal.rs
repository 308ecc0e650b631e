//! Messages on standard error. Text from files is made harmless first.

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use super::remedies::worded;
use crate::base::{Diagnostics, Error, Printable};

/// ANSI's codes for the colors of the tags.
const RED: u8 = 31;
const MAGENTA: u8 = 35;

pub(super) struct Terminal {
    /// The name that we were run under.
    pub program: String,
    pub color: bool,
}

impl Terminal {
    pub fn new(program: &str) -> Self {
        let color_is_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let color = std::io::stderr().is_terminal() && !color_is_refused;
        Self { program: program.to_owned(), color }
    }

    /// Prints a line without a tag.
    pub fn say(&self, text: impl Display) {
        self.write("", text);
    }

    pub fn warn(&self, text: impl Display) {
        self.write(&self.tag("warning", MAGENTA), text);
    }

    /// Prints a job's warnings, with the flags that remedy them.
    pub fn warn_of_all(&self, diagnostics: &Diagnostics) {
        for warning in &diagnostics.messages {
            self.warn(worded(warning));
        }
    }

    /// Prints an error, with the flag that remedies it.
    pub fn fail(&self, error: Error) -> ExitCode {
        self.write(&format!("{}: {}", self.program, self.tag("error", RED)), worded(error.message()));
        ExitCode::FAILURE
    }

    fn tag(&self, word: &str, color: u8) -> String {
        if self.color { format!("\x1b[0;1;{color}m{word}: \x1b[0m") } else { format!("{word}: ") }
    }

    /// A closed standard error is no reason to fail.
    fn write(&self, prefix: &str, text: impl Display) {
        let _ = std::io::stderr().write_all(format!("{prefix}{}\n", Printable(&text.to_string())).as_bytes());
    }
}
