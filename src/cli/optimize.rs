//! `profgen optimize`, and the options that `cargo profgen` shares with it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use regex_lite::Regex;

use super::diff::percentage;
use super::jobs::print;
use super::optimize_summary::{conclude, run_job};
use super::record::parse_seconds;
use super::terminal::Terminal;
use crate::base::{Error, Printable, Result};
use crate::optimize::{Builder, Folder, LayoutChoice, Production, Settings, Workload, describe_plan};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  profgen optimize --build 'make -B' --binary app -o app-fast -- ./app typical-input"
)]
pub(super) struct Options {
    /// A shell command that builds from clean, with clang, GCC or rustc
    #[arg(long, value_name = "COMMAND")]
    build: OsString,
    /// The program that it builds
    #[arg(long, value_name = "FILE")]
    binary: PathBuf,
    /// Where to write the faster program
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Where to keep the recipe, the profiles, the report and the log [default: OUTPUT.profgen]
    #[arg(long, value_name = "DIR")]
    keep_in: Option<PathBuf>,
    #[command(flatten)]
    publishing: PublishingOptions,
    #[command(flatten)]
    contest: ContestOptions,
    /// A command that gives the program typical work; it is run many times. Without one, the kept recipe is followed
    #[arg(last = true, value_name = "WORKLOAD")]
    workload: Vec<OsString>,
}

/// The options of every command that writes an output.
#[derive(clap::Args)]
pub(super) struct PublishingOptions {
    /// A shell command with your own tests, which the best build must pass
    #[arg(long, value_name = "COMMAND")]
    check: Option<OsString>,
    /// Make the profile from these recordings or counters, and not from the workload
    #[arg(long, value_name = "FILE", num_args = 1..)]
    recording: Vec<PathBuf>,
    /// Start from these finished profiles, such as those of profgen-fleet
    #[arg(long, value_name = "FILE", num_args = 1..)]
    sample_profile: Vec<PathBuf>,
    /// The builds that were recorded, their debug files, or folders that have those
    #[arg(long, value_name = "PATH", num_args = 1..)]
    recorded_build: Vec<PathBuf>,
    /// Where the symbols of outputs are kept and looked for [default: $PROFGEN_SYMBOLS, or work/symbols in the kept folder]
    #[arg(long, value_name = "DIR")]
    symbols: Option<PathBuf>,
    /// Fail if less than this of an earlier profile fits today's source [default: as the recipe says, or 90]
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    fail_below: Option<f64>,
    /// When building by the kept recipe, also keep what has changed, such as a remapped profile
    #[arg(long)]
    update: bool,
    /// Write the best build, although no timing has shown it to be faster
    #[arg(long)]
    accept: bool,
    /// Stop the plain build, or its first run, after this long [default: 21600]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<Duration>,
}

/// The options of the contest, which `cargo profgen optimize` has too.
#[derive(clap::Args)]
#[command(next_help_heading = "The contest")]
pub(super) struct ContestOptions {
    /// Which kinds of profile take part
    #[arg(long, value_name = "KIND", default_value = "all")]
    candidates: Candidates,
    /// Build at most this often
    #[arg(long, value_name = "N", default_value_t = Settings::MOST_BUILDS as u32,
          value_parser = clap::value_parser!(u32).range(Settings::FEWEST_BUILDS as i64..))]
    builds: u32,
    /// How to lay the optimized program out
    #[arg(long, value_name = "METHOD", default_value = "auto")]
    layout: LayoutOption,
    /// Never record a build that has a profile for a second one
    #[arg(long)]
    one_round: bool,
    #[command(flatten)]
    limit: RecordingLimit,
    /// Compare no line of the workload's output that matches this regular expression; may be repeated
    #[arg(long, value_name = "REGEX", value_parser = Regex::new)]
    ignore_lines: Vec<Regex>,
    /// Give each timing up to this long to come to a clear answer
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, default_value = "60")]
    time_for: Duration,
    /// Time each build this often instead
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..), conflicts_with = "time_for")]
    runs: Option<u32>,
    /// Build nothing, and time the latest run's best build again; with --accept, just write it
    #[arg(long)]
    resume: bool,
    /// Print the plan, and do nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
pub(super) struct RecordingLimit {
    /// Record no further run for a profile after this long
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, default_value = "60")]
    pub record_for: Duration,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Candidates {
    /// Samples, and the compiler's own instrumented profiles
    All,
    /// Only samples, which production can renew
    Samples,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LayoutOption {
    /// Try those that the compiler and the linker make, if there are builds to spare
    Auto,
    /// Have BOLT rewrite the program
    Bolt,
    Propeller,
    None,
}

impl PublishingOptions {
    pub fn apply_to(self, settings: &mut Settings) {
        settings.tests = self.check.map(Workload::in_shell);
        settings.production =
            Production { recordings: self.recording, profiles: self.sample_profile, builds: self.recorded_build };
        let from_environment =
            std::env::var_os("PROFGEN_SYMBOLS").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        settings.symbols = self.symbols.or(from_environment).unwrap_or(settings.symbols.clone());
        settings.fail_below = self.fail_below;
        settings.updates_kept = self.update;
        settings.accepts_unproven = self.accept;
        settings.longest_command = self.timeout.unwrap_or(settings.longest_command);
    }
}

pub(super) fn run(options: Options, terminal: &Terminal) -> Result<ExitCode> {
    let folder = options.keep_in.unwrap_or_else(|| options.output.with_added_extension("profgen"));
    let mut settings =
        Settings::new(Builder::Shell(options.build), options.binary, options.output, Folder::at(&folder)?);
    settings.workload = (!options.workload.is_empty()).then(|| Workload::of_words(options.workload));
    options.publishing.apply_to(&mut settings);
    optimize(settings, options.contest, terminal)
}

/// Refuses an output that would take the place of something else.
pub(super) fn check_output(settings: &Settings) -> Result<()> {
    let real = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    let Settings { binary, output, production, .. } = settings;
    if real(binary) == real(output) {
        return Err(Error::new("-o must be another file than --binary, which each build replaces"));
    }
    if production.recordings.iter().chain(&production.profiles).any(|input| real(input) == real(output)) {
        return Err(Error::in_file(output, "it is also an input of this run; name another file to write to"));
    }
    if output == Path::new("-") || output.metadata().is_ok_and(|existing| !existing.is_file()) {
        return Err(Error::in_file(output, "a program can only be written to a regular file"));
    }
    Ok(())
}

pub(super) fn optimize(mut settings: Settings, options: ContestOptions, terminal: &Terminal) -> Result<ExitCode> {
    check_output(&settings)?;
    settings.longest_recording = options.limit.record_for;
    settings.ignored_lines = options.ignore_lines;
    settings.resumes = options.resume;
    settings.timing.turns = options.runs.map(|runs| runs as usize);
    settings.timing.budget = options.time_for;
    settings.field.only_samples = options.candidates == Candidates::Samples;
    settings.field.second_round = !options.one_round;
    settings.field.most_builds = options.builds as usize;
    settings.field.layout = match options.layout {
        LayoutOption::Auto => LayoutChoice::Safe,
        LayoutOption::Bolt => LayoutChoice::Bolt,
        LayoutOption::Propeller => LayoutChoice::Propeller,
        LayoutOption::None => LayoutChoice::None,
    };
    let wants_a_layout = matches!(settings.field.layout, LayoutChoice::Bolt | LayoutChoice::Propeller);
    if wants_a_layout && settings.field.most_builds < Settings::FEWEST_BUILDS + 2 {
        return Err(Error::new("that --layout takes two builds of its own, so --builds must be at least 5"));
    }
    if options.dry_run {
        print(Printable(&describe_plan(&settings)?).to_string().as_bytes())?;
        return Ok(ExitCode::SUCCESS);
    }
    let outcome = run_job(&settings, terminal, |optimizer| optimizer.optimize())?;
    Ok(conclude(&outcome, &settings, terminal))
}
