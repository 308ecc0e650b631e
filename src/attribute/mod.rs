//! From counters to profiles. This is where addresses get names.
//!
//! 1. [`check`] warns of counters that do not fit the binary.
//! 2. [`Unsymbolized::from_counters`] splits the steps into ranges and branches, and names their calling contexts. The
//!    result is what llvm-profgen calls an unsymbolized profile, which can be written and read as text.
//! 3. [`attribute`] credits the ranges and branches to source lines or to pseudo probes:
//!
//! |             | by lines        | by probes        |
//! |-------------|-----------------|------------------|
//! | flat        | `flat_lines`    | `flat_probes`    |
//! | per context | `context_lines` | `context_probes` |
//!
//! 4. Under our own rules, `unfold` shares out the counts of the functions that the linker has folded.
//!
//! [`losses`] says what each of these steps leaves out, and `shortfalls` where llvm-profgen's rules do much harm.

mod callees;
mod compress;
mod context_lines;
mod context_probes;
mod flat;
mod flat_lines;
mod flat_probes;
mod frames;
mod lookups;
pub(crate) mod losses;
mod mismatches;
mod problems;
mod ranges;
mod records;
mod shortfalls;
mod sizes;
mod tail_calls;
#[cfg(test)]
mod tests;
mod unfold;
mod unsymbolized;

use std::collections::BTreeMap;

pub(crate) use compress::ContextLimits;
pub(crate) use flat_lines::VtableRead;
pub(crate) use lookups::Lookups;
pub(crate) use mismatches::check;
pub(crate) use problems::AttributeProblem;
pub(crate) use shortfalls::warn_of_shortfalls;
pub(crate) use sizes::code_sizes;
pub(crate) use unsymbolized::Unsymbolized;

use profgen_profile::{Context, FunctionProfile};

use self::losses::Described;
use self::ranges::Coverage;
use self::unfold::{Places, Unfolding};
use crate::account::Balance;
use crate::base::parallel::drop_later;
use crate::base::{Diagnostics, Result};
use crate::binary::{Binary, InlineStacks};
use crate::profile_tools::{ContextProfiles, ContextTree, Credits, NodeId};

#[derive(Clone, Copy, Debug)]
pub(crate) struct AttributeOptions {
    /// Give unsampled functions records of zero too.
    pub fill_all_functions: bool,
    /// Make each total the sum of the records.
    pub update_totals: bool,
    /// Take a sampled address for a count of that one instruction, and not of its basic block. A line's count is
    /// then the sum over its instructions, and not their maximum.
    pub count_single_instructions: bool,
    /// The most tail jumps in one restored chain, or `None` to restore none.
    pub tail_call_depth: Option<u32>,
    pub limits: ContextLimits,
    /// A call from outside the binary has no source position. llvm-profgen looks it up as address 1, where a function
    /// that the linker discarded may seem to be.
    pub outside_calls_have_no_line: bool,
    /// A callee's context goes by the base of its call's discriminator throughout. llvm-profgen uses the whole
    /// discriminator for its entries and its size, which can split one callee in two.
    pub calls_go_by_base_discriminator: bool,
    /// The lines of inlinees, too, are raised to the calls that they made.
    pub raise_inlined_lines: bool,
    /// A call to a PLT entry names the function of another object that the entry is for.
    pub names_imports: bool,
    /// Folded functions get the counts that their callers show to be theirs.
    pub unfold: bool,
    /// A coroutine has no calling contexts. The compiler applies the profile before it can inline one, and drops them.
    pub coroutines_stand_alone: bool,
}

impl Default for AttributeOptions {
    fn default() -> Self {
        Self {
            fill_all_functions: false,
            update_totals: false,
            count_single_instructions: false,
            tail_call_depth: Some(u32::MAX - 1),
            limits: ContextLimits::default(),
            outside_calls_have_no_line: false,
            calls_go_by_base_discriminator: false,
            raise_inlined_lines: false,
            names_imports: false,
            unfold: false,
            coroutines_stand_alone: false,
        }
    }
}

/// A profile before it is shaped.
pub(crate) enum Attributed {
    Flat(BTreeMap<Context, FunctionProfile>),
    /// The profiles are in the tree's nodes.
    Contexts(ContextTree),
    /// The tree's nodes have no profiles yet.
    Credited(ContextTree, Credits),
}

impl Attributed {
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Flat(functions) => functions.is_empty(),
            Self::Contexts(tree) | Self::Credited(tree, _) => tree[NodeId::ROOT].children.is_empty(),
        }
    }
}

/// Takes `balance` through this phase.
pub(crate) fn attribute(
    binary: &Binary,
    unsymbolized: Unsymbolized,
    lookups: &Lookups,
    vtable_reads: &[VtableRead],
    options: AttributeOptions,
    balance: &mut Balance,
    diagnostics: &mut Diagnostics,
) -> Result<Attributed> {
    let no_stacks = InlineStacks::default();
    let mut coverage = Coverage::new();
    let mut flat_stacks = None;
    if let Unsymbolized::Flat { counts, .. } = &unsymbolized {
        coverage = diagnostics.phase("attribute", |_| flat::filled_coverage(binary, counts, options));
        if !binary.image.has_probes() {
            let symbolize = |_: &mut Diagnostics| flat_lines::symbolize(binary, counts, &coverage, vtable_reads);
            flat_stacks = Some(diagnostics.phase("symbolize", symbolize)?);
        }
    }
    let stacks = flat_stacks.as_ref().or(lookups.stacks.as_ref()).unwrap_or(&no_stacks);

    diagnostics.phase("account", |_| {
        let described = if binary.image.has_probes() {
            Described::by_probes(binary, &lookups.probes, &lookups.sampled)
        } else {
            Described::Lines(stacks)
        };
        balance.pass_through(losses::of_attributing(binary, &unsymbolized, &described));
    });

    let mut unfolding = None;
    if options.unfold {
        let places = if binary.image.has_probes() { Places::Probes(&lookups.probes) } else { Places::Lines(stacks) };
        unfolding =
            diagnostics.phase("unfold", |_| Unfolding::prepare(binary, &lookups.sampled, &unsymbolized, places))?;
    }

    let attributed = match unsymbolized {
        Unsymbolized::Flat { counts, .. } => {
            let mut functions = diagnostics.phase("attribute", |_| {
                let functions = if binary.image.has_probes() {
                    flat_probes::attribute(binary, &lookups.probes, &counts, &coverage, options)
                } else {
                    flat_lines::attribute(binary, stacks, &counts, &coverage, vtable_reads, options)
                };
                flat::finish(functions, options)
            });
            if let Some(unfolding) = unfolding {
                diagnostics.phase("unfold", |diagnostics| unfolding.apply_to_flat(&mut functions, diagnostics));
            }
            Attributed::Flat(functions)
        }
        Unsymbolized::ProbeContexts { contexts, together } => {
            let (mut tree, credits) = diagnostics.phase("attribute", |_| {
                context_probes::attribute(binary, &lookups.probes, contexts, &together, options)
            });
            if unfolding.is_none() && !frees_coroutines(binary, options) {
                Attributed::Credited(tree, credits)
            } else {
                diagnostics.phase("attribute", |_| credits.put_into(&mut tree));
                rearranged(tree, unfolding, binary, options, diagnostics)
            }
        }
        Unsymbolized::LineContexts { tree, contexts, .. } => {
            let tree =
                diagnostics.phase("attribute", |_| context_lines::attribute(binary, stacks, tree, &contexts, options));
            drop_later(contexts);
            rearranged(tree, unfolding, binary, options, diagnostics)
        }
    };
    drop_later(flat_stacks);
    Ok(attributed)
}

fn frees_coroutines(binary: &Binary, options: AttributeOptions) -> bool {
    options.coroutines_stand_alone && !binary.coroutines().is_empty()
}

/// The two steps that change a tree, which need its profiles to be in its nodes.
fn rearranged(
    mut tree: ContextTree,
    unfolding: Option<Unfolding>,
    binary: &Binary,
    options: AttributeOptions,
    diagnostics: &mut Diagnostics,
) -> Attributed {
    if let Some(unfolding) = unfolding {
        diagnostics.phase("unfold", |diagnostics| unfolding.apply_to_contexts(&mut tree, diagnostics));
    }
    if frees_coroutines(binary, options) {
        diagnostics.phase("attribute", |_| tree.promote_all(binary.coroutines()));
    }
    Attributed::Contexts(tree)
}
