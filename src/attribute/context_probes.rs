//! A context-sensitive profile by pseudo probes.

use std::ops::Range;

use profgen_profile::{Attributes, FunctionProfile, Location, Record, SmallMap};
use rayon::prelude::*;

use super::AttributeOptions;
use super::callees::Callee;
use super::frames::push_probe_frames;
use super::ranges::RangesAndBranches;
use super::records::covered_probes;
use super::tail_calls::{TailCallGraph, TailCalls};
use crate::base::parallel::in_runs_mut;
use crate::base::{Address, HashMap};
use crate::binary::{Binary, FunctionId, InstanceId, Probe, ProbeKind, Probes};
use crate::profile_tools::{ContextTree, FrameRef, NodeId, Walk};

/// Neighbouring probes mostly have the same node. One that is not among this many latest is found anew.
const RECENT_NODES: usize = 32;

/// Each of `contexts` is known by the addresses of its calls, outermost first. `together` is the sum of their counts.
pub(super) fn attribute(
    binary: &Binary,
    probes: &Probes,
    mut contexts: Vec<(Vec<Address>, RangesAndBranches)>,
    together: &RangesAndBranches,
    options: AttributeOptions,
) -> ContextTree {
    let graph = TailCallGraph::new(binary, together, options.tail_call_depth);
    let partial_trees = in_runs_mut(&mut contexts).map(|contexts| {
        let mut builder = Builder::new(binary, probes, &graph, options);
        // Each context is freed as it is used, so that the tree can have its memory.
        for (calls, counts) in contexts.iter_mut().map(std::mem::take) {
            builder.add(&calls, &counts);
        }
        builder.tree
    });
    let partial_trees: Vec<_> = partial_trees.collect();
    drop(contexts);

    let mut tree = ContextTree::default();
    tree.reserve(partial_trees.iter().map(ContextTree::node_count).sum());
    for part in partial_trees {
        tree.absorb(part, |ours, theirs| {
            ours.add_counts(theirs, FunctionProfile::add);
            ours.attributes.insert(theirs.attributes);
            ours.checksum = theirs.checksum;
        });
    }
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
    /// The calls of the current context. The contexts are sorted, so the next one shares most of them.
    calls: Vec<EnteredCall>,
    /// The frames of those calls, with those of inlined and tail calls.
    frames: Vec<FrameRef<'a>>,
    /// This is room for the callers of one node.
    callers: Vec<FrameRef<'a>>,
    /// The nodes found under the current context. The one that was last used comes last.
    nodes: Vec<FoundNode>,
    /// For each instance, a record of 0 for each of its probes.
    zeros: HashMap<InstanceId, SmallMap<Location, Record>>,
}

struct EnteredCall {
    address: Address,
    /// The frames of the context that ends with this call. An unknown caller cuts off those before it.
    frames: Range<usize>,
}

struct FoundNode {
    instance: InstanceId,
    /// The function whose code holds the instance's probes.
    function: Option<FunctionId>,
    id: NodeId,
    /// Whether the current context has given it the zeros of its instance.
    is_filled: bool,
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
            calls: Vec::new(),
            frames: Vec::new(),
            callers: Vec::new(),
            nodes: Vec::new(),
            zeros: HashMap::default(),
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
        self.nodes.clear();
        let shared = self.calls.iter().zip(calls).take_while(|&(entered, &call)| entered.address == call).count();
        self.calls.truncate(shared);
        self.frames.truncate(self.calls.last().map_or(0, |last| last.frames.end));
        for &address in &calls[shared..] {
            let outer = self.calls.last();
            let mut start = outer.map_or(0, |outer| outer.frames.start);
            let function = self.binary.functions.function_at(address);
            for &call in self.tail_calls.between(outer.map(|outer| outer.address), function).iter().chain([&address]) {
                start = start.max(push_call(&mut self.frames, self.probes, call));
            }
            self.calls.push(EnteredCall { address, frames: start..self.frames.len() });
        }
    }

    /// The node of a probe's function under the current context. Its profile exists afterwards.
    #[inline]
    fn node(&mut self, probe: &Probe) -> &mut FoundNode {
        let function = self.binary.functions.function_at(probe.address);
        let is_wanted = |found: &FoundNode| found.instance == probe.instance && found.function == function;
        let found = match self.nodes.iter().rev().take(RECENT_NODES).position(is_wanted) {
            Some(age) => self.nodes.remove(self.nodes.len() - 1 - age),
            None => {
                let id = self.find_node(probe, function);
                FoundNode { instance: probe.instance, function, id, is_filled: false }
            }
        };
        self.nodes.push_mut(found)
    }

    fn find_node(&mut self, probe: &Probe, function: Option<FunctionId>) -> NodeId {
        let last = self.calls.last();
        self.callers.clear();
        self.callers.extend_from_slice(last.map_or(&[], |last| &self.frames[last.frames.clone()]));
        let mut start = 0;
        for &jump in self.tail_calls.between(last.map(|last| last.address), function) {
            start = start.max(push_call(&mut self.callers, self.probes, jump));
        }
        // The last of a probe's frames is its own, and the others are callers.
        start = start.max(push_probe_frames(&mut self.callers, self.probes, probe));
        self.callers.pop();
        self.callers.drain(..start);
        self.options.limits.shorten(&mut self.callers);

        let instance = &self.probes[probe.instance];
        let node = self.tree.walk(&mut self.walk, &self.callers, &instance.name);
        let profile = self.tree.profile_mut(node);
        profile.checksum = instance.checksum;
        if instance.inlined_at.is_some() {
            profile.attributes.insert(Attributes::WAS_INLINED);
        }
        node
    }

    fn count_block(&mut self, probe: &Probe, count: u64) {
        let found = self.node(probe);
        let node = found.id;
        let was_filled = std::mem::replace(&mut found.is_filled, true);
        let profile = self.tree.profile_mut(node);
        // Probes that survived and were not hit never ran. Those that were optimized away stay unknown.
        if !was_filled {
            profile
                .fill_in(self.zeros.entry(probe.instance).or_insert_with(|| zeros_of(self.probes.of(probe.instance))));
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
        let node = self.node(probe).id;
        let profile = self.tree.profile_mut(node);
        profile.record(Location::new(probe.index, 0)).add(count);
        profile.add_total(count);
        if let Some(callee) = Callee::by_probes(self.binary, self.probes, target, self.options.names_imports) {
            profile.record(Location::new(probe.index, probe.discriminator)).add_target(&callee.name, count);
        }
    }
}

fn zeros_of(probes: &[Probe]) -> SmallMap<Location, Record> {
    let mut zeros = SmallMap::default();
    for probe in probes {
        zeros.entry(Location::new(probe.index, probe.discriminator));
    }
    zeros
}

/// Does what [`push_probe_frames`] does, for a call. One without a probe cuts off itself and all before it.
fn push_call<'a>(frames: &mut Vec<FrameRef<'a>>, probes: &'a Probes, call: Address) -> usize {
    match probes.call_at(call) {
        Some(probe) => push_probe_frames(frames, probes, probe),
        None => frames.len(),
    }
}
