//! A file that is cut short while it is read must not pass for a shorter one.

use std::fs::File;
use std::io::{self, Read};

/// The error's text, which follows the file's name.
pub(crate) const CHANGED_WHILE_READ: &str =
    "the file shrank or changed while it was being read; run again when nothing is writing to it";

/// Reads a regular file from its start, and fails if it ends before the length that it had when it was opened.
pub(super) struct WholeFile {
    file: File,
    bytes_left: u64,
}

impl WholeFile {
    pub fn new(file: File, length: u64) -> Self {
        Self { file, bytes_left: length }
    }
}

impl Read for WholeFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read(buffer)?;
        if length == 0 && !buffer.is_empty() && self.bytes_left != 0 {
            return Err(io::Error::other(CHANGED_WHILE_READ));
        }
        self.bytes_left = self.bytes_left.saturating_sub(length as u64);
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use crate::files::Input;

    #[test]
    fn a_text_that_is_cut_between_two_lines_is_an_error() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "main:2:0\n 1: 1\n 2: 1\n").unwrap();
        let input = Input::open(file.path()).unwrap();
        file.as_file().set_len("main:2:0\n 1: 1\n".len() as u64).unwrap();
        let error = input.for_each_line(|_, _| Ok(())).unwrap_err().to_string();
        assert!(error.starts_with(&format!("{}: line 3: the file shrank", file.path().display())), "{error}");
    }
}
