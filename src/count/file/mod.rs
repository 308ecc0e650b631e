//! The counters file: one build's recorded counters, with their account. `docs/counters.md` describes the format.
//!
//! `read` and `write` follow its fields in order. Both leave the tables of addresses to `table`. `limits`
//! bounds the memory that a small file can ask for.

mod limits;
mod read;
mod table;
#[cfg(test)]
mod tests;
mod write;

use std::path::PathBuf;

pub(crate) use self::limits::Allowance;
use super::open_account::OpenAccount;
use super::raw::RawCounters;
use super::sink::SampleContents;
use crate::binary::Build;
use crate::samples::Period;

/// Raise this with any change to the format, keep reading the earlier ones, and add a sample file to the tests.
const VERSION: u32 = 2;

/// The numbers by which the file names what identifies a build.
const BUILD_ID: u64 = 1;
const CODE_HASH: u64 = 2;

/// In a table, these stand for no address and for a frame without a call. 1 is any address outside the binary.
const NO_ADDRESS: u64 = 0;

/// The file numbers these by their places here.
const SAMPLE_CONTENTS: [SampleContents; 3] =
    [SampleContents::Address, SampleContents::Branches, SampleContents::BranchesAndStack];

/// What a counters file says besides the counts.
#[derive(Clone, Debug)]
pub(crate) struct Provenance {
    pub build: Build,
    /// Where the binary was when it ran. Of several paths, this is the first in the order of their bytes.
    pub path: PathBuf,
    pub period: Period,
    pub account: OpenAccount,
}

impl Provenance {
    /// Adds that of more counters of the same build.
    pub fn add(&mut self, other: &Self) {
        if other.path.as_os_str() < self.path.as_os_str() {
            self.path = other.path.clone();
        }
        self.period.add(&other.period);
        self.account.add(&other.account);
    }
}

#[derive(Debug)]
pub(crate) struct CountersFile {
    pub provenance: Provenance,
    pub counters: RawCounters,
}
