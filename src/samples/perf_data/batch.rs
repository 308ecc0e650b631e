//! What the framer hands to the threads that parse.

use std::ops::Range;
use std::sync::Arc;

use super::attributes::SampleLayout;
use super::spe::SpeBatch;
use crate::base::RuntimeAddress;
use crate::samples::chunks::Chunk;
use crate::samples::history::Time;

pub(super) enum Batch {
    Samples(SampleBatch),
    Spe { batch: SpeBatch, is_wanted: bool },
}

/// A sample's record within a chunk.
pub(super) struct FoundSample {
    pub body: Range<usize>,
    pub layout: SampleLayout,
    pub time: Time,
}

/// The samples of one chunk, which one thread parses.
pub(super) struct SampleBatch {
    pub chunk: Chunk,
    pub samples: Vec<FoundSample>,
    /// If the samples' user frames were deferred, this has those of each. Otherwise it is empty.
    pub user_frames: Vec<Arc<[RuntimeAddress]>>,
}

impl SampleBatch {
    /// About how much memory it holds on to.
    pub fn bytes(&self) -> usize {
        self.chunk.bytes().len() + self.user_frames.iter().map(|frames| size_of_val(&**frames)).sum::<usize>()
    }
}
