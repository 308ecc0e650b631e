//! `profgen optimize`, and what `cargo profgen` shares with it.

use std::cell::Cell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use super::jobs::print;
use super::record::parse_seconds;
use super::remedies::worded;
use super::report::write_page;
use super::terminal::Terminal;
use crate::base::{Error, Message, Printable, Result};
use crate::optimize::{
    Builder, Folder, LayoutChoice, Observer, Optimizer, Outcome, Settings, Verdict, Workload, describe_plan, quoted,
};

/// All went well, and the program is no faster.
const NOT_FASTER: u8 = 2;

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
    /// Where to keep the profiles, flags, report and log [default: OUTPUT.profgen]
    #[arg(long, value_name = "DIR")]
    keep_in: Option<PathBuf>,
    #[command(flatten)]
    loop_options: LoopOptions,
    /// A command that gives the program typical work; it is run many times. Without one, the kept profile is used
    #[arg(last = true, value_name = "WORKLOAD")]
    workload: Vec<OsString>,
}

/// The options that `cargo profgen optimize` has too.
#[derive(clap::Args)]
pub(super) struct LoopOptions {
    /// Make the profile from these recordings or counters, and not from the workload
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub recording: Vec<PathBuf>,
    /// How to lay the optimized program out
    #[arg(long, value_name = "METHOD", default_value = "auto")]
    layout: LayoutOption,
    #[command(flatten)]
    pub limit: RecordingLimit,
    /// Record only once for the profile, which spares a build
    #[arg(long)]
    one_round: bool,
    /// Time each build this often [default: as fit in 30 s, from 8 to 100]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..))]
    runs: Option<u32>,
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

#[derive(Clone, Copy, clap::ValueEnum)]
enum LayoutOption {
    /// BOLT if it is installed, or else Propeller if lld is
    Auto,
    Bolt,
    Propeller,
    None,
}

pub(super) fn run(options: Options, terminal: &Terminal) -> Result<ExitCode> {
    let is_same_file = |one: &Path, other: &Path| {
        let real = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
        real(one) == real(other)
    };
    if is_same_file(&options.binary, &options.output) {
        return Err(Error::new("-o must be another file than --binary, which each build replaces"));
    }
    let folder = options.keep_in.unwrap_or_else(|| options.output.with_added_extension("profgen"));
    let workload = (!options.workload.is_empty()).then_some(Workload { words: options.workload, directory: None });
    let settings = Settings::new(Builder::Shell(options.build), options.binary, options.output, Folder::at(&folder)?);
    optimize(Settings { workload, ..settings }, options.loop_options, terminal)
}

pub(super) fn optimize(mut settings: Settings, options: LoopOptions, terminal: &Terminal) -> Result<ExitCode> {
    settings.recordings = options.recording;
    settings.longest_recording = options.limit.record_for;
    settings.second_round = !options.one_round;
    settings.timed_runs = options.runs.map(|runs| runs as usize);
    settings.layout = match options.layout {
        LayoutOption::Auto => LayoutChoice::Automatic,
        LayoutOption::Bolt => LayoutChoice::Bolt,
        LayoutOption::Propeller => LayoutChoice::Propeller,
        LayoutOption::None => LayoutChoice::None,
    };
    if options.dry_run {
        print(Printable(&describe_plan(&settings)?).to_string().as_bytes())?;
        return Ok(ExitCode::SUCCESS);
    }
    let outcome = Optimizer::new(&settings, &Progress::on(terminal))?.optimize()?;
    Ok(conclude(&outcome, &settings, terminal))
}

/// Shows each step, with the time at which it began.
pub(super) struct Progress<'a> {
    terminal: &'a Terminal,
    start: Instant,
    steps: Cell<u32>,
}

impl<'a> Progress<'a> {
    pub fn on(terminal: &'a Terminal) -> Self {
        Self { terminal, start: Instant::now(), steps: Cell::new(0) }
    }
}

impl Observer for Progress<'_> {
    fn step(&self, title: &str) {
        self.steps.set(self.steps.get() + 1);
        let seconds = self.start.elapsed().as_secs();
        self.terminal.say(format_args!("[{:2}:{:02}] {}. {title}", seconds / 60, seconds % 60, self.steps.get()));
    }

    fn detail(&self, text: &str) {
        self.terminal.say(format_args!("           {text}"));
    }

    fn warn_of(&self, warning: Message) {
        self.terminal.warn(worded(&warning));
    }
}

/// Writes the report page, and says what came of it all.
pub(super) fn conclude(outcome: &Outcome, settings: &Settings, terminal: &Terminal) -> ExitCode {
    let folder = &settings.folder;
    if let Err(error) = write_page(&outcome.profile, outcome.profiled.as_deref(), &folder.file(Folder::REPORT)) {
        terminal.warn(format_args!("the report page was not written: {error}"));
    }
    if !outcome.comparisons.is_empty() {
        terminal.say(format_args!("Against the plain build, over {} turns, with 95% confidence:", outcome.turns));
    }
    for (title, comparison) in &outcome.comparisons {
        terminal.say(format_args!("  {title:30} {}", comparison.elapsed));
        if comparison.verdict() == Verdict::LessBusy {
            terminal.say(format_args!("  {:30} {}", "  by processor time", comparison.busy));
        }
    }

    let output = settings.output.display();
    if !outcome.was_written() {
        let finding = match outcome.verdict {
            Some(Verdict::Slower) => "the optimized program is slower, and not faster",
            _ => {
                "the optimized program is not faster beyond the noise; a longer workload or more --runs may show a small gain"
            }
        };
        terminal.fail(Error::new(format!(
            "{finding}. {output} was not written; the build is {}",
            outcome.best_program.display()
        )));
        return ExitCode::from(NOT_FASTER);
    }
    terminal.say(format_args!("Wrote {output}, built {}.", outcome.best));
    if outcome.verdict.is_none() {
        terminal.say("It was neither run nor timed.");
    }
    for library in &outcome.libraries {
        terminal.say(format_args!("It goes with {}, which is optimized in place.", library.display()));
    }
    let again = match &settings.builder {
        Builder::Shell(command) => {
            format!("{} sh -c {}", quoted(Path::new(".").join(folder.shown(Folder::REBUILD))), quoted(command))
        }
        Builder::Cargo(_) => "cargo profgen use, with the same options for what to build".to_owned(),
    };
    let [flags, report] = [Folder::FLAGS, Folder::REPORT];
    terminal.say(format_args!("The profiles, {flags} and {report} are in {}", folder.shown("").display()));
    terminal.say(format_args!("To build with them again: {again}"));
    ExitCode::SUCCESS
}
