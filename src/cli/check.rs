//! `profgen check`, and what `cargo profgen check` shares with it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::diff::percentage;
use super::jobs::{on_workers, print};
use super::optimize_summary::run_job;
use super::remedies::worded;
use super::report::ListOptions;
use super::terminal::Terminal;
use crate::base::{Diagnostics, Error, Result};
use crate::files::{refuse_overwriting, write_output};
use crate::fit::{LEAST_FIT, Outline};
use crate::optimize::{Builder, Folder, Gate, Recipe, Settings};
use crate::profile_tools;
use crate::report::{Analysis, Check, Findings};

/// Scripts can tell this from the 1 of an error.
const STALE: u8 = 2;

#[derive(clap::Args)]
pub(super) struct Options {
    /// A profile in any format, or the folder that `optimize` has kept
    #[arg(value_name = "PROFILE")]
    profile: PathBuf,
    /// A build of today's source, with debug information; repeat it for more programs and libraries. Without it, a folder's recipe is built
    #[arg(long, value_name = "FILE")]
    binary: Vec<PathBuf>,
    /// For a folder: build with this shell command, and not with the recipe's
    #[arg(long, value_name = "COMMAND")]
    build: Option<OsString>,
    #[command(flatten)]
    verdict: VerdictOptions,
}

#[derive(clap::Args)]
pub(super) struct VerdictOptions {
    /// Exit with 2 if less than this fits [default: as the recipe says, or 90]
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    fail_below: Option<f64>,
    #[command(flatten)]
    lists: ListOptions,
    /// Write a self-contained web page in place of the text
    #[arg(long, value_name = "FILE", conflicts_with_all = ["json", "top"])]
    html: Option<PathBuf>,
}

pub(super) fn run(options: &Options, terminal: &Terminal) -> Result<ExitCode> {
    let Options { profile: path, binary: binaries, build, verdict } = options;
    if !path.is_dir() {
        return match (binaries.is_empty(), build) {
            (false, None) => check_profile(path, binaries, verdict, terminal),
            _ => Err(Error::new("a profile takes --binary, and only a folder that `optimize` has kept takes --build")),
        };
    }
    if !Folder::is_one(path) {
        return Err(Error::in_file(path, "it is no folder that `optimize` has kept; give one, or a profile"));
    }
    let folder = Folder::at(path)?;
    if let (Some(program), None) = (binaries.first(), build) {
        return conclude(Gate::of(&folder, binaries)?, program, verdict, terminal);
    }
    let project = Recipe::read(folder.root())?.map(|recipe| recipe.project);
    let command = build.clone().or_else(|| Some(project.as_ref()?.command.as_ref()?.into()));
    let program = binaries.first().cloned().or_else(|| Some(project?.binaries[0].path.clone()));
    let (Some(command), Some(program)) = (command, program) else {
        return Err(Error::in_file(
            path,
            "it names no build command; run `cargo profgen check`, or give --build and --binary",
        ));
    };
    let no_output = folder.work("no-output");
    check_by_building(&Settings::new(Builder::Shell(command), program, no_output, folder), verdict, terminal)
}

pub(super) fn check_by_building(
    settings: &Settings,
    options: &VerdictOptions,
    terminal: &Terminal,
) -> Result<ExitCode> {
    let gate = run_job(settings, terminal, |optimizer| optimizer.check())?;
    conclude(gate, Path::new(settings.binary.file_name().unwrap_or_default()), options, terminal)
}

fn conclude(gate: Gate, program: &Path, options: &VerdictOptions, terminal: &Terminal) -> Result<ExitCode> {
    let check = Check::of_fit(&gate.profile, gate.fit, program)?;
    let least = options.fail_below.unwrap_or(gate.least);
    show(&check, &gate.profile, least, &[], options, terminal)?;
    let remedy = match gate.is_of_counts {
        true => "Instrumented counts cannot be carried over to changed code: optimize again, with a workload.",
        false => "Optimize with --update and no workload to carry it over, or make a new one.",
    };
    Ok(exit_code(&check, least, remedy, terminal))
}

fn check_profile(path: &Path, binaries: &[PathBuf], options: &VerdictOptions, terminal: &Terminal) -> Result<ExitCode> {
    let mut diagnostics = Diagnostics::default();
    let check = on_workers(|| {
        let mut profiles = [profile_tools::read(path)?];
        let outline = Outline::read_with_libraries(binaries, &mut profiles, &mut diagnostics)?;
        Check::new(path, &profiles[0], &binaries[0], &outline, &mut diagnostics)
    });
    terminal.warn_of_all(&diagnostics);
    let (check, least) = (check?, options.fail_below.unwrap_or(LEAST_FIT));
    show(&check, path, least, binaries, options, terminal)?;
    Ok(exit_code(&check, least, check.remedy(), terminal))
}

fn show(
    check: &Check,
    path: &Path,
    least: f64,
    binaries: &[PathBuf],
    options: &VerdictOptions,
    terminal: &Terminal,
) -> Result<()> {
    let top = options.lists.top();
    let Some(page) = &options.html else {
        return print(if options.lists.json { check.json(top) } else { check.text(top) }.as_bytes());
    };
    refuse_overwriting(page, binaries.iter().chain([&path.to_owned()]))?;
    let mut diagnostics = Diagnostics::default();
    let text = on_workers(|| {
        let mut profiles = [profile_tools::read(path)?];
        // This gives a profile back the names that it has only hashes of.
        if profiles[0].has_hashed_names() {
            Outline::read_with_libraries(binaries, &mut profiles, &mut Diagnostics::default())?;
        }
        let analysis = Analysis::new(path, &profiles[0], None, worded);
        Ok(analysis.html(Findings::of_check(check, least, &analysis), None, &mut diagnostics)?.text)
    });
    terminal.warn_of_all(&diagnostics);
    write_output(page, text?.as_bytes())
}

fn exit_code(check: &Check, least: f64, remedy: &str, terminal: &Terminal) -> ExitCode {
    let fits = check.fit.percent();
    if fits >= least {
        return ExitCode::SUCCESS;
    }
    terminal.say(format_args!("{}: only {fits:.2}% of the profile fits, and not {least}%. {remedy}", terminal.program));
    ExitCode::from(STALE)
}
