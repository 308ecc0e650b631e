//! Writes GCC's format.

use std::collections::{BTreeMap, BTreeSet};

use super::layout::{CALL_TARGETS, MAGIC, pack_location, tag};
use crate::error::{Error, Reason};
use crate::formats::encoding::GcovVersion;
use crate::model::{FunctionProfile, Name, Profile};
use crate::summary::Summary;

/// Stands for a function's source file, which a profile does not know.
const NO_FILE: u32 = u32::MAX;
/// GCC does not read the working set, but `dump_gcov` needs its 128 entries of three words.
const WORKING_SET_WORDS: u32 = 384;

pub(crate) fn write(profile: &Profile, version: GcovVersion) -> Result<Vec<u8>, Error> {
    if profile.traits.probe_based || profile.traits.full_context || profile.has_hashed_names() {
        return Err(Error::new(Reason::UnfitForGcc));
    }
    let mut profile = profile.clone();
    profile.rename(name_in_gcc);
    let mut writer = Writer { out: Vec::new(), version, names: index_names(&profile) };
    writer.words(&[MAGIC, version as u32, 0]);
    if version == GcovVersion::Three {
        writer.summary(&Summary::of(&profile));
    }
    writer.section(tag::NAMES, Writer::name_table);
    writer.section(tag::FUNCTIONS, |writer| writer.functions(&profile));
    writer.words(&[tag::MODULES, 0, 0]);
    writer.section(tag::WORKING_SET, |writer| writer.words(&[0; WORKING_SET_WORDS as usize]));
    Ok(writer.out)
}

/// GCC cuts names at their first dot, and of two that then agree it would keep only one.
fn name_in_gcc(name: &Name) -> Name {
    match memchr::memchr(b'.', name.as_bytes()) {
        Some(dot) => Name::new(&name.as_bytes()[..dot]),
        None => name.clone(),
    }
}

/// Index 0 means "no name" to GCC, so the empty string takes it.
fn index_names(profile: &Profile) -> BTreeMap<Name, u32> {
    let mut names = BTreeSet::new();
    for (context, top_level) in &profile.functions {
        names.insert(context.function());
        top_level.for_each(&mut |function| names.extend(function.callees()));
    }
    let empty = Name::new("");
    names.insert(&empty);
    names.into_iter().cloned().zip(0..).collect()
}

struct Writer {
    out: Vec<u8>,
    version: GcovVersion,
    names: BTreeMap<Name, u32>,
}

impl Writer {
    fn words(&mut self, words: &[u32]) {
        self.out.extend(words.iter().flat_map(|word| word.to_le_bytes()));
    }

    /// GCC's counters are signed.
    fn counters(&mut self, counters: &[u64]) {
        self.out.extend(counters.iter().flat_map(|&counter| counter.min(i64::MAX as u64).to_le_bytes()));
    }

    /// Writes a length and a string that ends in a zero. A padded string's length is in words, and another's in bytes.
    fn string(&mut self, text: &[u8]) {
        let unit_bytes = if self.version.pads_strings() { 4 } else { 1 };
        let units = (text.len() + 1).div_ceil(unit_bytes);
        self.words(&[units as u32]);
        self.out.extend_from_slice(text);
        self.out.extend(std::iter::repeat_n(0, units * unit_bytes - text.len()));
    }

    /// Writes a tag, the length in words of what `contents` writes, and that.
    fn section(&mut self, tag: u32, contents: impl FnOnce(&mut Self)) {
        self.words(&[tag, 0]);
        let start = self.out.len();
        contents(self);
        let length = (self.out.len() - start).div_ceil(4) as u32;
        self.out[start - 4..start].copy_from_slice(&length.to_le_bytes());
    }

    fn summary(&mut self, summary: &Summary) {
        self.words(&[tag::SUMMARY]);
        self.counters(&summary.header());
        for percentile in &summary.percentiles {
            self.words(&[percentile.cutoff]);
            self.counters(&[percentile.min_count, percentile.records]);
        }
    }

    fn name_table(&mut self) {
        let has_files = self.version == GcovVersion::Three;
        if has_files {
            let number_of_files = 0;
            self.words(&[number_of_files]);
        }
        self.words(&[self.names.len() as u32]);
        for name in self.names.keys().cloned().collect::<Vec<_>>() {
            self.string(name.as_bytes());
            if has_files {
                self.words(&[NO_FILE]);
            }
        }
    }

    fn functions(&mut self, profile: &Profile) {
        self.words(&[profile.functions.len() as u32]);
        for (context, function) in &profile.functions {
            self.counters(&[function.head]);
            if self.version == GcovVersion::Three {
                let first_sampled_at = 0;
                self.counters(&[first_sampled_at]);
            }
            self.instance(context.function(), function);
        }
    }

    fn instance(&mut self, name: &Name, function: &FunctionProfile) {
        self.words(&[self.names[name], function.body.len() as u32, function.inlinees.len() as u32]);
        // GCC 12 drops discriminators and keeps the last count of each line, so that has to be the largest.
        // Releases that use discriminators take any order.
        let mut records: Vec<_> = function.body.iter().collect();
        records.sort_by_key(|(location, record)| (location.offset, record.count));
        for (&location, record) in records {
            self.words(&[pack_location(location), record.targets.len() as u32]);
            self.counters(&[record.count]);
            for (target, &count) in record.targets.iter() {
                self.words(&[CALL_TARGETS]);
                self.counters(&[self.names[target].into(), count]);
            }
        }
        for (site, inlinee) in function.inlinees.iter() {
            self.words(&[pack_location(site.location)]);
            self.instance(&site.callee, inlinee);
        }
    }
}
