//! Two searches that improve on an order. Merging chains never undoes a merge, so it often ends just short of the best.

use super::score::{Edge, FALL_THROUGH_FACTOR, Graph};

/// How many edges a search may score for one function. This takes about ten milliseconds.
const BUDGET: usize = 4_000_000;

/// Swaps two neighbouring stretches of blocks wherever that raises the score. It makes whole passes over all such
/// swaps while the budget lasts, so it leaves a large function alone.
pub(super) fn swap_stretches(graph: &Graph, order: &mut [usize]) {
    let blocks = order.len();
    let cost_of_pass = (blocks.saturating_pow(3) / 6).saturating_mul(graph.edges.len()).max(1);
    let least_gain = graph.least_gain();
    let mut best = graph.score(order);
    for _ in 0..BUDGET / cost_of_pass {
        let before = best;
        for start in 1..blocks {
            for middle in start + 1..blocks {
                for end in middle + 1..=blocks {
                    order[start..end].rotate_left(middle - start);
                    match graph.score(order) {
                        score if score > best + least_gain => best = score,
                        _ => order[start..end].rotate_right(middle - start),
                    }
                }
            }
        }
        if best == before {
            return;
        }
    }
}

/// Tries all orders that may beat `order`, as far as the budget goes, and leaves the best.
pub(super) fn branch_and_bound(graph: &Graph, order: &mut Vec<usize>) {
    const MAX_BLOCKS: usize = 12;
    if order.len() > MAX_BLOCKS {
        return;
    }
    let mut search = Search {
        graph,
        has_empty_blocks: graph.sizes.contains(&0),
        placed: vec![0],
        starts: (0..order.len()).map(|block| (block == 0).then_some(0)).collect(),
        to_beat: graph.score(order) + graph.least_gain(),
        best: order,
        budget: BUDGET,
    };
    search.extend(graph.sizes[0]);
}

struct Search<'a> {
    graph: &'a Graph,
    has_empty_blocks: bool,
    /// The start of the order that is being tried, and where each of those blocks starts.
    placed: Vec<usize>,
    starts: Vec<Option<u64>>,
    best: &'a mut Vec<usize>,
    to_beat: f64,
    budget: usize,
}

impl Search<'_> {
    /// Tries each block that is left at `end`.
    fn extend(&mut self, end: u64) {
        let Some(budget) = self.budget.checked_sub(self.graph.edges.len() + 1) else { return };
        self.budget = budget;
        let most = self.most_reachable(end);
        if most <= self.to_beat {
            return;
        }
        if self.placed.len() == self.starts.len() {
            self.best.clone_from(&self.placed);
            self.to_beat = most + self.graph.least_gain();
        }
        for block in 0..self.starts.len() {
            if self.starts[block].is_none() {
                self.starts[block] = Some(end);
                self.placed.push(block);
                self.extend(end + self.graph.sizes[block]);
                self.placed.pop();
                self.starts[block] = None;
            }
        }
    }

    /// No order that starts as `placed` does scores more than this. Once all blocks are placed, it is the score.
    ///
    /// A block that is left cannot start before `end`. Only one edge can fall through into it, unless some blocks are empty.
    fn most_reachable(&self, end: u64) -> f64 {
        let mut most = 0.0;
        let mut best_fall_through = vec![0.0f64; self.starts.len()];
        for &edge in &self.graph.edges {
            let Edge { from, to, weight } = edge;
            let at_the_earliest = self.graph.edge_score(edge, |block| self.starts[block].unwrap_or(end));
            match (self.starts[from], self.starts[to]) {
                (None, None) if from != to => {
                    let extra = (FALL_THROUGH_FACTOR - 1.0) * weight;
                    most += weight + if self.has_empty_blocks { extra } else { 0.0 };
                    best_fall_through[to] = best_fall_through[to].max(if self.has_empty_blocks { 0.0 } else { extra });
                }
                _ => most += at_the_earliest,
            }
        }
        most + best_fall_through.iter().sum::<f64>()
    }
}
