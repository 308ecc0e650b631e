//! The settings of shaping, and the thresholds that follow from them.

use profgen_profile::unstable::Summary;

#[derive(Clone, Copy, Debug)]
pub(crate) struct ShapeOptions {
    /// The shares of all samples, in millionths, whose smallest counts are the thresholds.
    pub hot_cutoff: u32,
    pub cold_cutoff: u32,
    /// These thresholds, where given, replace those that the cutoffs lead to.
    pub hot_count: Option<u64>,
    pub cold_count: Option<u64>,
    /// Drop the cold profiles.
    pub trim_cold: bool,
    /// How many frames a merged cold context keeps; `None` to merge none.
    pub merge_cold_to_depth: Option<usize>,
    pub preinline: Option<PreinlineOptions>,
    /// Write each context inside its caller's, rather than as a full context.
    pub nest: bool,
    /// When nesting, add each nested profile to its function's top-level one too.
    pub duplicate_into_base: bool,
    /// Ask the compiler to inline every context.
    pub mark_all_preinlined: bool,
}

/// The signed values wrap into unsigned arithmetic, as in llvm-profgen.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PreinlineOptions {
    /// Repeat the inlining that the binary has, rather than decide.
    pub replay: bool,
    /// The size limit for the hottest calls, in hundreds.
    pub hot_threshold: i32,
    /// The size limit for cold calls.
    pub cold_threshold: i32,
    /// The factor on the limit of a call that was inlined in the binary.
    pub previously_inlined_factor: i32,
    /// A caller's budget as a multiple of its size, and the bounds on it.
    pub growth_limit: i32,
    pub min_budget: i32,
    pub max_budget: i32,
    /// Order the functions that call each other by the weight of their calls, rather than as they were found.
    pub sort_cycles: bool,
    /// Lose no counts when a context that repeats itself is promoted.
    pub keeps_recursive_counts: bool,
    /// Of equal candidates, try the one whose call comes first in the source. Otherwise the order is that of a heap.
    pub ties_by_source_order: bool,
}

/// The counts that divide one profile into hot and cold.
#[derive(Clone, Copy, Debug)]
pub(super) struct Thresholds {
    pub hot: u64,
    pub cold: u64,
    /// The smallest count in the hottest tenth of the samples.
    pub hottest: u64,
}

impl Thresholds {
    pub fn new(summary: &Summary, options: &ShapeOptions) -> Self {
        Self {
            hot: options.hot_count.unwrap_or_else(|| summary.min_count(options.hot_cutoff)),
            cold: options.cold_count.unwrap_or_else(|| summary.min_count(options.cold_cutoff)),
            hottest: summary.min_count(100_000),
        }
    }
}
