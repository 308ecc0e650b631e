//! A process's memory as `/proc/PID/maps` lists it.

use std::ffi::OsStr;
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::ids::{Address, Tid};

/// One line of the list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub addresses: Range<Address>,
    pub file_offset: u64,
    pub file: FileId,
    pub readable: bool,
    pub writable: bool,
    pub executable: bool,
    pub shared: bool,
    /// This is a path, a name such as `[vdso]`, or empty.
    pub path: PathBuf,
}

/// All three numbers are zero where there is no file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    pub device_major: u32,
    pub device_minor: u32,
    pub inode: u64,
}

/// The kernel lists these kinds of plain memory as if they were files.
const MEMORY_PATHS: [&str; 6] = ["/anon_hugepage", "/memfd:", "/dev/zero", "/dev/hugepages/", "/SYSV", "/dev/shm/"];

impl Region {
    fn path_starts_with_any(&self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.path.as_os_str().as_bytes().starts_with(prefix.as_bytes()))
    }

    /// Whether a file on a disk is behind it.
    pub fn is_from_file(&self) -> bool {
        self.path.is_absolute() && !self.path_starts_with_any(&MEMORY_PATHS)
    }

    /// Whether it may be a device's registers, which even reading can change.
    pub fn may_be_device(&self) -> bool {
        self.shared
            && self.path_starts_with_any(&["/dev/", "/sys/", "/proc/", "/dmabuf", "anon_inode:"])
            && !self.path_starts_with_any(&MEMORY_PATHS)
            && !self.path_starts_with_any(&["anon_inode:[io_uring]"])
    }

    /// Whether it is where the kernel publishes the time.
    pub fn is_clock_data(&self) -> bool {
        self.path_starts_with_any(&["[vvar"])
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut field = || str::from_utf8(fields.next()?).ok();
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = field()?.split_once('-')?;
        let permissions = field()?;
        let file_offset = hex(field()?)?;
        let (major, minor) = field()?.split_once(':')?;
        let inode = field()?.parse().ok()?;
        Some(Self {
            addresses: Address(hex(start)?)..Address(hex(end)?),
            file_offset,
            file: FileId { device_major: hex(major)? as u32, device_minor: hex(minor)? as u32, inode },
            readable: permissions.contains('r'),
            writable: permissions.contains('w'),
            executable: permissions.contains('x'),
            shared: permissions.contains('s'),
            path: OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into(),
        })
    }
}

/// The regions of a process, in order of address.
#[derive(Default)]
pub struct Regions(Vec<Region>);

impl Regions {
    /// This goes by thread, since a main thread that has ended shows no memory.
    pub fn read(thread: Tid) -> Self {
        let text = fs::read(format!("/proc/{}/maps", thread.0)).unwrap_or_default();
        Self(text.split(|&byte| byte == b'\n').filter_map(Region::parse).collect())
    }

    pub fn all(&self) -> &[Region] {
        &self.0
    }

    pub fn position(&self, address: Address) -> Option<usize> {
        let index = self.0.partition_point(|region| region.addresses.end <= address);
        self.0.get(index)?.addresses.contains(&address).then_some(index)
    }

    pub fn find(&self, address: Address) -> Option<&Region> {
        self.position(address).map(|index| &self.0[index])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_keep_their_spaces_and_bytes() {
        let region = Region::parse(b"1000-3000 r-xp 0000a000 fe:01 77      /opt/my app/\xff (deleted)").unwrap();
        assert_eq!(region.path.as_os_str().as_bytes(), b"/opt/my app/\xff (deleted)");
        assert_eq!(region.addresses, Address(0x1000)..Address(0x3000));
        assert_eq!(region.file_offset, 0xa000);
        assert_eq!(region.file, FileId { device_major: 254, device_minor: 1, inode: 77 });
        assert!(region.executable && !Region::parse(b"1000-3000 rw-p 00000000 00:00 0 ").unwrap().executable);
    }

    #[test]
    fn devices_are_told_from_shared_memory() {
        let is_device = |path| Region::parse(format!("1-2 rw-s 0 00:05 9 {path}").as_bytes()).unwrap().may_be_device();
        for device in ["/dev/infiniband/uverbs0", "/sys/bus/pci/devices/0/resource0", "anon_inode:[vfio-device]"] {
            assert!(is_device(device), "{device}");
        }
        for memory in ["/dev/zero (deleted)", "/dev/shm/cache", "/SYSV00000000 (deleted)", "/var/db/table"] {
            assert!(!is_device(memory), "{memory}");
        }
    }
}
