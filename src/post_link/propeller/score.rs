//! The ext-TSP score of a layout: most for an edge that falls through, and a little for a short jump.
//!
//! ```text
//! from the source's end to the target's start     an edge of weight 100 scores
//! 0 bytes                                         1000
//! 256 bytes forwards                                75
//! 340 bytes backwards                               50
//! 1024 forwards, 680 backwards, or more              0
//! ```

pub(super) const FALL_THROUGH_FACTOR: f64 = 10.0;
const FORWARD_REACH: f64 = 1024.0;
const BACKWARD_REACH: f64 = 680.0;

/// A gain below this share of the weights is rounding.
const TOLERANCE: f64 = 1e-9;

#[derive(Clone, Copy, Debug)]
pub(super) struct Edge {
    pub from: usize,
    pub to: usize,
    pub weight: f64,
}

/// A function's hot blocks, numbered in the compiler's order. Block 0 is the entry.
#[derive(Debug)]
pub(super) struct Graph {
    pub sizes: Vec<u64>,
    pub counts: Vec<f64>,
    pub edges: Vec<Edge>,
}

impl Graph {
    /// The score of an edge, given where each block starts.
    #[inline]
    pub fn edge_score(&self, edge: Edge, start_of: impl Fn(usize) -> u64) -> f64 {
        let end = start_of(edge.from) + self.sizes[edge.from];
        let start = start_of(edge.to);
        if start == end {
            return FALL_THROUGH_FACTOR * edge.weight;
        }
        let reach = if start > end { FORWARD_REACH } else { BACKWARD_REACH };
        edge.weight * (1.0 - start.abs_diff(end) as f64 / reach).max(0.0)
    }

    /// The score of all blocks in this order.
    pub fn score(&self, order: &[usize]) -> f64 {
        let mut starts = vec![0; self.sizes.len()];
        let mut end = 0;
        for &block in order {
            starts[block] = end;
            end += self.sizes[block];
        }
        self.edges.iter().map(|&edge| self.edge_score(edge, |block| starts[block])).sum()
    }

    /// The least change of the score that is a real one.
    pub fn least_gain(&self) -> f64 {
        TOLERANCE * self.edges.iter().map(|edge| edge.weight).sum::<f64>()
    }
}
