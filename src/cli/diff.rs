//! `profgen diff`.

use std::path::PathBuf;
use std::process::ExitCode;

use super::report::Listing;
use super::{Terminal, on_workers, print};
use crate::base::{Diagnostics, Result};
use crate::report::Diff;

/// Scripts can tell this from the 1 of an error.
const TOO_DIFFERENT: u8 = 2;

#[derive(clap::Args)]
pub(super) struct Options {
    /// The earlier profile
    #[arg(value_name = "BEFORE")]
    before: PathBuf,
    /// The later one; optional with --binary
    #[arg(value_name = "AFTER", required_unless_present = "binary")]
    after: Option<PathBuf>,
    /// Exit with 2 if the similarity is below this
    #[arg(long, value_name = "PERCENT", value_parser = percentage, requires = "after")]
    fail_below: Option<f64>,
    /// List the functions that this binary lacks, or has with another probe checksum
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    #[command(flatten)]
    listing: Listing,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse().ok();
    number.filter(|it| (0.0..=100.0).contains(it)).ok_or("expected a number from 0 to 100")
}

pub(super) fn run(options: &Options, terminal: &Terminal) -> Result<ExitCode> {
    let paths: Vec<_> = [options.before.as_path()].into_iter().chain(options.after.as_deref()).collect();
    let mut diagnostics = Diagnostics::default();
    let diff = on_workers(|| Diff::read(&paths, options.binary.as_deref(), &mut diagnostics));
    terminal.warn_of_all(&diagnostics);
    let (diff, top) = (diff?, options.listing.top());
    print(if options.listing.json { diff.json(top) } else { diff.text(top) }.as_bytes())?;
    match diff.similarity().zip(options.fail_below) {
        Some((similarity, least)) if similarity < least => {
            terminal.say(format!("{}: the similarity of {similarity:.3}% is below {least}%", terminal.program));
            Ok(ExitCode::from(TOO_DIFFERENT))
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}
