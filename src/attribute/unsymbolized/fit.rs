//! Whether an unsymbolized profile can be of this binary. It has no build id, so its addresses are the only evidence.

use std::path::Path;

use crate::attribute::ranges::{AddressRange, RangesAndBranches, TakenBranch};
use crate::base::{Address, Diagnostics, percent};
use crate::binary::{Code, Flow, Image};

/// Faults of the hardware leave fewer misfits than this, in percent.
const MOST_NOISE: f64 = 5.0;

/// Warns if too much of one file does not fit the instructions.
pub(super) fn check<'a>(
    path: &Path,
    contexts: impl Iterator<Item = &'a RangesAndBranches>,
    image: &Image,
    diagnostics: &mut Diagnostics,
) {
    let code = &image.code;
    let mut all = 0u64;
    let mut misfits = 0u64;
    for counts in contexts {
        let ranges = counts.ranges.iter().map(|&(range, count)| (range_fits(range, code), count));
        let branches = counts.branches.iter().map(|&(branch, count)| (branch_fits(branch, image), count));
        for (fits, count) in ranges.chain(branches) {
            all = all.saturating_add(count);
            if !fits {
                misfits = misfits.saturating_add(count);
            }
        }
    }
    let share = percent(misfits, all);
    if share > MOST_NOISE && code.has_symbols() {
        diagnostics.warn(format!(
            "{}: {share:.1}% of its ranges and branches do not fit the binary's instructions, so the counts are likely \
             of another build; convert them with the binary that they were made with",
            path.display()
        ));
    }
}

fn range_fits(range: AddressRange, code: &Code) -> bool {
    let [first, last] = [range.first, range.last].map(|address| code.locate(address));
    // The basic blocks of timer samples run through calls, so only jumps and returns speak against a range.
    let runs_on = |instruction| !matches!(code.flow(instruction), Flow::Jump | Flow::Return);
    !first.is_external() && !last.is_external() && code.within(range.first..range.last).all(runs_on)
}

fn branch_fits(branch: TakenBranch, image: &Image) -> bool {
    let code = &image.code;
    let starts_at_branch =
        branch.source == Address::EXTERNAL || code.flow(code.locate(branch.source)) != Flow::Straight;
    starts_at_branch && (!code.locate(branch.target).is_external() || image.import_at(branch.target).is_some())
}
