//! The ways in for the targets in `fuzz/`. No other build has them.

use std::ffi::OsString;

use super::convert::{self, settings, syntax};
use super::terminal::Terminal;

/// Runs the converter.
pub fn run(words: Vec<OsString>) {
    convert::run(&mut Terminal::new("profgen"), words, super::subcommands::overview);
}

/// Turns options into settings, and does nothing with them.
pub fn parse_options(words: Vec<OsString>) {
    let _ = settings::from_options(&syntax::parse(words, "profgen").given, &Terminal::new("profgen"));
}
