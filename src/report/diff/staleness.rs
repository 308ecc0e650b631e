//! The parts of a profile that a compiler could not use for a newer binary's source.

use std::path::{Path, PathBuf};

use crate::base::{HashSet, Name};
use crate::report::contexts::{Contexts, FunctionId};
use crate::report::profiled_binary::ProfiledBinary;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StaleReason {
    /// The binary has no function of that name.
    Gone,
    /// The function's control flow is no longer what the probes' checksum says.
    Changed,
}

impl StaleReason {
    pub fn word(self) -> &'static str {
        match self {
            Self::Gone => "gone",
            Self::Changed => "changed",
        }
    }
}

pub(super) struct StaleFunction {
    pub name: Name,
    pub display_name: String,
    pub reason: StaleReason,
    pub samples: u64,
}

pub(super) struct Staleness {
    pub profile: PathBuf,
    /// The hottest function comes first.
    pub functions: Vec<StaleFunction>,
    /// The samples of the whole profile, stale or not.
    pub all_samples: u64,
}

impl Staleness {
    pub fn of(profile: &Path, contexts: &Contexts, binary: &ProfiledBinary) -> Self {
        let changed = changed_functions(contexts, binary);
        let mut functions = Vec::new();
        for function in contexts.hottest() {
            let reason = match binary.function(function.name) {
                None => StaleReason::Gone,
                Some(_) if changed.contains(&contexts.id_of(function.name)) => StaleReason::Changed,
                Some(_) => continue,
            };
            functions.push(StaleFunction {
                name: function.name.clone(),
                display_name: function.display_name.clone(),
                reason,
                samples: function.samples,
            });
        }
        Self { profile: profile.to_owned(), functions, all_samples: contexts.samples }
    }

    pub fn stale_samples(&self) -> u64 {
        self.functions.iter().map(|function| function.samples).fold(0, u64::saturating_add)
    }

    pub fn count(&self, reason: StaleReason) -> usize {
        self.functions.iter().filter(|function| function.reason == reason).count()
    }
}

/// Only a function that has a checksum on both sides can be seen to have changed.
fn changed_functions(contexts: &Contexts, binary: &ProfiledBinary) -> HashSet<FunctionId> {
    let mut changed = HashSet::default();
    for (id, profile) in contexts.profiles() {
        if profile.checksum != 0
            && let Some(current) = binary.function(contexts[id].name)
            && !current.checksums.is_empty()
            && !current.checksums.contains(&profile.checksum)
        {
            changed.insert(id);
        }
    }
    changed
}
