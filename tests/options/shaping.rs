//! Options that change counts, contexts and inlining.

use crate::case::{Case, case};
use crate::support::{ORACLE_TOOLS, PROFILING_FLAGS};
use crate::{FLAT, LINE_CONTEXTS, PROBE_CONTEXTS, TEXT};

/// `odd` is found after `even`, but calls it more than it is called by it, so the two orders of the cycle differ.
const CYCLE: &str = "[even]:5000:1000\n 1: 1000 odd:10\n[even:1 @ odd]:300:10\n 1: 10\n\
    [odd]:3000:900\n 1: 900 even:900\n[odd:1 @ even]:2000:900\n 1: 900 odd:50\n[odd:1 @ even:1 @ odd]:70:50\n 1: 50\n";

pub fn counts() -> Vec<Case> {
    let flat = format!("{FLAT} {TEXT}");
    let trimmed = format!("{LINE_CONTEXTS} --trim-cold-profile {TEXT}");
    let from_text = "--binary walk.dwarf --llvm-sample-profile expected/walk.dwarf.flat.txt";
    let summary = "-o out && llvm-profdata-22 show --sample --show-sec-info-only out | grep Summary";
    vec![
        case("--trim-cold-profile", format!("{LINE_CONTEXTS} {TEXT}")),
        case("--fill-zero-for-all-funcs", &flat),
        case("--update-total-samples", &flat),
        case("--profile-summary-cutoff-hot=500000", format!("--csspgo-preinliner=0 {trimmed}")),
        case("--profile-summary-cutoff-cold=900000", &trimmed),
        case("--profile-summary-hot-count=3000", format!("--csspgo-preinliner=0 {trimmed}")),
        case("--profile-summary-cold-count=300", &trimmed),
        case("--profile-summary-contextless=0", format!("{LINE_CONTEXTS} --gen-cs-nested-profile=0 {summary}"))
            .needs(&["llvm-profdata-22"]),
        // The oracle throws such discriminators away, so LLVM's reader is the judge.
        case("--profile-isfs", format!("{from_text} {summary} | grep -o fs-discriminator"))
            .needs(&["llvm-profdata-22"])
            .prints_line("fs-discriminator"),
    ]
}

pub fn contexts() -> Vec<Case> {
    let lines = format!("{LINE_CONTEXTS} {TEXT}");
    let probes = format!("{PROBE_CONTEXTS} {TEXT}");
    // To the oracle, a section without symbols is outside the binary, and it cuts contexts there.
    let undescribed_caller = format!(
        r#"echo 'int walk(int, char **); __attribute__((section("starter")))
            int main(int count, char **words) {{ return walk(count, words); }}' | clang-22 -xc -c - -o main.o &&
        clang-22 -O2 {PROFILING_FLAGS} -Dmain=walk -fuse-ld=lld walk.c walk_more.c main.o -o app &&
        lbrsim out=app.data,script=app.perfscript,stacks=1,period=499 ./app &&
        mkdir -p cut && objcopy --strip-symbol=main app cut/app"#
    );
    vec![
        case("--compress-recursion=1", &lines),
        case("--csprof-max-context-depth=1", &lines),
        case("--csprof-max-unsymbolized-context-depth=1", &probes),
        case("--keep-partial-contexts", format!("--binary app --perfscript app.perfscript --allow-empty {TEXT}"))
            .after(undescribed_caller)
            .needs(&ORACLE_TOOLS)
            .like_the_oracle_with(&format!("--binary cut/app --perfscript app.perfscript {TEXT}")),
        case("--infer-missing-frames=0", &probes),
        case("--max-search-depth=1", &probes),
        case("--csprof-merge-cold-context", &lines),
        case("--csprof-max-cold-context-depth=2", format!("--csspgo-preinliner=0 {lines}")),
        case("--gen-cs-nested-profile=0", &lines),
        case("--generate-merged-base-profiles", &lines),
    ]
}

pub fn preinliner() -> Vec<Case> {
    let probes = format!("{PROBE_CONTEXTS} {TEXT}");
    let cycle = "--binary walk.dwarf --llvm-sample-profile cycle --profile-summary-cold-count=0";
    vec![
        case("--csspgo-preinliner=0", &probes),
        case("--use-context-cost-for-preinliner=0", &probes),
        case("--csspgo-replay-preinline", &probes),
        case("--csspgo-preinliner-multiplier-for-previous-inlining=0", &probes),
        case("--sample-profile-hot-inline-threshold=1", &probes),
        case("--sample-profile-cold-inline-threshold=500", &probes),
        case("--sample-profile-inline-growth-limit=1", &probes),
        case("--sample-profile-inline-limit-min=5000", format!("--sample-profile-inline-growth-limit=1 {probes}")),
        case("--sample-profile-inline-limit-max=50", &probes),
        case("--sort-profiled-scc-member=0", format!("{cycle} {TEXT}")).after(format!("printf '{CYCLE}' > cycle")),
        case("--mark-all-context-preinlined", &probes),
    ]
}
