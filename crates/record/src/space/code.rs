//! Finds out which file a region of code comes from, and that file's build id.
//!
//! The ELF headers are read from the process's memory. So they are those of the build that is running, also when a
//! deploy has replaced the file, or its path is a container's.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader};
use object::{LittleEndian, pod};

use super::regions::{FileId, Region};
use super::{KnownCode, ProcessMemory, overlap};
use crate::ids::Address;
use crate::lookahead::Source;

type Header = FileHeader64<LittleEndian>;
type Segment = ProgramHeader64<LittleEndian>;

/// A file's headers are sought in at most this many regions below its code.
const MOST_REGIONS_BACK: usize = 64;
const MOST_SEGMENTS: usize = 256;
const MOST_NOTE_BYTES: u64 = 4096;
/// Every page size is a multiple of this one.
const SMALLEST_PAGE: u64 = 4096;

/// Code in a process, as a recording announces it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CodeMapping {
    pub addresses: Range<Address>,
    pub file_offset: u64,
    pub file: FileId,
    /// This is a path, a name such as `[vdso]`, or empty.
    pub path: PathBuf,
    pub build_id: Option<Vec<u8>>,
    pub writable: bool,
    pub shared: bool,
    /// Where the file's `.eh_frame_hdr` is.
    pub(super) unwind_index: Option<Range<Address>>,
}

/// An ELF file as it lies in memory.
struct LoadedFile {
    segments: Vec<Segment>,
    /// The distance from the file's own addresses to those in the process.
    bias: u64,
}

impl ProcessMemory<'_> {
    /// The code at `address`, if there is any.
    pub fn code_at(&mut self, address: Address) -> Option<Arc<CodeMapping>> {
        let region = self.region_at(address, |region| region.executable)?.clone();
        let mapping = match self.space.code.get(&region.addresses.start) {
            Some(known) => known.mapping.clone(),
            None => {
                let mapping = Arc::new(identify(&region, self));
                self.space.code.insert(region.addresses.start, KnownCode { region, mapping: mapping.clone() });
                mapping
            }
        };
        mapping.addresses.contains(&address).then_some(mapping)
    }
}

fn identify(region: &Region, memory: &mut ProcessMemory) -> CodeMapping {
    let mut mapping = CodeMapping {
        addresses: region.addresses.clone(),
        file_offset: region.file_offset,
        file: region.file,
        path: region.path.clone(),
        build_id: None,
        writable: region.writable,
        shared: region.shared,
        unwind_index: None,
    };
    if let Some(file) = LoadedFile::around(region, memory) {
        if !region.is_from_file() {
            file.restore_origin(&mut mapping, memory);
        }
        mapping.build_id = file.build_id(memory);
        mapping.unwind_index = file.segments_of_type(elf::PT_GNU_EH_FRAME).next().map(|index| file.place_of(index));
    }
    mapping
}

impl LoadedFile {
    /// The file whose code `region` is. Its headers start that region or one below it.
    fn around(region: &Region, memory: &mut ProcessMemory) -> Option<Self> {
        let regions = &memory.space.regions;
        let below = regions.all()[..=regions.position(region.addresses.start)?].iter().rev().take(MOST_REGIONS_BACK);
        let may_hold_headers = |other: &&Region| {
            let is_same_file = other.file == region.file;
            other.readable && (is_same_file || !region.is_from_file() || other.executable && !other.is_from_file())
        };
        let starts: Vec<Address> = below.filter(may_hold_headers).map(|other| other.addresses.start).collect();
        let nearest = starts.into_iter().find_map(|start| Self::at(start, memory))?;
        nearest.code_segment_in(&region.addresses).is_some().then_some(nearest)
    }

    fn at(start: Address, memory: &mut ProcessMemory) -> Option<Self> {
        let bytes = memory.read_bytes(start, size_of::<Header>())?;
        let header = Header::parse(&bytes[..]).ok()?;
        let count = usize::from(header.e_phnum(LittleEndian)).min(MOST_SEGMENTS);
        let table = memory.read_bytes(start.plus(header.e_phoff(LittleEndian)), count * size_of::<Segment>())?;
        let mut file = Self { segments: pod::slice_from_all_bytes(&table).ok()?.to_vec(), bias: 0 };
        let first = file.segments_of_type(elf::PT_LOAD).next()?;
        file.bias = start.plus(first.p_offset(LittleEndian)).minus(first.p_vaddr(LittleEndian)).0;
        Some(file)
    }

    fn segments_of_type(&self, wanted: elf::ProgramType) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(move |segment| segment.p_type(LittleEndian) == wanted)
    }

    fn place_of(&self, segment: &Segment) -> Range<Address> {
        let start = Address(segment.p_vaddr(LittleEndian)).plus(self.bias);
        start..start.plus(segment.p_filesz(LittleEndian))
    }

    fn code_segment_in(&self, addresses: &Range<Address>) -> Option<&Segment> {
        let is_code = |segment: &Segment| segment.p_flags(LittleEndian).contains(elf::PF_X);
        self.segments_of_type(elf::PT_LOAD)
            .find(|segment| is_code(segment) && overlap(&self.place_of(segment), addresses))
    }

    /// Gives its file back to code that was copied to anonymous memory at the same address, as loaders of huge pages
    /// do. The file's other segments still say which one it is.
    fn restore_origin(&self, mapping: &mut CodeMapping, memory: &ProcessMemory) -> Option<()> {
        let region_of = |segment| memory.space.regions.find(self.place_of(segment).start);
        let sibling = self.segments_of_type(elf::PT_LOAD).filter_map(region_of).find(|region| region.is_from_file())?;
        let segment = self.code_segment_in(&mapping.addresses)?;
        let place = self.place_of(segment);
        let start = mapping.addresses.start.max(place.start.minus(place.start.0 % SMALLEST_PAGE));
        let end = mapping.addresses.end.min(Address(place.end.0.checked_next_multiple_of(SMALLEST_PAGE)?));
        mapping.addresses = start..end;
        mapping.file_offset = start.plus(segment.p_offset(LittleEndian)).minus(place.start.0).0;
        mapping.file = sibling.file;
        mapping.path = sibling.path.clone();
        Some(())
    }

    fn build_id(&self, memory: &mut ProcessMemory) -> Option<Vec<u8>> {
        self.segments_of_type(elf::PT_NOTE).find_map(|segment| {
            let length = segment.p_filesz(LittleEndian).min(MOST_NOTE_BYTES) as usize;
            let bytes = memory.read_bytes(self.place_of(segment).start, length)?;
            let notes = NoteIterator::<Header>::new(LittleEndian, segment.p_align(LittleEndian), &bytes).ok()?;
            let note = notes
                .map_while(Result::ok)
                .find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(LittleEndian) == elf::NT_GNU_BUILD_ID)?;
            Some(note.desc().to_vec())
        })
    }
}
