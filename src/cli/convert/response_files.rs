//! `@file` stands for the words in the file.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::base::{Error, Result};
use crate::files::Input;

/// Far more than any real use has. It stops a file that includes itself.
const MAX_FILES: usize = 1000;

/// The name of a file that does not exist stays a word. `files_read` gets the others.
pub(super) fn expand(mut pending: Vec<OsString>, files_read: &mut Vec<PathBuf>) -> Result<Vec<OsString>> {
    const REFUSAL: &str = "cannot be used as a file of options; it";
    let mut words = Vec::new();
    pending.reverse();
    while let Some(word) = pending.pop() {
        let Some(path) = existing_file(&word) else {
            words.push(word);
            continue;
        };
        let input = Input::open(path)?;
        if input.is_binary() {
            return Err(input.wrong_kind(REFUSAL));
        }
        files_read.push(path.to_owned());
        if files_read.len() > MAX_FILES {
            return Err(Error::in_file(path, format!("{REFUSAL} includes itself")));
        }
        let text = input.read_whole()?;
        let without_byte_order_mark = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&text);
        pending.extend(split(without_byte_order_mark).into_iter().rev());
    }
    Ok(words)
}

fn existing_file(word: &OsStr) -> Option<&Path> {
    let path = Path::new(OsStr::from_bytes(word.as_bytes().strip_prefix(b"@")?));
    path.exists().then_some(path)
}

/// Quotes group, and a backslash quotes the next byte.
pub(super) fn split(text: &[u8]) -> Vec<OsString> {
    let mut words = Vec::new();
    let mut word = Vec::new();
    let mut quote = None;
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'\\', _) => word.push(bytes.next().unwrap_or(byte)),
            (b'"' | b'\'', None) => quote = Some(byte),
            (_, Some(closing)) if byte == closing => quote = None,
            (_, None) if byte.is_ascii_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(byte),
        }
    }
    words.into_iter().chain([word]).filter(|word| !word.is_empty()).map(OsString::from_vec).collect()
}
