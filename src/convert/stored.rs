//! Adds up counters files by their builds, on all threads. Memory follows the builds, not the number of files.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use crate::base::bytes::Cursor;
use crate::base::{Error, InFile, Result};
use crate::binary::Build;
use crate::count::{Allowance, CountersFile, Provenance, RawSum};
use crate::files::{Input, Source};

/// No more files than this are open at once.
const MAX_WAITING: usize = 128;

/// What the counters files hold of one build.
pub(super) struct StoredSum {
    pub provenance: Provenance,
    pub sum: RawSum,
    /// The first file that had the build, with its place among all.
    pub first_file: (usize, PathBuf),
}

type ByBuild = BTreeMap<Build, StoredSum>;

pub(super) struct StoredSums<'a> {
    /// The files that have been opened and not read, each with its place among all.
    waiting: Vec<(usize, Input)>,
    files: usize,
    by_thread: Vec<ByBuild>,
    progress: &'a (dyn Fn(u64) + Sync),
}

impl<'a> StoredSums<'a> {
    pub fn new(threads: usize, progress: &'a (dyn Fn(u64) + Sync)) -> Self {
        Self { waiting: Vec::new(), files: 0, by_thread: (0..threads).map(|_| ByBuild::new()).collect(), progress }
    }

    pub fn is_empty(&self) -> bool {
        self.files == 0
    }

    /// The file may be read only by a later call.
    pub fn add(&mut self, input: Input) -> Result<()> {
        // Whoever writes to a pipe may not start on the next until this one has been read.
        let may_wait = matches!(input.source, Source::File { .. });
        self.waiting.push((self.files, input));
        self.files += 1;
        if may_wait && self.waiting.len() < MAX_WAITING { Ok(()) } else { self.read_waiting() }
    }

    /// Of several damaged files, this reports the first.
    fn read_waiting(&mut self) -> Result<()> {
        let threads = self.by_thread.len().min(self.waiting.len());
        let queue = Mutex::new(self.waiting.drain(..));
        let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        let work = |sums: &mut ByBuild| -> Option<(usize, Error)> {
            while let Some((place, input)) = next() {
                match add_file(sums, place, input) {
                    Ok(bytes) => (self.progress)(bytes),
                    Err(error) => return Some((place, error)),
                }
            }
            None
        };
        let failures = self.by_thread[..threads].par_iter_mut().with_max_len(1).filter_map(work);
        failures.min_by_key(|&(place, _)| place).map_or(Ok(()), |(_, error)| Err(error))
    }

    pub fn finish(mut self) -> Result<ByBuild> {
        self.read_waiting()?;
        let join = |mut sums: ByBuild, others: ByBuild| {
            others.into_values().for_each(|other| add_sum(&mut sums, other));
            sums
        };
        Ok(self.by_thread.into_par_iter().reduce(ByBuild::new, join))
    }
}

/// Gives the number of bytes that it read.
fn add_file(sums: &mut ByBuild, place: usize, input: Input) -> Result<u64> {
    let path = input.path.clone();
    let stored_size = input.stored_size.clone();
    let bytes = input.read_whole()?;
    let mut allowance = Allowance::for_file(stored_size.bytes());
    let mut cursor = Cursor::new(&bytes);
    while !cursor.is_empty() {
        let CountersFile { provenance, counters } =
            CountersFile::decode_next(&mut cursor, &mut allowance).in_file(&path)?;
        let stored = match sums.entry(provenance.build.clone()) {
            Entry::Vacant(new) => {
                new.insert(StoredSum { provenance, sum: RawSum::default(), first_file: (place, path.clone()) })
            }
            Entry::Occupied(known) => {
                let known = known.into_mut();
                known.provenance.add(&provenance);
                known
            }
        };
        stored.sum.add(counters);
    }
    Ok(bytes.len() as u64)
}

fn add_sum(sums: &mut ByBuild, other: StoredSum) {
    match sums.entry(other.provenance.build.clone()) {
        Entry::Vacant(new) => drop(new.insert(other)),
        Entry::Occupied(known) => {
            let known = known.into_mut();
            known.provenance.add(&other.provenance);
            known.sum.add(other.sum.finish());
            if other.first_file < known.first_file {
                known.first_file = other.first_file;
            }
        }
    }
}
