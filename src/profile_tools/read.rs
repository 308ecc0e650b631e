//! Reads profiles from files, however they were saved, and names the file in every error.

use std::path::{Path, PathBuf};

use profgen_profile::unstable::{TextReader, decode_unpacked, encoding_of, has_binary_magic};
use profgen_profile::{Encoding, Profile};

use crate::base::{Diagnostics, Error, InFile, Result};
use crate::files::Input;

/// A profile's file, and what to multiply its counts by.
#[derive(Clone, Debug)]
pub(crate) struct Weighted {
    pub path: PathBuf,
    pub weight: u64,
}

impl Weighted {
    pub fn once(path: &Path) -> Self {
        Self { path: path.to_owned(), weight: 1 }
    }
}

/// Reads a profile in any of LLVM's formats, or in GCC's.
pub(crate) fn read(path: &Path) -> Result<Profile> {
    read_input(Input::open(path)?, path)
}

/// Also says how to write a profile in the same way.
pub(crate) fn read_with_encoding(path: &Path) -> Result<(Profile, Encoding)> {
    let input = Input::open(path)?;
    let mut encoding = encoding_of(&input.head);
    let profile = read_input(input, path)?;
    encoding.md5_names = profile.has_hashed_names();
    encoding.vtables = profile.has_vtables();
    Ok((profile, encoding))
}

fn read_input(input: Input, path: &Path) -> Result<Profile> {
    if has_binary_magic(&input.head) {
        let stored_size = input.stored_size.clone();
        return decode_unpacked(&input.read_whole()?, stored_size.bytes()).in_file(path);
    }
    if input.head.is_empty() || input.is_binary() {
        return Err(input.wrong_kind("not an LLVM sample profile; it"));
    }
    let mut reader = TextReader::default();
    input.for_each_line(|number, line| {
        reader.line(line).map_err(|error| Error::new(format!("{}:{number}: {error}", path.display())))
    })?;
    Ok(reader.finish())
}

/// Reads and adds up `inputs`, with one of them in memory at a time.
pub(crate) fn read_sum(inputs: impl Iterator<Item = Weighted>, diagnostics: &mut Diagnostics) -> Result<Profile> {
    let mut sum = Profile::default();
    for Weighted { path, weight } in inputs {
        let mut profile = read(&path)?;
        profile.scale(weight);
        let left_out = sum.merge(profile).in_file(&path)?;
        if let Some(first) = left_out.first() {
            diagnostics.warn(format!(
                "{}: left out the functions whose probe checksum differs from an earlier profile's, such as \
                 {first}; the profiles are of different builds",
                path.display()
            ));
        }
    }
    Ok(sum)
}
