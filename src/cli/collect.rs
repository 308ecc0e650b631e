//! `profgen collect`.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Duration;

use profgen_record::{CallGraph, Settings, Target};

use super::record::{CallGraphOption, explain, parse_seconds, parse_size};
use super::terminal::Terminal;
use crate::base::{Diagnostics, Error, Result};
use crate::collect::{Collector, Ending, Folder, Round, Saved, Schedule, Selection};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("processes").required(true).multiple(true))]
pub(super) struct Options {
    /// Record the processes that have such a name, or run a program of that name or path
    #[arg(long, value_name = "NAME", num_args = 1.., group = "processes")]
    name: Vec<PathBuf>,
    /// Record the processes in such a control group, as in redis.service or /kubepods.slice
    #[arg(long, value_name = "GROUP", num_args = 1.., group = "processes")]
    cgroup: Vec<PathBuf>,
    /// The folder for the counters files
    #[arg(long, value_name = "DIR")]
    output_dir: PathBuf,
    /// Record once in each period of this length, at a random moment
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = parse_time)]
    every: Duration,
    /// How long each recording lasts
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = parse_time)]
    duration: Duration,
    /// Record once, now, and then end
    #[arg(long)]
    once: bool,
    /// Delete the oldest counters files when all together would be larger than this
    #[arg(long, value_name = "SIZE", default_value = "1G", value_parser = parse_size)]
    max_size: u64,
    /// Write files for the libraries under /lib and /usr/lib too
    #[arg(long)]
    system_libraries: bool,
    /// Add call stacks that are found this way, for context-sensitive profiles
    #[arg(long, value_name = "METHOD")]
    call_graph: Option<CallGraphOption>,
    /// How much the processes may be slowed while they are recorded
    #[arg(long, value_name = "PERCENT", default_value_t = 5.0)]
    overhead: f64,
    /// Record also where perf events are forbidden, though a system call can then fail with EINTR
    #[arg(long)]
    allow_interrupts: bool,
    /// Be one round of a collector
    #[arg(long, hide = true)]
    round: bool,
}

fn parse_time(text: &str) -> Result<Duration, &'static str> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let time = parse_seconds(text).ok().or_else(|| humantime::parse_duration(text).ok());
    time.filter(|time| !time.is_zero() && *time <= YEAR)
        .ok_or("expected a time of up to a year, such as 10s, 10m or 1h")
}

pub(super) fn run(options: Options, terminal: &Terminal) -> Result<ExitCode> {
    if !(options.overhead > 0.0 && options.overhead <= 50.0) {
        return Err(Error::new("--overhead must be above 0 and at most 50"));
    }
    let schedule = Schedule { period: options.every, duration: options.duration };
    let Options { once: is_once, round: is_round, .. } = options;
    let round = round_of(options);
    if is_round {
        let mut diagnostics = Diagnostics::default();
        let saved = round.run(&mut diagnostics);
        terminal.warn_of_all(&diagnostics);
        describe(&saved?, terminal);
        return Ok(ExitCode::SUCCESS);
    }
    if !is_once && schedule.duration > schedule.period {
        return Err(Error::new("a recording must fit into its period; shorten --duration, or lengthen --every"));
    }
    profgen_record::check(&round.recorder).map_err(explain)?;
    round.folder.prepare()?;
    let mut collector = Collector::new(round_command(), schedule)
        .map_err(|error| Error::new(format!("cannot wait for signals: {error}")))?;
    if is_once {
        return exit_code_of(collector.run_round()).map_err(|why| Error::new(format!("nothing is collected: {why}")));
    }
    let [duration, period] = [schedule.duration, schedule.period].map(humantime::format_duration);
    terminal.say(format_args!("collecting for {duration} in every {period}, into {}", round.folder.path.display()));
    collector.keep_running(|ending| {
        if let Err(why) = exit_code_of(ending) {
            terminal.warn(format_args!("a round of collecting is lost: {why}"));
        }
    });
    Ok(ExitCode::SUCCESS)
}

/// Gives the reason for a round that could not say it itself.
fn exit_code_of(ending: Ending) -> Result<ExitCode, String> {
    match ending {
        Ending::Exited(code) => Ok(code.into()),
        Ending::Killed(status) => Err(format!("the round was killed ({status}); check that it has enough memory")),
        Ending::Stuck => Err("the round did not end in time, and was killed; check that it gets processor time".into()),
        Ending::NotStarted(error) => Err(format!("the round cannot be started: {error}; check `ulimit -u`")),
    }
}

fn round_of(options: Options) -> Round {
    let mut recorder = Settings::new(Target::Processes(Vec::new()), "-");
    recorder.duration = Some(options.duration);
    recorder.overhead_percent = options.overhead;
    recorder.call_stacks = options.call_graph.is_some();
    recorder.call_graph = options.call_graph.map(CallGraph::from).unwrap_or_default();
    recorder.allow_interrupts = options.allow_interrupts;
    recorder.keep_going = true;
    recorder.warn = |text| Terminal::new("profgen").say(format_args!("note: {text}"));
    Round {
        selection: Selection { names: options.name, cgroups: options.cgroup },
        folder: Folder { path: options.output_dir, max_bytes: options.max_size },
        recorder,
        wants_system_libraries: options.system_libraries,
    }
}

/// This very executable, even if an upgrade has replaced its file, with the same options.
fn round_command() -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("profgen").args(std::env::args_os().skip(1)).arg("--round");
    command
}

fn describe(saved: &Saved, terminal: &Terminal) {
    saved.remarks.iter().for_each(|remark| terminal.say(format_args!("note: {remark}")));
    let balance = &saved.work.balance;
    if balance.total() != 0 {
        let elsewhere = saved.work.other_objects().into_iter().take(3);
        let elsewhere: String =
            elsewhere.map(|it| format!(", {:.1}% in {}", balance.percent(it.work), it.path)).collect();
        terminal.say(format_args!(
            "processes recorded: {}; {:.1}% of their {} {} are in the counters{elsewhere}",
            saved.processes,
            balance.percent(balance.kept()),
            balance.total(),
            saved.work.unit
        ));
    }
    saved.files.iter().for_each(|file| terminal.say(format_args!("wrote {}", file.display())));
    if saved.dropped != 0 {
        terminal.say(format_args!("old files deleted to stay within --max-size: {}", saved.dropped));
    }
}
