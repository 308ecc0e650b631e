//! Writes a counters file of the present version.

use std::os::unix::ffi::OsStrExt;

use super::{Allowance, BUILD_ID, CODE_HASH, CountersFile, NO_ADDRESS, Provenance, VERSION, table};
use crate::account::{Loss, WorkAccount};
use crate::base::bytes::push_uleb;
use crate::base::{Address, Error, Result};
use crate::binary::Build;
use crate::count::counters::{Caller, StackStatistics};
use crate::count::open_account::OpenAccount;
use crate::count::raw::{RawCounters, SingleBranch};
use crate::count::tally::DropReason;
use crate::files::COUNTERS_MAGIC;
use crate::samples::KernelLosses;

/// Higher levels save a twentieth, and take several times as long.
const ZSTD_LEVEL: i32 = 3;

impl CountersFile {
    /// The counters must be as [`RawSum::finish`](crate::count::RawSum::finish) leaves them.
    pub fn encode(&self) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        push_account(&mut body, &self.provenance.account);
        push_counters(&mut body, &self.counters);
        push_spe(&mut body, &self.counters.single_branches, self.provenance.account.samples.lost_by_kernel);
        let packed = zstd::bulk::compress(&body, ZSTD_LEVEL)
            .map_err(|error| Error::new(format!("cannot compress the counters: {error}")))?;

        let mut contents = Vec::new();
        push_header(&mut contents, &self.provenance);
        push_uleb(&mut contents, body.len() as u64);
        contents.extend(packed);
        let file = framed(VERSION, &contents);
        // No file is written that could not be read.
        let mut allowance = Allowance::for_file(file.len() as u64);
        let admitted = allowance.admit_body(body.len() as u64).and(allowance.admit_contexts(&self.counters.contexts));
        admitted
            .map_err(|error| error.prefixed(format_args!("the counters of {} ", self.provenance.path.display())))?;
        Ok(file)
    }
}

/// Puts the magic, the version and the length before `contents`, and the checksum after.
pub(super) fn framed(version: u32, contents: &[u8]) -> Vec<u8> {
    let mut file = [COUNTERS_MAGIC, &version.to_le_bytes(), &(contents.len() as u64).to_le_bytes(), contents].concat();
    let mut checksum = flate2::Crc::new();
    checksum.update(&file);
    file.extend(checksum.sum().to_le_bytes());
    file
}

fn push_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    push_uleb(out, bytes.len() as u64);
    out.extend(bytes);
}

fn push_header(out: &mut Vec<u8>, Provenance { build, path, period, .. }: &Provenance) {
    let (kind, identity) = match build {
        Build::Id(id) => (BUILD_ID, id.0.to_vec()),
        Build::CodeHash(hash) => (CODE_HASH, hash.to_le_bytes().to_vec()),
    };
    push_uleb(out, kind);
    push_bytes(out, &identity);
    push_bytes(out, path.as_os_str().as_bytes());
    let (first, last) = period.dates.clone().map_or((0, 0), |dates| dates.into_inner());
    for number in [first, last, period.duration] {
        push_uleb(out, number);
    }
}

/// Writes the amounts that are not 0, in the order of their names.
fn push_amounts<Text: AsRef<str>>(out: &mut Vec<u8>, amounts: impl IntoIterator<Item = (Text, u64)>) {
    let mut amounts: Vec<_> = amounts.into_iter().filter(|&(_, amount)| amount != 0).collect();
    amounts.sort_by(|(one, _), (other, _)| one.as_ref().cmp(other.as_ref()));
    push_uleb(out, amounts.len() as u64);
    for (name, amount) in amounts {
        push_bytes(out, name.as_ref().as_bytes());
        push_uleb(out, amount);
    }
}

fn push_account(out: &mut Vec<u8>, account: &OpenAccount) {
    let samples = &account.samples;
    for number in [
        account.richest_sample as u64,
        samples.used(),
        account.samples_without_branches,
        account.samples_with_branches,
        samples.lost_by_kernel.samples,
    ] {
        push_uleb(out, number);
    }
    let reasons = DropReason::ALL.into_iter().filter(|&reason| reason != DropReason::OutsideBinary);
    push_amounts(out, reasons.map(|reason| (reason.json_field(), samples.dropped(reason))));
    push_amounts(out, samples.other_objects().into_iter().map(|object| (object.path, object.samples)));
    push_work(out, &account.in_branches);
    push_work(out, &account.in_samples);
}

fn push_work(out: &mut Vec<u8>, work: &WorkAccount) {
    push_uleb(out, work.balance.kept());
    let losses = Loss::ALL.into_iter().filter(|&loss| loss != Loss::OtherObjects);
    push_amounts(out, losses.map(|loss| (loss.json_field(), work.balance.lost(loss))));
    push_amounts(out, work.other_objects().into_iter().map(|object| (object.path, object.work)));
}

fn push_counters(
    out: &mut Vec<u8>,
    RawCounters { steps, contexts, addresses, mispredictions, stacks, .. }: &RawCounters,
) {
    let number_of = |address: Option<Address>| address.map_or(NO_ADDRESS, |address| address.0);
    let steps = steps.iter().map(|&(step, count)| {
        ([step.target.0, number_of(step.next_source), step.source.0, number_of(step.origin)], [count])
    });
    table::write(out, steps);
    let paths = contexts.paths.links.iter().map(|&(outer, caller)| {
        let call = match caller {
            Caller::Call(address) => address.0,
            Caller::External => Address::EXTERNAL.0,
            Caller::Unknown => NO_ADDRESS,
        };
        ([outer.index() as u64, call], [])
    });
    table::write(out, paths);
    let in_contexts = contexts.steps.iter().map(|&(key, count)| {
        ([key.callers_in_run.index() as u64, key.step.into(), key.callers_at_branch.index() as u64], [count])
    });
    table::write(out, in_contexts);
    table::write(out, addresses.iter().map(|&(address, count)| ([address.0], [count])));
    table::write(out, mispredictions.iter().map(|&(branch, count)| ([branch.source.0, branch.target.0], [count])));
    push_stacks(out, stacks);
}

fn push_stacks(out: &mut Vec<u8>, stacks: &StackStatistics) {
    for number in [
        stacks.with_stack,
        stacks.external_leaf,
        stacks.truncated,
        stacks.given_as_offsets,
        stacks.unwound,
        stacks.broken,
        stacks.mismatched_calls,
        stacks.mismatched_external_calls,
    ] {
        push_uleb(out, number);
    }
    table::write(out, stacks.bad_returns.iter().map(|address| ([address.0], [])));
}

fn push_spe(out: &mut Vec<u8>, single_branches: &[(SingleBranch, u64)], lost: KernelLosses) {
    let rows = single_branches.iter().map(|&(SingleBranch { branch, run_start }, count)| {
        ([branch.source.0, branch.target.0, run_start.map_or(NO_ADDRESS, |start| start.0)], [count])
    });
    table::write(out, rows);
    push_uleb(out, lost.truncated_buffers);
    push_uleb(out, lost.buffers_with_collisions);
}
