//! The inodes of this machine's files, to compare with those in a recording.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use crate::samples::{Device, Inode};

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
fn generation(file: &File) -> u64 {
    let mut generation: libc::c_long = 0;
    // SAFETY: the descriptor is open, and this request writes at most a `long` to the address that it is given.
    unsafe { libc::ioctl(std::os::fd::AsRawFd::as_raw_fd(file), libc::FS_IOC_GETVERSION, &raw mut generation) };
    u64::from(generation as u32)
}

/// Whether `file` was put in its place, or changed, between the first and the last write to `recording`.
pub(super) fn changed_during(file: &Path, recording: &Path) -> Option<bool> {
    let [file, recording] = [file.metadata().ok()?, recording.metadata().ok().filter(Metadata::is_file)?];
    let since_epoch = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
    let changed = UNIX_EPOCH.checked_add(since_epoch)?;
    Some(recording.created().ok()? < changed && changed <= recording.modified().ok()?)
}
