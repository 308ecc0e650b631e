//! A max-heap that breaks ties as the one in GNU's C++ library does. When an inlining budget runs out among equal
//! candidates, that decides which were inlined; `BinaryHeap` promises no order for them.

pub(super) struct CandidateHeap<Rank, Item> {
    /// The children of the entry at `i` are at `2i + 1` and `2i + 2`.
    entries: Vec<Ranked<Rank, Item>>,
}

struct Ranked<Rank, Item> {
    rank: Rank,
    item: Item,
}

impl<Rank: Ord, Item> CandidateHeap<Rank, Item> {
    pub fn new() -> Self {
        Self { entries: Vec::new() }
    }

    pub fn push(&mut self, rank: Rank, item: Item) {
        self.entries.push(Ranked { rank, item });
        self.rise(self.entries.len() - 1);
    }

    /// The last entry takes the root's place, sinks all the way along the better children, and rises again.
    pub fn pop(&mut self) -> Option<Item> {
        if self.entries.is_empty() {
            return None;
        }
        let best = self.entries.swap_remove(0);
        let mut at = 0;
        while let Some(child) = self.better_child(at) {
            self.entries.swap(at, child);
            at = child;
        }
        self.rise(at);
        Some(best.item)
    }

    /// Of two equal children, the right one is the better.
    fn better_child(&self, parent: usize) -> Option<usize> {
        let left = 2 * parent + 1;
        let left_rank = &self.entries.get(left)?.rank;
        let right_is_better = self.entries.get(left + 1).is_some_and(|right| right.rank >= *left_rank);
        Some(if right_is_better { left + 1 } else { left })
    }

    fn rise(&mut self, mut at: usize) {
        while at > 0 {
            let parent = (at - 1) / 2;
            if self.entries[at].rank <= self.entries[parent].rank {
                break;
            }
            self.entries.swap(at, parent);
            at = parent;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_fall_as_in_a_priority_queue_of_libstdcxx() {
        // The order is what `std::priority_queue` gives with g++ 12 for these pairs, compared by rank alone.
        let mut heap = CandidateHeap::new();
        for (rank, item) in [1, 1, 2, 1, 1, 2, 1].into_iter().zip('a'..) {
            heap.push(rank, item);
        }
        assert_eq!(std::iter::from_fn(|| heap.pop()).collect::<String>(), "cfagebd");
    }
}
