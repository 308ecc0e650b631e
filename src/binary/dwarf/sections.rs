//! The DWARF sections that we read, decompressed side by side.

use std::convert::Infallible;

use gimli::SectionId::{self, *};
use rayon::prelude::*;

use super::slice::Slice;
use crate::base::Result;
use crate::binary::object_file::{Bytes, ObjectFile};

const WANTED: [SectionId; 11] = [
    DebugInfo,
    DebugStr,
    DebugLine,
    DebugAbbrev,
    DebugAddr,
    DebugAranges,
    DebugCuIndex,
    DebugLineStr,
    DebugRanges,
    DebugRngLists,
    DebugStrOffsets,
];

/// We do not read these, but a package's index has to be checked against their sizes.
const INDEXED: [SectionId; 5] = [DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugTypes];

pub(super) struct Sections {
    pub file: ObjectFile,
    loaded: Vec<(SectionId, Bytes)>,
}

impl Sections {
    pub fn load(file: &ObjectFile) -> Result<Self> {
        Self::load_named(file, &WANTED, |id| Some(id.name()))
    }

    /// Loads what [`Self::with_info`] completes.
    pub fn load_without_info(file: &ObjectFile) -> Result<Self> {
        Self::load_named(file, &WANTED, |id| (id != DebugInfo).then(|| id.name()))
    }

    pub fn with_info(mut self, info: Bytes) -> Self {
        self.loaded.push((DebugInfo, info));
        self
    }

    /// Loads a `.dwo` or `.dwp` file.
    pub fn load_split(file: &ObjectFile) -> Result<Self> {
        Self::load_named(file, &[&WANTED[..], &INDEXED].concat(), SectionId::dwo_name)
    }

    fn load_named(file: &ObjectFile, ids: &[SectionId], name: fn(SectionId) -> Option<&'static str>) -> Result<Self> {
        let load = |&id: &SectionId| Some(file.section(name(id)?).transpose()?.map(|bytes| (id, bytes)));
        let loaded: Vec<_> = ids.par_iter().with_max_len(1).filter_map(load).collect();
        Ok(Self { file: file.clone(), loaded: loaded.into_iter().collect::<Result<_>>()? })
    }

    pub fn get(&self, wanted: SectionId) -> Slice<'_> {
        let bytes = self.loaded.iter().find(|(id, _)| *id == wanted).map_or(&[][..], |(_, bytes)| bytes);
        Slice::new(bytes)
    }

    pub fn borrow(&self) -> gimli::Dwarf<Slice<'_>> {
        let Ok(dwarf) = gimli::Dwarf::load(|id| Ok::<_, Infallible>(self.get(id)));
        dwarf
    }

    /// Takes `part` of a section out of the resident set, if either is large: each time interrupts the other threads.
    pub fn release(&self, section: SectionId, part: &[u8]) {
        for (id, bytes) in &self.loaded {
            if *id == section && (bytes.len() > 16 << 20 || part.len() > 256 << 10) {
                bytes.release(part);
            }
        }
    }

    pub fn release_all(&self) {
        self.loaded.iter().for_each(|(_, bytes)| bytes.release(bytes));
    }
}
