//! Finds the files that a build writes: the program, its shared libraries, and the objects and other programs beside them.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::copying::walk;
use super::folder::Folder;
use super::transaction::in_real_folder;
use crate::base::HashSet;
use crate::binary::is_binary;

/// How ELF files, archives, LLVM's bitcode, and the precompiled headers of clang and GCC start.
const COMPILED: [&[u8; 4]; 6] = [b"\x7fELF", b"!<ar", b"!<th", b"BC\xc0\xde", b"CPCH", b"gpch"];

/// The places in which a build is taken to write.
pub(super) struct BuildTree {
    roots: Vec<PathBuf>,
}

/// What one build has written.
#[derive(Default)]
pub(super) struct Products {
    /// The program, and then its libraries.
    pub binaries: Vec<PathBuf>,
    /// These are not timed or profiled, but must stay in step with the binaries.
    pub others: Vec<PathBuf>,
}

impl BuildTree {
    /// That is the current directory, and the program's own folder or its parent, as with `bin` and `lib`.
    pub fn around(program: &Path) -> Self {
        let mut roots = vec![PathBuf::new()];
        let here = Path::new(".").canonicalize().unwrap_or_default();
        if let Some(beside) = in_real_folder(program).parent().filter(|beside| !beside.starts_with(&here)) {
            roots.push(if beside.ends_with("bin") { beside.parent().unwrap_or(beside) } else { beside }.to_owned());
        }
        Self { roots }
    }

    /// cargo builds in a folder of ours.
    pub fn none() -> Self {
        Self { roots: Vec::new() }
    }

    /// libtool keeps its libraries in hidden folders, so only those of git and of profgen are left out.
    fn files(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for root in &self.roots {
            walk(root, &|folder| !folder.ends_with(".git") && !Folder::is_one(folder), &mut files);
        }
        files
    }

    /// The shared libraries that are there now, and the links to them.
    pub fn libraries(&self) -> Vec<PathBuf> {
        self.files().into_iter().filter(|path| is_named_like_a_library(path)).collect()
    }

    /// `program` is among them, whatever its date.
    pub fn written_since(&self, start: SystemTime, program: &Path) -> Products {
        let is_new = |path: &PathBuf| {
            let metadata = fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file);
            metadata.and_then(|metadata| metadata.modified().ok()).is_some_and(|written| written >= start)
        };
        let mut seen = HashSet::from_iter(program.canonicalize());
        let mut products = Products { binaries: vec![program.to_owned()], others: Vec::new() };
        for path in self.files().into_iter().filter(is_new).filter(|path| is_compiled(path)) {
            if !path.canonicalize().is_ok_and(|real| seen.insert(real)) {
                continue;
            }
            let is_library = is_named_like_a_library(&path) && is_binary(&path);
            if is_library { &mut products.binaries } else { &mut products.others }.push(path);
        }
        products
    }
}

pub(super) fn is_named_like_a_library(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let has_version = |(_, version): (&str, &str)| version.chars().all(|it| it.is_ascii_digit() || it == '.');
    name.ends_with(".so") || name.split_once(".so.").is_some_and(has_version)
}

/// A file's name without a library's version, which is how the scripts know what they link.
pub(super) fn unversioned_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.rsplit_once(".so.").map_or_else(|| name.to_string(), |(stem, _)| format!("{stem}.so"))
}

fn is_compiled(path: &Path) -> bool {
    let mut head = [0; 4];
    File::open(path).and_then(|mut file| file.read_exact(&mut head)).is_ok() && COMPILED.contains(&&head)
}

/// The file that has the code of the program at `path`. That is another file if `path` is a link, or the script that
/// libtool puts in a program's place until it is installed.
pub(super) fn real_program(path: &Path) -> PathBuf {
    let mut head = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(512).read_to_end(&mut head));
    if head.starts_with(b"#!") && memchr::memmem::find(&head, b"temporary wrapper script for ").is_some() {
        return path.with_file_name(".libs").join(path.file_name().unwrap_or_default());
    }
    match fs::read_link(path) {
        Ok(target) if path.exists() => real_program(&path.with_file_name(target)),
        _ => path.to_owned(),
    }
}
