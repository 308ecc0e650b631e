//! The last steps before a profile is written: pre-inlining, cold contexts, nesting, the name filter and density.
//! Knows nothing of addresses.

mod call_order;
mod candidate_heap;
mod code_sizes;
mod cold;
mod density;
mod nest;
mod preinline;
mod promote;

use rayon::prelude::*;

pub(crate) use code_sizes::{CodeSizes, InlineChain};
pub(crate) use density::{DENSITY_CUTOFF, ENOUGH_DENSITY, density};
pub(crate) use preinline::PreinlineOptions;

use crate::base::{Diagnostics, Name};
use crate::profile::{Attributes, ContextTree, Profile, Summary, Traits};

#[derive(Clone, Copy, Debug)]
pub(crate) struct ShapeOptions {
    /// The shares of all samples, in millionths, whose smallest counts are the thresholds.
    pub hot_cutoff: u32,
    pub cold_cutoff: u32,
    /// Thresholds to use instead.
    pub hot_count: Option<u64>,
    pub cold_count: Option<u64>,
    pub trim_cold: bool,
    /// How many frames a merged cold context keeps; `None` to merge none.
    pub merge_cold_to_depth: Option<usize>,
    pub preinline: Option<PreinlineOptions>,
    pub nest: bool,
    /// When nesting, add each nested profile to its function's top-level one too.
    pub duplicate_into_base: bool,
    pub mark_all_preinlined: bool,
}

#[derive(Clone, Copy, Debug)]
struct Thresholds {
    hot: u64,
    cold: u64,
    /// The smallest count in the hottest tenth of the samples.
    top: u64,
}

impl Thresholds {
    fn new(summary: &Summary, options: &ShapeOptions) -> Self {
        Self {
            hot: options.hot_count.unwrap_or_else(|| summary.min_count(options.hot_cutoff)),
            cold: options.cold_count.unwrap_or_else(|| summary.min_count(options.cold_cutoff)),
            top: summary.min_count(100_000),
        }
    }
}

/// Shapes a profile that has no full contexts.
pub(crate) fn shape_flat(mut profile: Profile, options: &ShapeOptions) -> Profile {
    if options.trim_cold {
        let cold = Thresholds::new(&Summary::of(&profile, false), options).cold;
        profile.functions.retain(|_, function| function.total >= cold);
    }
    finish(profile, options)
}

/// Without `sizes`, the pre-inliner takes a function's number of records for its size.
pub(crate) fn shape_contexts(
    mut tree: ContextTree,
    mut traits: Traits,
    sizes: Option<&CodeSizes>,
    options: &ShapeOptions,
    diagnostics: &mut Diagnostics,
) -> Profile {
    let (nodes, thresholds) = diagnostics.phase("shape", |_| {
        let nodes = tree.breadth_first();
        let profiles = nodes.par_iter().filter_map(|&node| Some((&tree[node].name, tree[node].profile.as_deref()?)));
        let thresholds = Thresholds::new(&Summary::by_function(profiles), options);
        (nodes, thresholds)
    });
    if let Some(preinline) = &options.preinline {
        tree = diagnostics.phase("pre-inline", |_| preinline::run(tree, nodes, sizes, thresholds, preinline));
        traits.preinlined = true;
    }
    diagnostics.phase("shape", |_| {
        cold::trim_and_merge(&mut tree, thresholds.hot, options);
        let mut profile = Profile { traits: Traits { full_context: !options.nest, ..traits }, ..Profile::default() };
        match options.nest {
            true => nest::nest(tree, options.duplicate_into_base, &mut profile),
            false => profile.functions = tree.into_contexts(),
        }
        finish(profile, options)
    })
}

fn finish(mut profile: Profile, options: &ShapeOptions) -> Profile {
    // Compilers number these initializers per file, so their names say nothing across a program.
    let is_ambiguous =
        |name: &Name| [&b"__cxx_global_var_init"[..], b"__tls_init"].iter().any(|it| name.as_bytes().starts_with(it));
    profile.functions.retain(|context, _| !is_ambiguous(context.function()));
    profile.functions.par_iter_mut().for_each(|(_, function)| {
        function.for_each_mut(&mut |function| {
            function.inlinees.retain(|(_, name), _| !is_ambiguous(name));
            if options.mark_all_preinlined {
                function.attributes.insert(Attributes::SHOULD_INLINE);
            }
        });
    });
    profile.traits.preinlined |= options.mark_all_preinlined;
    profile
}
