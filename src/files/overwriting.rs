//! No output may take the place of an input, under whatever name or link.

use std::cell::OnceCell;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::kind::FileKind;
use crate::base::{Error, HashMap, Result};

/// A file's device and inode.
type Identity = (u64, u64);

/// The inputs of a run. They are looked at once, and only if some output exists.
pub(crate) struct ProtectedFiles<'a> {
    inputs: Vec<&'a PathBuf>,
    by_identity: OnceCell<HashMap<Identity, &'a PathBuf>>,
}

pub(crate) fn refuse_overwriting<'a>(output: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    ProtectedFiles::new(inputs).refuse_overwriting(output)
}

impl<'a> ProtectedFiles<'a> {
    /// The files directly in an input that is a folder count too. `-` is standard input.
    pub fn new(inputs: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        Self { inputs: inputs.into_iter().collect(), by_identity: OnceCell::new() }
    }

    fn identify(&self) -> HashMap<Identity, &'a PathBuf> {
        let mut by_identity = HashMap::default();
        for &input in &self.inputs {
            let path = if input == Path::new("-") { Path::new("/dev/stdin") } else { input };
            let in_folder = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
            for file in in_folder.chain([path.to_owned()]).filter_map(|file| fs::metadata(file).ok()) {
                by_identity.entry((file.dev(), file.ino())).or_insert(input);
            }
        }
        by_identity
    }

    /// Fails if `output` is one of them. It also fails for any program or debug file, since a run finds many of those by
    /// itself.
    pub fn refuse_overwriting(&self, output: &Path) -> Result<()> {
        let Some(existing) = fs::metadata(output).ok().filter(|file| file.is_file() && output != Path::new("-")) else {
            return Ok(());
        };
        let refuse = |what: String| Err(Error::in_file(output, format!("it is {what}; name another file to write to")));
        if let Some(input) = self.by_identity.get_or_init(|| self.identify()).get(&(existing.dev(), existing.ino())) {
            return refuse(format!("also an input of this run, as {}", input.display()));
        }
        let mut head = [0; 4];
        let is_read = File::open(output).and_then(|mut file| file.read_exact(&mut head)).is_ok();
        // A text profile can start with the two letters that mark a Windows program, but has no zero byte after them.
        if is_read && FileKind::of(&head) == FileKind::Program && (head[0] != b'M' || head.contains(&0)) {
            return refuse("a program or a debug file, which no output may replace".into());
        }
        Ok(())
    }
}
