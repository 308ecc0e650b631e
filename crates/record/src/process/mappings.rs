//! The executable mappings of a process.

use std::ffi::OsStr;
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::ids::{Address, Tid};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub addresses: Range<Address>,
    pub file_offset: u64,
    /// Major and minor.
    pub device: (u32, u32),
    /// Zero without a file.
    pub inode: u64,
    pub writable: bool,
    pub shared: bool,
    /// A path, a name such as `[vdso]`, or empty.
    pub path: PathBuf,
}

/// In order of address.
#[derive(Default)]
pub struct Mappings(Vec<Mapping>);

impl Mappings {
    /// Goes by thread, since a main thread that has ended shows no memory.
    pub fn read(tid: Tid) -> Self {
        let text = fs::read(format!("/proc/{}/maps", tid.0)).unwrap_or_default();
        Self(text.split(|&byte| byte == b'\n').filter_map(parse_executable).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Mapping> {
        self.0.iter()
    }

    pub fn find(&self, address: Address) -> Option<&Mapping> {
        let index = self.0.partition_point(|mapping| mapping.addresses.end <= address);
        self.0.get(index).filter(|mapping| mapping.addresses.contains(&address))
    }

    /// Whether all `addresses` lie in mappings that the process still has. Far cheaper than reading them all again.
    pub fn still_cover(&self, mut addresses: impl Iterator<Item = Address>, tid: Tid) -> bool {
        let mut confirmed: Vec<&Mapping> = Vec::new();
        let mut confirm = |address| {
            if let Some(known) = confirmed.iter().find(|mapping| mapping.addresses.contains(&address)) {
                return Some(known.addresses.clone());
            }
            confirmed.push(self.find(address).filter(|mapping| mapping.is_current(tid))?);
            Some(confirmed.last()?.addresses.clone())
        };
        let nowhere = Address(0)..Address(0);
        addresses.try_fold(nowhere, |last, address| if last.contains(&address) { Some(last) } else { confirm(address) }).is_some()
    }
}

impl Mapping {
    fn is_current(&self, tid: Tid) -> bool {
        let Range { start, end } = self.addresses;
        let link = || fs::read_link(format!("/proc/{}/map_files/{:x}-{:x}", tid.0, start.0, end.0));
        self.inode == 0 || link().is_ok_and(|path| path == self.path)
    }
}

fn parse_executable(line: &[u8]) -> Option<Mapping> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut field = || str::from_utf8(fields.next()?).ok();
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = field()?.split_once('-')?;
    let permissions = field().filter(|permissions| permissions.contains('x'))?;
    let file_offset = hex(field()?)?;
    let (major, minor) = field()?.split_once(':')?;
    Some(Mapping {
        addresses: Address(hex(start)?)..Address(hex(end)?),
        file_offset,
        device: (hex(major)? as u32, hex(minor)? as u32),
        inode: field()?.parse().ok()?,
        writable: permissions.contains('w'),
        shared: permissions.contains('s'),
        path: OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_keep_their_spaces_and_bytes() {
        let mapping = parse_executable(b"1000-3000 r-xp 0000a000 fe:01 77      /opt/my app/\xff (deleted)").unwrap();
        assert_eq!(mapping.path.as_os_str().as_bytes(), b"/opt/my app/\xff (deleted)");
        assert_eq!(mapping.addresses, Address(0x1000)..Address(0x3000));
        assert_eq!((mapping.file_offset, mapping.device, mapping.inode), (0xa000, (254, 1), 77));
        assert_eq!(parse_executable(b"1000-3000 rw-p 00000000 00:00 0 "), None);
    }
}
