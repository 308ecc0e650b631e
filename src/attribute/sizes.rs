//! How many bytes of machine code each function came to, in each place that it was inlined.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rayon::prelude::*;

use super::Lookups;
use crate::base::{HashMap, Result};
use crate::binary::{Binary, FunctionId, InlineStacks, InstanceId, Position, Probes, ScopeId};
use crate::profile::Location;
use crate::shape::{CodeSizes, InlineChain};

/// Measures the sampled functions.
pub(crate) fn code_sizes(binary: &Binary, Lookups { sampled, probes, stacks }: &Lookups) -> Result<CodeSizes> {
    let with_code = || match stacks {
        Some(stacks) => Ok(sizes_of_scopes(binary, stacks, sampled)),
        None => binary
            .inline_stacks(binary.functions.ranges_of(sampled).collect(), Vec::new())
            .map(|stacks| sizes_of_scopes(binary, &stacks, sampled)),
    };
    let (sizes, mut zeros) = rayon::join(with_code, || zeros_for_probes(binary, probes, sampled));
    zeros.extend(sizes?);
    Ok(CodeSizes::new(zeros))
}

fn sizes_of_scopes(binary: &Binary, stacks: &InlineStacks, sampled: &[FunctionId]) -> Vec<(InlineChain, u32)> {
    let bytes: Vec<_> = stacks.scopes().map(|_| AtomicU32::new(0)).collect();
    sampled.par_iter().flat_map_iter(|&id| &binary.functions[id].ranges).for_each(|range| {
        for run in stacks.slice(range.clone()).chunk_by(|a, b| a.scope() == b.scope()) {
            if let Some(scope) = run[0].scope() {
                bytes[scope.index()].fetch_add(run.iter().map(|it| u32::from(it.size)).sum(), Relaxed);
            }
        }
    });
    let site = |call: Position| match binary.image.has_probes() {
        true => Location::new(call.discriminator.probe_index(), 0),
        false => Location::new(call.offset.into(), call.discriminator.0),
    };
    let chain = |scope: ScopeId| {
        let calls = stacks[scope].caller.into_iter().flat_map(|call| stacks.outwards(call));
        InlineChain::new(&stacks[scope].name, calls.map(|call| (site(call), &stacks[call.scope].name)))
    };
    let sizes = stacks.scopes().zip(bytes.into_par_iter().map(AtomicU32::into_inner));
    sizes.filter(|&(_, bytes)| bytes != 0).map(|(scope, bytes)| (chain(scope), bytes)).collect()
}

/// An inlined function that left probes and no code has size 0, which differs from an unknown size.
fn zeros_for_probes(binary: &Binary, probes: &Probes, sampled: &[FunctionId]) -> Vec<(InlineChain, u32)> {
    let is_sampled = |name| binary.functions.named(name).is_some_and(|id| sampled.binary_search(&id).is_ok());
    // As in llvm-profgen, only the last record of each name is looked at.
    let top_level = probes.instances().filter(|&it| probes[it].caller.is_none() && is_sampled(&probes[it].name));
    let last_of_name: HashMap<_, _> = top_level.map(|instance| (&probes[instance].name, instance)).collect();
    let counts = |&instance: &InstanceId| {
        let outermost = probes.outermost(instance);
        !probes.of(instance).is_empty() && last_of_name.get(&probes[outermost].name) == Some(&outermost)
    };
    let zero = |instance: InstanceId| {
        let callers = probes.callers(instance).map(|(caller, index)| (Location::new(index, 0), &probes[caller].name));
        (InlineChain::new(&probes[instance].name, callers), 0)
    };
    probes.instances().filter(counts).map(zero).collect()
}
