//! The last steps before a profile is written: pre-inlining, cold contexts, nesting, the name filter and density.
//! Knows nothing of addresses.

mod call_order;
mod candidate_heap;
mod code_sizes;
mod cold;
mod density;
mod nest;
mod options;
mod preinline;
mod promote;
#[cfg(test)]
mod tests;

use rayon::prelude::*;

pub(crate) use code_sizes::{CodeSizes, InlineChain};
pub(crate) use density::{DENSITY_CUTOFF, ENOUGH_DENSITY, density};
pub(crate) use options::{PreinlineOptions, ShapeOptions};

use self::options::Thresholds;
use crate::base::{Diagnostics, Name};
use crate::profile::{Attributes, ContextTree, Profile, Summary, Traits};

/// Shapes a profile that has no full contexts.
pub(crate) fn shape_flat(mut profile: Profile, options: &ShapeOptions) -> Profile {
    if options.trim_cold {
        let cold = Thresholds::new(&Summary::of(&profile), options).cold;
        profile.functions.retain(|_, function| function.total >= cold);
    }
    finish(profile, options)
}

/// Shapes a tree of contexts. Without `sizes`, the pre-inliner takes a function's number of records for its size.
pub(crate) fn shape_contexts(
    mut tree: ContextTree,
    mut traits: Traits,
    sizes: Option<&CodeSizes>,
    options: &ShapeOptions,
    diagnostics: &mut Diagnostics,
) -> Profile {
    let nodes = diagnostics.phase("shape", |_| tree.breadth_first());
    let thresholds = diagnostics.phase("shape", |_| {
        let profiles = nodes.par_iter().filter_map(|&node| Some((&tree[node].name, tree[node].profile.as_deref()?)));
        Thresholds::new(&Summary::by_function(profiles), options)
    });
    if let Some(preinline) = &options.preinline {
        tree = diagnostics.phase("pre-inline", |_| preinline::run(tree, nodes, sizes, thresholds, preinline));
        traits.preinlined = true;
    }
    diagnostics.phase("shape", |_| {
        cold::trim_and_merge(&mut tree, thresholds.hot, options);
        let mut profile = Profile::default();
        profile.traits = traits;
        profile.traits.full_context = !options.nest;
        if options.nest {
            nest::nest(tree, options, &mut profile);
        } else {
            profile.functions = tree.into_contexts();
        }
        finish(profile, options)
    })
}

fn finish(mut profile: Profile, options: &ShapeOptions) -> Profile {
    profile.functions.retain(|context, _| !is_ambiguous(context.function()));
    profile.functions.par_iter_mut().for_each(|(_, top_level)| {
        top_level.for_each_mut(&mut |function| {
            function.inlinees.retain(|site, _| !is_ambiguous(&site.callee));
            if options.mark_all_preinlined {
                function.attributes.insert(Attributes::SHOULD_INLINE);
            }
        });
    });
    profile.traits.preinlined |= options.mark_all_preinlined;
    profile
}

/// Compilers number these initializers per file, so their names say nothing across a program.
fn is_ambiguous(name: &Name) -> bool {
    name.as_bytes().starts_with(b"__cxx_global_var_init") || name.as_bytes().starts_with(b"__tls_init")
}
