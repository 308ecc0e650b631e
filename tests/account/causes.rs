//! Three quarters of a program's work are lost, each time for another cause.

use super::support::{Scratch, have};
use super::{COMPILE, Converted, TOOLS, build};

fn trace_and_convert(scratch: &Scratch, stacks: u8, options: &str) -> Converted {
    scratch.trace("app", &format!("stacks={stacks},period=211"), "./app");
    Converted::with(scratch, &format!("--binary app --perfdata app.data {options}"))
}

#[test]
fn each_kind_of_missing_description_has_its_own_cure() {
    if !have(&TOOLS) {
        return;
    }
    for (main_flags, part_flags, cause, cure) in [
        ("-g", "", "no_debug_info", "compile it with -g"),
        ("-g", "-gline-tables-only", "line_tables_only", "add -fdebug-info-for-profiling"),
        ("-g", "-g -gsplit-dwarf", "missing_dwo", "keep the .dwo files"),
        ("-g -fpseudo-probe-for-profiling", "-g", "no_probes", "compile it with -fpseudo-probe-for-profiling"),
    ] {
        let scratch = build(main_flags, part_flags);
        scratch.must("rm -f part.dwo");
        for stacks in [0, 1] {
            trace_and_convert(&scratch, stacks, "").has("in_profile", 25.0).has(cause, 75.0).says(&[cure]);
        }
    }
}

#[test]
fn an_empty_profile_is_put_down_to_the_largest_loss() {
    if !have(&TOOLS) || !have(&["llvm-bolt-22"]) {
        return;
    }
    for (flags, tool, cause, cure) in [
        ("-gline-tables-only", "true", "line_tables_only", "add -fdebug-info-for-profiling"),
        ("-g", "strip app", "stripped", "give the unstripped binary"),
        ("-g", "strip --strip-debug app", "no_debug_info", "--debug-binary"),
        ("-g", "llvm-bolt-22 app -o moved && mv moved app", "rewritten", "-update-debug-sections"),
    ] {
        let scratch = build(flags, flags);
        scratch.must(tool);
        for stacks in [0, 1] {
            trace_and_convert(&scratch, stacks, "").has("in_profile", 0.0).has(cause, 100.0);
            scratch
                .profgen("--binary app --perfdata app.data -o out --quiet")
                .fails_with(&["the profile is empty", cure]);
        }
    }
}

#[test]
fn work_in_a_library_is_counted_in_branches() {
    if !have(&TOOLS) {
        return;
    }
    // The two take turns so quickly that every sample has a branch in the program.
    let scratch = build("-g", "-g");
    scratch.must("sed -i 's/turn < 10/turn < 30000/; s/20000/7/; s/60000/24/' main.c");
    scratch.must(&format!(
        "{COMPILE} -g -fPIC -shared part.c -o libpart.so && {COMPILE} -g -rdynamic main.c $PWD/libpart.so -o app"
    ));
    // A turn has 6 + 23 branches of the loops, and a call, a jump in the PLT, a return and the outer loop's.
    let converted = trace_and_convert(&scratch, 0, "").has("other_objects", 100.0 * 24.0 / 33.0);
    let converted = converted.has("linker_stubs", 100.0 / 33.0).says(&["in other objects (libpart.so 7"]);
    assert!(converted.work["other_objects"][0]["path"].as_str().unwrap().ends_with("/libpart.so"));

    scratch.must("profgen --perfdata app.data --output-dir all --stats-json stats.json");
    let both: serde_json::Value = serde_json::from_slice(&scratch.read("stats.json")).unwrap();
    assert_eq!(both["work"]["total"], converted.work["total"]);
    assert!(both["work"]["in_profile"].as_f64().unwrap() > 0.93 * both["work"]["total"].as_f64().unwrap());
}

#[test]
fn a_caller_without_debug_information_voids_the_work_below_it() {
    if !have(&TOOLS) {
        return;
    }
    let scratch = build("", "-g");
    let voided = trace_and_convert(&scratch, 1, "--allow-empty").has("voided_context", 75.0).has("no_debug_info", 25.0);
    voided.says(&["--keep-partial-contexts"]);
    trace_and_convert(&scratch, 1, "--keep-partial-contexts").has("in_profile", 75.0);
    trace_and_convert(&scratch, 1, "--skip-symbolization").has("voided_context", 75.0);
}

#[test]
fn cold_trimming_is_booked() {
    if !have(&TOOLS) {
        return;
    }
    let scratch = build("-g", "-g");
    trace_and_convert(&scratch, 0, "").has("in_profile", 100.0);
    let all = scratch.read_text("out");
    let total_of = |name: &str| {
        let header = all.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap();
        header.split(':').next().unwrap().parse::<f64>().unwrap()
    };
    let cold_share = 100.0 * total_of("main") / (total_of("main") + total_of("part"));
    let trimming = format!("--trim-cold-profile --profile-summary-cold-count {}", total_of("main") + 1.0);
    trace_and_convert(&scratch, 0, &trimming).has("cold_trimming", cold_share);
    scratch.write("all.prof", &all);
    let again = Converted::with(&scratch, &format!("--binary app --llvm-sample-profile all.prof {trimming}"));
    assert_eq!(again.has("cold_trimming", cold_share).work["unit"], "counts");
}

#[test]
fn timer_samples_are_accounted_for_too() {
    if !have(&TOOLS) {
        return;
    }
    let scratch = build("-g", "");
    scratch.trace("app", "period=211", "./app");
    scratch.must("sed 's| 0x[0-9a-f]*/.*||' app.perfscript > timer.txt");
    let converted = Converted::with(&scratch, "--binary app --perfscript timer.txt");
    assert_eq!(converted.has("no_debug_info", 75.0).has("in_profile", 25.0).work["unit"], "samples");
}

#[test]
fn samples_of_one_branch_are_not_called_a_profile() {
    if !have(&TOOLS) {
        return;
    }
    let scratch = build("-g", "-g");
    scratch.trace("app", "period=211", "./app");
    scratch.must("sed -E 's|( 0x[0-9a-f]*/[^ ]*) .*|\\1|' app.perfscript > one.txt");
    Converted::with(&scratch, "--binary app --perfscript one.txt").has("no_range", 100.0);
}

#[test]
fn another_build_shows_as_addresses_that_do_not_fit() {
    if !have(&TOOLS) {
        return;
    }
    let scratch = build("-g", "-g");
    scratch.trace("app", "period=211", "./app");
    scratch.must(&format!("{COMPILE} -O0 -g main.c part.c -o app"));
    let converted = Converted::with(&scratch, "--binary app --perfscript app.perfscript");
    converted.says(&["is not the recorded build"]);
}
