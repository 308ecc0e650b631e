//! The binaries whose samples are counted.

use std::sync::{Arc, LazyLock};

use crate::base::{Message, Result};
use crate::binary::{Binary, Functions, Image, LoadBias};
use crate::samples::Mapping;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TargetId(pub usize);

/// A binary whose samples are counted.
///
/// Counting needs its instructions. Only call stacks need more, namely where its functions start. That takes an index
/// of the debug information, which is too costly to make for every library that is mapped and never sampled.
pub(crate) struct TargetBinary {
    pub id: TargetId,
    pub image: Arc<Image>,
    indexed: LazyLock<IndexedBinary, Box<dyn FnOnce() -> IndexedBinary + Send>>,
}

/// What came of indexing a target binary's debug information.
pub(crate) struct IndexedBinary {
    pub binary: Result<Arc<Binary>>,
    /// The warnings that have not been given yet.
    pub warnings: Vec<Message>,
}

impl TargetBinary {
    pub fn new(id: TargetId, binary: Binary) -> Self {
        let image = binary.image.clone();
        Self::indexed_on_demand(id, image, || IndexedBinary { binary: Ok(Arc::new(binary)), warnings: Vec::new() })
    }

    pub fn indexed_on_demand(
        id: TargetId,
        image: Arc<Image>,
        index: impl FnOnce() -> IndexedBinary + Send + 'static,
    ) -> Self {
        Self { id, image, indexed: LazyLock::new(Box::new(index)) }
    }

    pub fn indexed(&self) -> &IndexedBinary {
        &self.indexed
    }

    /// Its functions, unless its debug information cannot be read.
    pub(super) fn functions(&self) -> Option<&Functions> {
        self.indexed.binary.as_ref().ok().map(|binary| &binary.functions)
    }
}

/// A target binary that a mapping may be of.
pub(crate) struct Candidate {
    pub target: Arc<TargetBinary>,
    /// The load biases that the mapping can give it, likeliest first. There is at least one.
    pub biases: Vec<LoadBias>,
}

/// Says which of a recording's files are target binaries.
pub(crate) trait TargetFinder: Sync {
    /// The samples of each file that may be a binary are counted apart, so that the best match can still be chosen at
    /// the end.
    fn candidate_for(&self, mapping: &Mapping) -> Option<Candidate>;

    /// The binaries that are taken to be at their link-time addresses, in text that does not show them mapped.
    fn assumed_unmoved(&self) -> Vec<Arc<TargetBinary>>;
}
