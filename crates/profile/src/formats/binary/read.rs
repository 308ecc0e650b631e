//! Reads the binary formats. Counts in a file only bound loops; memory follows the bytes that are really there.
//! A function here that returns `None` has met damage, and its cursor says where.

use profgen_common::HashSet;
use profgen_common::bytes::Cursor;
use profgen_common::compressed::{expand, expansion_limit};

use super::layout::{EXTENSIBLE_MAGIC, PLAIN_MAGIC, VERSION, flag, known_flags, section};
use crate::error::Error;
use crate::formats::limits::MAX_NESTING;
use crate::formats::unknown::{check_attributes, unknown};
use crate::model::{Attributes, Context, Frame, FunctionProfile, Guid, Location, Name, Profile};

/// A sound file names each context twice: for its profile, and for its metadata.
const MAX_USES_OF_A_CONTEXT: u8 = 16;

pub(crate) fn read(bytes: &[u8], stored_size: u64) -> Result<Profile, Error> {
    let mut cursor = Cursor::new(bytes);
    let magic = cursor.uleb();
    if let Some(magic) = magic
        && magic != PLAIN_MAGIC
        && magic != EXTENSIBLE_MAGIC
    {
        return Err(unknown(format_args!("LLVM's binary format number {}", magic & 0xff)));
    }
    if let Some(version) = cursor.uleb()
        && version != VERSION
    {
        return Err(Error::bad_input(format!("profile format version {version} is unknown; profgen reads {VERSION}")));
    }
    let mut reader = Reader::default();
    if magic == Some(EXTENSIBLE_MAGIC) {
        let sections = section_table(&mut cursor, bytes).ok_or_else(|| damaged("its section table"))?;
        sections.iter().try_for_each(StoredSection::check_known)?;
        check_expansion(&sections, stored_size)?;
        for section in sections {
            reader.stored_section(section)?;
        }
    } else {
        reader.plain(&mut cursor).ok_or_else(|| damaged(&format!("byte {}", cursor.position())))?;
    }
    check_attributes(reader.all_attributes)?;
    Ok(reader.profile)
}

fn damaged(place: &str) -> Error {
    Error::bad_input(format!("the profile is cut short or damaged at {place}; copy or generate it again"))
}

/// A section as the file holds it, which may be compressed.
struct StoredSection<'a> {
    kind: u64,
    flags: u64,
    bytes: &'a [u8],
}

impl StoredSection<'_> {
    /// LLVM passes over a section that it does not know, but that may be the one that holds the profiles.
    fn check_known(&self) -> Result<(), Error> {
        let Self { kind, flags, bytes } = self;
        match known_flags(*kind) {
            _ if bytes.is_empty() => Ok(()),
            None => Err(unknown(format_args!("a section of type {kind}"))),
            Some(known) if flags & !known != 0 => {
                Err(unknown(format_args!("the flags {:#x} on section {kind}", flags & !known)))
            }
            Some(_) => Ok(()),
        }
    }
}

fn check_expansion(sections: &[StoredSection], stored_size: u64) -> Result<(), Error> {
    let compressed = sections.iter().filter(|section| section.flags & flag::COMPRESSED != 0);
    let size = compressed.filter_map(|section| Cursor::new(section.bytes).uleb()).fold(0, u64::saturating_add);
    let limit = expansion_limit(stored_size);
    if size > limit {
        return Err(Error::bad_input(format!(
            "the profile's sections would expand to {size} bytes, past the limit of {limit}; generate it again without \
             compression"
        )));
    }
    Ok(())
}

fn section_table<'a>(cursor: &mut Cursor, file: &'a [u8]) -> Option<Vec<StoredSection<'a>>> {
    let mut sections = Vec::new();
    // Sections that overlap could make a small file take any amount of work.
    let mut unclaimed_bytes = file.len() as u64;
    for _ in 0..cursor.u64()? {
        let kind = cursor.u64()?;
        let flags = cursor.u64()?;
        let offset = usize::try_from(cursor.u64()?).ok()?;
        let size = cursor.u64()?;
        unclaimed_bytes = unclaimed_bytes.checked_sub(size)?;
        sections.push(StoredSection { kind, flags, bytes: Cursor::at(file, offset)?.take(size)? });
    }
    Some(sections)
}

fn decompress(stored: &[u8]) -> Option<Vec<u8>> {
    let mut cursor = Cursor::new(stored);
    let size = cursor.uleb()?;
    let packed_size = cursor.uleb()?;
    let packed = cursor.take(packed_size)?;
    expand(flate2::bufread::ZlibDecoder::new(packed), packed.len(), size).ok()
}

fn location(cursor: &mut Cursor) -> Option<Location> {
    Some(Location::new(cursor.uleb32()?, cursor.uleb32()?))
}

/// Reads a count, and then that many items.
fn list<Item>(cursor: &mut Cursor, mut item: impl FnMut(&mut Cursor) -> Option<Item>) -> Option<Vec<Item>> {
    (0..cursor.uleb()?).map(|_| item(cursor)).collect()
}

fn skip_numbers(cursor: &mut Cursor, count: u64) -> Option<()> {
    for _ in 0..count {
        cursor.uleb()?;
    }
    Some(())
}

fn name_table_entry(cursor: &mut Cursor, flags: u64) -> Option<Name> {
    if flags & flag::NAMES_FIXED_LENGTH != 0 {
        Some(Name::from_guid(Guid(cursor.u64()?)))
    } else if flags & flag::NAMES_MD5 != 0 {
        Some(Name::from_guid(Guid(cursor.uleb()?)))
    } else {
        Some(Name::new(cursor.c_string()?))
    }
}

/// A name takes a hundred bytes of memory, and its repeat may take one byte of a file. So repeats share the first.
fn shared(name: Name, seen: &mut HashSet<Name>) -> Name {
    if let Some(first) = seen.get(&name) {
        return first.clone();
    }
    seen.insert(name.clone());
    name
}

#[derive(Default)]
struct Reader {
    profile: Profile,
    names: Vec<Name>,
    contexts: Vec<Context>,
    /// How often each of those has been named. Each time copies it, however deep it is.
    context_uses: Vec<u8>,
    has_vtables: bool,
    /// The union of the attributes that were read.
    all_attributes: Attributes,
}

impl Reader {
    fn plain(&mut self, cursor: &mut Cursor) -> Option<()> {
        // The summary follows from the records. It has five totals, and then percentiles of three numbers each.
        skip_numbers(cursor, 5)?;
        let percentiles = cursor.uleb()?;
        skip_numbers(cursor, percentiles.checked_mul(3)?)?;
        self.section(section::NAMES, 0, cursor)?;
        self.section(section::PROFILES, 0, cursor)
    }

    fn stored_section(&mut self, StoredSection { kind, flags, mut bytes }: StoredSection) -> Result<(), Error> {
        if bytes.is_empty() {
            return Ok(());
        }
        let expanded;
        if flags & flag::COMPRESSED != 0 {
            expanded = decompress(bytes).ok_or_else(|| damaged(&format!("section {kind}")))?;
            bytes = &expanded;
        }
        let mut cursor = Cursor::new(bytes);
        let read = self.section(kind, flags, &mut cursor);
        read.ok_or_else(|| damaged(&format!("byte {} of section {kind}", cursor.position())))
    }

    fn section(&mut self, kind: u64, flags: u64, cursor: &mut Cursor) -> Option<()> {
        let has = |flag: u64| flags & flag != 0;
        let mut seen = HashSet::default();
        match kind {
            section::SUMMARY => {
                self.profile.traits.full_context = has(flag::SUMMARY_FULL_CONTEXT);
                self.profile.traits.flow_sensitive = has(flag::SUMMARY_FLOW_SENSITIVE);
                self.profile.traits.preinlined = has(flag::SUMMARY_PREINLINED);
                self.has_vtables = has(flag::SUMMARY_VTABLES);
            }
            section::NAMES => {
                self.names = list(cursor, |cursor| Some(shared(name_table_entry(cursor, flags)?, &mut seen)))?
            }
            section::CONTEXTS => {
                self.contexts = list(cursor, |cursor| self.context_table_entry(cursor))?;
                self.context_uses = vec![0; self.contexts.len()];
            }
            section::PROFILES => {
                while !cursor.is_empty() {
                    let mut function = FunctionProfile { head: cursor.uleb()?, ..FunctionProfile::default() };
                    let context = self.context(cursor)?;
                    self.body(cursor, &mut function, 0)?;
                    self.profile.add(context, function);
                }
            }
            section::SYMBOL_LIST => {
                while !cursor.is_empty() {
                    self.profile.symbol_list.push(shared(Name::new(cursor.c_string()?), &mut seen));
                }
            }
            section::METADATA => {
                self.profile.traits.probe_based = has(flag::METADATA_CHECKSUMS);
                let mut functions = std::mem::take(&mut self.profile.functions);
                while !cursor.is_empty() {
                    let mut absent = FunctionProfile::default();
                    let function = functions.get_mut(&self.context(cursor)?).unwrap_or(&mut absent);
                    self.metadata(cursor, flags, function, 0)?;
                }
                self.profile.functions = functions;
            }
            _ => {}
        }
        Some(())
    }

    fn context_table_entry(&self, cursor: &mut Cursor) -> Option<Context> {
        let frame = |cursor: &mut Cursor| Some(Frame { name: self.name(cursor)?.clone(), location: location(cursor)? });
        let mut frames = list(cursor, frame)?;
        let function = frames.pop()?.name;
        Some(Context::new(frames, function))
    }

    /// Reads an index into the table of names.
    fn name(&self, cursor: &mut Cursor) -> Option<&Name> {
        self.names.get(cursor.uleb32()? as usize)
    }

    /// Reads the key of a top-level profile.
    fn context(&mut self, cursor: &mut Cursor) -> Option<Context> {
        if self.profile.traits.full_context {
            let index = cursor.uleb32()? as usize;
            let uses = self.context_uses.get_mut(index).filter(|uses| **uses < MAX_USES_OF_A_CONTEXT)?;
            *uses += 1;
            Some(self.contexts[index].clone())
        } else {
            self.name(cursor).cloned().map(Context::base)
        }
    }

    fn body(&self, cursor: &mut Cursor, function: &mut FunctionProfile, depth: usize) -> Option<()> {
        if depth > MAX_NESTING {
            return None;
        }
        function.add_total(cursor.uleb()?);
        for _record in 0..cursor.uleb()? {
            let record = function.record(location(cursor)?);
            record.add(cursor.uleb()?);
            for _target in 0..cursor.uleb()? {
                record.add_target(self.name(cursor)?, cursor.uleb()?);
            }
        }
        for _inlinee in 0..cursor.uleb()? {
            let inlinee = function.inlinee(location(cursor)?, self.name(cursor)?);
            self.body(cursor, inlinee, depth + 1)?;
        }
        if self.has_vtables {
            for _location in 0..cursor.uleb()? {
                let location = location(cursor)?;
                for _vtable in 0..cursor.uleb()? {
                    function.add_vtable(location, self.name(cursor)?, cursor.uleb()?);
                }
            }
        }
        Some(())
    }

    fn metadata(
        &mut self,
        cursor: &mut Cursor,
        flags: u64,
        function: &mut FunctionProfile,
        depth: usize,
    ) -> Option<()> {
        if depth > MAX_NESTING {
            return None;
        }
        if flags & flag::METADATA_CHECKSUMS != 0 {
            function.checksum = cursor.uleb()?;
        }
        if flags & flag::METADATA_ATTRIBUTES != 0 {
            function.attributes = Attributes(cursor.uleb32()?);
            self.all_attributes.insert(function.attributes);
        }
        if !self.profile.traits.full_context {
            for _inlinee in 0..cursor.uleb()? {
                let inlinee = function.inlinee(location(cursor)?, self.name(cursor)?);
                self.metadata(cursor, flags, inlinee, depth + 1)?;
            }
        }
        Some(())
    }
}
