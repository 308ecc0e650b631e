//! Warnings about samples that do not fit the binary. The texts are llvm-profgen's, since scripts look for them.

use rayon::prelude::*;

use super::RangeAccount;
use super::sums::Ends;
use super::unwind::StackStatistics;
use crate::base::Diagnostics;
use crate::binary::{Binary, Code, Flow};

#[derive(Clone, Copy)]
enum Oddity {
    OffBoundary,
    NoFunction,
    Recovered,
    CrossesFunctions,
    Bogus,
}

/// By [`Oddity`]: the warning about one range, and that about their share.
const TEXTS: [(&str, &str); 5] = [
    (
        "Range is not on instruction boundary, likely due to profile and binary mismatch.",
        "of samples are from ranges that are not on instruction boundary.",
    ),
    (
        "Range does not belong to any functions, likely from PLT, .init or .fini section.",
        "of samples are from ranges that do not belong to any functions.",
    ),
    ("", "of samples are from ranges that belong to functions recovered from symbol table."),
    (
        "Fall through range should not cross function boundaries, likely due to profile and binary mismatch.",
        "of samples are from ranges that do cross function boundaries.",
    ),
    (
        "Range start is after or too far from range end.",
        "of samples are from ranges that have range start after or too far from range end acrossing the unconditinal jmp.",
    ),
];

/// Which of the [`Oddity`]s apply to a run of code.
fn oddities(run: Ends, is_bogus: bool, binary: &Binary) -> [bool; TEXTS.len()] {
    let (code, mut applies) = (&binary.image.code, [false; _]);
    if !run.from.is_external() || !run.to.is_external() {
        let range = binary.functions.range_at(code.address(run.from));
        applies[Oddity::OffBoundary as usize] = run.from.is_external() || code.flow(run.to) == Flow::Straight;
        applies[Oddity::NoFunction as usize] = range.is_none();
        applies[Oddity::Recovered as usize] = range.is_some_and(|it| binary.functions[it.function].recovered);
        applies[Oddity::CrossesFunctions as usize] = range.is_some_and(|it| code.address(run.to) >= it.end);
        applies[Oddity::Bogus as usize] = range.is_some() && is_bogus;
    }
    applies
}

/// `runs` are the distinct starts and ends of the code between two branches.
pub(super) fn warn_of_runs(runs: &[(Ends, u64)], binary: &Binary, diagnostics: &mut Diagnostics) -> RangeAccount {
    let (code, mut account, mut odd) = (&binary.image.code, RangeAccount::default(), [0u64; TEXTS.len()]);
    if runs.is_empty() {
        diagnostics.warn("No samples in perf script!");
    }
    let judge = |&(run, _): &(Ends, u64)| {
        let is_bogus = !run.from.is_external() && !run.to.is_external() && !code.falls_through(run.from, run.to);
        (is_bogus, oddities(run, is_bogus, binary))
    };
    for (&(run, count), (is_bogus, oddities)) in runs.iter().zip(runs.par_iter().map(judge).collect::<Vec<_>>()) {
        let total = match (run.from.is_external(), run.to.is_external()) {
            (true, true) => &mut account.outside,
            (false, false) if is_bogus => &mut account.bogus,
            (false, false) => &mut account.counted,
            _ => &mut account.one_end_outside,
        };
        *total = total.saturating_add(count);
        for oddity in (0..TEXTS.len()).filter(|&oddity| oddities[oddity]) {
            odd[oddity] = odd[oddity].saturating_add(count);
            if oddity != Oddity::Recovered as usize {
                diagnostics.warn_in_detail(|| {
                    format!("[{:8x},{:8x}]: {}", code.address(run.from), code.address(run.to), TEXTS[oddity].0)
                });
            }
        }
    }
    odd.into_iter().zip(TEXTS).for_each(|(count, (_, text))| diagnostics.warn_share(count, account.total(), text));
    account
}

pub(super) fn warn_of_stacks(statistics: &StackStatistics, code: &Code, diagnostics: &mut Diagnostics) {
    const CAUSE: &str = "likely caused by frame pointer omission";
    let stacks = statistics.stacks;
    diagnostics.warn_share(statistics.external_leaves, stacks, "of samples have leaf external frame in call stack.");
    for &bad_return in &statistics.bad_returns {
        let address = code.address(bad_return);
        diagnostics.warn_in_detail(|| {
            format!("Truncated stack sample due to invalid return address at {address:#x}, {CAUSE}")
        });
    }
    diagnostics.warn_share(
        statistics.truncated,
        stacks,
        &format!("of truncated stack samples due to invalid return address, {CAUSE}."),
    );
    diagnostics.warn_share(
        statistics.given_as_offsets,
        stacks,
        "of call stacks are offsets into unnamed files, so a library's frame can be mistaken for the binary's. Add dso \
         to perf script -F, or use --perfdata.",
    );
}

pub(super) fn warn_of_unwinding(
    statistics: &StackStatistics,
    runs: RangeAccount,
    branches: u64,
    diagnostics: &mut Diagnostics,
) {
    let [from_outside, inside] = statistics.mismatched_calls;
    const MISMATCH: &str = "of branches'source is a call instruction but doesn't match call frame stack, likely due to";
    diagnostics.warn_share(from_outside, branches, &format!("{MISMATCH} unwinding error of external frame."));
    diagnostics.warn_share(runs.outside.saturating_mul(2), branches, "of branches containing paired external address.");
    diagnostics.warn_share(
        runs.one_end_outside,
        branches,
        "of branches containing external address but doesn't have another external address to pair, likely due to \
         interrupt jmp or broken perf script.",
    );
    diagnostics.warn_share(inside, branches, &format!("{MISMATCH} frame in prolog/epilog."));
    diagnostics.warn_share(
        statistics.broken,
        statistics.unwound,
        "of samples have a bogus range or an unpaired external address; their older branches count without calling context.",
    );
}
