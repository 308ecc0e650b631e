//! The arithmetic on all of a sample's addresses, four at a time where the processor has AVX2.

use super::extent::Extent;
use crate::base::RuntimeAddress;
use crate::binary::{Place, PlacePair};
use crate::samples::Branch;

/// How many of the branches lead into `first`, and how many of the others into `second`.
#[inline]
pub(super) fn count_targets(branches: &[Branch], first: Extent, second: Extent) -> [usize; 2] {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return unsafe { avx2::count_targets(branches, first, second) };
    }
    scalar::count_targets(branches, first, second)
}

/// Gives each of `pairs` the places of its branch. `code` begins at the place `first`, and all else is external.
#[inline]
pub(super) fn translate(branches: &[Branch], code: Extent, first: Place, pairs: &mut [PlacePair]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return unsafe { avx2::translate(branches, code, first, pairs) };
    }
    scalar::translate(branches, code, first, pairs);
}

mod scalar {
    use std::hint::select_unpredictable;

    use super::*;

    #[inline(always)]
    pub fn count_targets(branches: &[Branch], first: Extent, second: Extent) -> [usize; 2] {
        let mut counts = [0; 2];
        for &Branch { target, .. } in branches {
            counts[0] += usize::from(first.contains(target));
            counts[1] += usize::from(!first.contains(target) & second.contains(target));
        }
        counts
    }

    #[inline(always)]
    pub fn translate(branches: &[Branch], code: Extent, first: Place, pairs: &mut [PlacePair]) {
        // Calls to libraries cannot be predicted.
        let place = |address: RuntimeAddress| {
            let inside = first.plus(address.0.wrapping_sub(code.start) as u32);
            select_unpredictable(code.contains(address), inside, Place::EXTERNAL)
        };
        for (branch, pair) in branches.iter().zip(pairs) {
            *pair = PlacePair::new(place(branch.source), place(branch.target));
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use super::*;

    /// Two vectors, each with the source and the target of two branches.
    #[inline(always)]
    fn load(four: [Branch; 4]) -> [__m256i; 2] {
        // SAFETY: a branch is two `u64`, and any bytes are a valid vector.
        unsafe { transmute(four) }
    }

    /// All ones for each address in `extent`. AVX2 compares only signed numbers, so both sides have their top bit flipped.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn within(addresses: __m256i, extent: Extent) -> __m256i {
        let flipped = |number: u64| _mm256_set1_epi64x(number as i64 ^ i64::MIN);
        _mm256_cmpgt_epi64(flipped(extent.length), _mm256_sub_epi64(addresses, flipped(extent.start)))
    }

    #[target_feature(enable = "avx2")]
    pub fn count_targets(branches: &[Branch], first: Extent, second: Extent) -> [usize; 2] {
        let (fours, rest) = branches.as_chunks();
        let mut sums = [_mm256_setzero_si256(); 2];
        for &four in fours {
            let [newer, older] = load(four);
            let targets = _mm256_unpackhi_epi64(newer, older);
            let in_first = within(targets, first);
            // All ones are -1.
            sums[0] = _mm256_sub_epi64(sums[0], in_first);
            sums[1] = _mm256_sub_epi64(sums[1], _mm256_andnot_si256(in_first, within(targets, second)));
        }
        // SAFETY: any bytes are valid numbers.
        let [of_first, of_second]: [[usize; 4]; 2] = unsafe { transmute(sums) };
        let [in_first, in_second] = scalar::count_targets(rest, first, second);
        [in_first + of_first.iter().sum::<usize>(), in_second + of_second.iter().sum::<usize>()]
    }

    #[target_feature(enable = "avx2")]
    pub fn translate(branches: &[Branch], code: Extent, first: Place, pairs: &mut [PlacePair]) {
        let (fours, rest) = branches.as_chunks();
        let (pair_fours, pair_rest) = pairs[..branches.len()].as_chunks_mut::<4>();
        let to_place = _mm256_set1_epi64x(first.bits().wrapping_sub(code.start) as i64);
        // The external place is 0.
        let places = |addresses| _mm256_and_si256(_mm256_add_epi64(addresses, to_place), within(addresses, code));
        for (&four, pairs) in fours.iter().zip(pair_fours) {
            let [newer, older] = load(four);
            // Each pair has its target in the low half. The shuffle leaves them in the order 0, 2, 1, 3.
            let mixed = _mm256_shuffle_ps::<0b00_10_00_10>(
                _mm256_castsi256_ps(places(newer)),
                _mm256_castsi256_ps(places(older)),
            );
            let ordered = _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_castps_si256(mixed));
            // SAFETY: a pair is a `u64`, and any is valid.
            *pairs = unsafe { transmute::<__m256i, [PlacePair; 4]>(ordered) };
        }
        scalar::translate(rest, code, first, pair_rest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::testing::for_seeds;

    fn branch(source: u64, target: u64) -> Branch {
        Branch { source: RuntimeAddress(source), target: RuntimeAddress(target) }
    }

    #[test]
    fn an_extent_has_its_start_and_not_its_end() {
        let code = Extent { start: 1000, length: 10 };
        let around = Extent { start: 0, length: 2000 };
        let branches = [branch(999, 1000), branch(1009, 1010), branch(1003, 5000), branch(0, 1009), branch(1, 999)];
        assert_eq!(count_targets(&branches, code, around), [2, 2]);

        let place = |number| Place::EXTERNAL.plus(number);
        let mut pairs = [PlacePair::default(); 5];
        translate(&branches, code, place(50), &mut pairs);
        let expected = [[0, 50], [59, 0], [53, 0], [0, 59], [0, 0]];
        assert_eq!(pairs.map(PlacePair::places), expected.map(|pair| pair.map(place)));
    }

    #[test]
    fn the_chosen_path_agrees_with_the_scalar_one() {
        for_seeds(500, |rng| {
            let base = [0, 1 << 32, 1 << 63, rng.u64(..)][rng.usize(..4)].wrapping_sub(20);
            let mut extent = || Extent { start: base.wrapping_add(rng.u64(..30)), length: rng.u64(..30) };
            let extents = [extent(), extent()];
            let length = rng.usize(..40);
            let mut address = || base.wrapping_add(rng.u64(..60)) ^ [0, 0, 1 << 32, 1 << 63][rng.usize(..4)];
            let branches: Vec<_> = (0..length).map(|_| branch(address(), address())).collect();
            assert_eq!(
                count_targets(&branches, extents[0], extents[1]),
                scalar::count_targets(&branches, extents[0], extents[1])
            );

            let first = Place::EXTERNAL.plus(rng.u32(1..u32::MAX - 30));
            let mut chosen = vec![PlacePair::default(); length];
            let mut plain = chosen.clone();
            translate(&branches, extents[0], first, &mut chosen);
            scalar::translate(&branches, extents[0], first, &mut plain);
            assert!(chosen == plain);
        });
    }
}
