//! No output may take the place of an input, under whatever name or link.

use std::fs::{self, File, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::kind::FileKind;
use crate::base::{Error, Result};

/// Fails if `output` is one of `inputs`, or a file directly in one that is a folder. `-` is standard input.
///
/// It also fails if `output` is any program or debug file, since a run finds many of those by itself.
pub(crate) fn refuse_overwriting<'a>(output: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let Some(existing) = fs::metadata(output).ok().filter(|file| file.is_file() && output != Path::new("-")) else {
        return Ok(());
    };
    let refuse = |what: String| Err(Error::in_file(output, format!("it is {what}; name another file to write to")));
    for input in inputs {
        let path = if input == Path::new("-") { Path::new("/dev/stdin") } else { input };
        let in_folder = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
        if in_folder.chain([path.to_owned()]).any(|file| is_file_of(&file, &existing)) {
            return refuse(format!("also an input of this run, as {}", input.display()));
        }
    }
    let mut head = [0; 4];
    let is_read = File::open(output).and_then(|mut file| file.read_exact(&mut head)).is_ok();
    // A text profile can start with the two letters that mark a Windows program, but has no zero byte after them.
    if is_read && FileKind::of(&head) == FileKind::Program && (head[0] != b'M' || head.contains(&0)) {
        return refuse("a program or a debug file, which no output may replace".into());
    }
    Ok(())
}

fn is_file_of(path: &Path, metadata: &Metadata) -> bool {
    fs::metadata(path).is_ok_and(|other| other.dev() == metadata.dev() && other.ino() == metadata.ino())
}
