//! The file of `--stats-json`. Scripts rely on its fields, which are written in the order that they have here.

use std::time::Duration;

use serde::{Serialize, Serializer};

use crate::account::{Balance, Loss, WorkAccount};
use crate::binary::Build;
use crate::cli::remedies::worded;
use crate::convert::{Contents, Report, Written};
use crate::count::{DropReason, SampleTally};
use crate::locate::FailedDownload;

#[derive(Serialize)]
struct Statistics<'a> {
    samples: Samples<'a>,
    other_objects: Vec<OtherObject>,
    ranges: Ranges,
    outputs: Vec<Output>,
    warnings: Vec<String>,
    work: Option<Work>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    failed_downloads: Vec<Download>,
}

#[derive(Serialize)]
struct Download {
    build_id: String,
    message: String,
}

#[derive(Serialize)]
struct Work {
    unit: String,
    total: u64,
    in_profile: u64,
    #[serde(serialize_with = "amount_of_each_loss")]
    lost: Balance,
    other_objects: Vec<ObjectWork>,
}

#[derive(Serialize)]
struct ObjectWork {
    path: String,
    work: u64,
}

impl Work {
    fn of(account: &WorkAccount) -> Self {
        let objects = account.other_objects().into_iter();
        Self {
            unit: account.unit.to_string(),
            total: account.balance.total(),
            in_profile: account.balance.kept(),
            lost: account.balance,
            other_objects: objects.map(|object| ObjectWork { path: object.path, work: object.work }).collect(),
        }
    }
}

fn amount_of_each_loss<S: Serializer>(balance: &Balance, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(Loss::ALL.map(|loss| (loss.json_field(), balance.lost(loss))))
}

#[derive(Serialize)]
struct Samples<'a> {
    read: u64,
    used: u64,
    #[serde(serialize_with = "count_of_each_drop_reason")]
    unused: &'a SampleTally,
    lost_by_kernel: u64,
    truncated_buffers: u64,
    buffers_with_collisions: u64,
}

fn count_of_each_drop_reason<S: Serializer>(tally: &SampleTally, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(DropReason::ALL.map(|reason| (reason.json_field(), tally.dropped(reason))))
}

#[derive(Serialize)]
struct OtherObject {
    path: String,
    samples: u64,
}

#[derive(Serialize)]
struct Ranges {
    total: u64,
    counted: u64,
    outside_binary: u64,
    one_end_outside: u64,
    bogus: u64,
}

#[derive(Serialize)]
struct Output {
    binary: String,
    path: String,
    profiles: Option<usize>,
    density: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    samples: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    counters: Option<Counters>,
}

/// What a counters file says of itself. Times are in seconds, and dates count from 1970.
#[derive(Serialize)]
struct Counters {
    build: String,
    build_id: Option<String>,
    first_sample: Option<f64>,
    last_sample: Option<f64>,
    duration: f64,
}

impl Output {
    fn of(written: &Written) -> Self {
        let binary = written.binary.to_string_lossy().into_owned();
        let path = written.output.to_string_lossy().into_owned();
        let plain = Self { binary, path, profiles: None, samples: None, density: None, counters: None };
        match &written.contents {
            &Contents::Profile { functions, samples, density } => {
                Self { profiles: Some(functions), samples: Some(samples), density: Some(density), ..plain }
            }
            Contents::Counters { build, period } => {
                let seconds = |nanoseconds: &u64| Duration::from_nanos(*nanoseconds).as_secs_f64();
                let counters = Counters {
                    build: build.digits(),
                    build_id: if let Build::Id(id) = build { Some(id.to_string()) } else { None },
                    first_sample: period.dates.as_ref().map(|dates| seconds(dates.start())),
                    last_sample: period.dates.as_ref().map(|dates| seconds(dates.end())),
                    duration: seconds(&period.duration),
                };
                Self { counters: Some(counters), ..plain }
            }
            _ => plain,
        }
    }
}

pub(super) fn to_json(report: &Report, failed_downloads: Vec<FailedDownload>) -> Vec<u8> {
    let tally = &report.tally.clone().unwrap_or_default();
    let other_objects =
        tally.other_objects().into_iter().map(|object| OtherObject { path: object.path, samples: object.samples });
    let outputs = report.written.iter().map(Output::of);
    let statistics = Statistics {
        samples: Samples {
            read: tally.read(),
            used: tally.used(),
            unused: tally,
            lost_by_kernel: tally.lost_by_kernel.samples,
            truncated_buffers: tally.lost_by_kernel.truncated_buffers,
            buffers_with_collisions: tally.lost_by_kernel.buffers_with_collisions,
        },
        other_objects: other_objects.collect(),
        ranges: Ranges {
            total: tally.ranges.total(),
            counted: tally.ranges.counted,
            outside_binary: tally.ranges.outside,
            one_end_outside: tally.ranges.one_end_outside,
            bogus: tally.ranges.bogus,
        },
        outputs: outputs.collect(),
        warnings: report.diagnostics.messages.iter().map(worded).collect(),
        work: report.work.as_ref().map(Work::of),
        failed_downloads: failed_downloads
            .into_iter()
            .map(|failed| Download { build_id: failed.build_id.to_string(), message: failed.why })
            .collect(),
    };
    let text = serde_json::to_string_pretty(&statistics).expect("all keys are strings");
    (text + "\n").into_bytes()
}
