//! The file of `--stats-json`. Scripts rely on its fields, which are written in the order that they have here.

use serde::{Serialize, Serializer};

use crate::account::{Balance, Loss, WorkAccount};
use crate::cli::remedies::worded;
use crate::convert::Report;
use crate::count::{Account, DropReason};

#[derive(Serialize)]
struct Statistics<'a> {
    samples: Samples<'a>,
    other_objects: Vec<OtherObject>,
    ranges: Ranges,
    outputs: Vec<Output>,
    warnings: Vec<String>,
    work: Option<Work>,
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
    unused: &'a Account,
    lost_by_kernel: u64,
}

fn count_of_each_drop_reason<S: Serializer>(account: &Account, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(DropReason::ALL.map(|reason| (reason.json_field(), account.dropped(reason))))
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
}

pub(super) fn to_json(report: &Report) -> Vec<u8> {
    let account = &report.account.clone().unwrap_or_default();
    let other_objects =
        account.other_objects().into_iter().map(|object| OtherObject { path: object.path, samples: object.samples });
    let outputs = report.written.iter().map(|written| Output {
        binary: written.binary.to_string_lossy().into_owned(),
        path: written.output.to_string_lossy().into_owned(),
        profiles: written.functions,
        density: written.density,
    });
    let statistics = Statistics {
        samples: Samples {
            read: account.read(),
            used: account.used(),
            unused: account,
            lost_by_kernel: account.lost_by_kernel,
        },
        other_objects: other_objects.collect(),
        ranges: Ranges {
            total: account.ranges.total(),
            counted: account.ranges.counted,
            outside_binary: account.ranges.outside,
            one_end_outside: account.ranges.one_end_outside,
            bogus: account.ranges.bogus,
        },
        outputs: outputs.collect(),
        warnings: report.diagnostics.messages.iter().map(worded).collect(),
        work: report.work.as_ref().map(Work::of),
    };
    let text = serde_json::to_string_pretty(&statistics).expect("all keys are strings");
    (text + "\n").into_bytes()
}
