//! The closing summary, and the table of `--time`.

use std::time::{Duration, UNIX_EPOCH};

use crate::account::{Loss, WorkAccount, WorkUnit};
use crate::base::percent;
use crate::cli::converter_remedies::describe;
use crate::cli::losses;
use crate::convert::{Contents, Destination, Product, Report, Settings, Written};
use crate::count::{DropReason, SampleTally};
use crate::samples::{KernelLosses, Period};

/// How many other objects the summary names.
const MAX_NAMED: usize = 3;
/// Losses below this share, in percent, are put together in one line.
const LEAST_LISTED: f64 = 0.5;

/// There is a summary only if the inputs were read.
pub(super) fn text(report: &Report, settings: &Settings) -> Option<String> {
    let mut lines = Vec::new();
    // If writing failed, nothing is in a profile, whatever was made.
    if let Some(work) = &report.work
        && work.balance.total() != 0
        && (work.balance.kept() == 0 || !report.written.is_empty())
    {
        lines.extend(work_lines(work, settings));
    }
    if let Some(tally) = &report.tally {
        lines.extend(sample_lines(tally));
    }
    for written in report.written.iter().filter(|written| written.output.as_os_str() != "-") {
        lines.push(written_line(written, settings));
    }
    (!lines.is_empty()).then(|| lines.join("\n"))
}

fn written_line(written: &Written, settings: &Settings) -> String {
    let (contents, details) = match &written.contents {
        Contents::Profile { functions, .. } => (format!("{functions} profiles"), String::new()),
        Contents::Unsymbolized => ("counters".into(), String::new()),
        Contents::Counters { build, period } => ("counters".into(), format!(" ({build}{})", period_clause(period))),
        Contents::Bolt => ("a profile for BOLT".into(), String::new()),
        Contents::Propeller { functions } => (format!("the layout of {functions} functions"), String::new()),
        Contents::SymbolOrder => ("the order of the symbols".into(), String::new()),
    };
    let was_found = settings.binaries.is_empty() && matches!(settings.destination, Destination::File(_));
    let binary = if was_found { format!(", from {}", written.binary.display()) } else { String::new() };
    format!("wrote {contents} to {}{binary}{details}", written.output.display())
}

fn period_clause(period: &Period) -> String {
    let seconds = Duration::from_nanos(period.duration).as_secs_f64();
    let length = if seconds < 0.05 { String::new() } else { format!(", recorded for {seconds:.1} s") };
    let date = |nanoseconds: &u64| humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_nanos(*nanoseconds));
    match &period.dates {
        Some(dates) => format!("{length}, from {} to {}", date(dates.start()), date(dates.end())),
        None => length,
    }
}

/// The share of the work that is in the output, and then the losses, the largest first.
fn work_lines(work: &WorkAccount, settings: &Settings) -> Vec<String> {
    let product = match settings.product {
        Product::Profile | Product::Bolt(_) => "profile",
        Product::Unsymbolized | Product::Counters => "counters",
        Product::Propeller { .. } => "layout",
    };
    let balance = &work.balance;
    let whole = if work.unit == WorkUnit::Counts { "the input" } else { "the recorded work" };
    let kept = balance.kept();
    let mut lines = vec![format!(
        "{:.1}% of {whole} is in the {product} ({kept} of {} {})",
        balance.percent(kept),
        balance.total(),
        work.unit
    )];
    let mut unlisted = 0.0;
    for loss in balance.losses() {
        let share = balance.percent(balance.lost(loss));
        if share < LEAST_LISTED {
            unlisted += share;
            continue;
        }
        let objects = if loss == Loss::OtherObjects { busiest_objects(work) } else { String::new() };
        let remedy = match (loss, &settings.destination) {
            (Loss::OtherObjects, Destination::Directory(_)) => {
                "; give them to --binary, and their debug files to --debug-file-directory".to_owned()
            }
            _ => losses::remedy_clause(loss),
        };
        lines.push(format!("{share:7.1}% {}{objects}{remedy}", losses::describe(loss)));
    }
    if unlisted >= 0.05 {
        lines.push(format!("{unlisted:7.1}% lost in smaller ways, which --stats-json lists"));
    }
    lines
}

fn busiest_objects(work: &WorkAccount) -> String {
    let objects = work.other_objects();
    let mut entries = Vec::new();
    for object in objects.iter().take(MAX_NAMED) {
        let file_name = object.path.rsplit('/').next().unwrap_or(&object.path);
        entries.push(format!("{file_name} {:.1}%", work.balance.percent(object.work)));
    }
    if objects.len() > MAX_NAMED {
        entries.push("...".into());
    }
    format!(" ({})", entries.join(", "))
}

fn sample_lines(tally: &SampleTally) -> Vec<String> {
    let read = tally.read();
    let used = tally.used();
    let width = read.to_string().len() + 2;
    let mut lines = vec![format!("{read} samples read, {used} used ({:.1}%) in whole or in part", percent(used, read))];
    for reason in DropReason::ALL.into_iter().filter(|&reason| tally.dropped(reason) != 0) {
        lines.push(format!("{:width$} {}", tally.dropped(reason), describe(reason)));
    }
    let KernelLosses { samples, truncated_buffers, buffers_with_collisions } = tally.lost_by_kernel;
    if samples != 0 {
        lines.push(format!("the kernel dropped {samples} more; give perf record a larger buffer (-m) or a lower rate"));
    }
    if truncated_buffers != 0 {
        lines.push(format!(
            "{truncated_buffers} of the trace's buffers were cut short; give perf record larger ones (-m ,16M)"
        ));
    }
    if buffers_with_collisions != 0 {
        lines.push(format!(
            "samples collided in {buffers_with_collisions} of the trace's buffers; give perf record a longer period (-c)"
        ));
    }
    lines
}

pub(super) fn times(report: &Report, total: Duration) -> String {
    let phases = report.diagnostics.phases.iter().copied().chain([("total", total)]);
    phases.map(|(name, time)| format!("{:9.3} s  {name}", time.as_secs_f64())).collect::<Vec<_>>().join("\n")
}
