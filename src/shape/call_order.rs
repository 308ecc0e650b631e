//! The order in which the pre-inliner takes functions: callers before callees.

use std::cmp::Reverse;
use std::collections::VecDeque;

use rayon::prelude::*;

use crate::base::parallel::{add_up, distinct};
use crate::base::{HashMap, Name};

/// Functions are numbered in name order.
type Vertex = usize;

pub(super) struct CallGraph {
    names: Vec<Name>,
    /// For each caller, its callees in order and the number of calls.
    edges: Vec<Vec<(Vertex, u64)>>,
}

impl CallGraph {
    /// Takes each function, with its caller and the number of calls if it has one. Unless `cold` is 0, edges with
    /// no more calls than that are left out.
    pub fn new(calls: &[(&Name, Option<(&Name, u64)>)], cold: u64) -> Self {
        let mut names = Vec::from_iter(distinct(calls.par_iter().map(|&(name, _)| name)));
        names.par_sort_unstable();
        let vertices: HashMap<&Name, Vertex> = names.iter().copied().zip(0..).collect();
        let edge = |&(callee, call): &(&Name, Option<(&Name, u64)>)| {
            call.map(|(caller, count)| ((vertices[caller], vertices[callee]), count))
        };
        let mut weights: Vec<_> = calls.par_iter().filter_map(edge).collect();
        add_up(&mut weights);
        let mut edges = vec![Vec::new(); names.len()];
        for ((caller, callee), weight) in weights.into_iter().filter(|&(_, weight)| cold == 0 || weight > cold) {
            edges[caller].push((callee, weight));
        }
        Self { names: names.into_iter().cloned().collect(), edges }
    }

    /// Functions that call each other go by the weight of their calls if `sort_cycles`, else as they were found.
    pub fn top_down(&self, sort_cycles: bool) -> Vec<Name> {
        let mut search = Tarjan {
            edges: &self.edges,
            found: vec![None; self.names.len()],
            clock: 0,
            stack: Vec::new(),
            components: Vec::new(),
        };
        for vertex in 0..self.names.len() {
            search.visit(vertex);
        }
        let order =
            |members: Vec<Vertex>| if sort_cycles && members.len() > 1 { self.order_cycle(&members) } else { members };
        search.components.into_iter().rev().flat_map(order).map(|vertex| self.names[vertex].clone()).collect()
    }

    /// Keeps a maximum spanning tree of the members' calls, and walks it from the callers down.
    fn order_cycle(&self, members: &[Vertex]) -> Vec<Vertex> {
        let indexes: HashMap<Vertex, usize> = members.iter().copied().zip(0..).collect();
        let internal = |caller: usize| {
            let indexes = &indexes;
            self.edges[members[caller]]
                .iter()
                .filter_map(move |(callee, weight)| Some((caller, *indexes.get(callee)?, *weight)))
        };
        let mut calls: Vec<_> = (0..members.len()).rev().flat_map(internal).collect();
        calls.sort_by_key(|&(.., weight)| Reverse(weight));

        let (mut leaders, mut callers_left) = ((0..members.len()).collect::<Vec<_>>(), vec![0; members.len()]);
        let mut kept = vec![Vec::new(); members.len()];
        for &(caller, callee, _) in &calls {
            let (one, other) = (leader(&mut leaders, caller), leader(&mut leaders, callee));
            if one != other {
                leaders[one] = other;
                kept[caller].push(callee);
                callers_left[callee] += 1;
            }
        }
        let mut unqueued = vec![true; members.len()];
        let roots = calls
            .iter()
            .map(|&(caller, ..)| caller)
            .filter(|&it| callers_left[it] == 0 && std::mem::take(&mut unqueued[it]));
        let (mut queue, mut order) = (roots.collect::<VecDeque<_>>(), Vec::new());
        while let Some(member) = queue.pop_front() {
            order.push(members[member]);
            kept[member].sort_by_key(|&callee| members[callee]);
            for &callee in &kept[member] {
                callers_left[callee] -= 1;
                queue.extend((callers_left[callee] == 0).then_some(callee));
            }
        }
        order
    }
}

/// The representative of `member`'s set, in a union-find forest.
fn leader(leaders: &mut [usize], mut member: usize) -> usize {
    while leaders[member] != member {
        leaders[member] = leaders[leaders[member]];
        member = leaders[member];
    }
    member
}

/// Tarjan's search for strongly connected components.
struct Tarjan<'a> {
    edges: &'a [Vec<(Vertex, u64)>],
    /// When each vertex was found; `usize::MAX` once its component is complete.
    found: Vec<Option<usize>>,
    clock: usize,
    stack: Vec<Vertex>,
    /// Callees first; the members of each in the order in which they were found.
    components: Vec<Vec<Vertex>>,
}

impl Tarjan<'_> {
    /// Returns the earliest time of an unfinished vertex that `vertex` reaches.
    fn visit(&mut self, vertex: Vertex) -> usize {
        if let Some(time) = self.found[vertex] {
            return time;
        }
        let (time, height) = (self.clock, self.stack.len());
        self.clock += 1;
        self.found[vertex] = Some(time);
        self.stack.push(vertex);
        let edges = self.edges;
        let earliest = edges[vertex].iter().fold(time, |earliest, &(callee, _)| earliest.min(self.visit(callee)));
        if earliest == time {
            let members = self.stack.split_off(height);
            members.iter().for_each(|&member| self.found[member] = Some(usize::MAX));
            self.components.push(members);
        }
        earliest
    }
}
