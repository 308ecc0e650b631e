//! Which of a recording's files a binary is.
//!
//! While the recording is read, every file that may be the binary is counted, each by itself. Afterwards
//! [`BestFiles`] picks those that match best, and the samples of the others are dropped.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::problems::ConvertProblem;
use crate::base::{BuildId, Error, HashMap, Result};
use crate::count::TargetBinary;
use crate::recording::{FileId, MappedFile, Mapping};

/// Why a mapped file is taken for a binary, from the weakest reason to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Match {
    /// The name or the path is the same, and the build id is not.
    OtherBuild,
    Name,
    Path,
    BuildId,
}

/// A target binary, with what it takes to recognize it in a recording.
#[derive(Clone)]
pub(super) struct Matcher {
    pub target: Arc<TargetBinary>,
    /// Its path with all links followed.
    real_path: PathBuf,
    /// Whether it is said to be the kernel, whatever its name.
    is_kernel: bool,
}

pub(super) fn path_of(file: &MappedFile) -> &Path {
    Path::new(OsStr::from_bytes(&file.path))
}

impl Matcher {
    pub fn new(target: TargetBinary, is_kernel: bool) -> Self {
        let real_path = target.image.path().canonicalize().unwrap_or_default();
        let is_kernel = is_kernel && !target.image.layout.is_module;
        Self { target: Arc::new(target), real_path, is_kernel }
    }

    /// `build_id` is the file's, if the recording has it.
    pub fn rate(&self, file: &MappedFile, build_id: Option<&BuildId>) -> Option<Match> {
        match (build_id, &self.target.image.build_id) {
            (Some(theirs), Some(ours)) if theirs.matches(ours) => Some(Match::BuildId),
            (Some(_), Some(_)) => self.rate_by_path(file).map(|_| Match::OtherBuild),
            _ => self.rate_by_path(file),
        }
    }

    fn rate_by_path(&self, file: &MappedFile) -> Option<Match> {
        let image = &self.target.image;
        let mut names = [image.path(), &self.real_path].into_iter().filter_map(Path::file_name).map(OsStr::as_bytes);
        let has_its_name = if file.kernel_anchor().is_some() {
            self.is_kernel || names.any(|name| name.starts_with(b"vmlinux"))
        } else if self.is_kernel {
            false
        } else if path_of(file).canonicalize().is_ok_and(|path| path == self.real_path) {
            return Some(Match::Path);
        } else if image.layout.is_module {
            file.in_kernel && names.any(|name| module_name(name) == module_name(file.name()))
        } else if image.layout.is_pe {
            names.any(|name| name.eq_ignore_ascii_case(file.name()))
        } else {
            names.any(|name| name == file.name())
        };
        has_its_name.then_some(Match::Name)
    }
}

/// `snd-hda.ko.xz` and `[snd_hda]` are one module.
fn module_name(name: &[u8]) -> Vec<u8> {
    let stem = name.iter().filter(|byte| !b"[]".contains(byte)).take_while(|&&byte| byte != b'.');
    stem.map(|&byte| if byte == b'-' { b'_' } else { byte }).collect()
}

/// A file that may be the binary, by its last mapping.
struct RatedFile<'a> {
    mapping: &'a Mapping,
    build_id: Option<&'a BuildId>,
    rating: Match,
}

/// The files of one recording that match a binary best.
pub(super) struct BestFiles<'a> {
    files: Vec<RatedFile<'a>>,
    /// A file that has the binary's build id and was not counted, because a pipe showed the id only after the samples.
    pub named_too_late: Option<&'a MappedFile>,
}

impl<'a> BestFiles<'a> {
    /// `was_counted` says whether a file was taken for the binary while the recording was read.
    pub fn choose(
        matcher: &Matcher,
        last_mappings: &'a [Mapping],
        build_ids: &'a HashMap<Box<[u8]>, BuildId>,
        was_counted: impl Fn(&MappedFile) -> bool,
    ) -> Self {
        let mut files = Vec::new();
        let mut named_too_late = None;
        for mapping in last_mappings {
            let file = &*mapping.file;
            let build_id = file.build_id.as_ref().or_else(|| build_ids.get(&file.path));
            let Some(rating) = matcher.rate(file, build_id) else { continue };
            if was_counted(file) {
                files.push(RatedFile { mapping, build_id, rating });
            } else if rating == Match::BuildId && file.build_id.is_none() && named_too_late.is_none() {
                named_too_late = Some(file);
            }
        }
        // A file at the binary's own path is the binary, even beside a copy that has a build id where it has none.
        if let Some(best) = files.iter().map(|file| file.rating).max() {
            files.retain(|file| file.rating >= best.min(Match::Path));
        }
        Self { files, named_too_late }
    }

    pub fn contains(&self, id: FileId) -> bool {
        self.files.iter().any(|file| file.mapping.file.id == id)
    }

    pub fn last_mapping(&self) -> Option<&'a Mapping> {
        self.files.last().map(|file| file.mapping)
    }

    /// Fails if even the best files are of another build.
    pub fn refuse_other_build(&self, target: &TargetBinary, recording: &Path) -> Result<()> {
        if let Some(RatedFile { rating: Match::OtherBuild, mapping, build_id: Some(theirs) }) = self.files.last()
            && let Some(ours) = &target.image.build_id
        {
            let problem = ConvertProblem::OtherBuild {
                ours: ours.clone(),
                theirs: BuildId::clone(theirs),
                recording: recording.to_owned(),
                recorded_as: mapping.file.path_text(),
            };
            return Err(Error::caused_by(problem).about(target.image.path()));
        }
        Ok(())
    }
}
