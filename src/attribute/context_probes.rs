//! A context-sensitive profile by pseudo probes.

use rayon::prelude::*;

use super::AttributeOptions;
use super::callees::Callee;
use super::frames::push_probe_frames;
use super::ranges::RangesAndBranches;
use super::records::covered_probes;
use super::tail_calls::{TailCallGraph, TailCalls};
use crate::base::parallel::in_runs;
use crate::base::{Address, HashMap, HashSet};
use crate::binary::{Binary, FunctionId, InstanceId, Probe, ProbeKind, Probes};
use crate::profile::{Attributes, ContextTree, FrameRef, FunctionProfile, Location, NodeId, Walk};

/// Each of `contexts` is known by the addresses of its calls, outermost first.
pub(super) fn attribute(
    binary: &Binary,
    probes: &Probes,
    contexts: &[(Vec<Address>, RangesAndBranches)],
    options: AttributeOptions,
) -> ContextTree {
    let graph = TailCallGraph::new(binary, contexts.par_iter().map(|(_, counts)| counts), options.tail_call_depth);
    let partial_trees = in_runs(contexts).map(|contexts| {
        let mut builder = Builder::new(binary, probes, &graph, options);
        for (calls, counts) in contexts {
            builder.add(calls, counts);
        }
        builder.tree
    });
    partial_trees.reduce_with(join).unwrap_or_default()
}

fn join(mut tree: ContextTree, other: ContextTree) -> ContextTree {
    tree.absorb(other, |ours, theirs| {
        ours.add_counts(theirs, FunctionProfile::add);
        ours.attributes.insert(theirs.attributes);
        ours.checksum = theirs.checksum;
    });
    tree
}

/// Builds one thread's part of the tree, one context after another.
struct Builder<'a> {
    binary: &'a Binary,
    probes: &'a Probes,
    options: AttributeOptions,
    tail_calls: TailCalls<'a>,
    tree: ContextTree,
    walk: Walk<'a>,
    /// The innermost call of the current context.
    last_call: Option<Address>,
    /// The frames of the current context, with those of inlined and tail calls.
    callers: Vec<FrameRef<'a>>,
    /// The nodes found under the current context, by a probe's instance and the function whose code holds the probe.
    nodes: HashMap<(InstanceId, Option<FunctionId>), NodeId>,
    /// The profiles that have a record for each probe of an instance.
    filled: HashSet<(NodeId, InstanceId)>,
}

impl<'a> Builder<'a> {
    fn new(binary: &'a Binary, probes: &'a Probes, graph: &'a TailCallGraph, options: AttributeOptions) -> Self {
        Self {
            binary,
            probes,
            options,
            tail_calls: TailCalls::new(graph),
            tree: ContextTree::default(),
            walk: Walk::default(),
            last_call: None,
            callers: Vec::new(),
            nodes: HashMap::default(),
            filled: HashSet::default(),
        }
    }

    fn add(&mut self, calls: &[Address], counts: &RangesAndBranches) {
        self.enter(calls);
        let coverage = counts.coverage(std::iter::empty());
        for (probe, count) in covered_probes(self.binary, self.probes, &coverage) {
            if probe.kind == ProbeKind::Block && count != 0 {
                self.count_block(probe, count);
            }
        }
        for &(branch, count) in &counts.branches {
            if let Some(probe) = self.probes.call_at(branch.source) {
                self.count_call(probe, branch.target, count);
            }
        }
    }

    /// Makes `calls` the current context.
    fn enter(&mut self, calls: &[Address]) {
        self.callers.clear();
        self.nodes.clear();
        self.last_call = None;
        for &call in calls {
            for &jump in self.tail_calls.between(self.last_call, self.binary.functions.function_at(call)) {
                push_call(&mut self.callers, self.probes, jump);
            }
            push_call(&mut self.callers, self.probes, call);
            self.last_call = Some(call);
        }
    }

    /// The node of a probe's function under the current context. Its profile exists afterwards.
    fn node(&mut self, probe: &Probe) -> NodeId {
        let function = self.binary.functions.function_at(probe.address);
        *self.nodes.entry((probe.instance, function)).or_insert_with(|| {
            let mut callers = self.callers.clone();
            for &jump in self.tail_calls.between(self.last_call, function) {
                push_call(&mut callers, self.probes, jump);
            }
            // The last of a probe's frames is its own, and the others are callers.
            push_probe_frames(&mut callers, self.probes, probe);
            callers.pop();
            self.options.limits.shorten(&mut callers);

            let instance = &self.probes[probe.instance];
            let node = self.tree.walk(&mut self.walk, &callers, &instance.name);
            let profile = self.tree.profile_mut(node);
            profile.checksum = instance.checksum;
            if instance.inlined_at.is_some() {
                profile.attributes.insert(Attributes::WAS_INLINED);
            }
            node
        })
    }

    fn count_block(&mut self, probe: &Probe, count: u64) {
        let node = self.node(probe);
        let profile = self.tree.profile_mut(node);
        // Probes that survived and were not hit never ran. Those that were optimized away stay unknown.
        if self.filled.insert((node, probe.instance)) {
            for sibling in self.probes.of(probe.instance) {
                profile.record(Location::new(sibling.index, sibling.discriminator));
            }
        }
        profile.record(Location::new(probe.index, probe.discriminator)).add(count);
        profile.add_total(count);
        if probe.index == Probe::ENTRY {
            profile.add_head(count);
            self.credit_inlined_call(node, probe.instance, count);
        }
    }

    /// An inlined function is entered without a branch, so the call that it replaced is credited with its entries.
    fn credit_inlined_call(&mut self, node: NodeId, instance: InstanceId, entries: u64) {
        let instance = &self.probes[instance];
        let parent = self.tree[node].parent;
        let site = self.tree[node].site;
        if let Some(call) = &instance.inlined_at
            && parent != NodeId::ROOT
        {
            let caller = self.tree.profile_mut(parent);
            caller.checksum = self.probes[call.caller].checksum;
            caller.add_inlined_call(site, &instance.name, entries);
        }
    }

    fn count_call(&mut self, probe: &Probe, target: Address, count: u64) {
        let node = self.node(probe);
        let profile = self.tree.profile_mut(node);
        profile.record(Location::new(probe.index, 0)).add(count);
        profile.add_total(count);
        if let Some(callee) = Callee::by_probes(self.binary, self.probes, target, self.options.names_imports) {
            profile.record(Location::new(probe.index, probe.discriminator)).add_target(&callee.name, count);
        }
    }
}

/// Appends the frames of a call. A call without a probe cuts off itself and all before it.
fn push_call<'a>(frames: &mut Vec<FrameRef<'a>>, probes: &'a Probes, call: Address) {
    match probes.call_at(call) {
        Some(probe) => push_probe_frames(frames, probes, probe),
        None => frames.clear(),
    }
}
