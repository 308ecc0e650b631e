//! Shell completions and the man page, both made from the definitions that the parsers use.

use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgAction, Command, ValueHint};
use roff::{Roff, bold, italic, roman};

use super::convert::help::{EXAMPLES, PURPOSE, SYNTAX, placeholder};
use super::convert::options::{self, Kind, Spec};

pub(super) fn completions(subcommands: Command, shell: clap_complete::Shell) -> Vec<u8> {
    let mut command = subcommands.args(options::all().map(argument));
    // The converter has a `--help` of its own. Hiding clap's would hide it from the subcommands too.
    command = command.disable_help_flag(true).mut_subcommands(|subcommand| match subcommand.get_name() {
        "convert" => subcommand.args(options::all().map(argument)),
        _ => subcommand.arg(help_argument()),
    });
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "profgen", &mut script);
    script
}

fn help_argument() -> Arg {
    Arg::new("help").long("help").short('h').action(ArgAction::Help).help("Print help")
}

/// One of the converter's options as clap would describe it.
fn argument(spec: &Spec) -> Arg {
    let argument = Arg::new(spec.name).long(spec.name).help(spec.help).action(ArgAction::Append);
    let argument = match spec.alias.map(|alias| (alias, alias.parse::<char>())) {
        Some((_, Ok(letter))) => argument.short(letter),
        Some((alias, Err(_))) => argument.visible_alias(alias),
        None => argument,
    };
    match spec.kind {
        Kind::Switch => argument.action(ArgAction::SetTrue),
        Kind::File => argument.value_hint(ValueHint::AnyPath),
        Kind::Directory => argument.value_hint(ValueHint::DirPath),
        Kind::Choice(choices) => argument.value_parser(PossibleValuesParser::new(choices)),
        Kind::Names | Kind::Signed | Kind::Unsigned | Kind::Count | Kind::Float => {
            argument.value_hint(ValueHint::Other)
        }
    }
}

pub(super) fn man_page(mut subcommands: Command) -> Vec<u8> {
    let mut page = Roff::new();
    page.control("TH", ["PROFGEN", "1", "\"\"", concat!("profgen ", env!("CARGO_PKG_VERSION"))]);
    page.control("SH", ["NAME"]).text([roman(format!("profgen - {PURPOSE}"))]);
    page.control("SH", ["SYNOPSIS"]);
    page.text([bold("profgen"), roman(" "), italic("OPTION"), roman("...")]).control("br", []);
    page.text([bold("profgen"), roman(" "), italic("SUBCOMMAND ARGUMENT"), roman("...")]);
    page.control("SH", ["OPTIONS"]).text([roman(SYNTAX)]);
    for (title, specs) in options::GROUPS {
        page.control("SS", [*title]);
        for spec in *specs {
            describe(&mut page, &argument(spec), &placeholder(spec.kind));
        }
    }
    page.control("SH", ["SUBCOMMANDS"]);
    subcommands.build();
    subcommands.get_subcommands_mut().for_each(|subcommand| describe_subcommand(&mut page, subcommand));
    page.control("SH", ["EXAMPLES"]).control("nf", []);
    for line in EXAMPLES.lines().skip(1) {
        page.text([roman(line.trim_start())]);
    }
    page.control("fi", [])
        .control("SH", ["SEE ALSO"])
        .text([roman("perf-record(1), llvm-profgen(1), llvm-profdata(1)")]);
    page.render().into_bytes()
}

fn describe_subcommand(page: &mut Roff, subcommand: &mut Command) {
    let usage = subcommand.render_usage().to_string();
    page.control("SS", [usage.trim_start_matches("Usage: ")]);
    let about = [subcommand.get_about(), subcommand.get_after_help()];
    for paragraph in about.into_iter().flatten() {
        page.control("PP", []).text([roman(paragraph.to_string())]);
    }
    for argument in subcommand.get_arguments() {
        if argument.get_id() != "help" && !argument.is_hide_set() {
            describe(page, argument, &value_placeholder(argument));
        }
    }
}

/// What stands for an argument's value: its choices, its name, or nothing for a switch.
fn value_placeholder(argument: &Arg) -> String {
    if !argument.get_action().takes_values() {
        return String::new();
    }
    let choices: Vec<_> = argument.get_possible_values().iter().map(|choice| choice.get_name().to_owned()).collect();
    match argument.get_value_names() {
        Some(names) if choices.is_empty() => names.join(" "),
        _ => choices.join("|"),
    }
}

fn describe(page: &mut Roff, argument: &Arg, value: &str) {
    let longs = argument.get_long_and_visible_aliases().into_iter().flatten().map(|long| format!("--{long}"));
    let names: Vec<_> = argument.get_short().map(|short| format!("-{short}")).into_iter().chain(longs).collect();
    let gap = if names.is_empty() || value.is_empty() { "" } else { " " };
    let defaults = argument.get_default_values().iter().filter(|_| !value.is_empty());
    let default: String = defaults.map(|default| format!(" [default: {}]", default.display())).collect();
    page.control("TP", []).text([bold(names.join(", ")), roman(gap), italic(value)]);
    page.text([roman(format!("{}{default}", argument.get_help().unwrap_or_default()))]);
}
