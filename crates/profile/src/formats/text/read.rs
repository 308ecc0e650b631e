//! Reads the text format. Repeated entries add up.

use profgen_common::HashMap;
use profgen_common::bytes::{excerpt, rsplit_once, split_once};
use profgen_common::number::decimal;

use crate::error::Error;
use crate::formats::limits::MAX_NESTING;
use crate::formats::unknown::check_attributes;
use crate::model::{Attributes, CallSite, Context, Frame, FunctionProfile, Location, Name, Profile};

pub(crate) fn read(text: &[u8]) -> Result<Profile, Error> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let mut reader = TextReader::default();
    for (line, number) in text.split(|&byte| byte == b'\n').zip(1u64..) {
        reader.line(line.trim_ascii_end()).map_err(|error| Error::bad_input(format!("line {number}: {error}")))?;
    }
    Ok(reader.finish())
}

/// Parses `a:3 @ b:2.1 @ c`.
pub fn parse_context(mut text: &[u8], mut intern: impl FnMut(&[u8]) -> Name) -> Option<Context> {
    let mut callers = Vec::new();
    while let Some((caller, rest)) = split_once(text, b" @ ") {
        let (name, location) = rsplit_once(caller, b':')?;
        callers.push(Frame { name: intern(name), location: parse_location(location)? });
        text = rest;
    }
    (!text.is_empty()).then(|| Context::new(callers, intern(text)))
}

fn parse_location(text: &[u8]) -> Option<Location> {
    match rsplit_once(text, b'.') {
        Some((offset, discriminator)) => Some(Location::new(decimal(offset)?, decimal(discriminator)?)),
        None => Some(Location::new(decimal(text)?, 0)),
    }
}

/// A count that does not fit saturates. It must not be taken for a part of a name.
fn parse_count(text: &[u8]) -> Option<u64> {
    decimal(text).or_else(|| (!text.is_empty() && text.iter().all(u8::is_ascii_digit)).then_some(u64::MAX))
}

/// Parses `NAME:COUNT NAME:COUNT ...`. A name may hold colons and spaces, so only a word that ends in a colon and a
/// number ends a pair.
fn parse_named_counts(text: &[u8]) -> Option<Vec<(&[u8], u64)>> {
    let mut counts = Vec::new();
    let mut pair_start = 0;
    let mut word_start = 0;
    for word in text.split(|&byte| byte == b' ') {
        let word_end = word_start + word.len();
        if let Some((name_end, digits)) = rsplit_once(word, b':')
            && let Some(count) = parse_count(digits)
        {
            counts.push((text[pair_start..word_start + name_end.len()].trim_ascii_start(), count));
            pair_start = word_end;
        }
        word_start = word_end + 1;
    }
    text[pair_start..].trim_ascii().is_empty().then_some(counts)
}

/// The line that starts a top-level profile.
struct Header {
    context: Context,
    total: u64,
    head: u64,
}

/// A profile whose lines are being read. It is taken out of its owner for that time.
struct OpenProfile {
    key: Key,
    function: FunctionProfile,
}

/// Where an [`OpenProfile`] goes when it is closed.
enum Key {
    TopLevel(Context),
    Inlinee(CallSite),
}

/// Makes equal names share their memory.
#[derive(Default)]
struct NameInterner(HashMap<Box<[u8]>, Name>);

impl NameInterner {
    fn intern(&mut self, text: &[u8]) -> Name {
        match self.0.get(text) {
            Some(known) => known.clone(),
            None => self.0.entry(text.into()).or_insert(Name::new(text)).clone(),
        }
    }
}

/// Reads a profile one line at a time, so that its text need not be in memory whole.
#[derive(Default)]
pub struct TextReader {
    profile: Profile,
    /// The current top-level profile, and then one inlinee for each level of indentation.
    open: Vec<OpenProfile>,
    names: NameInterner,
}

impl TextReader {
    /// Takes the next line, which has no white space at its end.
    pub fn line(&mut self, line: &[u8]) -> Result<(), Error> {
        self.parse_line(line).map_err(|expected| Error::bad_input(format!("{expected}, found {}", excerpt(line))))?;
        self.open.last().map_or(Ok(()), |open| check_attributes(open.function.attributes))
    }

    /// The profile that the lines so far describe.
    pub fn finish(mut self) -> Profile {
        self.close_deeper_than(0);
        self.profile
    }

    fn parse_line(&mut self, line: &[u8]) -> Result<(), &'static str> {
        let text = line.trim_ascii_start();
        let depth = line.len() - text.len();
        if text.is_empty() || text.starts_with(b"#") {
            return Ok(());
        }
        if line[..depth].iter().any(|&byte| byte != b' ') || depth > self.open.len() {
            return Err("Expected an indent of one space per level of inlining");
        }
        if depth > MAX_NESTING {
            return Err("Expected at most 10000 levels of inlining");
        }
        self.close_deeper_than(depth);
        if depth == 0 {
            self.open_top_level(text)
        } else if let Some(metadata) = text.strip_prefix(b"!") {
            self.metadata(metadata).ok_or("Expected '!CFGChecksum: NUM' or '!Attributes: NUM'")
        } else {
            self.located_line(text).ok_or("Expected 'NUM[.NUM]: NUM[ mangled_name:NUM]*'")
        }
    }

    fn open_top_level(&mut self, text: &[u8]) -> Result<(), &'static str> {
        let Header { context, total, head } = self.parse_header(text).ok_or("Expected 'mangled_name:NUM:NUM'")?;
        let full_context = text.starts_with(b"[");
        if self.profile.traits.full_context != full_context && !self.profile.functions.is_empty() {
            return Err("Expected either every profile or none to have a context in brackets");
        }
        self.profile.traits.full_context = full_context;
        let mut function = self.profile.functions.remove(&context).unwrap_or_default();
        function.add_total(total);
        function.add_head(head);
        self.open.push(OpenProfile { key: Key::TopLevel(context), function });
        Ok(())
    }

    fn parse_header(&mut self, text: &[u8]) -> Option<Header> {
        let (rest, head) = rsplit_once(text, b':')?;
        let (name, total) = rsplit_once(rest, b':')?;
        let context = match name {
            [b'[', frames @ .., b']'] => parse_context(frames, |name| self.names.intern(name))?,
            [b'[', ..] => return None,
            _ => Context::base(self.names.intern(name)),
        };
        Some(Header { context, total: parse_count(total)?, head: parse_count(head)? })
    }

    /// The text has no header that gives the profile's traits, so the metadata imply them.
    fn metadata(&mut self, text: &[u8]) -> Option<()> {
        let function = &mut self.open.last_mut()?.function;
        if let Some(value) = text.strip_prefix(b"CFGChecksum:") {
            function.checksum = decimal(value.trim_ascii())?;
            self.profile.traits.probe_based |= function.checksum != 0;
        } else if let Some(value) = text.strip_prefix(b"Attributes:") {
            function.attributes = Attributes(decimal(value.trim_ascii())?);
            self.profile.traits.preinlined |= function.attributes.has(Attributes::SHOULD_INLINE);
        } else if text != b"Flat" {
            return None;
        }
        Some(())
    }

    /// Reads a line that starts with a location: a record, the vtables read there, or the start of an inlinee.
    fn located_line(&mut self, text: &[u8]) -> Option<()> {
        let (location, rest) = split_once(text, b":")?;
        let location = parse_location(location)?;
        let rest = rest.trim_ascii_start();
        let function = &mut self.open.last_mut()?.function;
        let (first_word, other_words) = split_once(rest, b" ").unwrap_or((rest, b""));
        if let Some(count) = parse_count(first_word) {
            let record = function.record(location);
            record.add(count);
            for (target, calls) in parse_named_counts(other_words)? {
                record.add_target(&self.names.intern(target), calls);
            }
        } else if first_word == b"vtables" {
            for (vtable, reads) in parse_named_counts(other_words)? {
                function.add_vtable(location, &self.names.intern(vtable), reads);
            }
        } else {
            let (callee, total) = rsplit_once(rest, b':')?;
            let site = CallSite { location, callee: self.names.intern(callee) };
            let mut inlinee = function.inlinees.remove(&site).unwrap_or_default();
            inlinee.add_total(parse_count(total)?);
            self.open.push(OpenProfile { key: Key::Inlinee(site), function: inlinee });
        }
        Some(())
    }

    fn close_deeper_than(&mut self, depth: usize) {
        while self.open.len() > depth
            && let Some(OpenProfile { key, function }) = self.open.pop()
        {
            match key {
                Key::TopLevel(context) => drop(self.profile.functions.insert(context, function)),
                Key::Inlinee(site) => {
                    if let Some(caller) = self.open.last_mut() {
                        *caller.function.inlinees.entry(site) = function;
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_may_hold_colons_and_spaces() {
        let counts = parse_named_counts(b"ns::f:3 operator new:4").unwrap();
        assert_eq!(counts, [(&b"ns::f"[..], 3), (b"operator new", 4)]);
        assert_eq!(parse_named_counts(b"f:3 g"), None);
    }

    #[test]
    fn repeated_entries_add_up() {
        let twice = read(b"f:3:1\n 1: 2 g:2\n 2: h:1\n  1: 1\n".repeat(2).as_slice()).unwrap();
        assert_eq!(twice, read(b"f:6:2\n 1: 4 g:4\n 2: h:2\n  1: 2\n").unwrap());
    }

    #[test]
    fn an_error_names_the_line() {
        let error = read(b"f:1:1\n\n  1: 1\n").unwrap_err().to_string();
        assert_eq!(error, "line 3: Expected an indent of one space per level of inlining, found   1: 1");
    }
}
