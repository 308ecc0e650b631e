//! The files of one build, kept aside. Any build can thus be put back where the workload runs it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::calls::Calls;
use super::copying::copy_as_it_is;
use super::products::Products;
use crate::base::{HashSet, Result};
use crate::binary::{BuildParts, Image};

/// A built file, and its copy.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct KeptFile {
    pub built: PathBuf,
    pub copy: PathBuf,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct KeptBinary {
    /// As the build has left it.
    pub finished: KeptFile,
    /// As it was linked, with its symbols and line tables.
    pub linked: PathBuf,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Snapshot {
    /// The program comes first, and then its libraries.
    pub binaries: Vec<KeptBinary>,
    others: Vec<KeptFile>,
}

impl KeptFile {
    fn take(built: &Path, copy: PathBuf) -> Result<Self> {
        copy_as_it_is(built, &copy)?;
        Ok(Self { built: built.to_owned(), copy })
    }

    fn is_split_debug_info(&self) -> bool {
        self.built.extension().is_some_and(|extension| extension == "dwo")
    }

    fn put_back(&self) -> Result<()> {
        copy_as_it_is(&self.copy, &self.built)
    }
}

impl Snapshot {
    /// Copies the products into `folder`.
    pub fn take(products: &Products, calls: &Calls, folder: &Path) -> Result<Self> {
        let mut names = HashSet::default();
        let mut binaries = Vec::new();
        for (index, built) in products.binaries.iter().enumerate() {
            let name = Path::new(built.file_name().unwrap_or_default());
            let name = if names.insert(name) { name.to_owned() } else { Path::new(&index.to_string()).join(name) };
            let finished = KeptFile::take(built, folder.join("finished").join(&name))?;
            let linked = folder.join("linked").join(&name);
            copy_as_it_is(calls.link_of(built)?.map_or(built, |link| &link.copy), &linked)?;
            binaries.push(KeptBinary { finished, linked });
        }
        let others = products.others.iter().enumerate().filter(|(_, built)| built.is_file());
        let others = others.map(|(index, built)| KeptFile::take(built, folder.join("others").join(index.to_string())));
        Ok(Self { binaries, others: others.collect::<Result<_>>()? })
    }

    /// A build that is one program, of which `copy` has the symbols.
    pub fn of_program(built: &Path, copy: &Path) -> Self {
        let finished = KeptFile { built: built.to_owned(), copy: copy.to_owned() };
        Self { binaries: vec![KeptBinary { finished, linked: copy.to_owned() }], others: Vec::new() }
    }

    /// Each copy lands on other pages of memory, so no build is timed on lucky ones throughout.
    pub fn put_back_binaries(&self) -> Result<()> {
        self.binaries.iter().try_for_each(|binary| binary.finished.put_back())
    }

    pub fn put_back_others(&self) -> Result<()> {
        self.others.iter().try_for_each(KeptFile::put_back)
    }

    /// Under `-gsplit-dwarf`, a binary's debug information is read from these files, where the build has written them.
    fn put_back_split_debug_info(&self) -> Result<()> {
        self.others.iter().filter(|file| file.is_split_debug_info()).try_for_each(KeptFile::put_back)
    }

    /// Frees the room that its objects take, once it cannot be published any more.
    pub fn forget_others(&self) {
        self.others
            .iter()
            .filter(|file| !file.is_split_debug_info())
            .for_each(|file| drop(std::fs::remove_file(&file.copy)));
    }

    pub fn program(&self) -> &KeptBinary {
        &self.binaries[0]
    }

    pub fn products(&self) -> Products {
        Products {
            binaries: self.binaries.iter().map(|binary| binary.finished.built.clone()).collect(),
            others: self.others.iter().map(|file| file.built.clone()).collect(),
        }
    }

    /// The binaries with their symbols. A build that has copied a library has it here once.
    pub fn linked(&self) -> Vec<PathBuf> {
        let mut builds = std::collections::BTreeSet::new();
        let is_first = |path: &PathBuf| BuildParts::of_file(path).map_or(true, |parts| builds.insert(parts.build));
        self.binaries.iter().map(|binary| binary.linked.clone()).filter(is_first).collect()
    }

    /// The binaries with their symbols, for reading their debug information.
    pub fn readable(&self) -> Result<Vec<PathBuf>> {
        self.put_back_split_debug_info()?;
        Ok(self.linked())
    }

    pub fn has_the_code_of(&self, other: &Self) -> Result<bool> {
        let hashes = |snapshot: &Self| -> Result<Vec<u64>> {
            let hash = |binary: &KeptBinary| Ok(Image::open(&binary.linked)?.hash_of_instructions());
            snapshot.binaries.iter().map(hash).collect()
        };
        Ok(hashes(self)? == hashes(other)?)
    }
}
