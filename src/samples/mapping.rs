//! A mapping, and the file behind it.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::base::{BuildId, FileOffset, Pid, RuntimeAddress};

/// The path of the kernel's own mapping starts with this.
pub(super) const KERNEL_PATH: &[u8] = b"[kernel.kallsyms]";

/// Files are numbered in the order in which they were first mapped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FileId(pub(super) u32);

impl FileId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A file's place in its file system.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Inode {
    pub device: Device,
    pub number: u64,
    /// This tells apart the files that had one number in turn. It is 0 where it is not known.
    pub generation: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Device {
    pub major: u32,
    pub minor: u32,
}

impl Inode {
    /// Whether both are one file, as far as they tell.
    pub fn is_same_as(self, other: Self) -> bool {
        self.device == other.device && self.is_same_but_for_device(other)
    }

    /// On btrfs and overlayfs, a file's mappings and its status name different devices.
    pub fn is_same_but_for_device(self, other: Self) -> bool {
        let generations_agree = self.generation == other.generation || self.generation == 0 || other.generation == 0;
        self.number == other.number && generations_agree
    }
}

/// All that a recording says of which file was mapped. Files that differ in any of it are counted apart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct FileIdentity {
    /// Any ` (deleted)` has been taken off its end.
    pub path: Box<[u8]>,
    /// Whether the file was no longer at its path when the mapping was recorded.
    pub is_deleted: bool,
    /// The id in the mapping's own record. Unlike one from the table of build ids, it is certain to be this file's.
    pub own_build_id: Option<BuildId>,
    pub inode: Option<Inode>,
    /// For anonymous memory, the name of the process, if it is known. The kernel keeps its first 15 bytes.
    pub process_name: Option<Arc<[u8]>>,
}

impl FileIdentity {
    pub(super) fn new(recorded_path: &[u8], own_build_id: Option<BuildId>, inode: Option<Inode>) -> Self {
        let path = recorded_path.strip_suffix(b" (deleted)").unwrap_or(recorded_path);
        // perf writes zeros where it knows no inode.
        let inode = inode.filter(|inode| inode.number != 0);
        Self {
            path: path.into(),
            is_deleted: path.len() != recorded_path.len(),
            own_build_id,
            inode,
            process_name: None,
        }
    }

    /// The path as the recording has it.
    pub(super) fn recorded_path(&self) -> Vec<u8> {
        [&*self.path, if self.is_deleted { b" (deleted)" } else { b"" }].concat()
    }
}

/// One file that a recording shows mapped. A path that was rebuilt during the recording is two of these.
#[derive(Debug, Default)]
pub(crate) struct MappedFile {
    pub id: FileId,
    pub identity: FileIdentity,
    /// Its own id, or else the one that the table of build ids had for its path when it was mapped.
    pub build_id: Option<BuildId>,
    /// Whether it is the kernel or one of its modules.
    pub in_kernel: bool,
}

impl MappedFile {
    pub fn path(&self) -> &[u8] {
        &self.identity.path
    }

    /// The path, for messages.
    pub fn path_text(&self) -> String {
        String::from_utf8_lossy(self.path()).into_owned()
    }

    /// The last part of the path. Traces from Windows have backslashes.
    pub fn name(&self) -> &[u8] {
        &self.path()[memchr::memrchr2(b'/', b'\\', self.path()).map_or(0, |separator| separator + 1)..]
    }

    /// For the kernel itself, the symbol by which its mapping is placed; empty if perf named none.
    pub fn kernel_anchor(&self) -> Option<&[u8]> {
        self.path().strip_prefix(KERNEL_PATH)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MappingKind {
    /// Code from a file.
    Code,
    /// Executable memory with no file behind it: generated code, or a program's code that was moved to huge pages.
    Anonymous,
    /// A part of a file that is not executable. It matters only for saying whose the anonymous code beside it is.
    Data,
}

#[derive(Debug)]
pub(crate) struct Mapping {
    pub file: Arc<MappedFile>,
    pub kind: MappingKind,
    pub start: RuntimeAddress,
    pub size: u64,
    pub offset: FileOffset,
    /// A later mapping has a greater number.
    pub number: u32,
    pub(super) pid: Pid,
    /// This keeps the answer of [`FileLookup::is_wanted`].
    pub(super) is_wanted: OnceLock<bool>,
}

impl Mapping {
    /// Made-up traces may give no size, so a mapping holds at least its start.
    pub fn addresses(&self) -> Range<u64> {
        self.start.0..self.start.0.saturating_add(self.size.max(1))
    }

    pub(super) fn offset_of(&self, address: RuntimeAddress) -> FileOffset {
        FileOffset(address.0.wrapping_sub(self.start.0).wrapping_add(self.offset.0))
    }

    pub(super) fn address_of(&self, offset: FileOffset) -> RuntimeAddress {
        RuntimeAddress(offset.0.wrapping_sub(self.offset.0).wrapping_add(self.start.0))
    }

    #[cfg(test)]
    pub(super) fn numbered(number: u32) -> Arc<Self> {
        Arc::new(Self {
            file: Arc::default(),
            kind: MappingKind::Code,
            start: RuntimeAddress(0),
            size: 0,
            offset: FileOffset(0),
            number,
            pid: Pid(1),
            is_wanted: OnceLock::new(),
        })
    }
}

/// A file that is stored whole and uncompressed within another.
#[derive(Clone)]
pub(crate) struct ArchiveMember {
    pub name: Box<[u8]>,
    /// Where it starts in the archive.
    pub start: FileOffset,
    pub build_id: Option<BuildId>,
}

/// What the reader of a recording needs to know of the mapped files, and cannot see in the recording.
pub(crate) trait FileLookup: Sync {
    /// Each pass over a recording numbers its files anew, and calls this first.
    fn forget_file_ids(&self);

    /// The member that `offset` lies in, if the file is an archive.
    fn member_at(&self, file: &FileIdentity, offset: FileOffset) -> Option<ArchiveMember>;

    /// Whether samples in the mapping may be counted.
    fn is_wanted(&self, mapping: &Mapping) -> bool;
}

/// A machine that has none of the files.
pub(crate) struct NoFiles;

impl FileLookup for NoFiles {
    fn forget_file_ids(&self) {}

    fn member_at(&self, _: &FileIdentity, _: FileOffset) -> Option<ArchiveMember> {
        None
    }

    fn is_wanted(&self, _: &Mapping) -> bool {
        false
    }
}
