//! A context-sensitive profile by pseudo probes.

use std::ops::Range;

use profgen_profile::Location;
use rayon::prelude::*;

use super::AttributeOptions;
use super::callees::Callee;
use super::frames::push_probe_frames;
use super::ranges::RangesAndBranches;
use super::records::covered_probes;
use super::tail_calls::{TailCallGraph, TailCalls};
use crate::base::parallel::{distinct, in_runs_mut};
use crate::base::{Address, HashMap, Name};
use crate::binary::{Binary, FunctionId, InstanceId, Probe, ProbeKind, Probes};
use crate::profile_tools::{ContextTree, Credits, Draft, FrameRef, NodeId, Vocabulary, Walk, Zeros};

/// Neighbouring probes mostly have the same node. One that is not among this many latest is found anew.
const RECENT_NODES: usize = 32;

/// Each thread takes this many contexts before the drafts are joined. So they stay in the cache, and their memory is used
/// again.
const CONTEXTS_PER_ROUND: usize = if cfg!(debug_assertions) { 16 } else { 8192 };

/// Each of `contexts` is known by the addresses of its calls, outermost first. `together` is the sum of their counts.
pub(super) fn attribute(
    binary: &Binary,
    probes: &Probes,
    mut contexts: Vec<(Vec<Address>, RangesAndBranches)>,
    together: &RangesAndBranches,
    options: AttributeOptions,
) -> (ContextTree, Credits) {
    let graph = TailCallGraph::new(binary, together, options.tail_call_depth);
    let callees = callees(binary, probes, together, options);
    let draft_of = |contexts: &mut [(Vec<Address>, RangesAndBranches)]| {
        let mut builder = Builder::new(binary, probes, &graph, &callees, options);
        // Each context is freed as it is used, so that the tree can have its memory.
        for (calls, counts) in contexts.iter_mut().map(std::mem::take) {
            builder.add(&calls, &counts);
        }
        builder.draft.finish()
    };
    let mut tree = ContextTree::default();
    let mut credits = Credits::new(vocabulary(probes, &callees));
    let mut rounds = contexts.chunks_mut(CONTEXTS_PER_ROUND * rayon::current_num_threads());
    while let Some(round) = rounds.next() {
        credits.absorb(&mut tree, in_runs_mut(round).map(draft_of).collect(), rounds.len());
    }
    (tree, credits)
}

/// The function that a call of each address is a call of.
type Callees = HashMap<Address, Name>;

fn callees(binary: &Binary, probes: &Probes, together: &RangesAndBranches, options: AttributeOptions) -> Callees {
    let calls = together.branches.par_iter().filter(|(branch, _)| probes.call_at(branch.source).is_some());
    let callee_at = |target| Some((target, Callee::by_probes(binary, probes, target, options.names_imports)?.name));
    distinct(calls.map(|(branch, _)| branch.target)).into_par_iter().filter_map(callee_at).collect()
}

/// The locations are those of all probes, sorted within each instance. So [`zeros_of`] finds an instance's among them.
fn vocabulary(probes: &Probes, callees: &Callees) -> Vocabulary {
    let locations = || {
        let mut locations: Vec<_> = probes.all().iter().map(location_of).collect();
        let mut rest = &mut locations[..];
        for own in probes.all().chunk_by(|one, next| one.instance == next.instance) {
            rest.split_off_mut(..own.len()).unwrap_or_default().sort_unstable();
        }
        locations
    };
    let names = || {
        let of_instances = distinct(probes.instances().map(|instance| &probes[instance].name));
        of_instances.into_iter().chain(callees.values()).map(|name| (name.guid(), name.clone())).collect()
    };
    let (locations, names) = rayon::join(locations, names);
    Vocabulary { locations, names }
}

fn location_of(probe: &Probe) -> Location {
    Location::new(probe.index, probe.discriminator)
}

fn zeros_of(probes: &Probes, instance: InstanceId) -> Zeros {
    let Range { start, end } = probes.indexes_of(instance);
    start as u32..end as u32
}

/// Builds one thread's part of the tree, one context after another.
struct Builder<'a> {
    binary: &'a Binary,
    probes: &'a Probes,
    options: AttributeOptions,
    tail_calls: TailCalls<'a>,
    callees: &'a Callees,
    draft: Draft,
    walk: Walk<'a>,
    /// The calls of the current context. The contexts are sorted, so the next one shares most of them.
    calls: Vec<EnteredCall>,
    /// The frames of those calls, with those of inlined and tail calls.
    frames: Vec<FrameRef<'a>>,
    /// This is room for the callers of one node.
    callers: Vec<FrameRef<'a>>,
    /// The nodes found under the current context. The one that was last used comes last.
    nodes: Vec<FoundNode>,
}

struct EnteredCall {
    address: Address,
    /// The frames of the context that ends with this call. An unknown caller cuts off those before it.
    frames: Range<usize>,
    /// Whether a function that it called was seen to make a tail call.
    may_hide_jumps: bool,
}

struct FoundNode {
    instance: InstanceId,
    /// The function whose code holds the instance's probes, if tail calls may have led there.
    function: Option<FunctionId>,
    id: NodeId,
    /// Whether the current context has given it the zeros of its instance.
    is_filled: bool,
}

impl<'a> Builder<'a> {
    fn new(
        binary: &'a Binary,
        probes: &'a Probes,
        graph: &'a TailCallGraph,
        callees: &'a Callees,
        options: AttributeOptions,
    ) -> Self {
        Self {
            binary,
            probes,
            options,
            tail_calls: TailCalls::new(graph),
            callees,
            draft: Draft::default(),
            walk: Walk::default(),
            calls: Vec::new(),
            frames: Vec::new(),
            callers: Vec::new(),
            nodes: Vec::new(),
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
            let function = self.maybe_jumped_into(address);
            for &call in self.tail_calls.between(outer.map(|outer| outer.address), function).iter().chain([&address]) {
                start = start.max(push_call(&mut self.frames, self.probes, call));
            }
            let may_hide_jumps = self.tail_calls.may_follow(address);
            self.calls.push(EnteredCall { address, frames: start..self.frames.len(), may_hide_jumps });
        }
    }

    /// The function at `address`, unless no tail call can have led there from the innermost call.
    #[inline]
    fn maybe_jumped_into(&self, address: Address) -> Option<FunctionId> {
        self.calls.last().filter(|call| call.may_hide_jumps)?;
        self.binary.functions.function_at(address)
    }

    /// The node of a probe's function under the current context. Its profile exists afterwards.
    #[inline]
    fn node(&mut self, probe: &Probe) -> &mut FoundNode {
        let function = self.maybe_jumped_into(probe.address);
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
        let node = self.draft.tree.walk(&mut self.walk, &self.callers, &instance.name);
        self.draft.set_checksum(node, instance.checksum);
        if instance.inlined_at.is_some() {
            self.draft.mark_as_inlined(node);
        }
        node
    }

    fn count_block(&mut self, probe: &Probe, count: u64) {
        let found = self.node(probe);
        let node = found.id;
        let was_filled = std::mem::replace(&mut found.is_filled, true);
        // Probes that survived and were not hit never ran. Those that were optimized away stay unknown.
        if !was_filled {
            self.draft.add_zeros(node, zeros_of(self.probes, probe.instance));
        }
        self.draft.add_count(node, location_of(probe), count);
        if probe.index == Probe::ENTRY {
            self.draft.add_head(node, count);
            self.credit_inlined_call(node, probe.instance, count);
        }
    }

    /// An inlined function is entered without a branch, so the call that it replaced is credited with its entries.
    fn credit_inlined_call(&mut self, node: NodeId, instance: InstanceId, entries: u64) {
        let instance = &self.probes[instance];
        let parent = self.draft.tree[node].parent;
        let site = self.draft.tree[node].site;
        if let Some(call) = &instance.inlined_at
            && parent != NodeId::ROOT
        {
            self.draft.set_checksum(parent, self.probes[call.caller].checksum);
            self.draft.add_count(parent, site, entries);
            self.draft.add_calls(parent, site, &instance.name, entries);
        }
    }

    fn count_call(&mut self, probe: &Probe, target: Address, count: u64) {
        let node = self.node(probe).id;
        self.draft.add_count(node, Location::new(probe.index, 0), count);
        if let Some(callee) = self.callees.get(&target) {
            self.draft.add_calls(node, location_of(probe), callee, count);
        }
    }
}

/// Does what [`push_probe_frames`] does, for a call. One without a probe cuts off itself and all before it.
fn push_call<'a>(frames: &mut Vec<FrameRef<'a>>, probes: &'a Probes, call: Address) -> usize {
    match probes.call_at(call) {
        Some(probe) => push_probe_frames(frames, probes, probe),
        None => frames.len(),
    }
}
