//! The records that change an address space, whichever format they were read from.

use std::io::Write;

use super::mapping::{FileIdentity, FileLookup, KERNEL_PATH, MappingKind};
use crate::base::{BuildId, FileOffset, Pid, RuntimeAddress};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Event {
    Map(MapEvent),
    /// A new process, with a copy of its parent's mappings.
    Fork {
        child: Pid,
        parent: Pid,
    },
    /// A process's main thread has a new name, which after an `exec` is that of its program.
    Named {
        process: Pid,
        name: Box<[u8]>,
        is_exec: bool,
    },
    Thread {
        thread: Pid,
        process: Pid,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct MapEvent {
    pub pid: Pid,
    pub start: RuntimeAddress,
    pub size: u64,
    pub offset: FileOffset,
    pub executable: bool,
    pub has_huge_pages: bool,
    pub file: FileIdentity,
    /// The id that the table of build ids has for the file's path.
    pub listed_build_id: Option<BuildId>,
}

impl MapEvent {
    pub fn is_in_kernel(&self) -> bool {
        self.pid == Pid::KERNEL || self.file.path.starts_with(KERNEL_PATH)
    }

    /// Gives `None` for plain memory, which has no bearing on code.
    pub fn kind(&self) -> Option<MappingKind> {
        // perf makes up the kernel's mappings, for its code alone, and may leave their protection empty.
        if self.is_in_kernel() {
            return Some(MappingKind::Code);
        }
        match (self.executable, self.has_file()) {
            (true, true) => Some(MappingKind::Code),
            (true, false) => Some(MappingKind::Anonymous),
            (false, true) => Some(MappingKind::Data),
            (false, false) => None,
        }
    }

    fn has_file(&self) -> bool {
        const NO_FILE: [&str; 10] = [
            "//",
            "/anon_hugepage",
            "/memfd:",
            "/dev/zero",
            "/dev/hugepages/",
            "/SYSV",
            "/tmp/perf-",
            "[anon",
            "[heap",
            "[stack",
        ];
        let path = &self.file.path;
        let is_anonymous = self.has_huge_pages
            || NO_FILE.iter().any(|prefix| path.starts_with(prefix.as_bytes()))
            || memchr::memmem::find(path, b"hugetlbfs").is_some();
        !is_anonymous || self.file.own_build_id.is_some() || self.listed_build_id.is_some()
    }

    /// If it maps code from within an archive, gives the same as a mapping of that member, `ARCHIVE!/MEMBER`.
    pub fn of_archive_member(&self, files: &dyn FileLookup) -> Option<Self> {
        if self.offset.0 == 0 || self.is_in_kernel() || self.kind() != Some(MappingKind::Code) {
            return None;
        }
        let member = files.member_at(&self.file, self.offset)?;
        let file = FileIdentity {
            path: [&*self.file.path, b"!/", &member.name].concat().into(),
            own_build_id: self.file.own_build_id.clone().or(member.build_id),
            ..self.file.clone()
        };
        Some(Self { file, offset: FileOffset(self.offset.0 - member.start.0), listed_build_id: None, ..*self })
    }

    pub fn list(&self, listing: &mut Vec<u8>) {
        listing.extend_from_slice(b"Mmap: Binary ");
        listing.extend(self.file.recorded_path());
        let _ = writeln!(listing, " loaded at {:#x}: ", self.start.0);
    }
}
