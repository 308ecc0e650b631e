//! The file or the pipe that a recording is written to.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::{Error, ErrorKind};

/// This name stands for standard output.
pub const STANDARD_OUTPUT: &str = "-";
/// The kernel gives up after as many.
const MOST_LINKS: usize = 40;

pub enum Destination {
    /// The file has a temporary name until it is complete. Dropping it removes it.
    File {
        temporary: NamedTempFile,
        path: PathBuf,
    },
    Pipe(File),
}

impl Destination {
    pub fn open(path: &Path) -> Result<Self, Error> {
        if path.as_os_str() == STANDARD_OUTPUT {
            return Self::standard_output();
        }
        let target = follow_links(path);
        let is_special = fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) || target.is_symlink();
        let names_a_directory = target.as_os_str().as_encoded_bytes().ends_with(b"/");
        let Some(name) = target.file_name().filter(|_| !is_special && !names_a_directory) else {
            let remedy = "name one, such as perf.data, or give - for standard output";
            return Err(Error::new(format!("cannot write {path:?}: it is not a regular file; {remedy}")));
        };
        let temporary = tempfile::Builder::new()
            .prefix(&Path::new(name).with_added_extension("part-"))
            .tempfile_in(target.parent().unwrap_or(Path::new("")))
            .map_err(|error| {
                Error::new(format!("cannot write {path:?}: {}; choose a directory that you can write to", error.kind()))
            })?;
        Ok(Self::File { temporary, path: target })
    }

    fn standard_output() -> Result<Self, Error> {
        if io::stdout().is_terminal() {
            return Err(Error::new(
                "a recording is not written to a terminal; pipe it into another command, or name a file",
            ));
        }
        let descriptor = io::stdout().as_fd().try_clone_to_owned().map_err(Error::out_of_resources)?;
        Ok(Self::pipe(descriptor))
    }

    pub fn pipe(writer: impl Into<OwnedFd>) -> Self {
        Self::Pipe(writer.into().into())
    }

    pub fn is_pipe(&self) -> bool {
        matches!(self, Self::Pipe(_))
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        match self {
            Self::File { temporary, path } => temporary.write_all(bytes).map_err(|error| cannot_write(path, &error)),
            Self::Pipe(pipe) => pipe.write_all(bytes).map_err(|error| {
                let kind =
                    if error.kind() == io::ErrorKind::BrokenPipe { ErrorKind::ReaderGone } else { ErrorKind::Other };
                Error::of_kind(kind, format!("cannot write to standard output: {}; check what reads it", error.kind()))
            }),
        }
    }

    /// Puts `header` at the start of a file, and gives the file its name.
    pub fn seal(self, header: &[u8]) -> Result<(), Error> {
        let Self::File { temporary, path } = self else { return Ok(()) };
        temporary.as_file().write_all_at(header, 0).map_err(|error| cannot_write(&path, &error))?;
        temporary.persist(&path).map(drop).map_err(|failure| cannot_write(&path, &failure.error))
    }
}

fn cannot_write(path: &Path, error: &io::Error) -> Error {
    let remedy = "make room, compress the recording, or limit its size or its duration";
    Error::new(format!("cannot write {path:?}: {}; {remedy}", error.kind()))
}

/// The file that `path` leads to, which need not exist. After a loop of links, the result is still a link.
fn follow_links(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        let Ok(target) = fs::read_link(&path) else { break };
        path = path.parent().unwrap_or(Path::new("")).join(target);
    }
    path
}
