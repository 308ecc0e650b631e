//! `profgen record`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};
use std::time::Duration;

use profgen_record::{CallGraph, ErrorKind, Settings, Summary, Target};

use super::Terminal;
use crate::base::{Error, Result};
use crate::files::refuse_overwriting;

#[derive(clap::Args)]
pub(super) struct Options {
    /// Where to write the recording; - is standard output
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    output: PathBuf,

    /// Record these running processes instead of starting one
    #[arg(short, long, value_name = "PID[,PID...]", value_delimiter = ',', conflicts_with = "command")]
    pid: Vec<u32>,

    /// Pass over those of the processes that have ended or cannot be recorded
    #[arg(long, requires = "pid")]
    keep_going: bool,

    /// Stop recording after this long; the program runs on
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    duration: Option<Duration>,

    /// Stop recording once more samples no longer change the shares of the counts
    #[arg(long)]
    until_stable: bool,

    /// Stop recording before the output is larger than this, such as 500M
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_size: Option<u64>,

    /// Compress the recording with zstd
    #[arg(short = 'z', long)]
    compress: bool,

    /// Add call stacks, for context-sensitive profiles (the program needs frame pointers)
    #[arg(short = 'g', long)]
    call_stacks: bool,

    /// Add call stacks that are found this way
    #[arg(long, value_name = "METHOD")]
    call_graph: Option<CallGraphOption>,

    /// How much the program may be slowed; more gives more samples
    #[arg(long, value_name = "PERCENT", default_value_t = 5.0)]
    overhead: f64,

    /// Record also where perf events are forbidden, though a system call can then fail with EINTR
    #[arg(long)]
    allow_interrupts: bool,

    /// The program to run, and its arguments
    #[arg(required_unless_present = "pid", trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// The names are perf's.
#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum CallGraphOption {
    /// By frame pointers, like -g
    Fp,
    /// By .eh_frame, for programs without frame pointers
    Dwarf,
}

impl From<CallGraphOption> for CallGraph {
    fn from(option: CallGraphOption) -> Self {
        match option {
            CallGraphOption::Fp => Self::FramePointers,
            CallGraphOption::Dwarf => Self::Dwarf,
        }
    }
}

pub(super) fn run(options: Options, terminal: &Terminal) -> Result<ExitCode> {
    refuse_overwriting(&options.output, &options.command.first().map(PathBuf::from))?;
    let target = if options.pid.is_empty() { Target::Command(options.command) } else { Target::Processes(options.pid) };
    let mut settings = Settings::new(target, options.output);
    settings.duration = options.duration;
    settings.until_stable = options.until_stable;
    settings.keep_going = options.keep_going;
    settings.max_size = options.max_size;
    settings.compress = options.compress;
    settings.call_stacks = options.call_stacks || options.call_graph.is_some();
    settings.call_graph = options.call_graph.map(CallGraph::from).unwrap_or_default();
    settings.allow_interrupts = options.allow_interrupts;
    settings.warn = |text| Terminal::new("profgen").warn(text);
    settings.overhead_percent = options.overhead;
    let summary = profgen_record::record(&settings).map_err(explain)?;

    print_summary(terminal, &summary, &settings.output);
    Ok(summary.exit_status.map_or(ExitCode::SUCCESS, end_like))
}

/// Adds the option that remedies an error, which `record` and `collect` both have.
pub(super) fn explain(error: profgen_record::Error) -> Error {
    match error.kind() {
        ErrorKind::PerfEventsForbidden => Error::new(format!("{error}. To accept that, pass --allow-interrupts")),
        _ => Error::new(error.to_string()),
    }
}

pub(super) fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a number of seconds above zero, such as 30 or 0.5")
}

/// The units are powers of 1,024, as in perf.
pub(super) fn parse_size(text: &str) -> Result<u64, &'static str> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit: Option<u64> = match text[digits.len()..].to_ascii_uppercase().as_str() {
        "" | "B" => Some(1),
        "K" | "KB" | "KIB" => Some(1 << 10),
        "M" | "MB" | "MIB" => Some(1 << 20),
        "G" | "GB" | "GIB" => Some(1 << 30),
        _ => None,
    };
    let bytes = unit.and_then(|unit| unit.checked_mul(digits.parse().ok()?));
    bytes.ok_or("expected a whole number with B, K, M or G after it, such as 500M")
}

fn print_summary(terminal: &Terminal, summary: &Summary, output: &Path) {
    let Summary { samples, branches, .. } = summary;
    let seconds = summary.elapsed.as_secs_f64();
    let output = if output == Path::new("-") { Path::new("standard output") } else { output };
    terminal.say(format_args!("profgen: recorded {samples} samples in {seconds:.1} s to {}", output.display()));
    terminal.say(format_args!("  branches: {branches} ({:.0} a second)", *branches as f64 / seconds));
    terminal.say(format_args!("  overhead: {}", describe_overhead(summary)));
    let pauses = summary.pauses;
    if pauses.count > 0 {
        terminal.say(format_args!(
            "  pauses:   {}, 99% within {:.2} ms, the longest {:.2} ms; {} interrupted a system call",
            pauses.count,
            pauses.percentile_99.as_secs_f64() * 1e3,
            pauses.longest.as_secs_f64() * 1e3,
            pauses.in_system_calls
        ));
    }
    let bursts: u64 = summary.burst_ends.iter().map(|(_, count)| count).sum();
    if bursts > 0 {
        let share = |(reason, count): &(String, u64)| format!("{reason} {:.1}%", 100.0 * *count as f64 / bursts as f64);
        let commonest: Vec<_> = summary.burst_ends.iter().take(5).map(share).collect();
        terminal.say(format_args!("  bursts:   {bursts}, ended by {}", commonest.join(", ")));
    }
    if let Some(stability) = summary.stability {
        let percent = 100.0 * stability;
        terminal
            .say(format_args!("  stability: {percent:.1}% of the counts' shares were the same at half as many bursts"));
    }
    for note in &summary.notes {
        terminal.say(format_args!("  note: {note}"));
    }
}

/// The overhead is the larger of the two shares that `--overhead` bounds.
fn describe_overhead(summary: &Summary) -> String {
    let lost = 100.0 * summary.overhead.div_duration_f64(summary.elapsed);
    let alone = summary.processor_time.saturating_sub(summary.added_processor_time);
    if alone.is_zero() {
        return format!("{lost:.1}% of the elapsed time");
    }
    let added = 100.0 * summary.added_processor_time.div_duration_f64(alone);
    format!(
        "{:.1}% ({lost:.1}% of the elapsed time was lost, and {added:.1}% more processor time used)",
        lost.max(added)
    )
}

/// Ends as the program did. A shell tells death by a signal from an exit code, for one to leave a loop on Ctrl-C.
fn end_like(status: ExitStatus) -> ExitCode {
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        // SAFETY: none of these calls takes a pointer. The first keeps our core from replacing the program's.
        unsafe {
            libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong);
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
        return ExitCode::from(128 + signal as u8);
    }
    status.code().map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8))
}
