//! The subcommands. Unlike the converter's options, which are llvm-profgen's, theirs have the usual syntax.

use std::ffi::{OsStr, OsString};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use super::jobs::print;
use super::terminal::Terminal;
use super::{cargo, check, collect, diff, identify, manual, merge, optimize, record, remap, report};
use crate::base::{Error, Result};

/// This one has the converter's syntax, so clap only lists it.
pub(super) const CONVERT: &str = "convert";

#[derive(Parser)]
#[command(name = "profgen", disable_help_subcommand = true)]
pub(super) enum Subcommand {
    /// Build, record, rebuild and time a program: from its source to a faster one
    Optimize(optimize::Options),
    /// The same for a Rust crate; `cargo profgen` starts this
    Cargo(cargo::Options),
    /// Record a program's branches without branch hardware, perf or root
    Record(record::Options),
    /// Record running services a little all day, into a folder of counters files
    Collect(collect::Options),
    /// Show what is in a profile: in the terminal, as JSON, as folded stacks or as a web page
    Report(report::Options),
    /// Compare two profiles, or a profile and a newer binary
    Diff(diff::Options),
    /// Say how much of a profile still fits a new build
    Check(check::Options),
    /// Carry a profile over to a new build
    Remap(remap::Options),
    /// Add profiles up, with weights, into any format
    Merge(merge::Options),
    /// Say which builds a binary, a counters file or a recording is of
    Identify(identify::Options),
    /// Print a completion script for a shell
    Completions {
        /// The shell that is to read the script
        shell: clap_complete::Shell,
    },
    /// Print the man page
    Man,
}

impl Subcommand {
    fn run(self, terminal: &Terminal) -> Result<ExitCode> {
        match self {
            Self::Optimize(options) => return optimize::run(options, terminal),
            Self::Cargo(options) => return cargo::run(options, terminal),
            Self::Record(options) => return record::run(options, terminal),
            Self::Collect(options) => return collect::run(options, terminal),
            Self::Report(options) => report::run(&options, terminal)?,
            Self::Diff(options) => return diff::run(&options, terminal),
            Self::Check(options) => return check::run(&options, terminal),
            Self::Remap(options) => remap::run(&options, terminal)?,
            Self::Merge(options) => merge::run(&options, terminal)?,
            Self::Identify(options) => identify::run(&options)?,
            Self::Completions { shell } => print(&manual::completions(all(), shell))?,
            Self::Man => print(&manual::man_page(all()))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// All subcommands, with the converter first.
fn all() -> clap::Command {
    let inputs = clap::Arg::new("inputs").value_name("INPUT").num_args(1..).value_hint(clap::ValueHint::AnyPath);
    let inputs = inputs.help("A recording, a counters file, a folder of those, or -. The options are those above.");
    let convert =
        clap::Command::new(CONVERT).about("Make the best profile of recordings, for a compiler, BOLT or Propeller");
    let others = Subcommand::command();
    let all = clap::Command::new("profgen").disable_help_subcommand(true).subcommand(convert.arg(inputs));
    all.subcommands(others.get_subcommands().cloned())
}

pub(super) fn exists(name: &OsStr) -> bool {
    Subcommand::command().find_subcommand(name).is_some()
}

/// The part of `--help` that lists them.
pub(super) fn overview(program: &str) -> String {
    let line = |subcommand: &clap::Command| {
        format!("  {:14}{}\n", subcommand.get_name(), subcommand.get_about().unwrap_or_default())
    };
    let lines: String = all().get_subcommands().map(line).collect();
    format!("Subcommands ({program} NAME --help says more):\n{lines}")
}

/// Runs the subcommand that `words` start with.
pub(super) fn run(terminal: &Terminal, words: Vec<OsString>) -> ExitCode {
    let result = match Subcommand::try_parse_from([(&terminal.program).into()].into_iter().chain(words)) {
        Ok(subcommand) => subcommand.run(terminal),
        Err(mistake) if mistake.use_stderr() => {
            return terminal.fail(Error::new(mistake.to_string().trim_start_matches("error: ").trim_end()));
        }
        Err(help) => print(help.to_string().as_bytes()).map(|()| ExitCode::SUCCESS),
    };
    result.unwrap_or_else(|error| terminal.fail(error))
}
