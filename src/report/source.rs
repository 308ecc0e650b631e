//! The source lines of a profile's hottest functions, with their counts over all contexts.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use md5::{Digest, Md5};
use profgen_profile::{Location, Traits};

use super::contexts::{Contexts, FunctionId};
use super::profiled_binary::ProfiledBinary;
use crate::base::{Diagnostics, Guid, HashMap, Name, Printable, Result};
use crate::binary::SourceLine;

/// These keep a page to a few megabytes.
const MAX_FUNCTIONS: usize = 2000;
const MAX_LINES: usize = 100_000;
const MAX_LINE_BYTES: usize = 400;
const MAX_FILE_BYTES: u64 = 64 << 20;
/// How many lines are shown past the last one with a count.
const TRAILING_LINES: usize = 2;
/// No function has this many lines in a row without code. A count past such a gap is of a line above the function or
/// in another file, whose offset has wrapped round.
const WIDEST_GAP: u32 = 1000;

/// One function's source, from its declaration on.
pub(super) struct SourceExcerpt<'a> {
    pub function: FunctionId,
    pub start: &'a SourceLine,
    /// The counts by the number of lines below the start. A line's count is that of its hottest part.
    pub counts: BTreeMap<u32, u64>,
    /// This is empty if the file could not be read.
    pub lines: Vec<String>,
    /// Where the lines were read from.
    pub read_from: Option<PathBuf>,
    /// The file is not the one that was compiled, so the counts may stand beside other lines.
    pub was_edited: bool,
}

pub(super) fn excerpts<'a>(
    contexts: &Contexts,
    traits: Traits,
    profiled: &'a ProfiledBinary,
    diagnostics: &mut Diagnostics,
) -> Result<Vec<SourceExcerpt<'a>>> {
    let probe_offsets = if traits.probe_based { Some(probe_offsets(contexts, profiled)?) } else { None };
    let mut counts_by_function = counts_by_location(contexts);
    let mut excerpts = Vec::new();
    let mut lines_left = MAX_LINES;
    for hot in contexts.hottest().into_iter().take(MAX_FUNCTIONS) {
        let Some(start) = declaration(profiled, hot.name) else { continue };
        let function = contexts.id_of(hot.name);
        let mut counts = BTreeMap::<u32, u64>::new();
        for (location, count) in counts_by_function.remove(&function).unwrap_or_default() {
            let offset = match &probe_offsets {
                Some(offsets) => offsets.get(&ProbeKey { function: hot.name.guid(), index: location.offset }).copied(),
                None => Some(location.offset),
            };
            if let Some(offset) = offset
                && is_within(start, offset)
            {
                let line_count = counts.entry(offset).or_default();
                *line_count = count.max(*line_count);
            }
        }
        let previous = [0].into_iter().chain(counts.keys().copied());
        if let Some((_, &past_gap)) = previous.zip(counts.keys()).find(|&(one, &next)| next - one > WIDEST_GAP) {
            counts.retain(|&offset, _| offset < past_gap);
        }
        let excerpt = SourceExcerpt { function, start, counts, lines: Vec::new(), read_from: None, was_edited: false };
        if !excerpt.counts.is_empty() && excerpt.length() <= lines_left {
            lines_left -= excerpt.length();
            excerpts.push(excerpt);
        }
    }
    if excerpts.is_empty() {
        let why = "its debug information places none of the profile's counts; give the profiled binary, built with -g";
        diagnostics.warn(format!("{}: {why}", profiled.path().display()));
    }
    read_lines(&mut excerpts, profiled.path().parent().unwrap_or(Path::new("")), diagnostics);
    Ok(excerpts)
}

fn declaration<'a>(profiled: &'a ProfiledBinary, function: &Name) -> Option<&'a SourceLine> {
    profiled.function(function)?.declared.as_ref()
}

/// Offsets are taken modulo 65536. They can also stand for a line above the function, or for line 0, which is none.
fn is_within(start: &SourceLine, offset: u32) -> bool {
    offset <= i16::MAX as u32 && start.line.wrapping_add(offset) as u16 != 0
}

impl SourceExcerpt<'_> {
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
        if let Some(parent) = context.parent
            && contexts[parent].profile.is_some()
        {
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

/// Identifies a probe, whichever copy of its function it is in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct ProbeKey {
    function: Guid,
    index: u32,
}

/// A probe has no line, but the instruction that it sits at has. Its copies vote, and a tie goes to the later line:
/// the first test of a loop is often moved up into the function's entry.
fn probe_offsets(contexts: &Contexts, profiled: &ProfiledBinary) -> Result<HashMap<ProbeKey, u32>> {
    let binary = &profiled.binary;
    let guids = contexts.functions.iter().map(|function| function.name.guid()).collect();
    let probes = binary.probes(Some(&binary.functions.with_guids(guids)))?;
    let stacks = binary.inline_stacks(Vec::new(), probes.all().iter().map(|probe| probe.address).collect())?;
    let mut votes = HashMap::<ProbeKey, BTreeMap<u32, usize>>::default();
    for probe in probes.all() {
        let name = &probes[probe.instance].name;
        if let Some(innermost) = stacks.at(probe.address)
            && let Some(position) = stacks.outwards(innermost).find(|position| stacks[position.scope].name == *name)
            && let Some(start) = declaration(profiled, name)
            && is_within(start, position.offset.into())
        {
            let votes_by_offset = votes.entry(ProbeKey { function: name.guid(), index: probe.index }).or_default();
            *votes_by_offset.entry(position.offset.into()).or_default() += 1;
        }
    }
    let mut offsets = HashMap::default();
    for (probe, votes_by_offset) in votes {
        if let Some((offset, _)) = votes_by_offset.into_iter().max_by_key(|&(_, votes)| votes) {
            offsets.insert(probe, offset);
        }
    }
    Ok(offsets)
}

fn read_lines(excerpts: &mut [SourceExcerpt], binary_folder: &Path, diagnostics: &mut Diagnostics) {
    excerpts.sort_by_key(|it| &it.start.file);
    let mut missing = Vec::new();
    let mut edited = Vec::new();
    for excerpts in excerpts.chunk_by_mut(|a, b| a.start.file == b.start.file) {
        let file = &excerpts[0].start.file;
        let mut places = [file.clone(), binary_folder.join(file)].into_iter();
        let Some((text, place)) = places.find_map(|place| Some((read_file(&place)?, place))) else {
            missing.push(file);
            continue;
        };
        let lines: Vec<_> = text.split_inclusive(|&byte| byte == b'\n').collect();
        let digest: [u8; 16] = Md5::digest(&text).into();
        if excerpts.iter().any(|excerpt| excerpt.start.md5.is_some_and(|compiled| compiled != digest)) {
            edited.push(file);
        }
        for excerpt in excerpts {
            excerpt.was_edited = edited.last() == Some(&file);
            let wanted = lines.iter().skip(excerpt.start.line as usize - 1).take(excerpt.length());
            excerpt.lines = wanted.map(|line| display_line(line)).collect();
            excerpt.read_from = Some(place.clone());
        }
    }
    if let [first, ..] = edited[..] {
        let (count, first) = (edited.len(), first.display());
        diagnostics.warn(format!(
            "{count} of the source files changed since the build, such as {first}; counts may stand beside the wrong lines"
        ));
    }
    if let [first, ..] = missing[..] {
        let count = missing.len();
        let first = first.display();
        diagnostics
            .warn(format!("cannot read {count} of the source files, such as {first}; their counts have no text"));
    }
}

/// The debug information may name anything, a device or a pipe too.
fn read_file(path: &Path) -> Option<Vec<u8>> {
    if !path.is_file() {
        return None;
    }
    let mut text = Vec::new();
    std::fs::File::open(path).ok()?.take(MAX_FILE_BYTES).read_to_end(&mut text).ok()?;
    Some(text)
}

fn display_line(line: &[u8]) -> String {
    Printable(&String::from_utf8_lossy(line[..line.len().min(MAX_LINE_BYTES)].trim_ascii_end())).to_string()
}
