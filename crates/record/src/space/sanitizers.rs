//! Recognizes programs with LeakSanitizer, which AddressSanitizer includes. It traces its own process's threads to
//! look for leaks, and fails if one has a tracer already.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use foldhash::HashMap;
use object::elf::{self, FileHeader64};
use object::read::ReadCache;
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian, SectionIndex};

use super::regions::{Region, Regions};
use crate::ids::Tid;

const LIBRARIES: [&str; 6] =
    ["liblsan.", "libasan.", "libhwasan.", "libclang_rt.lsan", "libclang_rt.asan", "libclang_rt.hwasan"];
const LEAK_CHECK_FUNCTION: &[u8] = b"__lsan_do_leak_check\0";
/// A larger table of symbols or of names would take too long to search.
const MOST_TABLE_BYTES: u64 = 8 << 20;

#[derive(PartialEq, Eq, Hash)]
struct ExecutableId {
    device: u64,
    inode: u64,
    changed_nanoseconds: i64,
}

/// Remembers which executables have the sanitizer linked in.
#[derive(Default)]
pub struct Sanitizers(HashMap<ExecutableId, bool>);

impl Sanitizers {
    pub(super) fn are_used_by(&mut self, thread: Tid, regions: &Regions) -> bool {
        regions.all().iter().any(is_sanitizer_library) || self.is_linked_in(thread).unwrap_or(false)
    }

    fn is_linked_in(&mut self, thread: Tid) -> Option<bool> {
        const MOST_REMEMBERED: usize = 10_000;
        if self.0.len() > MOST_REMEMBERED {
            self.0.clear();
        }
        let file = File::open(format!("/proc/{}/exe", thread.0)).ok()?;
        let metadata = file.metadata().ok()?;
        let id =
            ExecutableId { device: metadata.dev(), inode: metadata.ino(), changed_nanoseconds: metadata.ctime_nsec() };
        Some(*self.0.entry(id).or_insert_with(|| defines_leak_check(file).unwrap_or(false)))
    }
}

fn is_sanitizer_library(region: &Region) -> bool {
    let starts_with =
        |prefix: &&str| region.path.file_name().is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes()));
    region.executable && LIBRARIES.iter().any(starts_with)
}

fn defines_leak_check(file: File) -> object::Result<bool> {
    let data = &ReadCache::new(file);
    let sections = FileHeader64::<LittleEndian>::parse(data)?.sections(LittleEndian, data)?;
    for table in
        sections.iter().filter(|section| matches!(section.sh_type(LittleEndian), elf::SHT_DYNSYM | elf::SHT_SYMTAB))
    {
        let names = sections.section(SectionIndex(table.sh_link(LittleEndian) as usize))?;
        if table.sh_size(LittleEndian).max(names.sh_size(LittleEndian)) > MOST_TABLE_BYTES {
            continue;
        }
        let names = names.data(LittleEndian, data)?;
        let is_leak_check = |symbol: &elf::Sym64<LittleEndian>| {
            let name = names.get(symbol.st_name(LittleEndian) as usize..).unwrap_or_default();
            !symbol.is_undefined(LittleEndian) && name.starts_with(LEAK_CHECK_FUNCTION)
        };
        if table.data_as_array(LittleEndian, data)?.iter().any(is_leak_check) {
            return Ok(true);
        }
    }
    Ok(false)
}
