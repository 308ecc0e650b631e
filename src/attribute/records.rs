//! The rules for a function's records that flat and context-sensitive profiles share.

use profgen_profile::FunctionProfile;

use super::frames::line_location;
use super::ranges::Coverage;
use crate::base::HashMap;
use crate::binary::{Binary, Position, Probe, Probes};

/// A line's count is that of its hottest instruction, times the source iterations that one execution stands for.
pub(super) fn count_line(function: &mut FunctionProfile, binary: &Binary, position: Position, count: u64) {
    let iterations = count.saturating_mul(position.discriminator.duplication_factor(binary.scheme));
    let record = function.record(line_location(binary, position));
    record.count = record.count.max(iterations);
}

/// For GCC 16, which numbers the copies of a block: each copy counts as [`count_line`] says, and the copies add up. A loop
/// whose vectorized body ran 100 times for 4 iterations each, and whose remainder ran 3 times, gets 403.
pub(super) fn count_lines_with_copies(
    function: &mut FunctionProfile,
    binary: &Binary,
    instructions: impl Iterator<Item = (Position, u64)>,
) {
    let mut copies = HashMap::default();
    for (position, count) in instructions {
        let iterations = count.saturating_mul(position.discriminator.duplication_factor(binary.scheme));
        let hottest: &mut u64 =
            copies.entry((line_location(binary, position), position.discriminator.copy())).or_default();
        *hottest = iterations.max(*hottest);
    }
    for ((location, _), iterations) in copies {
        function.record(location).add(iterations);
    }
}

/// The probes on instructions within `coverage`, each with its count.
pub(super) fn covered_probes<'a>(
    binary: &Binary,
    probes: &'a Probes,
    coverage: &Coverage,
) -> impl Iterator<Item = (&'a Probe, u64)> {
    let covered = coverage.iter().flat_map(|(range, count)| probes.within(range.clone()).map(|probe| (probe, *count)));
    covered.filter(|(probe, _)| !binary.image.code.locate(probe.address).is_external())
}

/// A line ran at least as often as it called. This leaves the lines of inlinees as they are.
pub(super) fn raise_lines_to_their_calls(function: &mut FunctionProfile) {
    for record in function.body.values_mut() {
        let calls = record.targets.values().copied().fold(0, u64::saturating_add);
        record.count = record.count.max(calls);
    }
}

/// Makes the total of the function, and of each inlinee, the sum of its records.
pub(super) fn update_total(function: &mut FunctionProfile) {
    let mut total = function.body.values().map(|record| record.count).fold(0, u64::saturating_add);
    for inlinee in function.inlinees.values_mut() {
        update_total(inlinee);
        total = total.saturating_add(inlinee.total);
    }
    function.total = total;
}
