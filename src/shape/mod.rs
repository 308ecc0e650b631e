//! The last steps before a profile is written: pre-inlining, cold contexts, nesting, the name filter and density.
//! Knows nothing of addresses.

mod call_order;
mod candidate_heap;
mod code_sizes;
mod cold;
mod density;
mod functions;
mod nest;
mod options;
mod preinline;
mod promote;
#[cfg(test)]
mod tests;

use profgen_profile::unstable::Summary;
use profgen_profile::{Attributes, Profile, Traits};
use rayon::prelude::*;

pub(crate) use code_sizes::{CodeSizes, InlineChain};
pub(crate) use density::{DENSITY_CUTOFF, ENOUGH_DENSITY, density};
pub(crate) use options::{PreinlineOptions, ShapeOptions};

use self::functions::Functions;
use self::options::Thresholds;
use self::promote::PromotionTree;
use crate::account::{Balance, Loss};
use crate::base::{Diagnostics, Name};
use crate::profile_tools::{ContextProfiles, ContextTree};

/// Shapes a profile that has no full contexts. Like [`shape_contexts`], it takes `balance` through each step, by the
/// sum of the profiles' totals before and after.
pub(crate) fn shape_flat(mut profile: Profile, options: &ShapeOptions, balance: &mut Balance) -> Profile {
    if options.trim_cold {
        let cold = Thresholds::new(&Summary::of(&profile), options).cold;
        let before = total_count(&profile);
        profile.functions.retain(|_, function| function.total >= cold);
        balance.pass_through(Balance::of_step(before, total_count(&profile), Loss::ColdTrimming));
    }
    finish(profile, options, balance)
}

/// Shapes a tree of contexts with its `profiles`. Without `sizes`, the pre-inliner takes a function's number of
/// records for its size.
pub(crate) fn shape_contexts(
    mut tree: ContextTree,
    profiles: impl ContextProfiles,
    mut traits: Traits,
    sizes: Option<&CodeSizes>,
    options: &ShapeOptions,
    balance: &mut Balance,
    diagnostics: &mut Diagnostics,
) -> Profile {
    let functions = diagnostics.phase("shape", |_| Functions::of(&tree, &profiles));
    let thresholds = diagnostics.phase("shape", |_| Thresholds::new(&profiles.summary(&functions.profiles), options));
    let unshaped_count = diagnostics.phase("account", |_| profiles.total_count());
    if let Some(preinline) = &options.preinline {
        tree = diagnostics.phase("pre-inline", |_| {
            preinline::run(PromotionTree::new(tree, profiles), functions, sizes, thresholds, preinline)
        });
        traits.preinlined = true;
    } else {
        diagnostics.phase("shape", |_| profiles.put_into(&mut tree));
    }
    diagnostics.phase("shape", |_| {
        let untrimmed_count = tree.total_count();
        balance.pass_through(Balance::of_step(unshaped_count, untrimmed_count, Loss::PreInliner));
        let trimmed = cold::trim_and_merge(&mut tree, thresholds.hot, options);
        balance.pass_through(Balance::of_step(
            untrimmed_count,
            untrimmed_count.saturating_sub(trimmed),
            Loss::ColdTrimming,
        ));

        let mut profile = Profile::default();
        profile.traits = traits;
        profile.traits.full_context = !options.nest;
        if options.nest {
            nest::nest(tree, options, &mut profile);
        } else {
            profile.functions = tree.into_contexts();
        }
        finish(profile, options, balance)
    })
}

/// The sum of the top-level totals.
fn total_count(profile: &Profile) -> u64 {
    profile.functions.values().map(|function| function.total).fold(0, u64::saturating_add)
}

fn finish(mut profile: Profile, options: &ShapeOptions, balance: &mut Balance) -> Profile {
    let before = total_count(&profile);
    profile.functions.retain(|context, _| !is_ambiguous(context.function()));
    let dropped_inlinees = profile.functions.par_iter_mut().map(|(_, top_level)| {
        let mut dropped = 0u64;
        top_level.for_each_mut(&mut |function| {
            function.inlinees.retain(|site, inlinee| {
                let goes = is_ambiguous(&site.callee);
                if goes {
                    dropped = dropped.saturating_add(inlinee.total);
                }
                !goes
            });
            if options.mark_all_preinlined {
                function.attributes.insert(Attributes::SHOULD_INLINE);
            }
        });
        dropped
    });
    let dropped_inlinees = dropped_inlinees.reduce(|| 0, u64::saturating_add);
    let after = total_count(&profile).saturating_sub(dropped_inlinees);
    balance.pass_through(Balance::of_step(before, after, Loss::AmbiguousName));
    profile.traits.preinlined |= options.mark_all_preinlined;
    profile
}

/// Compilers number these initializers per file, so their names say nothing across a program.
fn is_ambiguous(name: &Name) -> bool {
    name.as_bytes().starts_with(b"__cxx_global_var_init") || name.as_bytes().starts_with(b"__tls_init")
}
