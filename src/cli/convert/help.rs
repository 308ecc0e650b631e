//! `--help`, `--help-hidden` and `--version`.

use super::options::{GROUPS, Kind, Spec};
use super::syntax::{Form, Given};

const HELP_COLUMN: usize = 34;

/// Makes the part of the help that lists the subcommands, given the program's name.
pub(in crate::cli) type ListSubcommands = fn(&str) -> String;

pub(in crate::cli) const PURPOSE: &str = "turns perf samples and a binary into a profile for the compiler";
pub(in crate::cli) const SYNTAX: &str =
    "As in llvm-profgen, options take one dash or two, --switch=0 turns a switch off, and @FILE reads options.";
pub(in crate::cli) const EXAMPLES: &str = "\
Examples:
  profgen convert perf.data -o app.prof                    then: clang -O2 -fprofile-sample-use=app.prof
  profgen convert perf.data --output-dir profiles          a profile for each sampled object
  profgen convert monday.data.zst host*.counters --binary app --format bolt -o app.preagg
";
const BARE_EXAMPLE: &str = "  profgen --binary app --perfdata perf.data -o app.prof    just what llvm-profgen writes\n";

/// The options that `profgen convert --help` shows.
const ESSENTIAL: [&str; 12] = [
    "binary",
    "debug-binary",
    "kernel",
    "output",
    "output-dir",
    "format",
    "symbol-order",
    "pid",
    "ignore-stack-samples",
    "stats-json",
    "quiet",
    "help-hidden",
];

/// The help or the version, if either was asked for.
pub(super) fn requested(given: &Given, form: Form, program: &str, list_subcommands: ListSubcommands) -> Option<String> {
    if given.flag("version") {
        return Some(format!("profgen {} (matches llvm-profgen 22)\n", env!("CARGO_PKG_VERSION")));
    }
    let everything = given.flag("help-hidden");
    if !everything && !given.flag("help") && !given.flag("help-list") {
        return None;
    }
    let mut text = match form {
        Form::Bare => format!("{program} {PURPOSE}.\n\n{EXAMPLES}{BARE_EXAMPLE}\n{}", list_subcommands(program)),
        Form::Convert => format!(
            "Usage: {program} convert INPUT... [--binary FILE]... (-o FILE | --output-dir DIR) [--format FORMAT]\n\n\
             An input is perf.data, the text of `perf script`, a counters file, a folder of those, or - for standard \
             input.\nAll are added up. Without --binary, -o is for the recorded program.\n\n{EXAMPLES}"
        ),
    };
    let is_shown = |spec: &&Spec| match form {
        _ if everything => true,
        Form::Bare => !spec.is_rare,
        Form::Convert => ESSENTIAL.contains(&spec.name),
    };
    for (title, specs) in GROUPS {
        let lines: String = specs.iter().filter(is_shown).map(line).collect();
        if !lines.is_empty() {
            text += &format!("\n{title}:\n{lines}");
        }
    }
    Some(format!("{text}\n{SYNTAX}\n"))
}

pub(in crate::cli) fn placeholder(kind: Kind) -> String {
    match kind {
        Kind::Switch => String::new(),
        Kind::File => "FILE".into(),
        Kind::Directory => "DIR".into(),
        Kind::Names => "NAME".into(),
        Kind::Choice(choices) => choices.join("|"),
        Kind::Signed | Kind::Unsigned | Kind::Count | Kind::Float => "N".into(),
    }
}

fn line(spec: &Spec) -> String {
    let alias = match spec.alias {
        Some(short) if short.len() <= 2 => format!("-{short}, "),
        _ => String::new(),
    };
    let usage = format!("  {alias}--{} {}", spec.name, placeholder(spec.kind));
    if usage.len() < HELP_COLUMN {
        format!("{usage:HELP_COLUMN$}{}\n", spec.help)
    } else {
        format!("{}\n{:HELP_COLUMN$}{}\n", usage.trim_end(), "", spec.help)
    }
}
