//! What is looked up in the binary for the sampled functions, once for both attribution and the pre-inliner's sizes.

use rayon::prelude::*;

use super::ranges::RangesAndBranches;
use super::unsymbolized::{LineContext, Unsymbolized};
use crate::base::{Diagnostics, Result};
use crate::binary::{Binary, FunctionId, InlineStacks, Probes};

pub(crate) struct Lookups {
    /// They are sorted.
    pub(super) sampled: Vec<FunctionId>,
    /// These are empty for a binary without probes.
    pub(super) probes: Probes,
    /// Only contexts by lines have these. They cover the sampled functions whole.
    pub(super) stacks: Option<InlineStacks>,
}

impl Lookups {
    pub fn for_functions(binary: &Binary, sampled: Vec<FunctionId>, diagnostics: &mut Diagnostics) -> Result<Self> {
        let mut probes = Probes::default();
        if binary.image.has_probes() {
            // With nothing sampled, all probes are decoded, so that every function can still be given zeros.
            let wanted = if sampled.is_empty() { None } else { Some(&sampled[..]) };
            probes = diagnostics.phase("decode probes", |_| binary.probes(wanted))?;
        }
        Ok(Self { sampled, probes, stacks: None })
    }

    /// Takes over the inline stacks that `unsymbolized` has left from naming its contexts.
    pub fn for_unsymbolized(
        binary: &Binary,
        unsymbolized: &mut Unsymbolized,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        let sampled = diagnostics.phase("attribute", |_| sampled_functions(binary, unsymbolized));
        let mut lookups = Self::for_functions(binary, sampled, diagnostics)?;
        if let Unsymbolized::LineContexts { contexts, stacks, .. } = unsymbolized {
            lookups.stacks = Some(match stacks.take() {
                Some(stacks) => stacks,
                None => diagnostics.phase("symbolize", |_| symbolize(binary, contexts, &lookups.sampled))?,
            });
        }
        Ok(lookups)
    }
}

fn sampled_functions(binary: &Binary, unsymbolized: &Unsymbolized) -> Vec<FunctionId> {
    let probe_contexts = match unsymbolized {
        Unsymbolized::ProbeContexts { contexts, .. } => &contexts[..],
        Unsymbolized::Flat { .. } | Unsymbolized::LineContexts { .. } => &[],
    };
    // Neighbouring contexts share most of their calls.
    let calls = (0..probe_contexts.len()).into_par_iter().flat_map_iter(|index| {
        let (calls, _) = &probe_contexts[index];
        let before = probe_contexts[..index].last().map_or(&[][..], |(calls, _)| calls);
        let shared = calls.iter().zip(before).take_while(|(call, other)| call == other).count();
        calls[shared..].iter().copied()
    });
    let counted = unsymbolized.all_counts().into_par_iter().flat_map(RangesAndBranches::sampled_addresses);
    binary.functions.containing(counted.chain(calls))
}

fn symbolize(
    binary: &Binary,
    contexts: &[(LineContext, RangesAndBranches)],
    sampled: &[FunctionId],
) -> Result<InlineStacks> {
    let ranges = contexts.iter().flat_map(|(_, counts)| &counts.ranges).map(|(range, _)| range.addresses());
    let sources = contexts.iter().flat_map(|(_, counts)| &counts.branches).map(|(branch, _)| branch.source);
    binary.inline_stacks(ranges.chain(binary.functions.ranges_of(sampled)).collect(), sources.collect())
}
