//! The folder of counters files: their names, and the cap on their size.
//!
//! ```text
//! redis-server_5f0c…9a_20261229T150312.046Z_cache-17.counters      the program, the build, the time in UTC, the host
//! ```

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::base::{InFile, Result};
use crate::binary::Build;
use crate::files::{TEMPORARY_PREFIX, write_output};

/// A temporary file of this age was left by a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);
/// A file's name can have 255 bytes.
const LONGEST_PART: usize = 64;

#[derive(Clone, Debug)]
pub(crate) struct Folder {
    pub path: PathBuf,
    pub max_bytes: u64,
}

/// Leaves only what needs no quoting in a shell or a URL, and no underscore.
fn plain(text: &[u8]) -> String {
    let kept = |&byte: &u8| if byte.is_ascii_alphanumeric() || byte == b'.' { char::from(byte) } else { '-' };
    let text: String = text.iter().take(LONGEST_PART).map(kept).collect();
    text.trim_start_matches(['.', '-']).to_owned()
}

pub(super) fn file_name(program: &Path, build: &Build, time: SystemTime) -> String {
    let program = plain(program.file_name().unwrap_or_default().as_encoded_bytes());
    let time = humantime::format_rfc3339_millis(time).to_string().replace(['-', ':'], "");
    let host = plain(fs::read("/proc/sys/kernel/hostname").unwrap_or_default().trim_ascii());
    format!("{program}_{}_{time}_{host}.counters", build.digits())
}

/// The time in the name of one of our files. Such times sort as text.
fn time_in(name: &str) -> Option<&str> {
    let [_program, build, time, _host] = Vec::from_iter(name.strip_suffix(".counters")?.split('_'))[..] else {
        return None;
    };
    let is_time = time.len() == "20261229T150312.046Z".len() && time.ends_with('Z');
    (is_time && build.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(time)
}

impl Folder {
    /// Fails unless a file can be made in it.
    pub fn prepare(&self) -> Result<()> {
        fs::create_dir_all(&self.path).in_file(&self.path)?;
        match tempfile::Builder::new().prefix(TEMPORARY_PREFIX).tempfile_in(&self.path) {
            Err(error) if error.kind() != std::io::ErrorKind::StorageFull => Err(error.kind().into()),
            _ => Ok::<_, std::io::Error>(()),
        }
        .in_file(&self.path)
    }

    /// Makes room first, and gives the number of files that this has cost. The newest file stays, however large it is.
    pub(super) fn add(&self, name: &str, bytes: &[u8]) -> Result<usize> {
        let dropped = self.shrink_to(self.max_bytes.saturating_sub(bytes.len() as u64)).in_file(&self.path)?;
        write_output(&self.path.join(name), bytes)?;
        Ok(dropped)
    }

    /// An uploader may take files away meanwhile, and files of other names are none of our business.
    fn shrink_to(&self, bytes: u64) -> std::io::Result<usize> {
        let mut ours = Vec::new();
        for entry in fs::read_dir(&self.path)?.flatten() {
            let (Ok(name), Ok(status)) = (entry.file_name().into_string(), entry.metadata()) else { continue };
            let age = status.modified()?.elapsed().unwrap_or_default();
            if name.starts_with(TEMPORARY_PREFIX) && age > ABANDONED_AFTER {
                let _ = fs::remove_file(entry.path());
            } else if let Some(time) = time_in(&name) {
                ours.push((time.to_owned(), entry.path(), status.len()));
            }
        }
        ours.sort();
        let mut total: u64 = ours.iter().map(|(_, _, size)| size).sum();
        let mut dropped = 0;
        for (_, path, size) in ours {
            if total <= bytes {
                break;
            }
            dropped += usize::from(fs::remove_file(path).is_ok());
            total -= size;
        }
        Ok(dropped)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_of_our_own_files_make_room() {
        let temporary = tempfile::tempdir().unwrap();
        let folder = Folder { path: temporary.path().to_owned(), max_bytes: 250 };
        fs::write(folder.path.join("other.counters"), [0; 1000]).unwrap();
        let name = |program: &str, second| {
            file_name(Path::new(program), &Build::CodeHash(0xab), SystemTime::UNIX_EPOCH + Duration::from_secs(second))
        };
        assert!(name("/opt/.my app_1", 61).starts_with("my-app-1_00000000000000ab_19700101T000101.000Z_"));
        let names = [name("z", 1), name("a", 2), name("m", 3)];
        assert_eq!(names.each_ref().map(|name| folder.add(name, &[0; 100]).unwrap()), [0, 0, 1]);
        assert_eq!(names.map(|name| folder.path.join(name).exists()), [false, true, true]);
        assert!(folder.path.join("other.counters").exists());
    }
}
