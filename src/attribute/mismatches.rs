//! Warnings about samples that do not fit the binary. The texts are llvm-profgen's, since scripts look for them.

use rayon::prelude::*;

use super::problems::AttributeProblem;
use crate::base::{Address, Diagnostics};
use crate::binary::{Binary, Flow};
use crate::count::{Counters, Run, RunKind, StackStatistics};

/// Warns of what looks wrong in the branches and the call stacks.
pub(crate) fn check(binary: &Binary, counters: &Counters, diagnostics: &mut Diagnostics) {
    if !counters.recorded_branches {
        return;
    }
    warn_of_stacks(&counters.stacks, diagnostics);
    warn_of_runs(binary, counters, diagnostics);
    if counters.contexts.is_some() {
        warn_of_unwinding(counters, diagnostics);
    }
}

/// Something about a run of code that is worth a warning. Several can apply to one run.
#[derive(Clone, Copy)]
enum Oddity {
    OffBoundary,
    NoFunction,
    RecoveredFunction,
    CrossesFunctions,
    Bogus,
}

impl Oddity {
    const ALL: [Self; 5] =
        [Self::OffBoundary, Self::NoFunction, Self::RecoveredFunction, Self::CrossesFunctions, Self::Bogus];

    /// For each of [`Self::ALL`], whether it applies to `run`.
    fn find(run: Run, binary: &Binary) -> [bool; Self::ALL.len()] {
        if run.kind == RunKind::Outside {
            return [false; _];
        }
        let code = &binary.image.code;
        let home = binary.functions.range_at(run.first);
        Self::ALL.map(|oddity| match oddity {
            Self::OffBoundary => {
                let last = code.locate(run.last);
                run.first == Address::EXTERNAL || (code.flow(last) == Flow::Straight && !binary.image.is_patched(last))
            }
            Self::NoFunction => home.is_none(),
            Self::RecoveredFunction => home.is_some_and(|home| binary.functions[home.function].recovered),
            Self::CrossesFunctions => home.is_some_and(|home| run.last >= home.end),
            Self::Bogus => home.is_some() && run.kind == RunKind::Bogus,
        })
    }

    fn about_one_run(self) -> Option<&'static str> {
        match self {
            Self::OffBoundary => {
                Some("Range is not on instruction boundary, likely due to profile and binary mismatch.")
            }
            Self::NoFunction => {
                Some("Range does not belong to any functions, likely from PLT, .init or .fini section.")
            }
            Self::RecoveredFunction => None,
            Self::CrossesFunctions => Some(
                "Fall through range should not cross function boundaries, likely due to profile and binary mismatch.",
            ),
            Self::Bogus => Some("Range start is after or too far from range end."),
        }
    }

    fn about_their_share(self) -> &'static str {
        match self {
            Self::OffBoundary => "of samples are from ranges that are not on instruction boundary.",
            Self::NoFunction => "of samples are from ranges that do not belong to any functions.",
            Self::RecoveredFunction => {
                "of samples are from ranges that belong to functions recovered from symbol table."
            }
            Self::CrossesFunctions => "of samples are from ranges that do cross function boundaries.",
            Self::Bogus => {
                "of samples are from ranges that have range start after or too far from range end acrossing the \
                 unconditinal jmp."
            }
        }
    }
}

fn warn_of_runs(binary: &Binary, counters: &Counters, diagnostics: &mut Diagnostics) {
    let runs: Vec<_> = counters.runs().collect();
    if runs.is_empty() {
        diagnostics.warn("No samples in perf script!");
    }
    let findings: Vec<_> = runs.par_iter().map(|&(run, _)| Oddity::find(run, binary)).collect();
    let mut total = 0u64;
    let mut odd_counts = [0u64; Oddity::ALL.len()];
    for ((run, count), applies) in runs.into_iter().zip(findings) {
        total = total.saturating_add(count);
        for oddity in Oddity::ALL.into_iter().filter(|&oddity| applies[oddity as usize]) {
            odd_counts[oddity as usize] = odd_counts[oddity as usize].saturating_add(count);
            if let Some(text) = oddity.about_one_run() {
                diagnostics.warn_in_detail(|| format!("[{:8x},{:8x}]: {text}", run.first, run.last));
            }
        }
    }
    for oddity in Oddity::ALL {
        diagnostics.warn_share(odd_counts[oddity as usize], total, oddity.about_their_share());
    }
}

fn warn_of_stacks(stacks: &StackStatistics, diagnostics: &mut Diagnostics) {
    const CAUSE: &str = "likely caused by frame pointer omission";
    let all = stacks.with_stack;
    if diagnostics.tells_of_the_ordinary() {
        diagnostics.warn_share(stacks.external_leaf, all, "of samples have leaf external frame in call stack.");
    }
    for address in &stacks.bad_returns {
        diagnostics.warn_in_detail(|| {
            format!("Truncated stack sample due to invalid return address at {address:#x}, {CAUSE}")
        });
    }
    let truncated = format!("of truncated stack samples due to invalid return address, {CAUSE}.");
    diagnostics.warn_share(stacks.truncated, all, &truncated);
    AttributeProblem::StacksAreOffsets.warn_of_share(stacks.given_as_offsets, all, diagnostics);
}

fn warn_of_unwinding(counters: &Counters, diagnostics: &mut Diagnostics) {
    const MISMATCH: &str = "of branches'source is a call instruction but doesn't match call frame stack, likely due to";
    let stacks = &counters.stacks;
    let runs = counters.range_tally();
    let branches = counters.branches_taken();
    diagnostics.warn_share(
        stacks.mismatched_external_calls,
        branches,
        &format!("{MISMATCH} unwinding error of external frame."),
    );
    if diagnostics.tells_of_the_ordinary() {
        let paired = runs.outside.saturating_mul(2);
        diagnostics.warn_share(paired, branches, "of branches containing paired external address.");
    }
    diagnostics.warn_share(
        runs.one_end_outside,
        branches,
        "of branches containing external address but doesn't have another external address to pair, likely due to \
         interrupt jmp or broken perf script.",
    );
    diagnostics.warn_share(stacks.mismatched_calls, branches, &format!("{MISMATCH} frame in prolog/epilog."));
    diagnostics.warn_share(
        stacks.broken,
        stacks.unwound,
        "of samples have a bogus range or an unpaired external address; their older branches count without calling \
         context.",
    );
}
