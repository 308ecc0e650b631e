//! Restores the frames that tail calls took off the stack, where the sampled branches allow only one way.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;

use rayon::prelude::*;

use crate::base::parallel::distinct;
use crate::base::{Address, HashMap};
use crate::binary::{Binary, Flow, FunctionId};
use crate::count::{Block, Edge};

#[derive(Default)]
pub(super) struct TailCallGraph {
    /// The functions that each call instruction was seen to enter.
    callees: HashMap<Address, BTreeSet<FunctionId>>,
    /// For each function, its jumps and the functions that they were seen to enter.
    jumps: HashMap<FunctionId, BTreeSet<(Address, FunctionId)>>,
    max_jumps: usize,
}

impl TailCallGraph {
    /// With no `max_jumps`, the graph is empty.
    pub fn new<'a>(binary: &Binary, blocks: impl ParallelIterator<Item = &'a Block>, max_jumps: Option<u32>) -> Self {
        let Some(max_jumps) = max_jumps else { return Self::default() };
        let edges = blocks.flat_map(|block| &block.branches);
        let mut graph = Self { max_jumps: max_jumps as usize, ..Self::default() };
        for transfer in distinct(edges.filter_map(|&(edge, _)| Transfer::along(edge, binary))) {
            match transfer {
                Transfer::Call(call, callee) => graph.callees.entry(call).or_default().insert(callee),
                Transfer::Jump(Hop { from, jump, to }) => graph.jumps.entry(from).or_default().insert((jump, to)),
            };
        }
        graph
    }

    /// The only chain of jumps from a callee of `call` to `goal` that visits no function twice.
    ///
    /// Listing such chains takes exponential time, so we find the shortest, and then look for a second that follows
    /// it for some way and branches off.
    fn only_chain(&self, call: Address, goal: FunctionId) -> Option<Vec<Address>> {
        let starts = self.callees.get(&call).filter(|callees| !callees.contains(&goal))?;
        let chain = self.shortest(starts.iter().copied(), goal, &[], None)?;
        let other_starts = starts.iter().copied().filter(|&start| start != chain[0].from);
        let branches_off =
            |at: usize| self.shortest([chain[at].from].into_iter(), goal, &chain[..at], Some(chain[at])).is_some();
        let is_only = self.shortest(other_starts, goal, &[], None).is_none() && !(0..chain.len()).any(branches_off);
        is_only.then(|| chain.iter().map(|hop| hop.jump).collect())
    }

    /// Breadth first. The chain continues `so_far`, avoids the functions in that, and does not take `barred`.
    fn shortest(
        &self,
        starts: impl Iterator<Item = FunctionId>,
        goal: FunctionId,
        so_far: &[Hop],
        barred: Option<Hop>,
    ) -> Option<Vec<Hop>> {
        let mut frontier: Vec<_> = starts.collect();
        let visited = so_far.iter().map(|hop| hop.from).chain(frontier.iter().copied());
        let mut reached_by: HashMap<FunctionId, Option<Hop>> = visited.map(|function| (function, None)).collect();
        for _ in so_far.len()..self.max_jumps {
            for from in std::mem::take(&mut frontier) {
                for hop in self.jumps.get(&from).into_iter().flatten().map(|&(jump, to)| Hop { from, jump, to }) {
                    if let (Entry::Vacant(unvisited), true) = (reached_by.entry(hop.to), Some(hop) != barred) {
                        unvisited.insert(Some(hop));
                        frontier.push(hop.to);
                    }
                }
            }
            if frontier.is_empty() || reached_by.contains_key(&goal) {
                break;
            }
        }
        let mut chain: Vec<_> = std::iter::successors(*reached_by.get(&goal)?, |hop| reached_by[&hop.from]).collect();
        chain.reverse();
        Some(chain)
    }
}

/// A branch that enters a function.
#[derive(PartialEq, Eq, Hash)]
enum Transfer {
    Call(Address, FunctionId),
    Jump(Hop),
}

impl Transfer {
    fn along(Edge { source, target }: Edge, binary: &Binary) -> Option<Self> {
        let (code, functions) = (&binary.image.code, &binary.functions);
        let instruction = code.locate(source);
        let flow =
            Some(code.flow(instruction)).filter(|it| matches!(it, Flow::Call | Flow::Jump | Flow::IndirectJump))?;
        let home = || functions.function_at(code.symbol_before(instruction)?);
        let entered = functions.range_at(target)?;
        if flow == Flow::Call {
            return home().and(Some(Self::Call(source, entered.function)));
        }
        let (from, home) = (functions.range_at(source).filter(|from| from.start != entered.start)?, home()?);
        let leaves = flow == Flow::IndirectJump || functions.function_at(code.static_target(instruction)?)? != home;
        leaves.then_some(Self::Jump(Hop { from: from.function, jump: source, to: entered.function }))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Hop {
    from: FunctionId,
    jump: Address,
    to: FunctionId,
}

/// One thread's answers so far.
pub(super) struct TailCalls<'a> {
    graph: &'a TailCallGraph,
    known: HashMap<(Address, FunctionId), Vec<Address>>,
}

impl<'a> TailCalls<'a> {
    pub fn new(graph: &'a TailCallGraph) -> Self {
        Self { graph, known: HashMap::default() }
    }

    /// The jumps that must have led from `call` into `function`; none if that is unknown or in doubt.
    pub fn between(&mut self, call: Option<Address>, function: Option<FunctionId>) -> &[Address] {
        let Some((call, function)) = call.zip(function) else { return &[] };
        self.known.entry((call, function)).or_insert_with(|| self.graph.only_chain(call, function).unwrap_or_default())
    }
}
