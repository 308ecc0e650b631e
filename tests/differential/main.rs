//! Draws programs, builds, traces and options from a seed, and compares our output with llvm-profgen-22's.
//! `account` checks each case's statistics.
//!
//! `PROFGEN_SEEDS=100..300 cargo test --release --test differential -- --nocapture` runs more than the quick slice.

mod account;
mod builds;
mod options;
mod programs;
mod returns;
#[path = "../support/mod.rs"]
mod support;
#[path = "../support/trace.rs"]
mod trace;
mod traces;

use std::collections::BTreeMap;

use fastrand::Rng;
use rayon::prelude::*;

use self::returns::Returns;
use self::support::{ORACLE_TOOLS, Scratch, first_difference, have};
use self::traces::Trace;

const CASES_PER_BUILD: usize = 12;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Identical,
    /// A compiler or linker rejects the drawn flags.
    DoesNotBuild,
    /// This and the next two are the differences that `docs/compatibility.md` lists.
    OracleCrashes,
    /// The outputs are identical without the samples that return to an address with no call before it.
    OracleUnsettledByReturns,
    OracleDependsOnSampleOrder,
    Differs(String),
}

#[test]
fn drawn_cases_match_the_oracle() {
    if !have(&ORACLE_TOOLS) || !have(&["clang-14", "clang-19", "g++", "rustc", "ld.gold", "mold", "llvm-dwp-22"]) {
        return;
    }
    let seeds = std::env::var("PROFGEN_SEEDS").unwrap_or("0..16".into());
    let (first, end) = seeds.split_once("..").expect("PROFGEN_SEEDS is FIRST..END");
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    let mut outcomes = BTreeMap::<Outcome, usize>::new();
    for outcome in seeds.par_bridge().flat_map_iter(run_seed).collect::<Vec<_>>() {
        *outcomes.entry(outcome).or_default() += 1;
    }
    println!("{outcomes:#?}");
    assert!(!outcomes.keys().any(|outcome| matches!(outcome, Outcome::Differs(_))));
    assert!(
        outcomes[&Outcome::Identical] * 10 >= outcomes.values().sum::<usize>() * 9,
        "too few cases could be compared"
    );
}

fn run_seed(seed: u64) -> Vec<Outcome> {
    let scratch = Scratch::new();
    let rng = &mut Rng::with_seed(seed);
    let build = builds::draw(&scratch, seed, rng);
    let built = scratch.shell(&build);
    if built.code != Some(0) {
        println!("{}\n{}", built.command, built.stderr);
        return vec![Outcome::DoesNotBuild; CASES_PER_BUILD];
    }
    let traces = [0, 1].map(|stacks| {
        scratch.trace(
            "whole",
            &format!("stacks={stacks},period={},damage={},limit=1500", rng.u32(40..400), rng.u32(0..20)),
            "./app",
        );
        Trace::parse(&scratch.read_text("whole.perfscript"))
    });
    let case = |number| {
        let mut trace = traces[usize::from(rng.u8(..4) != 0)].draw_part(rng);
        let options = options::draw(rng);
        let outcome = compare(&scratch, &mut trace, &options, rng);
        if let Outcome::Differs(difference) = outcome {
            let kept = std::env::temp_dir().join(format!("profgen-differential-{seed}-{number}"));
            scratch.must(&format!("rm -rf '{0}' && cp -r . '{0}'", kept.display()));
            std::fs::write(kept.join("commands"), format!("{build}\n{options}\n")).unwrap();
            return Outcome::Differs(format!("{}: {build}; {options}: {difference}", kept.display()));
        }
        outcome
    };
    (0..CASES_PER_BUILD).map(case).collect()
}

fn compare(scratch: &Scratch, trace: &mut Trace, options: &str, rng: &mut Rng) -> Outcome {
    let arguments = format!("--binary app {options}");
    let ask_oracle = |script: &str, text: String| {
        scratch.write(script, text);
        let run = scratch.shell(&format!("timeout 20 {} --perfscript {script} {arguments} -o theirs", support::ORACLE));
        assert_ne!(run.code, Some(1), "{}\n{}", run.command, run.stderr);
        (run.code == Some(0)).then(|| comparable(scratch, "theirs"))
    };
    let whole = trace.to_string();
    let Some(theirs) = ask_oracle("script", whole.clone()) else { return Outcome::OracleCrashes };
    let run = scratch.profgen(&format!(
        "--perfscript script {arguments} --allow-empty --threads {} --stats-json stats.json -o ours",
        rng.u8(1..5)
    ));
    if run.code != Some(0) {
        return Outcome::Differs(run.stderr);
    }
    if let Err(fault) = account::check(scratch, trace, options) {
        return Outcome::Differs(fault);
    }
    let Some(difference) = first_difference(&comparable(scratch, "ours"), &theirs) else { return Outcome::Identical };
    if let Some(mut rest) = trace.without_stray_returns(&Returns::of(scratch))
        && compare(scratch, &mut rest, options, rng) == Outcome::Identical
    {
        return Outcome::OracleUnsettledByReturns;
    }
    let mut reordered = || {
        trace.shuffle(rng);
        ask_oracle("shuffled", trace.to_string())
    };
    if (0..12).any(|_| reordered().as_ref() != Some(&theirs)) {
        return Outcome::OracleDependsOnSampleOrder;
    }
    scratch.write("script", whole);
    Outcome::Differs(difference)
}

/// A file as text. Extbinary's last section is in hash order, so it is compared by its sorted bytes and its meaning.
fn comparable(scratch: &Scratch, name: &str) -> String {
    let mut bytes = scratch.read(name);
    if !bytes.starts_with(b"\x84\xe4\xd0") {
        return String::from_utf8_lossy(&bytes).into_owned();
    }
    const METADATA_OFFSET_FIELD: usize = 18 + 6 * 32 + 16;
    let metadata = u64::from_le_bytes(*bytes[METADATA_OFFSET_FIELD..].first_chunk().unwrap()) as usize;
    bytes[metadata..].sort_unstable();
    let meaning = if metadata == bytes.len() {
        String::new()
    } else {
        scratch.must(&format!("llvm-profdata-22 merge --sample --text {name} -o -"))
    };
    meaning + &bytes.chunks(16).map(|row| format!("{row:02x?}\n")).collect::<String>()
}
