//! Writes the binary formats.

use rayon::prelude::*;

use super::{EXTENDED_MAGIC, PLAIN_MAGIC, VERSION, flag, section};
use crate::base::bytes::push_uleb;
use crate::base::parallel::distinct;
use crate::base::{Error, HashMap, Name, Result};
use crate::profile::{Context, Encoding, FunctionProfile, Location, Profile, Summary, Traits};

pub(in crate::profile) fn write_plain(profile: &Profile) -> Result<Vec<u8>> {
    if profile.traits.probe_based || profile.traits.full_context {
        return Err(Error::new(
            "Profile encoding format unsupported for writing operations: --format=binary holds neither probes nor \
             full contexts; use --format=extbinary",
        ));
    }
    let writer = Writer::new(profile, false);
    let mut out = numbers(&[PLAIN_MAGIC, VERSION]);
    out.extend(summary(&Summary::of(profile, false)));
    out.extend(writer.name_table(false));
    out.extend(writer.records(&writer.listed(profile)).concat());
    Ok(out)
}

pub(in crate::profile) fn write_extended(profile: &Profile, encoding: Encoding) -> Vec<u8> {
    let (writer, distribution) =
        rayon::join(|| Writer::new(profile, encoding.vtables), || Summary::of(profile, encoding.summary_per_context));
    let (traits, functions) = (profile.traits, writer.listed(profile));
    let records = writer.records(&functions);
    let md5 = encoding.md5_names || writer.names.par_iter().any(|name| name.is_guid_only());
    let has_unique_suffix = |name: &&Name| memchr::memmem::find(name.as_bytes(), b".__uniq.").is_some();
    let when = |condition: bool, flags: u64| if condition { flags } else { 0 };

    let summary_flags = when(traits.full_context, flag::SUMMARY_FULL_CONTEXT)
        | when(traits.flow_sensitive, flag::SUMMARY_FLOW_SENSITIVE)
        | when(traits.preinlined, flag::SUMMARY_PREINLINED)
        | when(encoding.vtables, flag::SUMMARY_VTABLES);
    let name_flags = when(md5, flag::NAMES_MD5 | flag::NAMES_FIXED_LENGTH)
        | when(!md5 && writer.names.par_iter().any(has_unique_suffix), flag::NAMES_UNIQUE_SUFFIX);
    let metadata_flags = when(traits.probe_based, flag::METADATA_CHECKSUMS)
        | when(traits.full_context || traits.preinlined, flag::METADATA_ATTRIBUTES);
    assemble([
        (section::SUMMARY, summary_flags, summary(&distribution)),
        (section::NAMES, name_flags, writer.name_table(md5)),
        (section::CONTEXTS, 0, writer.context_table()),
        (section::PROFILES, 0, records.concat()),
        (section::SYMBOL_LIST, 0, c_strings(&profile.symbol_list)),
        (section::OFFSETS, when(traits.full_context, flag::OFFSETS_ORDERED), writer.offset_table(&functions, &records)),
        (section::METADATA, metadata_flags, if metadata_flags == 0 { Vec::new() } else { writer.metadata(&functions) }),
    ])
}

/// Joins sections, each a type, flags and contents, in the given order.
fn assemble(sections: [(u64, u64, Vec<u8>); 7]) -> Vec<u8> {
    // The table lists the offsets before the profiles, so that a reader can pick functions.
    const TABLE_ORDER: [usize; 7] = [0, 1, 2, 5, 3, 4, 6];
    let mut out = numbers(&[EXTENDED_MAGIC, VERSION]);
    out.extend((sections.len() as u64).to_le_bytes());
    let data_start = out.len() + sections.len() * 32;
    for index in TABLE_ORDER {
        let (kind, flags, contents) = &sections[index];
        let offset = data_start + sections[..index].iter().map(|(_, _, earlier)| earlier.len()).sum::<usize>();
        out.extend([*kind, *flags, offset as u64, contents.len() as u64].into_iter().flat_map(u64::to_le_bytes));
    }
    sections.iter().for_each(|(_, _, contents)| out.extend_from_slice(contents));
    out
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

fn summary(summary: &Summary) -> Vec<u8> {
    let Summary { total, max_count, max_head, counts, functions, ref percentiles } = *summary;
    let mut out = numbers(&[total, max_count, max_head, counts, functions, percentiles.len() as u64]);
    percentiles.iter().for_each(|it| push(&mut out, &[it.cutoff.into(), it.min_count, it.counts]));
    out
}

/// A top-level profile, with the index of its context or name.
type Listed<'a> = (u64, &'a FunctionProfile);

struct Writer<'a> {
    traits: Traits,
    vtables: bool,
    names: Vec<&'a Name>,
    name_indexes: HashMap<&'a Name, u64>,
    /// Sorted; empty unless the profile is full-context.
    contexts: Vec<&'a Context>,
}

impl<'a> Writer<'a> {
    fn new(profile: &'a Profile, vtables: bool) -> Self {
        let names_of = |(context, function): (&'a Context, &'a FunctionProfile)| {
            let mut names: Vec<_> = context.frames().iter().map(|frame| &frame.name).collect();
            function.for_each(&mut |function| {
                names.extend(function.callees());
                names.extend(function.vtables.values().filter(|_| vtables).flat_map(|counts| counts.keys()));
            });
            names
        };
        let mut names = Vec::from_iter(distinct(profile.functions.par_iter().flat_map_iter(names_of)));
        names.par_sort_unstable();
        let name_indexes = names.iter().copied().zip(0..).collect();
        let contexts = profile.functions.keys().filter(|_| profile.traits.full_context).collect();
        Self { traits: profile.traits, vtables, names, name_indexes, contexts }
    }

    /// The top-level profiles in the file's order.
    fn listed(&self, profile: &'a Profile) -> Vec<Listed<'a>> {
        let index = |context: &Context| match self.contexts.binary_search(&context) {
            Ok(index) => index as u64,
            Err(_) => self.name_indexes[context.function()],
        };
        profile.hottest_first().into_par_iter().map(|(context, function)| (index(context), function)).collect()
    }

    fn name_table(&self, md5: bool) -> Vec<u8> {
        let mut out = numbers(&[self.names.len() as u64]);
        if md5 {
            out.extend(self.names.iter().flat_map(|name| name.guid().0.to_le_bytes()));
        } else {
            out.extend(c_strings(self.names.iter().copied()));
        }
        out
    }

    fn context_table(&self) -> Vec<u8> {
        let mut out = numbers(&[self.contexts.len() as u64]);
        for context in &self.contexts {
            push_uleb(&mut out, context.frames().len() as u64);
            for frame in context.frames() {
                push_uleb(&mut out, self.name_indexes[&frame.name]);
                push_location(&mut out, frame.location);
            }
        }
        out
    }

    fn records(&self, functions: &[Listed]) -> Vec<Vec<u8>> {
        let record = |&(index, function): &Listed| {
            let mut out = numbers(&[function.head, index]);
            self.body(&mut out, function);
            out
        };
        functions.par_iter().map(record).collect()
    }

    fn body(&self, out: &mut Vec<u8>, function: &FunctionProfile) {
        push(out, &[function.total, function.body.len() as u64]);
        for (&location, record) in function.body.iter() {
            push_location(out, location);
            push(out, &[record.count, record.targets.len() as u64]);
            record.hottest_targets().into_iter().for_each(|(name, count)| push(out, &[self.name_indexes[name], count]));
        }
        self.inlinees(out, function, Self::body);
        if self.vtables {
            push_uleb(out, function.vtables.len() as u64);
            for (&location, vtables) in function.vtables.iter() {
                push_location(out, location);
                push_uleb(out, vtables.len() as u64);
                vtables.iter().for_each(|(name, &count)| push(out, &[self.name_indexes[name], count]));
            }
        }
    }

    fn inlinees(&self, out: &mut Vec<u8>, function: &FunctionProfile, each: fn(&Self, &mut Vec<u8>, &FunctionProfile)) {
        push_uleb(out, function.inlinees.len() as u64);
        for ((site, name), inlinee) in function.inlinees.iter() {
            push_location(out, *site);
            push_uleb(out, self.name_indexes[name]);
            each(self, out, inlinee);
        }
    }

    fn offset_table(&self, functions: &[Listed], records: &[Vec<u8>]) -> Vec<u8> {
        let offsets = records.iter().scan(0, |end, record| Some(std::mem::replace(end, *end + record.len() as u64)));
        let mut entries: Vec<_> = functions.iter().zip(offsets).map(|(&(index, _), offset)| [index, offset]).collect();
        if self.traits.full_context {
            entries.sort_unstable();
        }
        let mut out = numbers(&[entries.len() as u64]);
        push(&mut out, entries.as_flattened());
        out
    }

    fn metadata(&self, functions: &[Listed]) -> Vec<u8> {
        let append = |mut out, &(index, function): &Listed| {
            push_uleb(&mut out, index);
            self.metadata_entry(&mut out, function);
            out
        };
        functions.par_iter().fold(Vec::new, append).collect::<Vec<_>>().concat()
    }

    fn metadata_entry(&self, out: &mut Vec<u8>, function: &FunctionProfile) {
        if self.traits.probe_based {
            push_uleb(out, function.checksum);
        }
        if self.traits.full_context || self.traits.preinlined {
            push_uleb(out, function.attributes.0.into());
        }
        if !self.traits.full_context {
            self.inlinees(out, function, Self::metadata_entry);
        }
    }
}
