//! Finds the libraries within a zip archive. Android maps them straight from an APK, in which they are not compressed.

use std::ops::Range;
use std::path::Path;

use object::Object;

use crate::base::bytes::Cursor;
use crate::base::{BuildId, FileOffset};
use crate::files::FileContents;
use crate::recording::ArchiveMember;

const LOCAL_HEADER: &[u8] = b"PK\x03\x04";
const DIRECTORY_ENTRY: &[u8] = b"PK\x01\x02";
const DIRECTORY_END: &[u8] = b"PK\x05\x06";
/// The method of a member that is not compressed.
const STORED: u16 = 0;

/// Whether the name is that of an archive from which code is mapped.
pub(super) fn is_named_like_one(name: &[u8]) -> bool {
    [".apk", ".zip", ".jar"].iter().any(|extension| name.ends_with(extension.as_bytes()))
}

/// The ELF files that are stored in an archive.
#[derive(Default)]
pub(super) struct Libraries(Vec<Library>);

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
        let Ok(archive) = FileContents::open(path) else { return Self::default() };
        let mut directory = directory(&archive).unwrap_or(Cursor::new(&[]));
        let entries = std::iter::from_fn(|| Entry::read(&mut directory));
        let mut libraries: Vec<_> = entries.filter_map(|entry| entry.library_in(&archive)).collect();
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

/// The central directory, whose place is in a record near the archive's end.
fn directory(archive: &[u8]) -> Option<Cursor<'_>> {
    const PLACE_OF_OFFSET: usize = 16;
    let end_record = memchr::memmem::rfind(archive, DIRECTORY_END)?;
    Cursor::at(archive, Cursor::at(archive, end_record + PLACE_OF_OFFSET)?.u32()? as usize)
}

/// A member as the central directory describes it.
struct Entry<'a> {
    name: &'a [u8],
    method: u16,
    size: usize,
    local_header: usize,
}

impl<'a> Entry<'a> {
    fn read(directory: &mut Cursor<'a>) -> Option<Self> {
        directory.take(4).filter(|&signature| signature == DIRECTORY_ENTRY)?;
        let _versions_and_flags = directory.take(6)?;
        let method = directory.u16()?;
        let _time_and_checksum = directory.take(8)?;
        let size = directory.u32()? as usize;
        let _expanded_size = directory.u32()?;
        let [name_bytes, extra_bytes, comment_bytes] = [directory.u16()?, directory.u16()?, directory.u16()?];
        let _disk_and_attributes = directory.take(8)?;
        let local_header = directory.u32()? as usize;
        let name = directory.take(name_bytes.into())?;
        directory.take(u64::from(extra_bytes) + u64::from(comment_bytes))?;
        Some(Self { name, method, size, local_header })
    }

    /// The contents follow the local header, whose extra field is padded to align them.
    fn contents(&self, archive: &[u8]) -> Option<Range<usize>> {
        const PLACE_OF_LENGTHS: usize = 26;
        let mut header = Cursor::at(archive, self.local_header + PLACE_OF_LENGTHS)?;
        let name_and_extra_bytes = usize::from(header.u16()?) + usize::from(header.u16()?);
        let start = header.position() + name_and_extra_bytes;
        Some(start..start + self.size)
    }

    fn library_in(&self, archive: &[u8]) -> Option<Library> {
        let contents = self.contents(archive).filter(|_| self.method == STORED)?;
        let bytes = archive.get(contents.clone()).filter(|bytes| bytes.starts_with(b"\x7fELF"))?;
        let build_id = object::File::parse(bytes).ok().and_then(|file| Some(BuildId(file.build_id().ok()??.into())));
        let member = ArchiveMember { name: self.name.into(), start: FileOffset(contents.start as u64), build_id };
        Some(Library { member, end: FileOffset(contents.end as u64) })
    }
}
