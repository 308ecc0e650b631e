//! Opens the files whose code the processes run. An open file outlasts its path, its container and its process.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::processes::{Process, without_deletion_mark};
use crate::base::Message;
use crate::binary::read_build_id;
use crate::convert::HeldFile;

/// A line of a process's `maps` that is of code from a file.
struct MappedCode<'a> {
    /// Its name in the folder `map_files`.
    addresses: String,
    device: &'a str,
    inode: u64,
    path: &'a Path,
}

impl<'a> MappedCode<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut field = || str::from_utf8(fields.next()?).ok();
        let (start, end) = field()?.split_once('-')?;
        let addresses = format!("{}-{}", start.trim_start_matches('0'), end.trim_start_matches('0'));
        field().filter(|permissions| permissions.contains('x'))?;
        let _offset = field()?;
        let device = field()?;
        let inode = field()?.parse().ok()?;
        let path = Path::new(without_deletion_mark(OsStr::from_bytes(fields.next()?.trim_ascii_start())));
        path.is_absolute().then_some(Self { addresses, device, inode, path })
    }

    /// The first way takes root's rights. The others can lead to another file, which the inode's number shows.
    fn open(&self, process: Process) -> Option<File> {
        let within_root = process.file("root").join(self.path.strip_prefix("/").ok()?);
        let others = [process.file("exe"), within_root, self.path.to_owned()];
        let same_inode =
            others.into_iter().filter(|path| fs::metadata(path).is_ok_and(|file| file.ino() == self.inode));
        let ways = std::iter::once(process.file(&format!("map_files/{}", self.addresses))).chain(same_inode);
        // Opening a device could have effects.
        ways.filter(|path| path.is_file()).find_map(|path| File::open(path).ok())
    }
}

/// The files stay open for as long as this lives. Each is known by its path, its device and its inode.
pub(super) struct OpenFiles(BTreeMap<(PathBuf, String, u64), File>);

impl OpenFiles {
    /// A file that cannot be opened is left out, and the account of the work in it says so.
    pub fn of(processes: &[Process], is_wanted: impl Fn(&Path) -> bool) -> Self {
        let mut files = BTreeMap::new();
        for &process in processes {
            let maps = fs::read(process.file("maps")).unwrap_or_default();
            let lines = maps.split(|&byte| byte == b'\n');
            for code in lines.filter_map(MappedCode::parse).filter(|code| is_wanted(code.path)) {
                let key = (code.path.to_owned(), code.device.to_owned(), code.inode);
                if !files.contains_key(&key) {
                    files.extend(code.open(process).map(|file| (key, file)));
                }
            }
        }
        Self(files)
    }

    pub fn held(&self) -> Vec<HeldFile> {
        let held = self.0.iter().map(|((path, _, inode), file)| {
            let opened_at = path_of_descriptor(file);
            HeldFile { mapped_as: path.clone(), inode: *inode, build_id: read_build_id(&opened_at), opened_at }
        });
        held.collect()
    }
}

pub(super) fn path_of_descriptor(descriptor: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", descriptor.as_raw_fd()).into()
}

/// What the user knows the files as that the converter is given by their descriptors.
pub(super) struct Names(BTreeMap<String, String>);

impl Names {
    pub fn of(held: &[HeldFile]) -> Self {
        let mut names = Self(BTreeMap::new());
        held.iter().for_each(|file| names.add(&file.opened_at, file.mapped_as.display()));
        names
    }

    pub fn add(&mut self, path: &Path, name: impl ToString) {
        self.0.insert(path.display().to_string(), name.to_string());
    }

    /// The converter's message with these names, and without the converter's flags, which `collect` lacks.
    pub fn put_in(&self, message: &Message) -> String {
        // This order has descriptor 12 before descriptor 1.
        self.0.iter().rev().fold(message.to_string(), |text, (path, name)| text.replace(path, name))
    }
}
