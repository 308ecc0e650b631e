//! The lines that report mappings, forks and execs.

use memchr::memmem;

use crate::base::bytes::{rsplit_once, split_once};
use crate::base::number::{decimal, hex};
use crate::base::{BuildId, FileOffset, Pid, RuntimeAddress};
use crate::samples::event::{Event, MapEvent};
use crate::samples::{Device, FileIdentity, Inode};

pub(super) const KEYWORD: &[u8] = b"PERF_RECORD_";

/// An mmap line of a shape that we do not know.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct MalformedMapping;

/// What a line reports, given its text after [`KEYWORD`]. Most kinds of record are of no interest.
pub(super) fn parse(record: &[u8]) -> Result<Vec<Event>, MalformedMapping> {
    let (kind, rest) = record.split_at(record.iter().position(|byte| b" (:".contains(byte)).unwrap_or(record.len()));
    Ok(match kind {
        b"MMAP" | b"MMAP2" => {
            let (mapping, thread) = mapping(rest).ok_or(MalformedMapping)?;
            thread_of(thread, mapping.pid).into_iter().chain([Event::Map(mapping)]).collect()
        }
        b"FORK" => fork(rest).into_iter().collect(),
        b"COMM" => comm(rest).into_iter().collect(),
        _ => Vec::new(),
    })
}

fn thread_of(thread: Pid, process: Pid) -> Option<Event> {
    (thread != process && process != Pid::KERNEL).then_some(Event::Thread { thread, process })
}

fn pid(text: &[u8]) -> Option<Pid> {
    match text.trim_ascii() {
        [b'-', digits @ ..] => decimal(digits).map(|number: u32| Pid(number.wrapping_neg())),
        digits => decimal(digits).map(Pid),
    }
}

/// Parses a process and a thread, in that order.
pub(super) fn ids(text: &[u8], separator: u8) -> Option<(Pid, Pid)> {
    let (process, thread) = rsplit_once(text, separator)?;
    Some((pid(process)?, pid(thread)?))
}

/// perf prints zero without the prefix.
pub(super) fn prefixed_hex(text: &[u8]) -> Option<u64> {
    if text == b"0" { Some(0) } else { hex(text.strip_prefix(b"0x").or_else(|| text.strip_prefix(b"0X"))?) }
}

/// ` PID/TID: [0xADDRESS(0xSIZE) @ OFFSET DEVICE-OR-BUILD-ID]: PROTECTION PATH`
fn mapping(text: &[u8]) -> Option<(MapEvent, Pid)> {
    let (task, text) = split_once(text, b":")?;
    let (pid, thread) = ids(task, b'/')?;
    let (start, text) = split_once(text.trim_ascii_start().strip_prefix(b"[")?, b"(")?;
    let (size, text) = split_once(text, b")")?;
    let (inside, text) = split_once(text.trim_ascii_start().strip_prefix(b"@")?, b"]:")?;
    let (offset, identity) = split_once(inside.trim_ascii(), b" ").unwrap_or((inside.trim_ascii(), b""));
    let (protection, path) = split_once(text.trim_ascii_start(), b" ").unwrap_or((text.trim_ascii_start(), b""));
    let mapping = MapEvent {
        pid,
        start: RuntimeAddress(prefixed_hex(start)?),
        size: prefixed_hex(size)?,
        offset: FileOffset(prefixed_hex(offset)?),
        executable: protection.contains(&b'x'),
        has_huge_pages: false,
        file: FileIdentity::new(path.trim_ascii(), build_id(identity.trim_ascii()), inode(identity)),
        listed_build_id: None,
    };
    Some((mapping, thread))
}

fn build_id(text: &[u8]) -> Option<BuildId> {
    let digits = text.strip_prefix(b"<")?.strip_suffix(b">")?;
    let bytes: Box<[u8]> = digits.chunks(2).map(|pair| hex(pair).map(|byte| byte as u8)).collect::<Option<_>>()?;
    bytes.iter().any(|&byte| byte != 0).then_some(BuildId(bytes))
}

/// `MAJOR:MINOR NUMBER GENERATION`, with the first two in hexadecimal.
fn inode(text: &[u8]) -> Option<Inode> {
    let mut words = text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let (major, minor) = split_once(words.next()?, b":")?;
    let device = Device { major: hex(major)?.try_into().ok()?, minor: hex(minor)?.try_into().ok()? };
    Some(Inode { device, number: decimal(words.next()?)?, generation: words.next().and_then(decimal).unwrap_or(0) })
}

/// `(PID:TID):(PARENT:THREAD)`
fn fork(text: &[u8]) -> Option<Event> {
    let (new, old) = split_once(text.strip_prefix(b"(")?.strip_suffix(b")")?, b"):(")?;
    let ((child, thread), (parent, _)) = (ids(new, b':')?, ids(old, b':')?);
    thread_of(thread, child).or((child != parent).then_some(Event::Fork { child, parent }))
}

/// ` exec: NAME:PID/TID`, or the same without ` exec`.
fn comm(text: &[u8]) -> Option<Event> {
    let (kind_and_name, task) = rsplit_once(text, b':')?;
    let (process, thread) = ids(task, b'/')?;
    let is_exec = text.starts_with(b" exec:");
    if !is_exec && thread != process {
        return thread_of(thread, process);
    }
    let name = split_once(kind_and_name, b": ").map_or(&[][..], |(_, name)| name);
    Some(Event::Named { process, name: name.into(), is_exec })
}

/// The text after [`KEYWORD`], if the line reports a record. A symbol may hold the keyword too.
pub(super) fn record_in(line: &[u8]) -> Option<&[u8]> {
    let at = memmem::find(line, KEYWORD)?;
    let starts_word = line[..at].last().is_none_or(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_');
    (starts_word && !line.trim_ascii_start().starts_with(b"#")).then(|| &line[at + KEYWORD.len()..])
}
