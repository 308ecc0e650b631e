//! How alike two profiles are.
//!
//! Take these two, of 100 samples each:
//!
//! ```text
//!            ours           theirs
//!     f      1: 40, 2: 40   1: 45, 2: 15
//!     g      1: 20
//!     h                     1: 40
//! ```
//!
//! Only `f` is in both. Its lines have the shares 1/2 and 1/2 of it in ours, and 3/4 and 1/4 in theirs; they differ by
//! 1/2 in all, of a possible 2, so its records score 3/4. It is 80% of ours and 60% of theirs, which scores 0.8, and
//! gives it the weight 0.7. The similarity is 0.75 × 0.8 × 0.7 = 0.42.

use crate::model::{FunctionProfile, Profile, SmallMap};

impl Profile {
    /// How alike the two profiles are, from 0 to 1, whatever their sizes; `None` if either has no samples. This is the
    /// "whole program profile similarity" of `llvm-profdata overlap --sample`.
    ///
    /// Functions are matched by name, so both profiles need real names, or both need hashed ones.
    pub fn similarity(&self, other: &Self) -> Option<f64> {
        let our_whole: f64 = self.functions.values().map(samples).sum();
        let their_whole: f64 = other.functions.values().map(samples).sum();
        if our_whole == 0.0 || their_whole == 0.0 {
            return None;
        }
        let mut similarity = 0.0;
        for (context, ours) in &self.functions {
            let Some(theirs) = other.functions.get(context) else { continue };
            let sums = Sums { ours: samples(ours), theirs: samples(theirs) };
            let our_share = sums.ours / our_whole;
            let their_share = sums.theirs / their_whole;
            let likeness_of_records = 1.0 - distance(ours, theirs, sums) / 2.0;
            let likeness_of_shares = 1.0 - (our_share - their_share).abs();
            similarity += likeness_of_records * likeness_of_shares * (our_share + their_share) / 2.0;
        }
        Some(similarity.clamp(0.0, 1.0))
    }
}

/// The samples of one top-level function in each of the two profiles.
#[derive(Clone, Copy)]
struct Sums {
    ours: f64,
    theirs: f64,
}

/// Adds up the records at every depth. The stored totals play no part.
fn samples(top_level: &FunctionProfile) -> f64 {
    let mut sum = 0.0;
    top_level.for_each(&mut |function| sum += function.body.values().map(|record| record.count as f64).sum::<f64>());
    sum
}

/// Adds up, for the records at every depth, the difference between their shares of the two `sums`.
fn distance(ours: &FunctionProfile, theirs: &FunctionProfile, sums: Sums) -> f64 {
    let share = |function: &FunctionProfile, location, sum: f64| {
        function.body.get(location).map_or(0.0, |record| record.count as f64 / sum.max(1.0))
    };
    let mut difference = 0.0;
    for location in keys_of_either(&ours.body, &theirs.body) {
        difference += (share(ours, location, sums.ours) - share(theirs, location, sums.theirs)).abs();
    }
    let absent = FunctionProfile::default();
    for site in keys_of_either(&ours.inlinees, &theirs.inlinees) {
        let our_inlinee = ours.inlinees.get(site).unwrap_or(&absent);
        let their_inlinee = theirs.inlinees.get(site).unwrap_or(&absent);
        difference += distance(our_inlinee, their_inlinee, sums);
    }
    difference
}

fn keys_of_either<'a, Key: Ord, Value>(
    ours: &'a SmallMap<Key, Value>,
    theirs: &'a SmallMap<Key, Value>,
) -> impl Iterator<Item = &'a Key> {
    ours.keys().chain(theirs.keys().filter(|key| ours.get(key).is_none()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn similarity(ours: &str, theirs: &str) -> Option<f64> {
        Profile::decode(ours.as_bytes()).unwrap().similarity(&Profile::decode(theirs.as_bytes()).unwrap())
    }

    #[test]
    fn the_worked_example() {
        let ours = "f:80:0\n 1: 40\n 2: 40\ng:20:0\n 1: 20\n";
        let theirs = "f:60:0\n 1: 45\n 2: 15\nh:40:0\n 1: 40\n";
        assert!((similarity(ours, theirs).unwrap() - 0.42).abs() < 1e-12);
    }

    #[test]
    fn only_shares_matter() {
        assert_eq!(similarity("f:0:0\n 1: 1\n 2: g:0\n  1: 3\n", "f:9:9\n 1: 10\n 2: g:9\n  1: 30\n"), Some(1.0));
        assert_eq!(similarity("f:1:0\n 1: 1\n", "g:1:0\n 1: 1\n"), Some(0.0));
        assert_eq!(similarity("f:1:0\n 1: 1\n", "f:1:0\n 1: 0\n"), None);
    }
}
