//! What tells one build of a program from all others.

use std::fmt;

use super::image::Image;
use crate::base::{BuildId, Guid};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Build {
    Id(BuildId),
    /// The linker gave it no build id, so it is known by a hash of its code. Stripping does not change that.
    CodeHash(u64),
}

impl Image {
    pub fn build(&self) -> Build {
        if let Some(id) = &self.build_id {
            return Build::Id(id.clone());
        }
        let mut summary = Vec::new();
        for section in self.code.sections() {
            summary.extend(section.address.0.to_le_bytes());
            summary.extend(Guid::of(&section.bytes).0.to_le_bytes());
        }
        Build::CodeHash(Guid::of(&summary).0)
    }
}

impl fmt::Display for Build {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => write!(f, "build id {id}"),
            Self::CodeHash(hash) => write!(f, "code hash {hash:016x}"),
        }
    }
}
