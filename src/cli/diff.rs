//! `profgen diff`.

use std::path::PathBuf;
use std::process::ExitCode;

use super::jobs::{on_workers, print};
use super::remedies::worded;
use super::report::ListOptions;
use super::terminal::Terminal;
use crate::base::{Diagnostics, Result};
use crate::files::{refuse_overwriting, write_output};
use crate::report::Diff;

/// Scripts can tell this from the 1 of an error.
const TOO_DIFFERENT: u8 = 2;

#[derive(clap::Args)]
pub(super) struct Options {
    /// The earlier profile
    #[arg(value_name = "BEFORE")]
    before: PathBuf,
    /// The later one
    #[arg(value_name = "AFTER")]
    after: PathBuf,
    /// Exit with 2 if the similarity by context is below this
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    fail_below: Option<f64>,
    #[command(flatten)]
    lists: ListOptions,
    /// Write a self-contained web page with a differential flame graph, in place of the text
    #[arg(long, value_name = "FILE", conflicts_with_all = ["json", "top"])]
    html: Option<PathBuf>,
}

pub(super) fn percentage(text: &str) -> Result<f64, &'static str> {
    match text.strip_suffix('%').unwrap_or(text).parse() {
        Ok(number @ 0.0..=100.0) => Ok(number),
        _ => Err("expected a number from 0 to 100"),
    }
}

pub(super) fn run(options: &Options, terminal: &Terminal) -> Result<ExitCode> {
    let page_wording = options.html.is_some().then_some(worded as _);
    let mut diagnostics = Diagnostics::default();
    let diff = on_workers(|| Diff::read([&options.before, &options.after], page_wording, &mut diagnostics));
    terminal.warn_of_all(&diagnostics);
    let diff = diff?;
    let top = options.lists.top();
    if let (Some(path), Some(page)) = (&options.html, &diff.page) {
        refuse_overwriting(path, [&options.before, &options.after])?;
        write_output(path, page.as_bytes())?;
    } else {
        print(if options.lists.json { diff.json(top) } else { diff.text(top) }.as_bytes())?;
    }
    let similarity = diff.similarity();
    if let Some(least) = options.fail_below
        && similarity < least
    {
        terminal.say(format!("{}: the similarity of {similarity:.3}% is below {least}%", terminal.program));
        return Ok(ExitCode::from(TOO_DIFFERENT));
    }
    Ok(ExitCode::SUCCESS)
}
