//! The command line: options to settings, progress, messages and exit codes. Nothing else prints or exits.

mod convert;
mod diff;
mod formats;
#[cfg(fuzzing)]
pub mod fuzzing;
mod manual;
mod merge;
mod record;
mod remedies;
mod report;
mod subcommands;
mod terminal;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use self::terminal::Terminal;
use crate::base::Result;
use crate::convert::with_threads;
use crate::files::write_output;

/// Runs the `profgen` command with the process's arguments.
pub fn main() -> ExitCode {
    let mut words = std::env::args_os();
    let program = words.next().unwrap_or_default();
    let program = Path::new(&program).file_name().map_or("profgen".into(), |name| name.to_string_lossy());
    let words: Vec<OsString> = words.collect();
    let mut terminal = Terminal::new(&program);
    match words.first() {
        Some(first) if subcommands::exists(first) => subcommands::run(&terminal, words),
        _ => convert::run(&mut terminal, words),
    }
}

fn print(bytes: &[u8]) -> Result<()> {
    write_output(Path::new("-"), bytes)
}

/// Profiles are read, walked and dropped by recursion, which takes the workers' large stacks.
fn on_workers<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    with_threads(std::thread::available_parallelism().map_or(1, usize::from), work)
}
