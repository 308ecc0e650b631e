//! Finds the processes to record, in `/proc`. A host's shows those of its containers too.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The kernel keeps this much of a process's name.
const NAME_BYTES: usize = 15;

/// The kernel marks the path of a file that is no longer there.
pub(super) fn without_deletion_mark(path: &OsStr) -> &OsStr {
    path.as_bytes().strip_suffix(b" (deleted)").map_or(path, OsStr::from_bytes)
}

/// A process is recorded if it has any of these.
#[derive(Clone, Debug)]
pub(crate) struct Selection {
    pub names: Vec<OsString>,
    /// A whole path, or the names of some folders in a row anywhere in it. The groups beneath are included.
    pub cgroups: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Process(pub u32);

impl Process {
    pub fn file(self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.0).into()
    }

    /// Fails if the process has ended, is part of the kernel, or may not be traced.
    pub fn check_access(self) -> io::Result<()> {
        fs::read_link(self.file("exe"))?;
        File::open(self.file("mem"))?;
        let status = fs::read(self.file("status"))?;
        if memchr::memmem::find(&status, b"\nTracerPid:\t0\n").is_none() {
            return Err(io::Error::other("it is being debugged or recorded already"));
        }
        Ok(())
    }

    /// Whether it is a collector or one of its helpers, which a control group may hold too.
    fn is_ours(self) -> bool {
        [std::process::id(), std::os::unix::process::parent_id()].contains(&self.0)
            && fs::read_link(self.file("exe")).ok() == fs::read_link("/proc/self/exe").ok()
    }
}

impl Selection {
    pub(super) fn processes(&self) -> io::Result<Vec<Process>> {
        let numbers = fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        Ok(numbers.map(Process).filter(|&process| self.has(process) && !process.is_ours()).collect())
    }

    fn has(&self, process: Process) -> bool {
        (!self.names.is_empty() && self.has_name_of(process))
            || (!self.cgroups.is_empty() && self.has_cgroup_of(process))
    }

    fn has_name_of(&self, process: Process) -> bool {
        let own_name = fs::read(process.file("comm")).unwrap_or_default();
        let program = fs::read_link(process.file("exe")).unwrap_or_default();
        let program = Path::new(without_deletion_mark(program.as_os_str()));
        self.names.iter().any(|name| {
            let kept_part = &name.as_bytes()[..name.len().min(NAME_BYTES)];
            program.file_name() == Some(name) || program == name || own_name.strip_suffix(b"\n") == Some(kept_part)
        })
    }

    fn has_cgroup_of(&self, process: Process) -> bool {
        let table = fs::read(process.file("cgroup")).unwrap_or_default();
        let paths = table.split(|&byte| byte == b'\n').filter_map(|line| line.splitn(3, |&byte| byte == b':').nth(2));
        paths
            .map(|path| Path::new(std::ffi::OsStr::from_bytes(path)))
            .any(|path| self.cgroups.iter().any(|it| lies_in(path, it)))
    }
}

fn lies_in(cgroup: &Path, wanted: &Path) -> bool {
    match wanted.strip_prefix("/sys/fs/cgroup") {
        Ok(within_mount) => cgroup.starts_with(Path::new("/").join(within_mount)),
        Err(_) if wanted.is_absolute() => cgroup.starts_with(wanted),
        Err(_) => cgroup.ancestors().any(|ancestor| ancestor.ends_with(wanted)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_control_group_is_named_by_whole_folders() {
        let has = |wanted: &str| lies_in(Path::new("/system.slice/redis.service/worker"), Path::new(wanted));
        for wanted in
            ["/", "/system.slice", "redis.service", "system.slice/redis.service/", "/sys/fs/cgroup/system.slice"]
        {
            assert!(has(wanted), "{wanted}");
        }
        for wanted in ["/redis.service", "redis", "system.slice/worker", "/sys/fs/cgroup/redis.service"] {
            assert!(!has(wanted), "{wanted}");
        }
    }
}
