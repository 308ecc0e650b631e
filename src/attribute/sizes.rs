//! How many bytes of machine code each function came to, in each place that it was inlined.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use profgen_profile::Location;
use rayon::prelude::*;

use super::AttributeOptions;
use super::frames::call_location;
use super::lookups::Lookups;
use crate::base::{HashMap, Result};
use crate::binary::{Binary, FunctionId, InlineStacks, InstanceId, Position, Probes, ScopeId};
use crate::shape::{CodeSizes, InlineChain};

/// Measures the sampled functions, for the pre-inliner.
pub(crate) fn code_sizes(
    binary: &Binary,
    Lookups { sampled, probes, stacks }: &Lookups,
    options: AttributeOptions,
) -> Result<CodeSizes> {
    let measure = || -> Result<_> {
        if let Some(stacks) = stacks {
            return Ok(sizes_of_scopes(binary, stacks, sampled, options));
        }
        let stacks = binary.inline_stacks(binary.functions.ranges_of(sampled).collect(), Vec::new())?;
        Ok(sizes_of_scopes(binary, &stacks, sampled, options))
    };
    let (measured, mut sizes) = rayon::join(measure, || zeros_for_probes(binary, probes, sampled));
    sizes.extend(measured?);
    Ok(CodeSizes::new(sizes))
}

fn sizes_of_scopes(
    binary: &Binary,
    stacks: &InlineStacks,
    sampled: &[FunctionId],
    options: AttributeOptions,
) -> Vec<(InlineChain, u32)> {
    let bytes_by_scope: Vec<_> = stacks.scopes().map(|_| AtomicU32::new(0)).collect();
    sampled.par_iter().flat_map_iter(|&id| &binary.functions[id].ranges).for_each(|range| {
        for instructions in stacks.slice(range.clone()).chunk_by(|one, next| one.scope() == next.scope()) {
            if let Some(scope) = instructions[0].scope() {
                let bytes = instructions.iter().map(|instruction| u32::from(instruction.size)).sum();
                bytes_by_scope[scope.index()].fetch_add(bytes, Relaxed);
            }
        }
    });
    let sizes = stacks.scopes().zip(bytes_by_scope.into_par_iter().map(AtomicU32::into_inner));
    sizes
        .filter(|&(_, bytes)| bytes != 0)
        .map(|(scope, bytes)| (chain_of(binary, stacks, scope, options), bytes))
        .collect()
}

fn chain_of(binary: &Binary, stacks: &InlineStacks, scope: ScopeId, options: AttributeOptions) -> InlineChain {
    let site_of = |call: Position| {
        if binary.image.has_probes() {
            Location::new(call.discriminator.probe_index(), 0)
        } else {
            call_location(binary, call, options)
        }
    };
    let calls = stacks[scope].caller.into_iter().flat_map(|call| stacks.outwards(call));
    InlineChain::new(&stacks[scope].name, calls.map(|call| (site_of(call), &stacks[call.scope].name)))
}

/// An inlined function that left probes and no code has size 0, which differs from an unknown size.
fn zeros_for_probes(binary: &Binary, probes: &Probes, sampled: &[FunctionId]) -> Vec<(InlineChain, u32)> {
    let is_sampled = |name| binary.functions.named(name).is_some_and(|id| sampled.binary_search(&id).is_ok());
    let top_level = probes.instances().filter(|&id| probes[id].inlined_at.is_none() && is_sampled(&probes[id].name));
    // As in llvm-profgen, only the last top-level instance of each name is looked at.
    let last_of_name: HashMap<_, _> = top_level.map(|instance| (&probes[instance].name, instance)).collect();
    let left_probes = |&instance: &InstanceId| {
        let outermost = probes.outermost(instance);
        !probes.of(instance).is_empty() && last_of_name.get(&probes[outermost].name) == Some(&outermost)
    };
    let zero_size = |instance: InstanceId| {
        let calls = probes.inline_chain(instance);
        let callers = calls.map(|call| (Location::new(call.call_probe, 0), &probes[call.caller].name));
        (InlineChain::new(&probes[instance].name, callers), 0)
    };
    probes.instances().filter(left_probes).map(zero_size).collect()
}
