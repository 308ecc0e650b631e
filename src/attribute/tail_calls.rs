//! Restores the frames that tail calls took off the stack, where the sampled branches allow only one way.
//!
//! A tail call is a jump, so the function that makes it is missing from the stack. Say that the stack shows a call in
//! `step`, and right below it `last`, while the branches of all samples together show this:
//!
//! ```text
//! step --calls--> first --jumps to--> second --jumps to--> last
//! ```
//!
//! Then the context is `step @ first @ second @ last`. Had `first` also been seen to jump straight to `last`, there
//! would be two ways, and the context would stay `step @ last`.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;

use rayon::prelude::*;

use super::ranges::{RangesAndBranches, TakenBranch};
use crate::base::parallel::distinct;
use crate::base::{Address, HashMap, HashSet};
use crate::binary::{Binary, Flow, FunctionId};

/// A jump from one function into another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct TailCall {
    from: FunctionId,
    jump: Address,
    to: FunctionId,
}

/// A branch that enters a function.
#[derive(PartialEq, Eq, Hash)]
enum Transfer {
    Call { call: Address, callee: FunctionId },
    Tail(TailCall),
}

impl Transfer {
    fn of(TakenBranch { source, target }: TakenBranch, binary: &Binary) -> Option<Self> {
        let code = &binary.image.code;
        let functions = &binary.functions;
        let instruction = code.locate(source);
        let flow = code.flow(instruction);
        if !matches!(flow, Flow::Call | Flow::Jump | Flow::IndirectJump) {
            return None;
        }
        let entered = functions.range_at(target)?;
        // As in llvm-profgen, an instruction belongs to the function at the symbol before it, and must have one.
        let home = || functions.function_at(code.symbol_before(instruction)?);
        if flow == Flow::Call {
            home()?;
            return Some(Self::Call { call: source, callee: entered.function });
        }
        let left = functions.range_at(source)?;
        if left.start == entered.start {
            return None;
        }
        let home = home()?;
        if flow == Flow::Jump && functions.function_at(code.static_target(instruction)?)? == home {
            return None;
        }
        Some(Self::Tail(TailCall { from: left.function, jump: source, to: entered.function }))
    }
}

#[derive(Default)]
pub(super) struct TailCallGraph {
    /// The functions that each call instruction was seen to enter.
    callees: HashMap<Address, BTreeSet<FunctionId>>,
    /// The tail calls that each function was seen to make.
    tail_calls: HashMap<FunctionId, BTreeSet<TailCall>>,
    /// The calls that entered a function which makes tail calls.
    calls_before_jumps: HashSet<Address>,
    max_jumps: usize,
}

impl TailCallGraph {
    /// With no `max_jumps`, the graph is empty.
    pub fn new(binary: &Binary, counts: &RangesAndBranches, max_jumps: Option<u32>) -> Self {
        let Some(max_jumps) = max_jumps else { return Self::default() };
        let branches = counts.branches.par_iter();
        let mut graph = Self { max_jumps: max_jumps as usize, ..Self::default() };
        for transfer in distinct(branches.filter_map(|&(branch, _)| Transfer::of(branch, binary))) {
            graph.add(transfer);
        }
        let jumps_on = |callee| graph.tail_calls.contains_key(callee);
        let calls = graph.callees.iter().filter(|(_, callees)| callees.iter().any(jumps_on));
        graph.calls_before_jumps = calls.map(|(&call, _)| call).collect();
        graph
    }

    fn add(&mut self, transfer: Transfer) {
        match transfer {
            Transfer::Call { call, callee } => self.callees.entry(call).or_default().insert(callee),
            Transfer::Tail(tail_call) => self.tail_calls.entry(tail_call.from).or_default().insert(tail_call),
        };
    }

    /// The only chain of jumps from a callee of `call` to `goal` that visits no function twice.
    ///
    /// Listing such chains takes exponential time. So we find the shortest, and then look for a second one, which
    /// must either start elsewhere, or follow the first for some way and then branch off.
    fn only_chain(&self, call: Address, goal: FunctionId) -> Option<Vec<Address>> {
        let callees = self.callees.get(&call)?;
        if callees.contains(&goal) {
            return None;
        }
        let chain = self.shortest(callees.iter().copied().collect(), goal, &[], None)?;
        let other_callees = callees.iter().copied().filter(|&callee| callee != chain[0].from).collect();
        if self.shortest(other_callees, goal, &[], None).is_some() {
            return None;
        }
        for (shared, &avoided) in chain.iter().enumerate() {
            if self.shortest(vec![avoided.from], goal, &chain[..shared], Some(avoided)).is_some() {
                return None;
            }
        }
        Some(chain.iter().map(|tail_call| tail_call.jump).collect())
    }

    /// Searches breadth first for a chain from one of `starts` to `goal`. The chain continues `so_far`, does not
    /// return to a function in that, and does not take `avoided`.
    fn shortest(
        &self,
        starts: Vec<FunctionId>,
        goal: FunctionId,
        so_far: &[TailCall],
        avoided: Option<TailCall>,
    ) -> Option<Vec<TailCall>> {
        let visited = so_far.iter().map(|tail_call| tail_call.from).chain(starts.iter().copied());
        let mut reached_by: HashMap<FunctionId, Option<TailCall>> = visited.map(|function| (function, None)).collect();
        let mut frontier = starts;
        for _ in so_far.len()..self.max_jumps {
            for function in std::mem::take(&mut frontier) {
                for &tail_call in self.tail_calls.get(&function).into_iter().flatten() {
                    if Some(tail_call) != avoided
                        && let Entry::Vacant(unvisited) = reached_by.entry(tail_call.to)
                    {
                        unvisited.insert(Some(tail_call));
                        frontier.push(tail_call.to);
                    }
                }
            }
            if frontier.is_empty() || reached_by.contains_key(&goal) {
                break;
            }
        }
        let last = *reached_by.get(&goal)?;
        let mut chain: Vec<_> = std::iter::successors(last, |later| reached_by[&later.from]).collect();
        chain.reverse();
        Some(chain)
    }
}

/// One thread's questions to the graph, with the answers so far.
pub(super) struct TailCalls<'a> {
    graph: &'a TailCallGraph,
    known: HashMap<(Address, FunctionId), Vec<Address>>,
}

impl<'a> TailCalls<'a> {
    pub fn new(graph: &'a TailCallGraph) -> Self {
        Self { graph, known: HashMap::default() }
    }

    /// Whether a function that `call` entered was seen to make a tail call. If not, [`Self::between`] finds none.
    pub fn may_follow(&self, call: Address) -> bool {
        self.graph.calls_before_jumps.contains(&call)
    }

    /// The jumps that must have led from `call` into `function`. There are none if that is unknown or in doubt.
    pub fn between(&mut self, call: Option<Address>, function: Option<FunctionId>) -> &[Address] {
        let (Some(call), Some(function)) = (call, function) else { return &[] };
        self.known.entry((call, function)).or_insert_with(|| self.graph.only_chain(call, function).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::count::testing::Fixture;

    /// The example of this module, in a real binary.
    struct Example {
        walk: Fixture,
        /// The call in `step`, the jump in `first`, and the jump in `second`.
        branches: [TakenBranch; 3],
    }

    impl Example {
        fn new() -> Self {
            let walk = Fixture::probes();
            let branches = [("step", "first"), ("first", "second"), ("second", "last")]
                .map(|(from, to)| TakenBranch { source: walk.calls(from, to)[0], target: walk.start(to) });
            Self { walk, branches }
        }

        fn graph(&self, max_jumps: u32) -> TailCallGraph {
            let branches = self.branches.iter().map(|&branch| (branch, 1)).collect();
            let counts = RangesAndBranches { ranges: Vec::new(), branches };
            TailCallGraph::new(&self.walk.binary, &counts, Some(max_jumps))
        }

        fn function(&self, name: &str) -> FunctionId {
            self.walk.binary.functions.function_at(self.walk.start(name)).unwrap()
        }

        fn jumps_into_last(&self, graph: &TailCallGraph) -> Option<Vec<Address>> {
            graph.only_chain(self.branches[0].source, self.function("last"))
        }
    }

    #[test]
    fn the_only_way_is_restored() {
        let example = Example::new();
        let [_, in_first, in_second] = example.branches;
        assert_eq!(example.jumps_into_last(&example.graph(2)), Some(vec![in_first.source, in_second.source]));
    }

    #[test]
    fn a_way_beyond_the_limit_is_not() {
        let example = Example::new();
        assert_eq!(example.jumps_into_last(&example.graph(1)), None);
    }

    #[test]
    fn a_second_way_leaves_the_context_as_it_is() {
        let example = Example::new();
        let shortcut = TailCall { from: example.function("first"), jump: Address(2), to: example.function("last") };
        let other_callee = Transfer::Call { call: example.branches[0].source, callee: example.function("second") };
        for second_way in [Transfer::Tail(shortcut), other_callee] {
            let mut graph = example.graph(9);
            graph.add(second_way);
            assert_eq!(example.jumps_into_last(&graph), None);
        }
    }

    #[test]
    fn a_cycle_is_no_second_way() {
        let example = Example::new();
        let mut graph = example.graph(9);
        let back = TailCall { from: example.function("second"), jump: Address(2), to: example.function("first") };
        graph.add(Transfer::Tail(back));
        assert_eq!(example.jumps_into_last(&graph).map(|jumps| jumps.len()), Some(2));
    }
}
