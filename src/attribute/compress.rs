//! Shortens calling contexts: recursion is folded, and then the outermost callers are cut off.
//!
//! Folding deletes one of two equal neighbouring sequences of callers, for as long as there are any. Sequences of one
//! caller go first, then those of two, and so on:
//!
//! ```text
//! main even odd odd even odd leaf      the context
//! main even odd even odd leaf          after folding repeats of one caller
//! main even odd leaf                   after folding repeats of two
//!           odd leaf                   after cutting it to a depth of 2
//! ```

/// In each of the numbers, `usize::MAX` stands for no limit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ContextLimits {
    /// The longest repeated sequence of callers that is folded.
    pub longest_recursion: usize,
    /// How many callers are kept.
    pub depth: usize,
    /// How many calls are kept before inlined frames are added, in a binary with probes.
    pub call_depth: usize,
    /// A caller without debug information cuts off itself and all before it, where it would void the context.
    pub keep_partial: bool,
}

impl Default for ContextLimits {
    fn default() -> Self {
        Self { longest_recursion: usize::MAX, depth: usize::MAX, call_depth: usize::MAX, keep_partial: false }
    }
}

impl ContextLimits {
    /// `callers` are outermost first.
    pub(super) fn shorten<T: Copy + Eq>(&self, callers: &mut Vec<T>) {
        let mut length = 1;
        while length <= self.longest_recursion.min(callers.len() / 2) {
            if has_repeat(callers, length) {
                fold_repeats(callers, length);
            }
            length += 1;
        }
        callers.drain(..callers.len().saturating_sub(self.depth));
    }
}

/// A repeat is `length` items in a row that each equal the one `length` later. One of those has an index that is a
/// multiple of `length`, so only such indexes are probed. Trying all lengths thus takes about n log n steps.
fn has_repeat<T: Eq>(items: &[T], length: usize) -> bool {
    let end = items.len() - length;
    let recurs = |&index: &usize| items[index] == items[index + length];
    (0..end).step_by(length).filter(recurs).any(|probed| {
        let from_here = (probed..end).take(length).take_while(recurs).count();
        let before = (0..probed).rev().take(length).take_while(recurs).count();
        before + from_here >= length
    })
}

/// Deletes one copy of the leftmost repeat until there is none.
fn fold_repeats<T: Copy + Eq>(items: &mut Vec<T>, length: usize) {
    // For each item that is kept, this says how many in a row up to it equal the one `length` earlier.
    let mut streaks: Vec<usize> = Vec::with_capacity(items.len());
    for next in 0..items.len() {
        let kept = streaks.len();
        items[kept] = items[next];
        let recurs = kept >= length && items[kept] == items[kept - length];
        let streak = if recurs { streaks[kept - 1] + 1 } else { 0 };
        streaks.push(streak);
        if streak == length {
            streaks.truncate(streaks.len() - length);
        }
    }
    items.truncate(streaks.len());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::testing::for_seeds;

    #[test]
    fn the_example_is_folded_and_then_cut() {
        let shortened = |limits: ContextLimits| {
            let mut callers: Vec<_> = "main even odd odd even odd leaf".split(' ').collect();
            limits.shorten(&mut callers);
            callers.join(" ")
        };
        let unlimited = ContextLimits::default();
        assert_eq!(shortened(ContextLimits { longest_recursion: 1, ..unlimited }), "main even odd even odd leaf");
        assert_eq!(shortened(unlimited), "main even odd leaf");
        assert_eq!(shortened(ContextLimits { depth: 2, ..unlimited }), "odd leaf");
    }

    /// The rule as it is stated, with no thought for speed.
    fn fold_plainly(mut items: Vec<u8>, longest: usize) -> Vec<u8> {
        for length in 1..=longest {
            while let Some(start) = items.windows(2 * length).position(|pair| pair[..length] == pair[length..]) {
                items.drain(start..start + length);
            }
        }
        items
    }

    #[test]
    fn folding_follows_the_rule() {
        assert_eq!(fold_plainly(b"ababbc".to_vec(), 3), b"abc");
        for_seeds(3000, |rng| {
            let letters = rng.u8(2..6);
            let longest_recursion = rng.usize(0..12);
            let mut items: Vec<_> = (0..rng.usize(..40)).map(|_| rng.u8(..letters)).collect();
            let expected = fold_plainly(items.clone(), longest_recursion);
            ContextLimits { longest_recursion, ..ContextLimits::default() }.shorten(&mut items);
            assert_eq!(items, expected);
        });
    }
}
