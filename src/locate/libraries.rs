//! Finds the shared libraries that a program loads from its own tree, as opposed to the system's.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH};
use object::read::elf::{Dyn, ElfFile, FileHeader};

use crate::binary::ObjectFile;

const SYSTEM_FOLDERS: [&str; 5] = ["/lib", "/lib64", "/usr/lib", "/usr/lib32", "/usr/lib64"];
/// Builds and installations put libraries here, seen from the program's folder. Such a library goes before one that an
/// absolute search path leads to: an old release that was copied away still names the folder that it was built in.
const NEARBY_FOLDERS: [&str; 3] = [".", "../lib", "../lib64"];

/// What a file's dynamic section asks for.
#[derive(Default)]
struct Needs {
    libraries: Vec<PathBuf>,
    search_path: Vec<String>,
}

impl Needs {
    fn of(path: &Path) -> Option<Self> {
        match ObjectFile::open(path).ok()?.parse().ok()? {
            object::File::Elf64(file) => Self::of_elf(&file),
            object::File::Elf32(file) => Self::of_elf(&file),
            _ => None,
        }
    }

    fn of_elf<Header: FileHeader>(file: &ElfFile<Header>) -> Option<Self> {
        let (endian, sections) = (file.endian(), file.elf_section_table());
        let (entries, strings) = sections.dynamic(endian, file.data()).ok()??;
        let strings = sections.strings(endian, file.data(), strings).ok()?;
        let mut needs = Self::default();
        for entry in entries {
            let text = || entry.string(endian, strings).unwrap_or_default();
            match entry.tag(endian) {
                DT_NEEDED => needs.libraries.push(OsStr::from_bytes(text()).into()),
                DT_RPATH | DT_RUNPATH => {
                    needs.search_path.extend(String::from_utf8_lossy(text()).split(':').map(str::to_owned))
                }
                _ => {}
            }
        }
        Some(needs)
    }
}

/// Gives them in the order in which they are first needed, with those that they need in turn.
pub(crate) fn own_libraries(program: &Path) -> Vec<PathBuf> {
    let Ok(program) = program.canonicalize() else { return Vec::new() };
    let mut files = vec![program];
    let mut next = 0;
    while let Some(file) = files.get(next).cloned() {
        next += 1;
        let Needs { libraries, search_path } = Needs::of(&file).unwrap_or_default();
        let origin = file.with_file_name("");
        let from_origin = |entry: &String| {
            let rest = entry.strip_prefix("$ORIGIN").or(entry.strip_prefix("${ORIGIN}"))?;
            Some(origin.join(rest.trim_start_matches('/')))
        };
        let folders: Vec<PathBuf> = (search_path.iter().filter_map(from_origin))
            .chain(NEARBY_FOLDERS.map(|folder| origin.join(folder)))
            .chain(search_path.iter().map(PathBuf::from))
            .collect();
        for library in libraries {
            let found = folders.iter().find_map(|folder| folder.join(&library).canonicalize().ok());
            let is_own = |path: &PathBuf| !SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder));
            files.extend(found.filter(|path| path.is_file() && is_own(path) && !files.contains(path)));
        }
    }
    files.split_off(1)
}
