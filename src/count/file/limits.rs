//! What a counters file may ask of its reader. The limits hold for all files that were joined into one, together.

use crate::base::{Error, Result};
use crate::count::counters::Contexts;
use crate::samples::MAX_STACK_DEPTH;

/// Unwinding can add a caller to a sample's stack for each of its branches.
pub(super) const MAX_DEPTH: usize = 2 * MAX_STACK_DEPTH;

/// Counters shrink to about a half. They may expand to the greater of these two limits.
const MAX_RATIO: u64 = 100;
const BYTES_ALWAYS_ALLOWED: u64 = 16 << 20;

/// A file stores a context as one caller more than another, and a conversion spells each one out. So a chain of `n`
/// contexts takes `n` rows and `n * n / 2` callers. A real context takes several bytes and has up to some hundred callers.
const MAX_CALLERS_PER_BYTE: u64 = 100;
const CALLERS_ALWAYS_ALLOWED: u64 = 40_000_000;

/// What is left of the limits of one file.
pub(crate) struct Allowance {
    bytes: Budget,
    callers: Budget,
}

struct Budget {
    limit: u64,
    spent: u64,
}

impl Budget {
    fn covers(&mut self, amount: u64) -> bool {
        self.spent = self.spent.saturating_add(amount);
        self.spent <= self.limit
    }
}

impl Allowance {
    pub fn for_file(stored_size: u64) -> Self {
        let budget =
            |always: u64, per_byte| Budget { limit: always.max(stored_size.saturating_mul(per_byte)), spent: 0 };
        Self {
            bytes: budget(BYTES_ALWAYS_ALLOWED, MAX_RATIO),
            callers: budget(CALLERS_ALWAYS_ALLOWED, MAX_CALLERS_PER_BYTE),
        }
    }

    pub(super) fn admit_body(&mut self, size: u64) -> Result<()> {
        if self.bytes.covers(size) {
            return Ok(());
        }
        let limit = self.bytes.limit;
        Err(Error::new(format!("would expand past the limit of {limit} bytes; copy or make the file again")))
    }

    pub(super) fn admit_contexts(&mut self, contexts: &Contexts) -> Result<()> {
        if self.callers.covers(callers_in(contexts)) {
            return Ok(());
        }
        Err(Error::new(format!(
            "have contexts with {} callers in all, past the limit of {}; record without call stacks, or with shorter ones",
            self.callers.spent, self.callers.limit
        )))
    }
}

/// The sum of the depths of the paths that have counts.
fn callers_in(contexts: &Contexts) -> u64 {
    let mut depths = vec![0u32];
    for (outer, _) in &contexts.paths.links {
        depths.push(depths[outer.index()] + 1);
    }
    let counted = contexts.steps.iter().flat_map(|(key, _)| [key.callers_in_run, key.callers_at_branch]);
    // Taking a depth leaves a zero, so each path counts once.
    counted.map(|path| u64::from(std::mem::take(&mut depths[path.index()]))).sum()
}
