//! The source lines of a profile's hottest functions, with their counts over all contexts.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use super::Program;
use super::contexts::{Contexts, FunctionId};
use crate::base::{Diagnostics, Guid, HashMap, Printable, Result};
use crate::binary::SourceLine;
use crate::profile::Location;

/// These keep a page to a few megabytes.
const MAX_FUNCTIONS: usize = 2000;
const MAX_LINES: usize = 100_000;
const MAX_LINE_BYTES: usize = 400;
const MAX_FILE_BYTES: u64 = 64 << 20;
/// How many lines are shown past the last one with a count.
const TRAILING_LINES: usize = 2;

/// One function's source, from its declaration on.
pub(super) struct Listing<'a> {
    pub function: FunctionId,
    pub start: &'a SourceLine,
    /// By lines below the start. A line's count is that of its hottest part.
    pub counts: BTreeMap<u32, u64>,
    /// Empty if the file could not be read.
    pub lines: Vec<String>,
}

pub(super) fn listings<'a>(
    contexts: &Contexts,
    probe_based: bool,
    program: &'a Program,
    diagnostics: &mut Diagnostics,
) -> Result<Vec<Listing<'a>>> {
    let probe_offsets = probe_based.then(|| probe_offsets(contexts, program)).transpose()?;
    let (mut by_function, mut listings, mut budget) = (counts_by_location(contexts), Vec::new(), MAX_LINES);
    for hot in contexts.hottest().into_iter().take(MAX_FUNCTIONS) {
        let Some(start) = program.function(hot.name).and_then(|it| it.declared.as_ref()) else { continue };
        let (function, mut counts) = (contexts.id_of(hot.name), BTreeMap::<u32, u64>::new());
        for (location, count) in by_function.remove(&function).unwrap_or_default() {
            let offset = match &probe_offsets {
                Some(offsets) => offsets.get(&(hot.name.guid(), location.offset)).copied(),
                None => Some(location.offset),
            };
            if let Some(offset) = offset.filter(|&it| is_within(start, it)) {
                counts.entry(offset).and_modify(|known| *known = count.max(*known)).or_insert(count);
            }
        }
        let listing = Listing { function, start, counts, lines: Vec::new() };
        if let Some(rest) = budget.checked_sub(listing.length()).filter(|_| !listing.counts.is_empty()) {
            budget = rest;
            listings.push(listing);
        }
    }
    if listings.is_empty() {
        let why = "its debug information places none of the profile's counts; give the profiled binary, built with -g";
        diagnostics.warn(format!("{}: {why}", program.path().display()));
    }
    read_lines(&mut listings, program.path().parent().unwrap_or(Path::new("")), diagnostics);
    Ok(listings)
}

/// Offsets are taken modulo 65536. They can also stand for a line above the function, or for line 0, which is none.
fn is_within(start: &SourceLine, offset: u32) -> bool {
    offset <= i16::MAX as u32 && start.line.wrapping_add(offset) as u16 != 0
}

impl Listing<'_> {
    fn length(&self) -> usize {
        self.counts.keys().next_back().map_or(0, |&last| last as usize + 1 + TRAILING_LINES)
    }
}

/// A call that was inlined left no record, so the callee's entries stand in for one.
fn counts_by_location(contexts: &Contexts) -> HashMap<FunctionId, BTreeMap<Location, u64>> {
    let mut sums = HashMap::<FunctionId, BTreeMap<Location, u64>>::default();
    let mut by_context: Vec<BTreeMap<Location, u64>> = Vec::new();
    for context in contexts.iter() {
        let records = context.profile.iter().flat_map(|profile| profile.body.iter());
        by_context.push(records.map(|(&location, record)| (location, record.count)).collect());
        if let Some(parent) = context.parent.filter(|&it| contexts[it].profile.is_some()) {
            let count = by_context[parent.0].entry(context.site).or_default();
            *count = context.entries.max(*count);
        }
    }
    for (context, counts) in contexts.iter().zip(by_context) {
        for (location, count) in counts {
            let sum = sums.entry(context.function).or_default().entry(location).or_default();
            *sum = sum.saturating_add(count);
        }
    }
    sums
}

/// A probe has no line, but the instruction that it sits at has. Its copies vote, and a tie goes to the later line:
/// the first test of a loop is often moved up into the function's entry.
fn probe_offsets(contexts: &Contexts, program: &Program) -> Result<HashMap<(Guid, u32), u32>> {
    let binary = &program.binary;
    let sampled = binary.functions.with_guids(contexts.functions.iter().map(|it| it.name.guid()).collect());
    let probes = binary.probes(Some(&sampled))?;
    let all = || probes.all().iter();
    let stacks = binary.inline_stacks(Vec::new(), all().map(|probe| probe.address).collect())?;
    let mut votes = BTreeMap::<(Guid, u32), BTreeMap<u32, usize>>::new();
    for probe in all() {
        let name = &probes[probe.instance].name;
        let positions = stacks.at(probe.address).into_iter().flat_map(|it| stacks.outwards(it));
        let offset = positions.filter(|it| stacks[it.scope].name == *name).map(|it| it.offset.into()).next();
        let start = program.function(name).and_then(|it| it.declared.as_ref());
        if let Some(offset) = offset.filter(|&it| start.is_some_and(|start| is_within(start, it))) {
            *votes.entry((name.guid(), probe.index)).or_default().entry(offset).or_default() += 1;
        }
    }
    Ok(votes
        .into_iter()
        .filter_map(|(probe, votes)| Some((probe, votes.into_iter().max_by_key(|it| it.1)?.0)))
        .collect())
}

fn read_lines(listings: &mut [Listing], binary_folder: &Path, diagnostics: &mut Diagnostics) {
    listings.sort_by_key(|it| &it.start.file);
    let mut missing = Vec::new();
    for listings in listings.chunk_by_mut(|a, b| a.start.file == b.start.file) {
        let file = &listings[0].start.file;
        let Some(text) = read_file(file).or_else(|| read_file(&binary_folder.join(file))) else {
            missing.push(file);
            continue;
        };
        let lines: Vec<_> = text.split_inclusive(|&byte| byte == b'\n').collect();
        for listing in listings {
            let wanted = lines.iter().skip(listing.start.line as usize - 1).take(listing.length());
            listing.lines = wanted.map(|line| shown(line)).collect();
        }
    }
    if let [first, ..] = missing[..] {
        let (count, first) = (missing.len(), first.display());
        diagnostics
            .warn(format!("cannot read {count} of the source files, such as {first}; their counts have no text"));
    }
}

/// The debug information may name anything, a device or a pipe too.
fn read_file(path: &Path) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    path.is_file().then(|| std::fs::File::open(path).ok()?.take(MAX_FILE_BYTES).read_to_end(&mut text).ok())??;
    Some(text)
}

fn shown(line: &[u8]) -> String {
    Printable(&String::from_utf8_lossy(line[..line.len().min(MAX_LINE_BYTES)].trim_ascii_end())).to_string()
}
