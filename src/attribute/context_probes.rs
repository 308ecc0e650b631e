//! A context-sensitive profile by pseudo probes.

use rayon::prelude::*;

use super::AttributeOptions;
use super::flat_probes::{covered_probes, push_probe_frames};
use super::tail_calls::{TailCallGraph, TailCalls};
use crate::base::parallel::in_runs;
use crate::base::{Address, HashMap, HashSet};
use crate::binary::{Binary, FunctionId, InstanceId, Probe, ProbeKind, Probes};
use crate::count::{Block, ContextLimits};
use crate::profile::{Attributes, ContextTree, FrameRef, FunctionProfile, Location, NodeId, Walk};

pub(super) fn attribute(
    binary: &Binary,
    probes: &Probes,
    contexts: &[(Vec<Address>, Block)],
    options: AttributeOptions,
) -> ContextTree {
    let graph = TailCallGraph::new(binary, contexts.par_iter().map(|(_, block)| block), options.tail_call_depth);
    let build_some = |contexts: &[(Vec<Address>, Block)]| {
        let (tree, walk, callers, nodes, filled) = Default::default();
        let tail_calls = TailCalls::new(&graph);
        let mut builder = Builder {
            binary,
            probes,
            limits: options.limits,
            tail_calls,
            tree,
            walk,
            last_call: None,
            callers,
            nodes,
            filled,
        };
        contexts.iter().for_each(|(calls, block)| builder.add(calls, block));
        builder.tree
    };
    let join = |mut tree: ContextTree, other| {
        tree.absorb(other, |ours, theirs| {
            ours.add_counts(theirs, FunctionProfile::add);
            ours.attributes.insert(theirs.attributes);
            ours.checksum = theirs.checksum;
        });
        tree
    };
    in_runs(contexts).map(build_some).reduce_with(join).unwrap_or_default()
}

struct Builder<'a> {
    binary: &'a Binary,
    probes: &'a Probes,
    limits: ContextLimits,
    tail_calls: TailCalls<'a>,
    tree: ContextTree,
    walk: Walk<'a>,
    /// Of the current context: its innermost call, its frames, and the nodes found under it.
    last_call: Option<Address>,
    callers: Vec<FrameRef<'a>>,
    nodes: HashMap<(InstanceId, Option<FunctionId>), NodeId>,
    /// The profiles that have a record for each probe of an instance.
    filled: HashSet<(NodeId, InstanceId)>,
}

impl<'a> Builder<'a> {
    fn add(&mut self, calls: &[Address], block: &Block) {
        self.enter(calls);
        let coverage = block.coverage(std::iter::empty());
        for (probe, count) in covered_probes(self.binary, self.probes, &coverage) {
            if probe.kind == ProbeKind::Block && count != 0 {
                self.count_block(probe, count);
            }
        }
        for &(edge, count) in &block.branches {
            let Some(probe) = self.probes.call_at(edge.source) else { continue };
            let node = self.node(probe);
            let profile = self.tree.profile_mut(node);
            profile.record(Location::new(probe.index, 0)).add(count);
            profile.add_total(count);
            if let Some(range) = self.binary.functions.entered_at(edge.target) {
                let callee = self.probes.callee_name(&self.binary.functions, range);
                profile.record(Location::new(probe.index, probe.discriminator)).add_target(&callee, count);
            }
        }
    }

    fn enter(&mut self, calls: &[Address]) {
        self.callers.clear();
        self.nodes.clear();
        self.last_call = None;
        for &call in calls {
            let jumps = self.tail_calls.between(self.last_call, self.binary.functions.function_at(call));
            jumps.iter().chain([&call]).for_each(|&call| push_call(&mut self.callers, self.probes, call));
            self.last_call = Some(call);
        }
    }

    /// The context of a probe under the current calls. Its profile exists afterwards.
    fn node(&mut self, probe: &Probe) -> NodeId {
        let function = self.binary.functions.function_at(probe.address);
        *self.nodes.entry((probe.instance, function)).or_insert_with(|| {
            let (mut frames, instance) = (self.callers.clone(), &self.probes[probe.instance]);
            self.tail_calls
                .between(self.last_call, function)
                .iter()
                .for_each(|&jump| push_call(&mut frames, self.probes, jump));
            push_probe_frames(&mut frames, self.probes, probe.instance, probe.index);
            frames.pop();
            self.limits.shorten(&mut frames);
            let node = self.tree.walk(&mut self.walk, &frames, &instance.name);
            let profile = self.tree.profile_mut(node);
            profile.checksum = instance.checksum;
            if instance.caller.is_some() {
                profile.attributes.insert(Attributes::WAS_INLINED);
            }
            node
        })
    }

    fn count_block(&mut self, probe: &Probe, count: u64) {
        let (node, instance) = (self.node(probe), &self.probes[probe.instance]);
        let profile = self.tree.profile_mut(node);
        // Probes that survived and were not hit never ran. Those that were optimized away stay unknown.
        if self.filled.insert((node, probe.instance)) {
            for sibling in self.probes.of(probe.instance) {
                profile.record(Location::new(sibling.index, sibling.discriminator));
            }
        }
        profile.record(Location::new(probe.index, probe.discriminator)).add(count);
        profile.add_total(count);
        if probe.index != Probe::ENTRY {
            return;
        }
        profile.add_head(count);
        let (parent, site) = (self.tree[node].parent, self.tree[node].site);
        if let Some((inliner, _)) = instance.caller.filter(|_| parent != NodeId::ROOT) {
            let caller = self.tree.profile_mut(parent);
            caller.checksum = self.probes[inliner].checksum;
            caller.add_inlined_call(site, &instance.name, count);
        }
    }
}

/// A call without a probe cuts off itself and all before it.
fn push_call<'a>(frames: &mut Vec<FrameRef<'a>>, probes: &'a Probes, call: Address) {
    match probes.call_at(call) {
        Some(probe) => push_probe_frames(frames, probes, probe.instance, probe.index),
        None => frames.clear(),
    }
}
