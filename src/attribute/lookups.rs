//! What is looked up in the binary for the sampled functions, once for both attribution and the pre-inliner's sizes.

use rayon::prelude::*;

use super::context_lines;
use crate::base::{Diagnostics, Result};
use crate::binary::{Binary, FunctionId, InlineStacks, Probes};
use crate::count::{Block, Counters};

pub(crate) struct Lookups {
    pub(super) sampled: Vec<FunctionId>,
    /// Empty for a binary without probes.
    pub(super) probes: Probes,
    /// For contexts by lines only. They cover the sampled functions whole.
    pub(super) stacks: Option<InlineStacks>,
}

impl Lookups {
    pub fn for_functions(binary: &Binary, sampled: Vec<FunctionId>, diagnostics: &mut Diagnostics) -> Result<Self> {
        let decode = |_: &mut _| binary.probes(Some(&sampled[..]).filter(|sampled| !sampled.is_empty()));
        let probes = binary.image.has_probes().then(|| diagnostics.phase("decode probes", decode)).transpose()?;
        Ok(Self { sampled, probes: probes.unwrap_or_default(), stacks: None })
    }

    /// `stacks` are those that counting left, if any.
    pub fn for_counters(
        binary: &Binary,
        counters: &Counters,
        stacks: Option<InlineStacks>,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        let sampled = diagnostics.phase("attribute", |_| sampled_functions(binary, counters));
        let mut lookups = Self { stacks, ..Self::for_functions(binary, sampled, diagnostics)? };
        if let (Counters::ByFrames(_, contexts), None) = (counters, &lookups.stacks) {
            let symbolize = |_: &mut _| context_lines::symbolize(binary, contexts, &lookups.sampled);
            lookups.stacks = Some(diagnostics.phase("symbolize", symbolize)?);
        }
        Ok(lookups)
    }
}

fn sampled_functions(binary: &Binary, counters: &Counters) -> Vec<FunctionId> {
    let calls = if let Counters::ByCalls(contexts) = counters { &contexts[..] } else { &[] };
    let calls = calls.par_iter().flat_map_iter(|(calls, _)| calls.iter().copied());
    binary.functions.containing(counters.blocks().into_par_iter().flat_map_iter(Block::sampled_addresses).chain(calls))
}
