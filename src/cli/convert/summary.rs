//! The closing summary, and the table of `--time`.

use std::time::Duration;

use crate::base::percent;
use crate::cli::converter_remedies::describe;
use crate::convert::Report;
use crate::count::{Account, DropReason};

/// How many other objects the summary names.
const MAX_NAMED: usize = 3;

/// There is a summary only if recordings were read.
pub(super) fn text(report: &Report) -> Option<String> {
    let account = report.account.as_ref()?;
    let read = account.read();
    let width = read.to_string().len() + 2;
    let mut lines =
        vec![format!("{read} samples read, {} used ({:.1}%)", account.used(), percent(account.used(), read))];
    for reason in DropReason::ALL.into_iter().filter(|&reason| account.dropped(reason) != 0) {
        let detail = if reason == DropReason::OutsideBinary { busiest_objects(account) } else { String::new() };
        lines.push(format!("{:width$} {}{detail}", account.dropped(reason), describe(reason)));
    }
    if account.lost_by_kernel != 0 {
        lines.push(format!(
            "the kernel dropped {} more; give perf record a larger buffer (-m) or a lower rate",
            account.lost_by_kernel
        ));
    }
    for written in report.written.iter().filter(|written| written.output.as_os_str() != "-") {
        let contents = written.functions.map_or("counters".to_owned(), |count| format!("{count} profiles"));
        lines.push(format!("wrote {contents} to {}", written.output.display()));
    }
    Some(lines.join("\n"))
}

fn busiest_objects(account: &Account) -> String {
    let objects = account.other_objects();
    let mut entries = Vec::new();
    for object in objects.iter().take(MAX_NAMED) {
        let file_name = object.path.rsplit('/').next().unwrap_or(&object.path);
        entries.push(format!("{file_name} {}", object.samples));
    }
    if objects.len() > MAX_NAMED {
        entries.push("...".into());
    }
    format!(" ({})", entries.join(", "))
}

pub(super) fn times(report: &Report, total: Duration) -> String {
    let phases = report.diagnostics.phases.iter().copied().chain([("total", total)]);
    phases.map(|(name, time)| format!("{:9.3} s  {name}", time.as_secs_f64())).collect::<Vec<_>>().join("\n")
}
