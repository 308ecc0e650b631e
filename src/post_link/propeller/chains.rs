//! Joins blocks into chains, always by the merge that raises the score most.
//!
//! Each block starts as a chain. To merge `S` and `U`, they are put one after the other, or `S` is cut where that lets
//! an edge between them fall through:
//!
//! ```text
//! S = a b | c d      U = x y      a hot edge b→x, or y→c
//!
//! a b x y c d        U within S
//! c d a b x y        S turned round, for b→x
//! x y c d a b        S turned round, for y→c
//! ```
//!
//! The chain with the entry stays first. Chains that gain nothing from each other follow it, the densest first.

use std::collections::BTreeMap;
use std::ops::Range;

use super::score::{Edge, Graph};

/// A longer chain is not cut, since each cut takes scoring all its edges again.
const MAX_BLOCKS_TO_CUT: usize = 256;

#[derive(Default)]
struct Chain {
    blocks: Vec<usize>,
    size: u64,
    inner_edges: Vec<Edge>,
    inner_score: f64,
    /// The edges to and from each other chain.
    neighbours: BTreeMap<usize, Vec<Edge>>,
}

/// Where a block is.
#[derive(Clone, Copy)]
struct Position {
    chain: usize,
    index: usize,
    offset: u64,
}

/// The order of the two parts of the cut chain and of the whole one.
#[derive(Clone, Copy)]
enum Part {
    Head,
    Tail,
    Whole,
}

#[derive(Clone, Copy)]
struct Merge {
    cut_chain: usize,
    whole_chain: usize,
    /// How many blocks of the cut chain are in its head.
    cut: usize,
    parts: [Part; 3],
    gain: f64,
}

struct Chains<'a> {
    graph: &'a Graph,
    /// A chain that was merged into another is left empty.
    chains: Vec<Chain>,
    positions: Vec<Position>,
    /// The best merge of each pair of neighbours that has one, by their indexes in order.
    merges: BTreeMap<(usize, usize), Merge>,
    least_gain: f64,
}

pub(super) fn order(graph: &Graph) -> Vec<usize> {
    let mut chains = Chains::of_single_blocks(graph);
    for chain in 0..graph.sizes.len() {
        chains.find_merges_of(chain);
    }
    while let Some(&best) = chains.merges.values().max_by(|one, other| one.gain.total_cmp(&other.gain)) {
        chains.merge(best);
    }
    chains.into_order()
}

impl<'a> Chains<'a> {
    fn of_single_blocks(graph: &'a Graph) -> Self {
        let single = |(block, &size)| Chain { blocks: vec![block], size, ..Chain::default() };
        let mut chains: Vec<Chain> = graph.sizes.iter().enumerate().map(single).collect();
        // A block's edge to itself scores the same in any order.
        for &edge in graph.edges.iter().filter(|edge| edge.from != edge.to) {
            chains[edge.from].neighbours.entry(edge.to).or_default().push(edge);
            chains[edge.to].neighbours.entry(edge.from).or_default().push(edge);
        }
        let positions = (0..chains.len()).map(|chain| Position { chain, index: 0, offset: 0 }).collect();
        Self { graph, chains, positions, merges: BTreeMap::new(), least_gain: graph.least_gain() }
    }

    fn find_merges_of(&mut self, chain: usize) {
        for (&other, edges) in &self.chains[chain].neighbours {
            let candidates = self.merges_cutting(chain, other, edges).chain(self.merges_cutting(other, chain, edges));
            let best = candidates.max_by(|one, other| one.gain.total_cmp(&other.gain));
            if let Some(best) = best.filter(|best| best.gain > self.least_gain) {
                self.merges.insert((chain.min(other), chain.max(other)), best);
            }
        }
    }

    /// The merges that append `whole_chain` to `cut_chain`, or cut that. `edges` are those between the two.
    fn merges_cutting(&self, cut_chain: usize, whole_chain: usize, edges: &[Edge]) -> impl Iterator<Item = Merge> {
        use Part::*;
        let length = self.chains[cut_chain].blocks.len();
        let whole = &self.chains[whole_chain].blocks;
        let mut ways = vec![(length, [Head, Tail, Whole])];
        for edge in edges.iter().filter(|_| length <= MAX_BLOCKS_TO_CUT) {
            if edge.to == whole[0] {
                let cut = self.positions[edge.from].index + 1;
                ways.extend(
                    [(cut, [Head, Whole, Tail]), (cut, [Tail, Head, Whole])].into_iter().filter(|_| cut < length),
                );
            }
            if edge.from == whole[whole.len() - 1] {
                let cut = self.positions[edge.to].index;
                ways.extend([(cut, [Head, Whole, Tail]), (cut, [Whole, Tail, Head])].into_iter().filter(|_| cut > 0));
            }
        }
        let merges = ways.into_iter().map(move |(cut, parts)| Merge { cut_chain, whole_chain, cut, parts, gain: 0.0 });
        merges
            .filter(|merge| self.keeps_entry_first(merge))
            .map(|merge| Merge { gain: self.gain(&merge, edges), ..merge })
    }

    /// The chain that a part is of, and the indexes of its blocks there.
    fn blocks_of(&self, merge: &Merge, part: Part) -> (usize, Range<usize>) {
        match part {
            Part::Head => (merge.cut_chain, 0..merge.cut),
            Part::Tail => (merge.cut_chain, merge.cut..self.chains[merge.cut_chain].blocks.len()),
            Part::Whole => (merge.whole_chain, 0..self.chains[merge.whole_chain].blocks.len()),
        }
    }

    fn keeps_entry_first(&self, merge: &Merge) -> bool {
        let (chain, first_part) = self.blocks_of(merge, merge.parts[0]);
        let has_entry = [merge.cut_chain, merge.whole_chain].contains(&self.positions[0].chain);
        !has_entry || self.chains[chain].blocks[first_part.start] == 0
    }

    fn gain(&self, merge: &Merge, edges_between: &[Edge]) -> f64 {
        let cut_chain = &self.chains[merge.cut_chain];
        let head_size = cut_chain.blocks.get(merge.cut).map_or(cut_chain.size, |&block| self.positions[block].offset);
        let sizes = [head_size, cut_chain.size - head_size, self.chains[merge.whole_chain].size];
        let mut starts = [0; 3];
        let mut end = 0;
        for part in merge.parts {
            starts[part as usize] = end;
            end += sizes[part as usize];
        }
        let start_of = |block: usize| match self.positions[block] {
            Position { chain, offset, .. } if chain == merge.whole_chain => starts[Part::Whole as usize] + offset,
            Position { index, offset, .. } if index < merge.cut => starts[Part::Head as usize] + offset,
            Position { offset, .. } => starts[Part::Tail as usize] + offset - head_size,
        };
        let score = |edges: &[Edge]| edges.iter().map(|&edge| self.graph.edge_score(edge, start_of)).sum::<f64>();
        let is_cut = merge.cut < cut_chain.blocks.len();
        score(edges_between) + if is_cut { score(&cut_chain.inner_edges) - cut_chain.inner_score } else { 0.0 }
    }

    /// The merged chain takes the place of the cut one.
    fn merge(&mut self, merge: Merge) {
        let parts = merge.parts.map(|part| self.blocks_of(&merge, part));
        let blocks: Vec<usize> =
            parts.into_iter().flat_map(|(chain, part)| &self.chains[chain].blocks[part]).copied().collect();
        let mut size = 0;
        for (index, &block) in blocks.iter().enumerate() {
            self.positions[block] = Position { chain: merge.cut_chain, index, offset: size };
            size += self.graph.sizes[block];
        }

        let Chain { mut inner_edges, mut neighbours, .. } = std::mem::take(&mut self.chains[merge.cut_chain]);
        let absorbed = std::mem::take(&mut self.chains[merge.whole_chain]);
        inner_edges.extend(absorbed.inner_edges);
        inner_edges.extend(neighbours.remove(&merge.whole_chain).unwrap_or_default());
        for (other, edges) in absorbed.neighbours.into_iter().filter(|&(other, _)| other != merge.cut_chain) {
            let theirs = &mut self.chains[other].neighbours;
            theirs.remove(&merge.whole_chain);
            theirs.entry(merge.cut_chain).or_default().extend(&edges);
            neighbours.entry(other).or_default().extend(edges);
        }
        let inner_score =
            inner_edges.iter().map(|&edge| self.graph.edge_score(edge, |block| self.positions[block].offset)).sum();
        self.chains[merge.cut_chain] = Chain { blocks, size, inner_edges, inner_score, neighbours };

        let is_merged = |chain: &usize| [merge.cut_chain, merge.whole_chain].contains(chain);
        self.merges.retain(|(one, other), _| !is_merged(one) && !is_merged(other));
        self.find_merges_of(merge.cut_chain);
    }

    fn into_order(self) -> Vec<usize> {
        let density = |chain: &Chain| match chain.blocks[0] {
            0 => f64::INFINITY,
            _ => chain.blocks.iter().map(|&block| self.graph.counts[block]).sum::<f64>() / chain.size.max(1) as f64,
        };
        let chains = self.chains.iter().filter(|chain| !chain.blocks.is_empty());
        let mut chains: Vec<_> = chains.map(|chain| (density(chain), &chain.blocks)).collect();
        chains.sort_by(|(one, _), (other, _)| other.total_cmp(one));
        chains.into_iter().flat_map(|(_, blocks)| blocks).copied().collect()
    }
}
