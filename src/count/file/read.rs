//! Reads counters files. Nothing in one is trusted: the checksum finds accidents, and each field is checked besides.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use profgen_common::compressed::expand;

use super::limits::{Allowance, MAX_DEPTH};
use super::{BUILD_ID, CODE_HASH, CountersFile, NO_ADDRESS, Provenance, SAMPLE_CONTENTS, VERSION, table};
use crate::account::{Loss, WorkAccount};
use crate::base::bytes::Cursor;
use crate::base::trie::PathId;
use crate::base::{Address, BuildId, Error, Result};
use crate::binary::Build;
use crate::count::counters::{CallPaths, Caller, Contexts, StackStatistics, StepInContext};
use crate::count::open_account::OpenAccount;
use crate::count::raw::{RawCounters, RawStep, RecordedBranch, SingleBranch};
use crate::count::tally::DropReason;
use crate::files::COUNTERS_MAGIC;
use crate::samples::{KernelLosses, Period};

fn damaged(position: usize, what: &str) -> Error {
    Error::new(format!("the counters file is damaged or cut short at byte {position} ({what}); copy or make it again"))
}

impl CountersFile {
    /// Reads the file at the cursor.
    pub fn decode(cursor: &mut Cursor) -> Result<Self> {
        let mut allowance = Allowance::for_file(cursor.rest().len() as u64);
        Self::decode_next(cursor, &mut allowance)
    }

    /// Reads one of several files that were joined with `cat`, and leaves the cursor at the next.
    pub fn decode_next(cursor: &mut Cursor, allowance: &mut Allowance) -> Result<Self> {
        let start = cursor.position();
        let too_much = |error: Error| error.prefixed(format_args!("the counters at byte {start} "));
        let (version, contents) = unframed(cursor)?;
        let mut contents = Cursor::new(contents);
        let damaged = |what: &str| damaged(start, what);
        let header = read_header(&mut contents).zip(contents.uleb());
        let (mut provenance, size) = header.ok_or_else(|| damaged("its header is wrong"))?;

        let packed = contents.rest();
        allowance.admit_body(size).map_err(too_much)?;
        let body = zstd::Decoder::with_buffer(packed).and_then(|decoder| expand(decoder, packed.len(), size));
        let body = body.map_err(|error| damaged(&error.to_string()))?;
        let body = &mut Cursor::new(&body);
        provenance.account = read_account(body).ok_or_else(|| damaged("its account is wrong"))?;
        let mut counters = read_counters(body).ok_or_else(|| damaged("a table is wrong"))?;
        let lost = &mut provenance.account.samples.lost_by_kernel;
        if (version >= 2 && read_spe(body, &mut counters, lost).is_none()) || !body.is_empty() {
            return Err(damaged("a table is wrong"));
        }
        allowance.admit_contexts(&counters.contexts).map_err(too_much)?;
        Ok(Self { provenance, counters })
    }
}

/// Checks the magic, the version and the checksum, and gives the version with what lies between.
fn unframed<'a>(cursor: &mut Cursor<'a>) -> Result<(u32, &'a [u8])> {
    let start = cursor.position();
    let file = cursor.rest();
    if cursor.take(COUNTERS_MAGIC.len() as u64) != Some(COUNTERS_MAGIC) {
        return Err(damaged(start, "no counters start there"));
    }
    let cut_short = || damaged(start + file.len(), "it ends too early");
    let version = cursor.u32().ok_or_else(cut_short)?;
    match version {
        0 => return Err(damaged(start, "it has no version")),
        1..=VERSION => {}
        newer => {
            return Err(Error::new(format!(
                "the counters file is of version {newer}, and this profgen reads up to version {VERSION}; use a newer one"
            )));
        }
    }
    let contents = cursor.u64().and_then(|length| cursor.take(length)).ok_or_else(cut_short)?;
    let mut checksum = flate2::Crc::new();
    checksum.update(&file[..cursor.position() - start]);
    if cursor.u32().ok_or_else(cut_short)? != checksum.sum() {
        return Err(damaged(start, "its checksum is wrong"));
    }
    Ok((version, contents))
}

fn read_bytes<'a>(cursor: &mut Cursor<'a>) -> Option<&'a [u8]> {
    let length = cursor.uleb()?;
    cursor.take(length)
}

/// Leaves the account empty.
fn read_header(cursor: &mut Cursor) -> Option<Provenance> {
    let build = match (cursor.uleb()?, read_bytes(cursor)?) {
        (BUILD_ID, id) => Build::Id(BuildId(id.into())),
        (CODE_HASH, hash) => Build::CodeHash(u64::from_le_bytes(hash.try_into().ok()?)),
        _ => return None,
    };
    let path = OsStr::from_bytes(read_bytes(cursor)?).into();
    let dates = cursor.uleb()?..=cursor.uleb()?;
    let period = Period { dates: (*dates.end() != 0).then_some(dates), duration: cursor.uleb()? };
    Some(Provenance { build, path, period, account: OpenAccount::default() })
}

fn read_amounts<'a>(cursor: &mut Cursor<'a>) -> Option<Vec<(&'a str, u64)>> {
    (0..cursor.uleb()?).map(|_| Some((str::from_utf8(read_bytes(cursor)?).ok()?, cursor.uleb()?))).collect()
}

fn read_account(cursor: &mut Cursor) -> Option<OpenAccount> {
    let richest_sample = *SAMPLE_CONTENTS.get(cursor.uleb32()? as usize)?;
    let mut account = OpenAccount { richest_sample, ..OpenAccount::default() };
    account.samples.add_used(cursor.uleb()?);
    account.samples_without_branches = cursor.uleb()?;
    account.samples_with_branches = cursor.uleb()?;
    account.samples.lost_by_kernel.samples = cursor.uleb()?;
    for (name, samples) in read_amounts(cursor)? {
        account.samples.add_dropped(DropReason::ALL.into_iter().find(|reason| reason.json_field() == name)?, samples);
    }
    for (path, samples) in read_amounts(cursor)? {
        account.samples.add_outside(path, samples);
    }
    account.in_branches = read_work(cursor)?;
    account.in_samples = read_work(cursor)?;
    Some(account)
}

fn read_work(cursor: &mut Cursor) -> Option<WorkAccount> {
    let mut work = WorkAccount::default();
    work.balance.keep(cursor.uleb()?);
    for (name, amount) in read_amounts(cursor)? {
        work.balance.lose(Loss::ALL.into_iter().find(|loss| loss.json_field() == name)?, amount);
    }
    for (path, amount) in read_amounts(cursor)? {
        work.lose_to_object(path, amount);
    }
    Some(work)
}

fn address_or_none(number: u64) -> Option<Address> {
    (number != NO_ADDRESS).then_some(Address(number))
}

/// Gives a row of a table whose keys must rise.
fn rising<Key: Ord>(key: Key, count: u64, earlier: &[(Key, u64)]) -> Option<(Key, u64)> {
    earlier.last().is_none_or(|(previous, _)| *previous < key).then_some((key, count))
}

fn read_counters(cursor: &mut Cursor) -> Option<RawCounters> {
    let steps = table::read(cursor, |[target, next_source, source, origin], [count], earlier| {
        let step = RawStep {
            target: Address(target),
            next_source: address_or_none(next_source),
            source: Address(source),
            origin: address_or_none(origin),
        };
        rising(step, count, earlier)
    })?;
    let contexts = read_contexts(cursor, steps.len())?;
    let addresses = table::read(cursor, |[address], [count], earlier| rising(Address(address), count, earlier))?;
    let mispredictions = table::read(cursor, |[source, target], [count], earlier| {
        rising(RecordedBranch { source: Address(source), target: Address(target) }, count, earlier)
    })?;
    let stacks = read_stacks(cursor)?;
    Some(RawCounters { steps, contexts, addresses, mispredictions, single_branches: Vec::new(), stacks })
}

fn read_spe(cursor: &mut Cursor, counters: &mut RawCounters, lost: &mut KernelLosses) -> Option<()> {
    counters.single_branches = table::read(cursor, |[source, target, run_start], [count], earlier| {
        let branch = RecordedBranch { source: Address(source), target: Address(target) };
        rising(SingleBranch { branch, run_start: address_or_none(run_start) }, count, earlier)
    })?;
    lost.truncated_buffers = cursor.uleb()?;
    lost.buffers_with_collisions = cursor.uleb()?;
    Some(())
}

fn read_contexts(cursor: &mut Cursor, steps: usize) -> Option<Contexts> {
    let mut depths = vec![0];
    let links = table::read(cursor, |[outer, call], [], _| {
        let outer = usize::try_from(outer).ok()?;
        depths.push(depths.get(outer).map(|depth| depth + 1).filter(|&depth| depth <= MAX_DEPTH)?);
        let caller = match Address(call) {
            Address(NO_ADDRESS) => Caller::Unknown,
            Address::EXTERNAL => Caller::External,
            call => Caller::Call(call),
        };
        Some((PathId::from_index(outer), caller))
    })?;
    let path = |number: u64| (number < depths.len() as u64).then(|| PathId::from_index(number as usize));
    let in_contexts = table::read(cursor, |[in_run, step, at_branch], [count], earlier| {
        let step = (step < steps as u64).then_some(step as u32)?;
        rising(
            StepInContext { callers_in_run: path(in_run)?, step, callers_at_branch: path(at_branch)? },
            count,
            earlier,
        )
    })?;
    Some(Contexts { paths: CallPaths { links }, steps: in_contexts })
}

fn read_stacks(cursor: &mut Cursor) -> Option<StackStatistics> {
    Some(StackStatistics {
        with_stack: cursor.uleb()?,
        external_leaf: cursor.uleb()?,
        truncated: cursor.uleb()?,
        given_as_offsets: cursor.uleb()?,
        unwound: cursor.uleb()?,
        broken: cursor.uleb()?,
        mismatched_calls: cursor.uleb()?,
        mismatched_external_calls: cursor.uleb()?,
        bad_returns: table::read(cursor, |[address], [], _| Some(Address(address)))?.into_iter().collect(),
    })
}
