//! What `/proc` says of a process. A host's shows those of its containers too.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use profgen_record::TRACING_PROCESS_NAME;

/// The kernel keeps this much of a process's name.
const NAME_BYTES: usize = 15;

/// The kernel marks the path of a file that is no longer there.
pub(super) fn without_deletion_mark(path: &OsStr) -> &OsStr {
    path.as_bytes().strip_suffix(b" (deleted)").map_or(path, OsStr::from_bytes)
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Process {
    pub id: u32,
    /// A main thread that has ended shows neither memory nor files, so this is one that lives.
    thread: u32,
}

fn numbers_in(folder: &str) -> io::Result<impl Iterator<Item = u32> + use<>> {
    Ok(fs::read_dir(folder)?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()))
}

fn name_of(id: u32) -> Vec<u8> {
    let mut line = fs::read(format!("/proc/{id}/comm")).unwrap_or_default();
    line.pop();
    line
}

/// Whether a process does the work of a recorder or of a collector's round.
pub(super) fn is_recorder(id: u32) -> bool {
    name_of(id) == TRACING_PROCESS_NAME.as_bytes()
}

impl Process {
    /// All that run a program, which leaves out the kernel's.
    pub fn all() -> io::Result<Vec<Self>> {
        let runs_a_program = |thread: &u32| {
            !fs::read_link(format!("/proc/{thread}/exe")).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
        };
        let find = |id: u32| {
            let any_thread = || numbers_in(&format!("/proc/{id}/task")).ok()?.find(runs_a_program);
            Some(Self { id, thread: Some(id).filter(runs_a_program).or_else(any_thread)? })
        };
        Ok(numbers_in("/proc")?.filter_map(find).collect())
    }

    pub fn file(self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.thread).into()
    }

    /// Fails if the process has ended, or may not be traced.
    pub fn check_access(self) -> io::Result<()> {
        File::open(self.file("mem"))?;
        let status = fs::read(self.file("status"))?;
        let status = String::from_utf8_lossy(&status);
        let tracer = status.lines().find_map(|line| line.strip_prefix("TracerPid:")?.trim().parse::<u32>().ok());
        // Another recorder lets go after a moment, and its thread may be gone already.
        if tracer.is_some_and(|tracer| !is_recorder(tracer) && !name_of(tracer).is_empty()) {
            return Err(io::Error::other("it is being debugged"));
        }
        Ok(())
    }

    /// Whether it is our collector, or records for any, which a control group may hold too.
    pub fn is_recorder(self) -> bool {
        let is_our_collector = self.id == std::os::unix::process::parent_id()
            && fs::read_link(self.file("exe")).ok() == fs::read_link("/proc/self/exe").ok();
        is_our_collector || is_recorder(self.id)
    }

    pub fn has_any_name(self, names: &[PathBuf]) -> bool {
        let own_name = name_of(self.id);
        let program = fs::read_link(self.file("exe")).unwrap_or_default();
        let program = Path::new(without_deletion_mark(program.as_os_str()));
        names.iter().map(|name| name.as_os_str()).any(|name| {
            let kept_part = &name.as_bytes()[..name.len().min(NAME_BYTES)];
            program.file_name() == Some(name) || program == name || own_name == kept_part
        })
    }
}
