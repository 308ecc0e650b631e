//! Fetches binaries and debug files by their build id from the servers in `DEBUGINFOD_URLS`.
//!
//! A file is asked for as `SERVER/buildid/ID/debuginfo` or `SERVER/buildid/ID/executable`, and kept as `ID/debuginfo` or
//! `ID/executable` in the cache that gdb and perf use too. `environment` has the settings, and `download` one request.

mod download;
mod environment;

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::{Mutex, OnceLock, PoisonError};

use tempfile::NamedTempFile;

use self::download::{Downloader, Failure};
use self::environment::Environment;
use crate::base::{BuildId, Error, Result};
use crate::binary::ObjectFile;

#[derive(Clone, Copy)]
pub(super) enum Artifact {
    Executable,
    DebugInfo,
}

impl Artifact {
    /// Its name in addresses and in the cache.
    fn name(self) -> &'static str {
        match self {
            Self::Executable => "executable",
            Self::DebugInfo => "debuginfo",
        }
    }

    /// Opens the file at `path` if it is this artifact of the build `id`.
    fn open(self, path: &Path, id: &BuildId) -> Option<ObjectFile> {
        let file = ObjectFile::open(path).ok()?;
        let is_of_this_kind = match self {
            Self::Executable => true,
            Self::DebugInfo => file.can_supplement(),
        };
        (is_of_this_kind && file.build_id()?.matches(id)).then_some(file)
    }
}

/// The client of one job. It does nothing, not even read its settings, until a file is missing.
#[derive(Debug, Default)]
pub(crate) struct Debuginfod {
    client: OnceLock<Option<Client>>,
    failures: Mutex<BTreeSet<FailedDownload>>,
}

/// A file that no server delivered, and of which some server did not say that it lacks it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FailedDownload {
    pub build_id: BuildId,
    pub why: String,
}

#[derive(Debug)]
struct Client {
    environment: Environment,
    downloader: Downloader,
    /// For each server, why it was given up. One that is down costs one wait, and not one for each file.
    given_up: Vec<OnceLock<String>>,
}

impl Debuginfod {
    /// `None` if there is no server, or if all say that they do not have the file.
    pub(super) fn fetch(&self, id: &BuildId, artifact: Artifact) -> Result<Option<ObjectFile>> {
        let Some(client) = self.client.get_or_init(|| Environment::read().map(Client::new)) else { return Ok(None) };
        client.fetch(id, artifact).map_err(|why| {
            let why = format!("debuginfod did not deliver the {} of build id {id}: {why}", artifact.name());
            let failure = FailedDownload { build_id: id.clone(), why: why.clone() };
            self.failures.lock().unwrap_or_else(PoisonError::into_inner).insert(failure);
            Error::new(why)
        })
    }

    pub fn failed_downloads(&self) -> Vec<FailedDownload> {
        self.failures.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }
}

impl Client {
    fn new(environment: Environment) -> Self {
        let given_up = environment.servers.iter().map(|_| OnceLock::new()).collect();
        Self { downloader: Downloader::new(environment.limits), environment, given_up }
    }

    fn fetch(&self, id: &BuildId, artifact: Artifact) -> Result<Option<ObjectFile>, String> {
        let cache = &self.environment.cache;
        let cached = cache.join(id.to_string()).join(artifact.name());
        if let Some(file) = artifact.open(&cached, id) {
            return Ok(Some(file));
        }
        let unwritable = |error: io::Error| {
            format!(
                "cannot write to {} ({}); set DEBUGINFOD_CACHE_PATH to another folder",
                cache.display(),
                error.kind()
            )
        };
        let mut failures = Vec::new();
        for (server, given_up) in self.environment.servers.iter().zip(&self.given_up) {
            let mut fail = |why: &str| failures.push(format!("{}: {why}", without_password(server)));
            if let Some(why) = given_up.get() {
                fail(why);
                continue;
            }
            let temporary = temporary_in(cache).map_err(unwritable)?;
            let url = format!("{server}/buildid/{id}/{}", artifact.name());
            match self.downloader.download(&url, temporary.as_file()) {
                Ok(()) if artifact.open(temporary.path(), id).is_some() => {
                    keep(temporary, &cached).map_err(unwritable)?;
                    return ObjectFile::open(&cached).map(Some).map_err(|error| error.to_string());
                }
                Ok(()) => fail("it sent another file than was asked for"),
                Err(Failure::NotFound) => {}
                Err(Failure::OfThisFile(why)) => fail(&why),
                Err(Failure::OfTheServer(why)) => fail(given_up.get_or_init(|| why)),
                Err(Failure::CannotWrite(error)) => return Err(unwritable(error)),
            }
        }
        if failures.is_empty() { Ok(None) } else { Err(format!("{}; check DEBUGINFOD_URLS", failures.join("; "))) }
    }
}

fn temporary_in(cache: &Path) -> io::Result<NamedTempFile> {
    std::fs::create_dir_all(cache)?;
    tempfile::Builder::new().prefix(".profgen-").tempfile_in(cache)
}

fn keep(temporary: NamedTempFile, path: &Path) -> io::Result<File> {
    std::fs::create_dir_all(path.parent().unwrap_or(path))?;
    Ok(temporary.persist(path)?)
}

/// Warnings end up in logs, so they name `https://user:password@host` as `host`.
fn without_password(url: &str) -> &str {
    url.rsplit_once('@').map_or(url, |(_, host)| host)
}
