//! `@file` stands for the words in the file.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::base::{Error, Result};
use crate::files::Input;

/// Far more than any real use has. It stops a file that includes itself.
const MAX_FILES: usize = 1000;
/// These hold for all files together, and leave room for the paths of some million inputs.
const MAX_BYTES: u64 = 256 << 20;
const MAX_WORDS: usize = 4 << 20;

/// The name of a file that does not exist stays a word. `files_read` gets the others.
pub(super) fn expand(mut pending: Vec<OsString>, files_read: &mut Vec<PathBuf>) -> Result<Vec<OsString>> {
    const REFUSAL: &str = "cannot be used as a file of options; it";
    let mut words = Vec::new();
    let mut bytes_read = 0;
    let mut words_read = 0;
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
        let text = input.read_up_to(MAX_BYTES)?;
        let new_words: Vec<_> = split(&text).take(MAX_WORDS + 1).collect();
        bytes_read += text.len() as u64;
        words_read += new_words.len();
        if bytes_read > MAX_BYTES || words_read > MAX_WORDS {
            let limit = format!("the limit of {MAX_WORDS} words and {MAX_BYTES} bytes");
            return Err(Error::in_file(
                path,
                format!("{REFUSAL} takes the options past {limit}; name a folder of inputs"),
            ));
        }
        pending.extend(new_words.into_iter().rev());
    }
    Ok(words)
}

fn existing_file(word: &OsStr) -> Option<&Path> {
    let path = Path::new(OsStr::from_bytes(word.as_bytes().strip_prefix(b"@")?));
    path.exists().then_some(path)
}

/// Quotes group, and a backslash quotes the next byte.
fn split(text: &[u8]) -> impl Iterator<Item = OsString> {
    let mut bytes = text.iter().copied();
    std::iter::from_fn(move || {
        let mut word = Vec::new();
        let mut quote = None;
        while let Some(byte) = bytes.next() {
            match (byte, quote) {
                (b'\\', _) => word.push(bytes.next().unwrap_or(byte)),
                (b'"' | b'\'', None) => quote = Some(byte),
                (_, Some(closing)) if byte == closing => quote = None,
                (_, None) if byte.is_ascii_whitespace() && word.is_empty() => {}
                (_, None) if byte.is_ascii_whitespace() => break,
                _ => word.push(byte),
            }
        }
        (!word.is_empty()).then(|| OsString::from_vec(word))
    })
}
