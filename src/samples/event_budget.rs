//! Samples are only counted, so a recording may expand to any size. Its mappings and forks are kept, and so have a limit.

use std::path::Path;

use profgen_common::compressed::expansion_limit;

use crate::base::{Error, Result};
use crate::files::StoredSize;

pub(super) struct EventBudget {
    stored_size: StoredSize,
    spent: u64,
}

impl EventBudget {
    pub fn new(stored_size: &StoredSize) -> Self {
        Self { stored_size: stored_size.clone(), spent: 0 }
    }

    /// Takes an event's record or line.
    pub fn spend(&mut self, event: &[u8]) {
        self.spent += event.len() as u64;
    }

    pub fn check(&self, path: &Path) -> Result<()> {
        let limit = expansion_limit(self.stored_size.bytes());
        if self.spent <= limit {
            return Ok(());
        }
        let why = format!("its mappings and forks expand past the limit of {limit} bytes; unpack it first");
        Err(Error::in_file(path, why))
    }
}
