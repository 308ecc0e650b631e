//! `profgen check`.

use std::path::PathBuf;
use std::process::ExitCode;

use super::diff::percentage;
use super::jobs::{on_workers, print};
use super::remedies::worded;
use super::report::ListOptions;
use super::terminal::Terminal;
use crate::base::{Diagnostics, Result};
use crate::files::{refuse_overwriting, write_output};
use crate::fit::{LEAST_FIT, Outline};
use crate::profile;
use crate::report::{Analysis, Check, Findings};

/// Scripts can tell this from the 1 of an error.
const STALE: u8 = 2;

#[derive(clap::Args)]
pub(super) struct Options {
    /// A profile in any format
    #[arg(value_name = "PROFILE")]
    profile: PathBuf,
    /// A build of today's source, with debug information; it may be optimized with a profile
    #[arg(long, value_name = "FILE")]
    binary: PathBuf,
    /// Exit with 2 if less than this fits
    #[arg(long, value_name = "PERCENT", value_parser = percentage, default_value_t = LEAST_FIT)]
    fail_below: f64,
    #[command(flatten)]
    lists: ListOptions,
    /// Write a self-contained web page in place of the text
    #[arg(long, value_name = "FILE", conflicts_with_all = ["json", "top"])]
    html: Option<PathBuf>,
}

pub(super) fn run(options: &Options, terminal: &Terminal) -> Result<ExitCode> {
    let mut diagnostics = Diagnostics::default();
    let check = on_workers(|| check_and_write(options, &mut diagnostics));
    terminal.warn_of_all(&diagnostics);
    let check = check?;
    let (fits, least) = (check.fit.percent(), options.fail_below);
    if fits >= least {
        return Ok(ExitCode::SUCCESS);
    }
    let program = &terminal.program;
    terminal.say(format_args!("{program}: only {fits:.2}% of the profile fits, and not {least}%. {}", check.remedy()));
    Ok(ExitCode::from(STALE))
}

fn check_and_write(options: &Options, diagnostics: &mut Diagnostics) -> Result<Check> {
    let mut profiles = [profile::read(&options.profile)?];
    let outline = Outline::read(&options.binary, &mut profiles, diagnostics)?;
    let check = Check::new(&options.profile, &profiles[0], &options.binary, &outline, diagnostics)?;
    let top = options.lists.top();
    if let Some(path) = &options.html {
        refuse_overwriting(path, [&options.profile, &options.binary])?;
        let analysis = Analysis::new(&options.profile, &profiles[0], None, worded);
        let findings = Findings::of_check(&check, options.fail_below, &analysis);
        write_output(path, analysis.html(findings, None, diagnostics)?.text.as_bytes())?;
    } else {
        print(if options.lists.json { check.json(top) } else { check.text(top) }.as_bytes())?;
    }
    Ok(check)
}
