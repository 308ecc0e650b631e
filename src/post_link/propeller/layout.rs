//! The order of one function's hot blocks.

use super::score::Graph;
use super::{chains, search};

/// The entry comes first, and the score is at least that of the compiler's own order.
pub(super) fn best_order(graph: &Graph) -> Vec<usize> {
    let compilers: Vec<usize> = (0..graph.sizes.len()).collect();
    let chained = chains::order(graph);
    let mut order =
        if graph.score(&chained) > graph.score(&compilers) + graph.least_gain() { chained } else { compilers };
    search::swap_stretches(graph, &mut order);
    search::branch_and_bound(graph, &mut order);
    order
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::base::testing::for_seeds;
    use crate::post_link::propeller::score::Edge;

    /// Each block has up to three successors. Sizes and weights spread over several powers of ten.
    fn drawn(rng: &mut fastrand::Rng, blocks: usize) -> Graph {
        let mut weights = BTreeMap::new();
        for from in 0..blocks {
            for _ in 0..rng.usize(1..=3) {
                let digits = rng.u32(1..5);
                weights.insert((from, rng.usize(1..blocks)), rng.u64(1..10u64.pow(digits)) as f64);
            }
        }
        let mut size = || [rng.u64(..2), rng.u64(1..30), rng.u64(1..30), rng.u64(1..600)][rng.usize(..4)];
        let sizes = (0..blocks).map(|_| size()).collect();
        let edges = weights.into_iter().map(|((from, to), weight)| Edge { from, to, weight }).collect();
        Graph { sizes, counts: vec![1.0; blocks], edges }
    }

    fn optimum(graph: &Graph, order: &mut [usize], fixed: usize) -> f64 {
        let mut best = graph.score(order);
        for next in fixed..order.len() {
            order.swap(fixed, next);
            best = best.max(optimum(graph, order, fixed + 1));
            order.swap(fixed, next);
        }
        best
    }

    #[test]
    fn edges_score_as_in_the_table() {
        let score = |gap: u64, from, to| {
            let graph =
                Graph { sizes: vec![20, gap, 20], counts: Vec::new(), edges: vec![Edge { from, to, weight: 100.0 }] };
            graph.score(&[0, 1, 2])
        };
        assert_eq!([score(0, 0, 2), score(256, 0, 2), score(1024, 0, 2)], [1000.0, 75.0, 0.0]);
        assert_eq!([score(300, 2, 0), score(640, 2, 0)], [50.0, 0.0]);
    }

    #[test]
    fn the_hot_arm_of_a_diamond_falls_through() {
        let edge = |from, to, weight| Edge { from, to, weight };
        let edges = vec![edge(0, 1, 1.0), edge(0, 2, 99.0), edge(1, 3, 1.0), edge(2, 3, 99.0)];
        assert_eq!(chains::order(&Graph { sizes: vec![10; 4], counts: vec![1.0; 4], edges }), [0, 2, 3, 1]);
    }

    #[test]
    fn small_graphs_get_the_best_of_all_orders() {
        for_seeds(300, |rng| {
            let blocks = rng.usize(2..=7);
            let graph = drawn(rng, blocks);
            let best = optimum(&graph, &mut Vec::from_iter(0..blocks), 1);
            assert!(graph.score(&best_order(&graph)) >= best * (1.0 - 1e-8), "{graph:?}");
        });
    }

    #[test]
    fn chains_hold_each_block_once_with_the_entry_first_and_beat_a_drawn_order() {
        for_seeds(30, |rng| {
            let blocks = rng.usize(30..200);
            let graph = drawn(rng, blocks);
            let mut order = chains::order(&graph);
            assert_eq!(order[0], 0);
            assert!(graph.score(&order) > graph.score(&Vec::from_iter(0..blocks)));
            order.sort_unstable();
            assert!(order.into_iter().eq(0..blocks));
        });
    }
}
