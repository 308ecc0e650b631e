//! Whether a recorded file may be a binary, and for how good a reason.
//!
//! While the recording is read, every file that may be the binary is counted, each by itself. Afterwards `best_files`
//! picks those that match best, and the samples of the others are dropped.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::biases;
use super::inodes::inode_at;
use crate::base::{BuildId, FileOffset, RuntimeAddress};
use crate::binary::LoadBias;
use crate::count::TargetBinary;
use crate::samples::{FileIdentity, Inode, MappedFile, Mapping, MappingKind};

/// Why a mapped file is taken for a binary, from the weakest reason to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Match {
    /// It is anonymous memory, just where the binary's code was linked to be, or just as large in a process of its name.
    Address,
    /// It has another name and the binary's inode number, which a file that is gone may have had before.
    InodeNumber,
    /// It would match, but its build id is another.
    OtherBuild,
    Name,
    /// It was at the binary's path, and is not the file that is there now.
    Replaced,
    Path,
    /// The settings say so.
    Stated,
    Inode,
    BuildId,
}

/// A target binary, with what it takes to recognize it in a recording.
#[derive(Clone)]
pub(crate) struct Matcher {
    pub target: Arc<TargetBinary>,
    /// Its path with all links followed.
    pub real_path: PathBuf,
    inode: Option<Inode>,
    /// Whether it is said to be the kernel, whatever its name.
    is_kernel: bool,
    recorded_as: Vec<RecordedAs>,
}

pub(crate) fn path_of(file: &MappedFile) -> &Path {
    Path::new(OsStr::from_bytes(file.path()))
}

/// Says which of a recording's files the binary is.
#[derive(Clone, Debug)]
pub(crate) struct RecordedAs {
    pub path: Box<[u8]>,
    /// Where the binary starts within that file or, if that is anonymous memory, the address that it was loaded at.
    pub offset: Option<u64>,
}

impl RecordedAs {
    /// A path without a slash is a file's name, in whatever folder.
    pub fn names(&self, file: &FileIdentity) -> bool {
        match file.path.strip_suffix(&*self.path) {
            Some([]) => true,
            Some([.., b'/' | b'\\']) => !self.path.contains(&b'/'),
            _ => false,
        }
    }
}

impl Matcher {
    pub fn new(target: TargetBinary, is_kernel: bool, recorded_as: &[RecordedAs]) -> Self {
        Self {
            real_path: target.image.path().canonicalize().unwrap_or_default(),
            inode: inode_at(target.image.path()),
            is_kernel: is_kernel && !target.image.layout.is_module,
            recorded_as: recorded_as.to_vec(),
            target: Arc::new(target),
        }
    }

    pub fn build_id(&self) -> Option<&BuildId> {
        self.target.image.build_id.as_ref()
    }

    /// `build_id` is the file's, if the recording has it.
    pub fn rate(&self, mapping: &Mapping, build_id: Option<&BuildId>) -> Option<Match> {
        let Some((theirs, ours)) = build_id.zip(self.build_id()) else { return self.rate_without_ids(mapping) };
        if theirs.matches(ours) {
            return Some(Match::BuildId);
        }
        self.rate_without_ids(mapping).filter(|&rating| rating >= Match::Name).map(|_| Match::OtherBuild)
    }

    pub fn rate_without_ids(&self, mapping: &Mapping) -> Option<Match> {
        let file = &*mapping.file;
        if self.recorded_as.iter().any(|stated| stated.names(&file.identity)) {
            return Some(Match::Stated);
        }
        if mapping.kind == MappingKind::Anonymous {
            return (!self.biases(mapping).is_empty()).then_some(Match::Address);
        }
        let by_path = self.rate_by_path(file);
        let Some((theirs, ours)) = file.identity.inode.zip(self.inode) else { return by_path };
        if theirs == ours && ours.generation != 0 {
            return Some(Match::Inode);
        }
        match by_path {
            Some(Match::Path) if theirs.is_same_but_for_device(ours) => Some(Match::Inode),
            // On another device, the recording may be from a machine that has its own copy.
            Some(Match::Path) if theirs.device == ours.device => Some(Match::Replaced),
            Some(_) if theirs.is_same_as(ours) => Some(Match::Inode),
            None if theirs.is_same_as(ours) => Some(Match::InodeNumber),
            _ => by_path,
        }
    }

    fn names(&self) -> impl Iterator<Item = &[u8]> {
        let image = &self.target.image;
        [image.path(), &self.real_path, &image.name].into_iter().filter_map(Path::file_name).map(OsStr::as_bytes)
    }

    fn names_the_process(&self, mapping: &Mapping) -> bool {
        const PROCESS_NAME_BYTES: usize = 15;
        let process = mapping.file.identity.process_name.as_deref();
        self.names().any(|name| Some(&name[..name.len().min(PROCESS_NAME_BYTES)]) == process)
    }

    fn rate_by_path(&self, file: &MappedFile) -> Option<Match> {
        let image = &self.target.image;
        let mut names = self.names();
        let has_its_name = if file.kernel_anchor().is_some() {
            self.is_kernel || names.any(|name| name.starts_with(b"vmlinux"))
        } else if self.is_kernel {
            false
        } else if path_of(file).canonicalize().is_ok_and(|path| path == self.real_path) {
            return Some(if file.identity.is_deleted { Match::Replaced } else { Match::Path });
        } else if image.layout.is_module {
            file.in_kernel && names.any(|name| module_name(name) == module_name(file.name()))
        } else if image.layout.is_pe {
            names.any(|name| name.eq_ignore_ascii_case(file.name()))
        } else {
            names.any(|name| name == file.name())
        };
        has_its_name.then_some(Match::Name)
    }

    /// The load biases that a mapping of a matching file can give the binary, likeliest first. There are none if it
    /// holds no part of the binary.
    pub fn biases(&self, mapping: &Mapping) -> Vec<LoadBias> {
        let image = &self.target.image;
        let stated = self.recorded_as.iter().find(|stated| stated.names(&mapping.file.identity));
        match (mapping.kind, stated.map(|stated| stated.offset)) {
            (MappingKind::Anonymous, Some(Some(base))) => biases::loaded_at(image, mapping, RuntimeAddress(base)),
            (MappingKind::Anonymous, Some(None)) => biases::by_size(image, mapping),
            (MappingKind::Anonymous, None) if biases::is_at_link_time_address(image, mapping) => {
                vec![LoadBias::default()]
            }
            (MappingKind::Anonymous, None) if self.names_the_process(mapping) => biases::by_size(image, mapping),
            (MappingKind::Anonymous, None) => Vec::new(),
            (_, Some(Some(start))) => biases::of_part_of_file(image, mapping, FileOffset(start)),
            (_, _) => biases::of_file(image, mapping),
        }
    }
}

/// `snd-hda.ko.xz` and `[snd_hda]` are one module.
fn module_name(name: &[u8]) -> Vec<u8> {
    let stem = name.iter().filter(|byte| !b"[]".contains(byte)).take_while(|&&byte| byte != b'.');
    stem.map(|&byte| if byte == b'-' { b'_' } else { byte }).collect()
}
