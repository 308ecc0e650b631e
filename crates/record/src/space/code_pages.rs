//! Copies of a process's code, which spare reading it again in every leg. Reading is most of what a page costs.
//!
//! Only code that is mapped from a file and cannot be written to is kept. The process has to map it anew to change it,
//! which the kernel reports. A write by way of the file or of `/proc` is not reported, so the copies expire.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::regions::Region;
use crate::ids::Address;

const LIFETIME: Duration = Duration::from_secs(10);
/// With pages of 4 KiB, this is 2 MiB for each process.
const MAX_PAGES: usize = 512;

#[derive(Default)]
pub(super) struct CodePages {
    pages: HashMap<Address, Box<[u8]>>,
    oldest: Option<Instant>,
}

impl CodePages {
    pub fn may_hold(region: &Region) -> bool {
        region.executable && !region.writable && !region.shared && region.is_from_file()
    }

    /// Fills `buffer` and returns true, if just those bytes were kept.
    pub fn read(&self, address: Address, buffer: &mut [u8]) -> bool {
        let page = self.pages.get(&address).filter(|page| page.len() == buffer.len());
        page.map(|page| buffer.copy_from_slice(page)).is_some()
    }

    pub fn keep(&mut self, address: Address, page: &[u8]) {
        if self.pages.len() < MAX_PAGES {
            self.oldest.get_or_insert_with(Instant::now);
            self.pages.insert(address, page.into());
        }
    }

    pub fn expire(&mut self) {
        if self.oldest.is_some_and(|oldest| oldest.elapsed() > LIFETIME) {
            *self = Self::default();
        }
    }
}
