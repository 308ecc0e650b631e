//! Notices a recording that is cut short or overwritten while it is read.
//!
//! Recordings are read and not mapped, so that does no harm. But a decoder, or a reader of standard input, would take
//! the new end for the true one.

use std::fs::{DirEntry, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::base::{Error, Result};

/// The regular files of a recording, as they were before it was read.
pub(super) struct FilesAtStart(Vec<(PathBuf, Metadata)>);

impl FilesAtStart {
    pub fn of(recording: &Path) -> Self {
        let mut paths: Vec<_> = match recording.read_dir() {
            Ok(folder) => {
                let is_of_perf = |entry: &DirEntry| entry.file_name().as_encoded_bytes().starts_with(b"data");
                folder.flatten().filter(is_of_perf).map(|entry| entry.path()).collect()
            }
            Err(_) => vec![recording.to_owned()],
        };
        paths.sort();
        Self(paths.into_iter().filter_map(|path| status_of(&path).map(|status| (path, status))).collect())
    }

    /// A file may grow, as it does while perf writes it. It may also be renamed or replaced, since it stays open.
    pub fn check_unchanged(&self) -> Result<()> {
        for (path, before) in &self.0 {
            let is_same_file = |now: &Metadata| (now.dev(), now.ino()) == (before.dev(), before.ino());
            let Some(now) = status_of(path).filter(is_same_file) else { continue };
            let change = if now.len() < before.len() {
                format!("shrank from {} to {} bytes", before.len(), now.len())
            } else if now.len() == before.len() && now.modified().ok() != before.modified().ok() {
                "was written to".to_owned()
            } else {
                continue;
            };
            return Err(Error::in_file(
                path,
                format!("it {change} while it was being read; convert it when it is complete"),
            ));
        }
        Ok(())
    }
}

fn status_of(path: &Path) -> Option<Metadata> {
    let path = if path == Path::new("-") { Path::new("/dev/stdin") } else { path };
    path.metadata().ok().filter(Metadata::is_file)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use crate::samples::{Discard, NoFiles, ReadOptions, Recording, RecordingFormat};

    /// Reads a file that is given `new_length` once its first chunk has been read, and gives the error.
    fn error_on_resizing(contents: &[u8], format: RecordingFormat, new_length: usize) -> Option<String> {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(contents).unwrap();
        let progress = |_| file.as_file().set_len(new_length as u64).unwrap();
        let options = ReadOptions {
            pid: None,
            events: &[],
            files: &NoFiles,
            threads: 1,
            list_mappings: false,
            wants_mispredictions: false,
            wants_single_branches: false,
            progress: &progress,
        };
        Recording::open(file.path(), format).unwrap().read(options, &|| Discard).err().map(|error| error.to_string())
    }

    #[test]
    fn a_recording_may_grow_and_not_shrink_while_it_is_read() {
        let text = " 401000 0x401010/0x401000/P/-/-/0/  0x401010/0x401000/P/-/-/0/\n".repeat(10_000);
        let packed =
            std::fs::File::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/walk.dwarf.flat.data.gz"));
        let mut data = Vec::new();
        std::io::copy(&mut flate2::read::GzDecoder::new(packed.unwrap()), &mut data).unwrap();
        for (contents, format) in [
            (data, RecordingFormat::PerfData),
            (text.clone().into_bytes(), RecordingFormat::PerfScript),
            // This goes through a decoder, which would stop at any end without a word.
            (format!("\u{feff}{text}").into_bytes(), RecordingFormat::PerfScript),
        ] {
            let error = error_on_resizing(&contents, format, contents.len() / 2).unwrap();
            assert!(
                error.contains(&format!("shrank from {} to {} bytes", contents.len(), contents.len() / 2)),
                "{error}"
            );
            assert_eq!(error_on_resizing(&contents, format, contents.len() + 1), None);
        }
    }
}
