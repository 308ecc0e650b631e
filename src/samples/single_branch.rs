//! A sample of a single branch, as Arm's SPE takes them. perf shows one as a branch stack:
//!
//! ```text
//! 0x4011a4/0x401130/P/-/-/7/COND/-                             a taken branch
//! 0x4011a4/0x4011a8/PN/-/-/7/COND/-                            one that was not taken
//! 0x4011a4/0x401130/P/-/-/7/COND/- 0x0/0x401180/-/-/-/0//-     the run that led to it began at 0x401180
//! ```

use super::Branch;
use crate::base::RuntimeAddress;

/// A branch that was not taken counts as one to the next instruction.
pub(super) fn fall_through(source: RuntimeAddress) -> Branch {
    Branch { source, target: RuntimeAddress(source.0.wrapping_add(4)) }
}

/// If `branches` are perf's form of a single branch, this leaves just that, and gives the start of its run.
/// `was_not_taken` reads the first entry's flags.
#[inline]
pub(super) fn normalize(
    branches: &mut Vec<Branch>,
    mispredicted: &mut [Branch],
    was_not_taken: impl FnOnce() -> bool,
) -> Option<RuntimeAddress> {
    let run_start = match branches[..] {
        [_] => None,
        [_, marker] if marker.source.0 == 0 => Some(marker.target).filter(|start| start.0 != 0),
        _ => return None,
    };
    branches.truncate(1);
    if was_not_taken() {
        branches[0] = fall_through(branches[0].source);
        mispredicted.fill(branches[0]);
    }
    run_start
}
