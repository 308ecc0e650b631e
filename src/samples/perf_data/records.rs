//! The records other than samples.

use profgen_perf_format::record::{FILE_IDENTITY_BYTES, HEADER_BYTES, kind, misc};

use super::features::{build_id, is_from_guest, padded_string};
use crate::base::bytes::Cursor;
use crate::base::{FileOffset, Pid, RuntimeAddress};
use crate::samples::event::{Event, MapEvent};
use crate::samples::{Device, FileIdentity, Inode};

/// In a mapping's flags, this says that it consists of huge pages.
const MAP_HUGETLB: u32 = 0x4_0000;

pub(super) struct Record<'a> {
    pub kind: u32,
    pub misc: u16,
    pub body: &'a [u8],
}

/// A record's size is less than its header's, so nothing after it can be found.
pub(super) struct Broken;

impl<'a> Record<'a> {
    /// The record that `bytes` start with, if they hold all of it.
    #[inline]
    pub fn first(bytes: &'a [u8]) -> Result<Option<Self>, Broken> {
        let mut cursor = Cursor::new(bytes);
        let (Some(kind), Some(misc), Some(size)) = (cursor.u32(), cursor.u16(), cursor.u16()) else { return Ok(None) };
        let body_size = u64::from(size).checked_sub(HEADER_BYTES as u64).ok_or(Broken)?;
        Ok(cursor.take(body_size).map(|body| Self { kind, misc, body }))
    }

    /// The size of the data that follows the record and is not counted in it.
    pub fn payload_bytes(&self) -> u64 {
        match self.kind {
            kind::AUXTRACE => Cursor::new(self.body).u64().unwrap_or(0),
            kind::HEADER_TRACING_DATA => {
                Cursor::new(self.body).u32().map_or(0, |size| u64::from(size).next_multiple_of(8))
            }
            _ => 0,
        }
    }

    /// The thread that the record tells of, unless that is its process's main one.
    pub fn thread(&self) -> Option<Event> {
        let mut cursor = Cursor::new(self.body);
        let process = Pid(cursor.u32()?);
        match self.kind {
            kind::FORK => drop(cursor.u32()?),
            kind::COMM | kind::ITRACE_START => {}
            _ => return None,
        }
        let thread = Pid(cursor.u32()?);
        (thread != process).then_some(Event::Thread { thread, process })
    }

    /// What the record does to an address space.
    pub fn event(&self) -> Option<Event> {
        if is_from_guest(self.misc) {
            return None;
        }
        let mut cursor = Cursor::new(self.body);
        let pid = Pid(cursor.u32()?);
        let parent_or_thread = Pid(cursor.u32()?);
        match self.kind {
            kind::MMAP | kind::MMAP2 => self.mapping(pid, cursor).map(Event::Map),
            kind::COMM if self.has(misc::COMM_EXEC) || pid == parent_or_thread => Some(Event::Named {
                process: pid,
                name: padded_string(cursor.rest()).into(),
                is_exec: self.has(misc::COMM_EXEC),
            }),
            // perf marks the forks that it makes up for processes that were running already.
            kind::FORK if pid != parent_or_thread && !self.has(misc::FORK_EXEC) => {
                Some(Event::Fork { child: pid, parent: parent_or_thread })
            }
            _ => None,
        }
    }

    pub fn has(&self, flag: u16) -> bool {
        self.misc & flag != 0
    }

    fn mapping(&self, pid: Pid, mut cursor: Cursor) -> Option<MapEvent> {
        let start = RuntimeAddress(cursor.u64()?);
        let size = cursor.u64()?;
        let offset = FileOffset(cursor.u64()?);
        let mut executable = !self.has(misc::MMAP_DATA);
        let mut has_huge_pages = false;
        let mut id = None;
        let mut inode = None;
        if self.kind == kind::MMAP2 {
            let identity = cursor.take(FILE_IDENTITY_BYTES as u64)?;
            let protection = cursor.u32()?;
            has_huge_pages = cursor.u32()? & MAP_HUGETLB != 0;
            if self.has(misc::MMAP_BUILD_ID) {
                id = build_id(&identity[4..], identity[0].into());
            } else {
                inode = read_inode(Cursor::new(identity));
            }
            // Old kernels and perf's own records leave the protection zero.
            executable &= protection == 0 || protection & libc::PROT_EXEC as u32 != 0;
        }
        let file = FileIdentity::new(padded_string(cursor.rest()), id, inode);
        Some(MapEvent { pid, start, size, offset, executable, has_huge_pages, file, listed_build_id: None })
    }
}

fn read_inode(mut cursor: Cursor) -> Option<Inode> {
    let device = Device { major: cursor.u32()?, minor: cursor.u32()? };
    Some(Inode { device, number: cursor.u64()?, generation: cursor.u64()? })
}
