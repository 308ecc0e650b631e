//! The files that one process has mapped as code at one moment.

use std::sync::Arc;

use crate::base::{BuildId, FileOffset, Pid, RuntimeAddress};

/// How many loads of one file are remembered where the samples do not say which process they are from.
const MAX_LOADS_OF_A_FILE: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FileId(pub(super) u32);

impl FileId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A file as the recording names it. A path that was rebuilt during the recording is two of these.
#[derive(Debug)]
pub(crate) struct MappedFile {
    pub id: FileId,
    /// Any ` (deleted)` has been taken off its end.
    pub path: Box<[u8]>,
    pub build_id: Option<BuildId>,
    /// Whether it is the kernel or one of its modules.
    pub in_kernel: bool,
}

impl MappedFile {
    /// The path, for messages.
    pub fn path_text(&self) -> String {
        String::from_utf8_lossy(&self.path).into_owned()
    }

    /// The last part of the path. Traces from Windows have backslashes.
    pub fn name(&self) -> &[u8] {
        &self.path[memchr::memrchr2(b'/', b'\\', &self.path).map_or(0, |separator| separator + 1)..]
    }

    /// For the kernel itself, the symbol by which its mapping is placed; empty if perf named none.
    pub fn kernel_anchor(&self) -> Option<&[u8]> {
        self.path.strip_prefix(b"[kernel.kallsyms]")
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Mapping {
    pub file: Arc<MappedFile>,
    pub start: RuntimeAddress,
    pub size: u64,
    pub offset: FileOffset,
    pub(super) pid: Pid,
}

impl Mapping {
    pub fn contains(&self, address: RuntimeAddress) -> bool {
        address.0.wrapping_sub(self.start.0) < self.size
    }

    pub(super) fn offset_of(&self, address: RuntimeAddress) -> FileOffset {
        FileOffset(address.0.wrapping_sub(self.start.0).wrapping_add(self.offset.0))
    }

    pub(super) fn address_of(&self, offset: FileOffset) -> Option<RuntimeAddress> {
        let distance = offset.0.checked_sub(self.offset.0).filter(|&distance| distance < self.size)?;
        Some(RuntimeAddress(self.start.0.wrapping_add(distance)))
    }

    /// Whether both are parts of one load of one file.
    fn continues(&self, other: &Self) -> bool {
        self.file.id == other.file.id && self.offset_of(other.start) == other.offset
    }
}

/// Equal ids mean equal mappings, so that what is derived from them can be kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct SpaceId {
    pub(super) user: Option<u32>,
    pub(super) kernel: Option<u32>,
    pub(super) pooled: bool,
}

#[derive(Debug, Default)]
pub(crate) struct AddressSpace {
    pub id: SpaceId,
    /// The oldest mapping comes first.
    pub(super) user: Vec<Mapping>,
    pub(super) kernel: Arc<Vec<Mapping>>,
}

impl AddressSpace {
    /// The address space of text that shows no mappings.
    #[cfg(test)]
    pub fn pooled_and_empty() -> Self {
        Self { id: SpaceId { pooled: true, ..SpaceId::default() }, ..Self::default() }
    }

    /// Whether this is the mappings of all processes together, for a sample that does not say which it is from.
    pub fn is_pooled(&self) -> bool {
        self.id.pooled
    }

    /// The mappings, newest first.
    pub fn mappings(&self) -> impl DoubleEndedIterator<Item = &Mapping> {
        self.user.iter().rev().chain(self.kernel.iter().rev())
    }

    pub fn mapping_at(&self, address: RuntimeAddress) -> Option<&Mapping> {
        self.mappings().find(|mapping| mapping.contains(address))
    }
}

/// Whose mappings a list holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sharing {
    OneProcess,
    /// The list is for all processes together, so different files may lie at one address.
    Pooled,
}

/// Adds `new`. perf does not record unmapping, so we learn of it when something else takes the place.
pub(super) fn map(mappings: &mut Vec<Mapping>, new: &Mapping, sharing: Sharing) {
    let pooled = sharing == Sharing::Pooled;
    let mut loads = if pooled { mappings.iter().filter(|old| old.file.id == new.file.id).count() } else { 0 };
    mappings.retain(|old| {
        let same_file = old.file.id == new.file.id;
        if same_file && loads >= MAX_LOADS_OF_A_FILE {
            loads -= 1;
            return false;
        }
        if old.continues(new) {
            let is_repeated = old.start == new.start && old.size <= new.size;
            return !is_repeated;
        }
        let overlaps = old.contains(new.start) || new.contains(old.start);
        let is_of_another_process = pooled && !same_file && old.pid != new.pid;
        !overlaps || is_of_another_process
    });
    mappings.push(new.clone());
}
