//! Writes the binary formats.

use profgen_common::HashMap;
use profgen_common::bytes::push_uleb;
use profgen_common::parallel::distinct;
use rayon::prelude::*;

use super::layout::{EXTENSIBLE_MAGIC, PLAIN_MAGIC, VERSION, flag, section};
use crate::error::{Error, Reason};
use crate::formats::encoding::{Encoding, Format};
use crate::model::{Context, FunctionProfile, Location, Name, Profile, Traits};
use crate::summary::Summary;

pub(crate) fn write_plain(profile: &Profile) -> Result<Vec<u8>, Error> {
    if profile.traits.probe_based || profile.traits.full_context {
        return Err(Error::new(Reason::UnfitForPlainBinary));
    }
    let writer = Writer::new(profile, Format::Binary.into());
    let mut out = numbers(&[PLAIN_MAGIC, VERSION]);
    out.extend(summary_bytes(&Summary::of(profile)));
    out.extend(writer.table_of_names());
    out.extend(writer.function_records(&writer.top_levels(profile)).concat());
    Ok(out)
}

pub(crate) fn write_extensible(profile: &Profile, encoding: Encoding) -> Vec<u8> {
    let summarize = || {
        if encoding.summary_per_context { Summary::of_each(profile.functions.values()) } else { Summary::of(profile) }
    };
    let (writer, summary) = rayon::join(|| Writer::new(profile, encoding), summarize);
    let functions = writer.top_levels(profile);
    let records = writer.function_records(&functions);
    assemble(&[
        writer.summary_section(&summary),
        writer.names_section(),
        writer.contexts_section(),
        Section { kind: section::PROFILES, flags: 0, contents: records.concat() },
        Section { kind: section::SYMBOL_LIST, flags: 0, contents: c_strings(&profile.symbol_list) },
        writer.offsets_section(&functions, &records),
        writer.metadata_section(&functions),
    ])
}

struct Section {
    kind: u64,
    flags: u64,
    contents: Vec<u8>,
}

/// Makes a file of the sections, whose contents keep the given order.
fn assemble(sections: &[Section; 7]) -> Vec<u8> {
    // The table lists the offsets before the profiles, so that a reader can pick functions.
    const TABLE_ORDER: [usize; 7] = [0, 1, 2, 5, 3, 4, 6];
    const TABLE_ENTRY_BYTES: usize = 32;
    let mut out = numbers(&[EXTENSIBLE_MAGIC, VERSION]);
    out.extend((sections.len() as u64).to_le_bytes());
    let contents_start = out.len() + sections.len() * TABLE_ENTRY_BYTES;
    for index in TABLE_ORDER {
        let Section { kind, flags, contents } = &sections[index];
        let offset = contents_start + sections[..index].iter().map(|earlier| earlier.contents.len()).sum::<usize>();
        out.extend([*kind, *flags, offset as u64, contents.len() as u64].into_iter().flat_map(u64::to_le_bytes));
    }
    for section in sections {
        out.extend_from_slice(&section.contents);
    }
    out
}

fn flag_if(condition: bool, flag: u64) -> u64 {
    if condition { flag } else { 0 }
}

fn push(out: &mut Vec<u8>, values: &[u64]) {
    values.iter().for_each(|&value| push_uleb(out, value));
}

fn numbers(values: &[u64]) -> Vec<u8> {
    let mut out = Vec::new();
    push(&mut out, values);
    out
}

fn push_location(out: &mut Vec<u8>, location: Location) {
    push(out, &[location.offset.into(), location.discriminator.into()]);
}

fn c_strings<'a>(names: impl IntoIterator<Item = &'a Name>) -> Vec<u8> {
    names.into_iter().flat_map(|name| [name.as_bytes(), &[0]]).collect::<Vec<_>>().concat()
}

fn summary_bytes(summary: &Summary) -> Vec<u8> {
    let mut out = numbers(&summary.header());
    for percentile in &summary.percentiles {
        push(&mut out, &[percentile.cutoff.into(), percentile.min_count, percentile.records]);
    }
    out
}

/// A top-level profile, as the file refers to it.
struct TopLevel<'a> {
    /// The index of its context in a full-context profile, and otherwise that of its name.
    key: u64,
    function: &'a FunctionProfile,
}

struct Writer<'a> {
    traits: Traits,
    encoding: Encoding,
    /// Every name that the file refers to, sorted.
    names: Vec<&'a Name>,
    name_indexes: HashMap<&'a Name, u64>,
    /// The sorted contexts of a full-context profile. Other profiles list none.
    contexts: Vec<&'a Context>,
}

impl<'a> Writer<'a> {
    fn new(profile: &'a Profile, encoding: Encoding) -> Self {
        let names_in = |(context, top_level): (&'a Context, &'a FunctionProfile)| {
            let mut names: Vec<_> = context.frames().iter().map(|frame| &frame.name).collect();
            top_level.for_each(&mut |function| {
                names.extend(function.callees());
                if encoding.vtables {
                    names.extend(function.vtables.values().flat_map(|counts| counts.keys()));
                }
            });
            names
        };
        let mut names = Vec::from_iter(distinct(profile.functions.par_iter().flat_map_iter(names_in)));
        names.par_sort_unstable();
        let name_indexes = names.iter().copied().zip(0..).collect();
        let contexts = if profile.traits.full_context { profile.functions.keys().collect() } else { Vec::new() };
        Self { traits: profile.traits, encoding, names, name_indexes, contexts }
    }

    /// The top-level profiles in the file's order.
    fn top_levels(&self, profile: &'a Profile) -> Vec<TopLevel<'a>> {
        let key = |context: &Context| match self.contexts.binary_search(&context) {
            Ok(index) => index as u64,
            Err(_) => self.name_indexes[context.function()],
        };
        let hottest_first = profile.hottest_first().into_par_iter();
        hottest_first.map(|(context, function)| TopLevel { key: key(context), function }).collect()
    }

    fn summary_section(&self, summary: &Summary) -> Section {
        let flags = flag_if(self.traits.full_context, flag::SUMMARY_FULL_CONTEXT)
            | flag_if(self.traits.flow_sensitive, flag::SUMMARY_FLOW_SENSITIVE)
            | flag_if(self.traits.preinlined, flag::SUMMARY_PREINLINED)
            | flag_if(self.encoding.vtables, flag::SUMMARY_VTABLES);
        Section { kind: section::SUMMARY, flags, contents: summary_bytes(summary) }
    }

    fn names_section(&self) -> Section {
        if self.encoding.md5_names || self.names.par_iter().any(|name| name.is_guid_only()) {
            let flags = flag::NAMES_MD5 | flag::NAMES_FIXED_LENGTH;
            return Section { kind: section::NAMES, flags, contents: self.table_of_guids() };
        }
        let has_unique_suffix = |name: &&Name| memchr::memmem::find(name.as_bytes(), b".__uniq.").is_some();
        let flags = flag_if(self.names.par_iter().any(has_unique_suffix), flag::NAMES_UNIQUE_SUFFIX);
        Section { kind: section::NAMES, flags, contents: self.table_of_names() }
    }

    fn table_of_names(&self) -> Vec<u8> {
        let mut out = numbers(&[self.names.len() as u64]);
        out.extend(c_strings(self.names.iter().copied()));
        out
    }

    fn table_of_guids(&self) -> Vec<u8> {
        let mut out = numbers(&[self.names.len() as u64]);
        out.extend(self.names.iter().flat_map(|name| name.guid().0.to_le_bytes()));
        out
    }

    fn contexts_section(&self) -> Section {
        let mut out = numbers(&[self.contexts.len() as u64]);
        for context in &self.contexts {
            push_uleb(&mut out, context.frames().len() as u64);
            for frame in context.frames() {
                push_uleb(&mut out, self.name_indexes[&frame.name]);
                push_location(&mut out, frame.location);
            }
        }
        Section { kind: section::CONTEXTS, flags: 0, contents: out }
    }

    /// The bytes of each of `functions`.
    fn function_records(&self, functions: &[TopLevel]) -> Vec<Vec<u8>> {
        let record = |&TopLevel { key, function }: &TopLevel| {
            let mut out = numbers(&[function.head, key]);
            self.push_body(&mut out, function);
            out
        };
        functions.par_iter().map(record).collect()
    }

    fn push_body(&self, out: &mut Vec<u8>, function: &FunctionProfile) {
        push(out, &[function.total, function.body.len() as u64]);
        for (&location, record) in function.body.iter() {
            push_location(out, location);
            push(out, &[record.count, record.targets.len() as u64]);
            for (target, count) in record.hottest_targets() {
                push(out, &[self.name_indexes[target], count]);
            }
        }
        self.push_inlinees(out, function, Self::push_body);
        if self.encoding.vtables {
            push_uleb(out, function.vtables.len() as u64);
            for (&location, vtables) in function.vtables.iter() {
                push_location(out, location);
                push_uleb(out, vtables.len() as u64);
                for (vtable, &count) in vtables.iter() {
                    push(out, &[self.name_indexes[vtable], count]);
                }
            }
        }
    }

    fn push_inlinees(
        &self,
        out: &mut Vec<u8>,
        function: &FunctionProfile,
        push_contents: fn(&Self, &mut Vec<u8>, &FunctionProfile),
    ) {
        push_uleb(out, function.inlinees.len() as u64);
        for (site, inlinee) in function.inlinees.iter() {
            push_location(out, site.location);
            push_uleb(out, self.name_indexes[&site.callee]);
            push_contents(self, out, inlinee);
        }
    }

    /// Says where each function's record starts, so that a compiler can read only those that it needs.
    fn offsets_section(&self, functions: &[TopLevel], records: &[Vec<u8>]) -> Section {
        let mut keys_and_offsets = Vec::with_capacity(functions.len());
        let mut offset = 0;
        for (top_level, record) in functions.iter().zip(records) {
            keys_and_offsets.push([top_level.key, offset]);
            offset += record.len() as u64;
        }
        if self.traits.full_context {
            keys_and_offsets.sort_unstable();
        }
        let mut out = numbers(&[keys_and_offsets.len() as u64]);
        push(&mut out, keys_and_offsets.as_flattened());
        let flags = flag_if(self.traits.full_context, flag::OFFSETS_ORDERED);
        Section { kind: section::OFFSETS, flags, contents: out }
    }

    fn has_attributes(&self) -> bool {
        self.traits.full_context || self.traits.preinlined
    }

    fn metadata_section(&self, functions: &[TopLevel]) -> Section {
        let flags = flag_if(self.traits.probe_based, flag::METADATA_CHECKSUMS)
            | flag_if(self.has_attributes(), flag::METADATA_ATTRIBUTES);
        if flags == 0 {
            return Section { kind: section::METADATA, flags, contents: Vec::new() };
        }
        let append = |mut out, &TopLevel { key, function }: &TopLevel| {
            push_uleb(&mut out, key);
            self.push_metadata(&mut out, function);
            out
        };
        let contents = functions.par_iter().fold(Vec::new, append).collect::<Vec<_>>().concat();
        Section { kind: section::METADATA, flags, contents }
    }

    fn push_metadata(&self, out: &mut Vec<u8>, function: &FunctionProfile) {
        if self.traits.probe_based {
            push_uleb(out, function.checksum);
        }
        if self.has_attributes() {
            push_uleb(out, function.attributes.0.into());
        }
        if !self.traits.full_context {
            self.push_inlinees(out, function, Self::push_metadata);
        }
    }
}
