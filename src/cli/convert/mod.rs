//! The converter in its two forms: `profgen convert`, and `profgen` without a subcommand. Both take llvm-profgen's options.

mod disassembly;
pub(super) mod help;
pub(super) mod options;
mod response_files;
pub(super) mod settings;
mod statistics;
mod summary;
pub(super) mod syntax;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use self::syntax::{Form, Given, Parsed};
use super::{Terminal, print};
use crate::base::{Printable, Result, memory};
use crate::convert::{Contents, Report, Settings, convert};
use crate::files::{OutputFiles, refuse_overwriting};

/// A run shorter than this shows no progress bar.
const PATIENCE: Duration = Duration::from_millis(700);

pub(super) fn run(
    terminal: &mut Terminal,
    form: Form,
    words: Vec<OsString>,
    list_subcommands: help::ListSubcommands,
) -> ExitCode {
    let has_no_arguments = words.is_empty();
    let command =
        if form == Form::Convert { format!("{} convert", terminal.program) } else { terminal.program.clone() };
    let Parsed { given, mut mistakes, response_files } = syntax::parse(words, &command, form);
    if let Some(text) = help::requested(&given, form, &terminal.program, list_subcommands) {
        return exit_code(print(text.as_bytes()), terminal);
    }
    mistakes.extend(settings::missing(&given, form));
    if !mistakes.is_empty() {
        for mistake in mistakes {
            terminal.say(format!("{}: {mistake}", terminal.program));
        }
        if has_no_arguments {
            terminal.say(format!("Try '{command} --help', which starts with examples."));
        }
        return ExitCode::FAILURE;
    }
    terminal.color = given.boolean("color").unwrap_or(terminal.color);
    exit_code(run_job(&given, form, response_files, terminal), terminal)
}

fn exit_code(result: Result<()>, terminal: &Terminal) -> ExitCode {
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => terminal.fail(error),
    }
}

fn run_job(given: &Given, form: Form, option_files: Vec<PathBuf>, terminal: &Terminal) -> Result<()> {
    let settings = Settings { option_files, ..settings::from_options(given, form, terminal)? };
    if given.flag("show-disassembly-only") {
        disassembly::show(&settings, given, terminal)
    } else {
        convert_and_tell(&settings, given, terminal)
    }
}

fn convert_and_tell(settings: &Settings, given: &Given, terminal: &Terminal) -> Result<()> {
    if let Some(path) = given.path("stats-json") {
        refuse_overwriting(&path, settings.named_inputs())?;
    }
    if settings.has_many_threads() {
        memory::use_small_pages();
    }
    let start = Instant::now();
    let is_quiet = given.flag("quiet");
    let bar = progress_bar(settings);
    let progress = |bytes| {
        if bar.is_hidden() && !is_quiet && start.elapsed() > PATIENCE {
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        bar.inc(bytes);
    };
    let mut report = Report::default();
    let converted = convert(settings, &progress, &mut report);
    bar.finish_and_clear();

    terminal.warn_of_all(&report.diagnostics);
    let result = write_outputs(converted, &mut report, settings, given);
    if result.is_err() {
        report.written.clear();
    }
    if !is_quiet && let Some(text) = summary::text(&report, settings) {
        terminal.say(text);
    }
    if given.flag("time") {
        terminal.say(summary::times(&report, start.elapsed()));
    }
    result
}

fn write_outputs(
    converted: Result<OutputFiles>,
    report: &mut Report,
    settings: &Settings,
    given: &Given,
) -> Result<()> {
    let listing = listing(report, settings, given).into_bytes();
    let (mut files, result) = match converted {
        Ok(files) => (files, Ok(())),
        Err(error) => (OutputFiles::default(), Err(error)),
    };
    files.add(Path::new("-"), listing);
    // The account is most wanted when the profile came out empty, so it is written then too. A failed download tells a
    // script that another try may succeed.
    let failed_downloads = settings.locator.stores.debuginfod.failed_downloads();
    if let Some(path) = given.path("stats-json")
        && (result.is_ok() || report.lacks_a_profile || !failed_downloads.is_empty())
    {
        files.add(&path, statistics::to_json(report, failed_downloads));
    }
    result.and(report.diagnostics.phase("write", |_| files.write()))
}

/// What the `--show-` options ask to have on standard output.
fn listing(report: &Report, settings: &Settings, given: &Given) -> String {
    let mut listing = Printable(&String::from_utf8_lossy(&report.diagnostics.listing)).to_string();
    if given.flag("show-density") {
        let share = f64::from(settings.density_cutoff) / 10_000.0;
        for written in &report.written {
            let Contents::Profile { density, .. } = written.contents else { continue };
            listing +=
                &format!("Functions with density >= {density:.1} account for {share:.2}% total sample counts.\n");
        }
    }
    listing
}

/// The bar starts hidden, and draws only on a terminal.
fn progress_bar(settings: &Settings) -> ProgressBar {
    let bytes_to_read = |path: &PathBuf| {
        let is_packed = path.extension().is_some_and(|extension| extension == "gz" || extension == "zst");
        let metadata = path.metadata().ok()?;
        (metadata.is_file() && !is_packed).then_some(metadata.len())
    };
    let total: Option<u64> = settings.inputs.iter().map(bytes_to_read).sum();
    let template = match total {
        Some(_) => "{bar:40} {bytes}/{total_bytes}, {eta} left",
        None => "{spinner} {bytes}, {bytes_per_sec}",
    };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden()).with_style(style)
}
