//! The inodes of this machine's files, to compare with those in a recording.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::recording::{Device, Inode};

/// The inode of the regular file at `path`.
pub(super) fn inode_at(path: &Path) -> Option<Inode> {
    let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
    let device = metadata.dev() as libc::dev_t;
    Some(Inode {
        device: Device { major: libc::major(device) as _, minor: libc::minor(device) as _ },
        number: metadata.ino(),
        generation: File::open(path).map_or(0, |file| generation(&file)),
    })
}

/// Gives 0 on a file system that does not tell.
#[cfg(target_os = "linux")]
fn generation(file: &File) -> u64 {
    let mut generation: libc::c_long = 0;
    // SAFETY: the descriptor is open, and this request writes at most a `long` to the address that it is given.
    unsafe { libc::ioctl(std::os::fd::AsRawFd::as_raw_fd(file), libc::FS_IOC_GETVERSION, &raw mut generation) };
    u64::from(generation as u32)
}

#[cfg(not(target_os = "linux"))]
fn generation(_: &File) -> u64 {
    0
}

/// Whether `file` has been where it is, and as it is, since `other` was last written.
pub(super) fn is_older_than(file: &Path, other: &Path) -> bool {
    let (Ok(file), Ok(other)) = (file.metadata(), other.metadata()) else { return false };
    other.is_file() && (file.ctime(), file.ctime_nsec()) <= (other.mtime(), other.mtime_nsec())
}
