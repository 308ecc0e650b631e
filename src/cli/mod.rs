//! The command line: options to settings, progress, messages and exit codes. Nothing else prints or exits.
//!
//! `convert` is the converter, with or without its name. `subcommands` lists the others, which have a file each. Messages go
//! through `terminal`, after `remedies`, `converter_remedies`, `optimizer_remedies` and `losses` have added the flags that help.

mod cargo;
mod check;
mod collect;
mod convert;
mod converter_remedies;
mod diff;
mod formats;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod identify;
mod jobs;
mod losses;
mod manual;
mod merge;
mod optimize;
mod optimize_summary;
mod optimizer_remedies;
mod record;
mod remap;
mod remedies;
mod report;
mod subcommands;
mod terminal;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use self::convert::syntax::Form;
use self::jobs::print;
use self::terminal::Terminal;
use crate::base::memory;

/// Runs the `profgen` command with the process's arguments.
pub fn main() -> ExitCode {
    memory::allow_small_returns();
    let mut words = std::env::args_os();
    let program = words.next().unwrap_or_default();
    let program = Path::new(&program).file_name().map_or("profgen".into(), |name| name.to_string_lossy());
    let words: Vec<OsString> = words.collect();
    let mut terminal = Terminal::new(&program);
    match words.first() {
        Some(first) if first == subcommands::CONVERT => {
            convert::run(&mut terminal, Form::Convert, words[1..].to_vec(), subcommands::overview)
        }
        Some(first) if subcommands::exists(first) => subcommands::run(&terminal, words),
        _ => convert::run(&mut terminal, Form::Bare, words, subcommands::overview),
    }
}
