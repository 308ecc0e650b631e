//! The order in which the pre-inliner takes functions: callers before callees.
//!
//! Functions that call each other have no such order, so their lightest calls are ignored:
//!
//! ```text
//! main ──1──► a ──2──► b ──9──► c ──8──► a
//! ```
//!
//! `a`, `b` and `c` form a cycle. Its heaviest calls that connect it are b→c and c→a, so the order is main, b, c, a.

use std::cmp::Reverse;
use std::collections::VecDeque;

use super::functions::FunctionNumber;
use super::options::PreinlineOptions;
use crate::base::HashMap;
use crate::base::parallel::add_up;

/// A [`FunctionNumber`], as an index.
type Vertex = usize;

#[derive(Clone, Copy)]
struct Edge {
    callee: Vertex,
    weight: u64,
}

/// A call within a cycle. Its ends are indexes into the list of the cycle's members.
struct CycleCall {
    caller: usize,
    callee: usize,
    weight: u64,
}

pub(super) struct CallGraph {
    /// For each caller, its edges in the order of their callees.
    edges: Vec<Vec<Edge>>,
}

impl CallGraph {
    /// `calls` are by caller and callee, and add up. Unless `cold` is 0, edges with no more calls than that are left out.
    pub fn new(functions: usize, mut calls: Vec<((FunctionNumber, FunctionNumber), u64)>, cold: u64) -> Self {
        add_up(&mut calls);
        let mut edges = vec![Vec::new(); functions];
        for ((caller, callee), weight) in calls {
            if cold == 0 || weight > cold {
                edges[caller as Vertex].push(Edge { callee: callee as Vertex, weight });
            }
        }
        Self { edges }
    }

    pub fn top_down(&self, options: &PreinlineOptions) -> Vec<Vertex> {
        let mut order = Vec::with_capacity(self.edges.len());
        for mut members in ComponentSearch::run(&self.edges).into_iter().rev() {
            if options.sort_cycles && members.len() > 1 {
                members = self.order_cycle(&members);
            }
            order.extend(members);
        }
        order
    }

    /// Keeps a maximum spanning tree of the members' calls, and walks it from the callers down.
    fn order_cycle(&self, members: &[Vertex]) -> Vec<Vertex> {
        let calls = self.heaviest_calls_among(members);
        let mut connected = DisjointSets::new(members.len());
        let mut kept_callees = vec![Vec::new(); members.len()];
        let mut callers_left = vec![0; members.len()];
        for call in &calls {
            if connected.join(call.caller, call.callee) {
                kept_callees[call.caller].push(call.callee);
                callers_left[call.callee] += 1;
            }
        }

        let mut queue = VecDeque::new();
        let mut is_queued = vec![false; members.len()];
        for &CycleCall { caller, .. } in &calls {
            if callers_left[caller] == 0 && !is_queued[caller] {
                is_queued[caller] = true;
                queue.push_back(caller);
            }
        }
        let mut order = Vec::new();
        while let Some(member) = queue.pop_front() {
            order.push(members[member]);
            kept_callees[member].sort_by_key(|&callee| members[callee]);
            for &callee in &kept_callees[member] {
                callers_left[callee] -= 1;
                if callers_left[callee] == 0 {
                    queue.push_back(callee);
                }
            }
        }
        order
    }

    /// Of calls with equal weights, those of the member that was found last come first.
    fn heaviest_calls_among(&self, members: &[Vertex]) -> Vec<CycleCall> {
        let indexes: HashMap<Vertex, usize> = members.iter().copied().zip(0..).collect();
        let mut calls = Vec::new();
        for (caller, &vertex) in members.iter().enumerate().rev() {
            for edge in &self.edges[vertex] {
                if let Some(&callee) = indexes.get(&edge.callee) {
                    calls.push(CycleCall { caller, callee, weight: edge.weight });
                }
            }
        }
        calls.sort_by_key(|call| Reverse(call.weight));
        calls
    }
}

/// A union-find forest.
struct DisjointSets {
    parents: Vec<usize>,
}

impl DisjointSets {
    fn new(members: usize) -> Self {
        Self { parents: (0..members).collect() }
    }

    /// Joins the sets of two members, and returns whether they were apart.
    fn join(&mut self, one: usize, other: usize) -> bool {
        let one_root = self.root(one);
        let other_root = self.root(other);
        self.parents[one_root] = other_root;
        one_root != other_root
    }

    fn root(&mut self, mut member: usize) -> usize {
        while self.parents[member] != member {
            self.parents[member] = self.parents[self.parents[member]];
            member = self.parents[member];
        }
        member
    }
}

/// Tarjan's search for strongly connected components.
struct ComponentSearch<'a> {
    edges: &'a [Vec<Edge>],
    /// The time at which each vertex was found, or [`Self::FINISHED`].
    found_at: Vec<Option<usize>>,
    clock: usize,
    stack: Vec<Vertex>,
    components: Vec<Vec<Vertex>>,
}

impl<'a> ComponentSearch<'a> {
    /// Replaces a vertex's time once its component is complete, so that reaching it again changes nothing.
    const FINISHED: usize = usize::MAX;

    /// Returns the components, callees first. The members of each are in the order in which they were found.
    fn run(edges: &'a [Vec<Edge>]) -> Vec<Vec<Vertex>> {
        let found_at = vec![None; edges.len()];
        let mut search = Self { edges, found_at, clock: 0, stack: Vec::new(), components: Vec::new() };
        for vertex in 0..edges.len() {
            search.visit(vertex);
        }
        search.components
    }

    /// Returns the earliest time of an unfinished vertex that `vertex` reaches.
    fn visit(&mut self, vertex: Vertex) -> usize {
        if let Some(time) = self.found_at[vertex] {
            return time;
        }
        let time = self.clock;
        self.clock += 1;
        self.found_at[vertex] = Some(time);
        let height = self.stack.len();
        self.stack.push(vertex);

        let mut earliest = time;
        for edge in &self.edges[vertex] {
            earliest = earliest.min(self.visit(edge.callee));
        }
        if earliest == time {
            let members = self.stack.split_off(height);
            for &member in &members {
                self.found_at[member] = Some(Self::FINISHED);
            }
            self.components.push(members);
        }
        earliest
    }
}
