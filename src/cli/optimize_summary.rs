//! What an optimization says while it runs, and when it is over.

use std::cell::Cell;
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use super::remedies::worded;
use super::report::write_page;
use super::terminal::Terminal;
use crate::base::{Error, Message, Result};
use crate::optimize::{
    Builder, Folder, Observer, Optimizer, Outcome, Published, Settings, Signals, Standing, Verdict, quoted,
};

/// All went well, and the program is not known to be faster.
const NOT_WRITTEN: u8 = 2;

/// Shows each step, with the time at which it began.
struct Progress<'a> {
    terminal: &'a Terminal,
    start: Instant,
    steps: Cell<u32>,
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

    fn write_page(&self, profile: &Path, binary: &Path, page: &Path) -> Result<()> {
        write_page(profile, Some(binary), page)
    }
}

/// Does one job of the optimizer, and shows its steps. If a signal stops it, the process then ends by that signal.
pub(super) fn run_job<T>(
    settings: &Settings,
    terminal: &Terminal,
    job: impl FnOnce(&Optimizer) -> Result<T>,
) -> Result<T> {
    let progress = Progress { terminal, start: Instant::now(), steps: Cell::new(0) };
    let signals = Signals::catch()?;
    let result = Optimizer::run(settings, &progress, &signals, job);
    // The first step is the plain build. What has been staged after that may be worth a look.
    if result.is_err() && progress.steps.get() > 1 {
        let (log, staged) = (settings.folder.shown(Folder::LOG), settings.folder.shown("work/latest"));
        terminal.say(format_args!(
            "The log is {}, and this run's builds and profiles are in {}.",
            log.display(),
            staged.display()
        ));
    }
    if let (Err(error), Err(_)) = (&result, signals.check()) {
        terminal.fail(error.clone());
        signals.pass_on();
    }
    result
}

/// Says what came of it all.
pub(super) fn conclude(outcome: &Outcome, settings: &Settings, terminal: &Terminal) -> ExitCode {
    if !outcome.standings.is_empty() {
        terminal.say("The candidates, against the plain build:");
    }
    let width = outcome.standings.iter().map(|(title, _)| title.len()).max().unwrap_or(0);
    for (title, standing) in &outcome.standings {
        match standing {
            Standing::Timed(comparison) => terminal.say(format_args!("  {title:width$}  {}", comparison.gain())),
            Standing::Dropped => terminal.say(format_args!("  {title:width$}  dropped")),
        }
    }
    if let Some(comparison) = &outcome.comparison {
        terminal.say(format_args!(
            "The best ({}), in {} fresh turns, with 95% confidence:",
            outcome.best, comparison.turns
        ));
        terminal.say(format_args!("  {}", comparison.elapsed));
        if comparison.verdict() == Verdict::LessBusy {
            terminal.say(format_args!("  {} by processor time", comparison.busy));
        }
    }
    let Some(published) = &outcome.published else {
        let finding = match outcome.comparison.map(|comparison| comparison.verdict()) {
            Some(Verdict::Unclear) => "could not tell whether the best build is faster: the timings are too noisy",
            _ => "the best build is not faster",
        };
        terminal.fail(Error::new(format!(
            "{finding}. {} was not written, and the build is {}. Without building again, the same command times it anew \
             with --resume, for longer with --time-for, and writes it anyway with --resume --accept",
            settings.output.display(),
            outcome.best_program.display()
        )));
        return ExitCode::from(NOT_WRITTEN);
    };
    tell_of_output(outcome, published, settings, terminal);
    ExitCode::SUCCESS
}

fn tell_of_output(outcome: &Outcome, published: &Published, settings: &Settings, terminal: &Terminal) {
    for (index, (path, plain, size)) in published.sizes.iter().enumerate() {
        let sizes = format!("{size} bytes, against {plain} of the plain build");
        match index {
            0 => terminal.say(format_args!("Wrote {} ({}): {sizes}.", settings.output.display(), outcome.best)),
            _ => terminal.say(format_args!("It goes with {}, which is optimized in place: {sizes}.", path.display())),
        }
    }
    match (outcome.has_run_the_workload, outcome.has_passed_the_tests) {
        (false, false) => terminal.say("It was neither run nor timed."),
        (false, true) => terminal.say("It has passed your tests, and was not timed."),
        (true, true) => terminal.say("It has passed your tests."),
        (true, false) => {}
    }
    for (works, advice) in [(true, "It still worked after"), (false, "Never strip it with another: it was broken by")] {
        let programs: Vec<_> = published.strippers.iter().filter(|it| it.1 == works).map(|it| it.0.as_str()).collect();
        if !programs.is_empty() {
            terminal.say(format_args!("{advice} {}.", programs.join(" and ")));
        }
    }

    let folder = &settings.folder;
    if published.has_changed_the_folder {
        terminal.say(format_args!("Commit {}, which has the recipe and the profiles.", folder.shown("").display()));
    }
    terminal.say(format_args!("Keep {} for recordings of this build.", folder.shortened(&settings.symbols).display()));
    let again = match &settings.builder {
        Builder::Shell(command) => {
            format!("{} sh -c {}", quoted(Path::new(".").join(folder.shown(Folder::REBUILD))), quoted(command))
        }
        Builder::Cargo(_) => "cargo profgen use, with the same options for what to build".to_owned(),
    };
    terminal.say(format_args!("To build it again: {again}"));
}
