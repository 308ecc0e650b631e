//! Finds the libraries within a zip archive. Android maps them straight from an APK, in which they are not compressed.

use std::path::Path;

use object::Object;
use rawzip::{CompressionMethod, ZipArchive, ZipFileHeaderRecord, ZipSliceArchive};

use crate::base::{BuildId, FileOffset};
use crate::files::FileContents;
use crate::samples::ArchiveMember;

const LOCAL_HEADER: &[u8] = b"PK\x03\x04";

/// Whether the name is that of an archive from which code is mapped.
pub(super) fn is_named_like_one(name: &[u8]) -> bool {
    [".apk", ".zip", ".jar"].iter().any(|extension| name.ends_with(extension.as_bytes()))
}

/// The ELF files that are stored in an archive.
#[derive(Default)]
pub(crate) struct Libraries(Vec<Library>);

struct Library {
    member: ArchiveMember,
    end: FileOffset,
}

impl Libraries {
    /// A file that is missing, damaged or no zip archive has none.
    pub fn of(path: &Path) -> Self {
        if !starts_like_an_archive(path) {
            return Self::default();
        }
        let Ok(bytes) = FileContents::open(path) else { return Self::default() };
        let Ok(archive) = ZipArchive::from_slice(&*bytes) else { return Self::default() };
        let entries = archive.entries().map_while(Result::ok);
        let mut libraries: Vec<_> = entries.filter_map(|entry| library_in(&archive, &entry)).collect();
        libraries.sort_by_key(|library| library.member.start);
        Self(libraries)
    }

    pub fn at(&self, offset: FileOffset) -> Option<&ArchiveMember> {
        let library = self.0[..self.0.partition_point(|library| library.member.start <= offset)].last()?;
        (offset < library.end).then_some(&library.member)
    }
}

fn starts_like_an_archive(path: &Path) -> bool {
    let mut start = [0; LOCAL_HEADER.len()];
    let read = |start: &mut [u8]| std::io::Read::read_exact(&mut std::fs::File::open(path)?, start);
    path.is_file() && read(&mut start).is_ok() && start == LOCAL_HEADER
}

fn library_in(archive: &ZipSliceArchive<&[u8]>, entry: &ZipFileHeaderRecord) -> Option<Library> {
    let contents = archive.get_entry(entry.wayfinder()).ok()?;
    if entry.compression_method() != CompressionMethod::STORE || !contents.data().starts_with(b"\x7fELF") {
        return None;
    }
    let file = object::File::parse(contents.data()).ok();
    let build_id = file.and_then(|file| Some(BuildId(file.build_id().ok()??.into())));
    let (start, end) = contents.compressed_data_range();
    let member = ArchiveMember { name: entry.file_path().as_bytes().into(), start: FileOffset(start), build_id };
    Some(Library { member, end: FileOffset(end) })
}
