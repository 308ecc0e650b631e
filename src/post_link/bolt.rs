//! BOLT's pre-aggregated profile. It has link-time addresses in hexadecimal, with 0 for all that is outside.
//!
//! ```text
//! T 11a4 1130 1147 312     a branch from 11a4 to 1130, and then a run up to the branch at 1147
//! B 1147 11a9 9 0          a branch with nothing known of what followed, and how often it was mispredicted
//! S 1134 57                a sample without branches
//! ```
//!
//! Nothing is filtered: BOLT rejects impossible runs itself, and takes a PLT entry for a function.

use std::io::Write;

use crate::base::Address;
use crate::base::parallel::add_up;
use crate::count::{RawCounters, RawStep};

/// Which records the reader knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// A step is one record. This takes BOLT 21 or later.
    Traces,
    /// A step is a branch and a run, which leaves BOLT to guess what a return leads through.
    BranchesAndRuns,
}

impl Dialect {
    pub fn of_version(major: u32) -> Self {
        if major >= 21 { Self::Traces } else { Self::BranchesAndRuns }
    }
}

/// Each has its addresses in the order in which they are written.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Record {
    Trace(u64, u64, u64),
    Branch(u64, u64),
    Run(u64, u64),
    RunFromOutside(u64, u64),
}

fn number(address: Address) -> u64 {
    if address == Address::EXTERNAL { 0 } else { address.0 }
}

fn records_of(step: RawStep, dialect: Dialect) -> [Option<Record>; 2] {
    let [source, target] = [step.source, step.target].map(number);
    let branch = Some(Record::Branch(source, target));
    match (step.next_source.map(number), dialect) {
        (None, _) => [branch, None],
        (Some(end), Dialect::Traces) => [Some(Record::Trace(source, target, end)), None],
        (Some(end), Dialect::BranchesAndRuns) if target == 0 || end == 0 => [branch, None],
        (Some(end), Dialect::BranchesAndRuns) if source == 0 => [branch, Some(Record::RunFromOutside(target, end))],
        (Some(end), Dialect::BranchesAndRuns) => [branch, Some(Record::Run(target, end))],
    }
}

pub(crate) fn of_branches(counters: &RawCounters, dialect: Dialect) -> Vec<u8> {
    let mut records = Vec::new();
    for &(step, count) in &counters.steps {
        records.extend(records_of(step, dialect).into_iter().flatten().map(|record| (record, count)));
    }
    add_up(&mut records);

    let mut text = Vec::new();
    for (record, count) in records {
        // Writing to a vector cannot fail.
        let _ = match record {
            Record::Trace(source, target, end) => writeln!(text, "T {source:x} {target:x} {end:x} {count}"),
            Record::Branch(source, target) => writeln!(text, "B {source:x} {target:x} {count} 0"),
            Record::Run(first, last) => writeln!(text, "F {first:x} {last:x} {count}"),
            Record::RunFromOutside(first, last) => writeln!(text, "f {first:x} {last:x} {count}"),
        };
    }
    // Records of one branch add up, so these raise only its mispredictions.
    for &(branch, count) in &counters.mispredictions {
        let _ = writeln!(text, "B {:x} {:x} 0 {count}", number(branch.source), number(branch.target));
    }
    text
}

pub(crate) fn of_timer_samples(counters: &RawCounters) -> Vec<u8> {
    let mut text = Vec::new();
    for (address, count) in &counters.addresses {
        let _ = writeln!(text, "S {address:x} {count}");
    }
    text
}
