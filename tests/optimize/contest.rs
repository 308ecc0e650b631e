//! Candidates, the verdict, and what the user can do about it.

use crate::support::have;
use crate::{BRIEFLY, CALLS, CLANG_BUILD, HAS_SAMPLES, IS_PLAIN, Project, waiting_if};

const PROFILES: &str = "ls fast.profgen | grep -E 'prof|afdo|gcda' | xargs";

/// The build leaves a mark in the program if `condition` holds. The workload waits for programs without it.
fn favouring(project: &Project, compiler: &str, condition: &str, options: &str) -> crate::support::Run {
    project.write("mark.c", "const char mark[] = \"the favourite\";\n");
    let build = format!("{compiler} -O2 \"$PWD/work.c\" main.c -o app $({condition} && echo mark.c)");
    project.optimize(
        &build,
        "app",
        &format!("--record-for 0.01 --runs 3 {options} {}", waiting_if("! grep -q favourite app")),
    )
}

#[test]
fn instrumented_counts_can_win_travel_and_go_stale() {
    if !have(&["clang-22", "llvm-profdata-22", "gcc"]) {
        return;
    }
    for (compiler, counts, builds) in [("clang-22", "llvm.profdata", 5), ("gcc", "gcda", 4)] {
        let project = Project::new();
        // The hot function is a static one, which compilers know by its file's path.
        let work = crate::WORK_C.replace("long stir(", "__attribute__((noinline)) static long churn(");
        project.write("work.c", &(work + "long stir(long rounds) { return churn(rounds) + 1; }\n"));
        let has_counts = format!("[ -e \"$PROFGEN_DIR/{counts}\" ]");
        favouring(&project, compiler, &has_counts, &format!("--builds {builds}"))
            .succeeds()
            .says(&["Wrote fast (instrumented counts)"]);

        project.must("mkdir ../elsewhere; cp -r *.c fast.profgen ../elsewhere; rm -r ../elsewhere/fast.profgen/work");
        let rebuild =
            format!("cd ../elsewhere; fast.profgen/rebuild {compiler} -O2 \"$PWD/work.c\" main.c -o app mark.c");
        project.shell(&rebuild).succeeds().says(&["100.00% of"]);
        assert_eq!(project.code_of("../elsewhere/app"), project.code_of("fast"));

        // The edit moves no line, so a profile by lines would still fit.
        project.must("sed -i 's/if (state >> 60) sum/if (rounds == 77) sum--; else &/' ../elsewhere/work.c");
        assert_eq!(project.shell(&rebuild).says(&["control flow changed", "optimize again"]).code, Some(2));
        assert_eq!(project.shell("cd ../elsewhere; profgen check fast.profgen").code, Some(2));
    }
}

#[test]
fn probes_with_contexts_can_win_among_samples() {
    if !have(&["clang-22"]) {
        return;
    }
    let project = Project::new();
    let has_probes = "echo $PROFGEN_CLANG_FLAGS | grep -q pseudo-probe";
    let run = favouring(&project, "clang-22", has_probes, "--candidates samples --builds 5");
    let run =
        run.succeeds().says(&["\n  samples by lines ", "\n  samples by probes ", "Wrote fast (samples by probes)"]);
    assert_eq!(run.stderr.matches(". Building").count(), 5);
    assert_eq!(project.must(PROFILES), "llvm.prof\n");
    assert!(project.must("profgen merge --format text -o - fast.profgen/llvm.prof").contains("!CFGChecksum"));
    assert!(!project.has_section("fast", ".pseudo_probe"));
}

#[test]
fn every_candidate_of_clang_builds_and_is_right() {
    if !have(&["clang-22", "ld.lld-22", "llvm-profdata-22"]) {
        return;
    }
    // Layouts are not tried on top of probes, so those must not win.
    let has_no_probes = "! echo $PROFGEN_CLANG_FLAGS | grep -q pseudo-probe";
    let run = favouring(&Project::new(), "clang-22", has_no_probes, "--builds 20 --accept").succeeds();
    assert!(!run.stderr.contains("dropped"), "{}", run.stderr);
    run.says(&["\n  samples by probes", "\n  instrumented counts", ", LTO ", ", Propeller ", ", split and ordered "]);
}

#[test]
fn a_missing_runtime_is_named_and_samples_go_on() {
    if !have(&["clang-14"])
        || std::process::Command::new("dpkg")
            .args(["-s", "libclang-rt-14-dev"])
            .output()
            .is_ok_and(|it| it.status.success())
    {
        return;
    }
    let project = Project::new();
    project
        .write_best("clang-14 -O2 work.c main.c -o app", "app", "--builds 5")
        .says(&["going on with samples alone", "libclang-rt-14-dev"]);
    assert_eq!(project.must(PROFILES), "llvm.prof\n");
}

#[test]
fn a_wrong_candidate_is_dropped_and_the_others_go_on() {
    if !have(&["clang-22", "llvm-profdata-22"]) {
        return;
    }
    let by_samples = "echo $PROFGEN_CLANG_FLAGS | grep -q sample-use";
    for (sabotage, reason) in [
        ("puts(\"oops\")", "at line 1 of standard output it has \"oops\", where the plain build has"),
        ("abort()", "it fails the workload, which the plain build passes"),
        ("for (;;) puts(\"flood\")", "it printed more than"),
        ("syntax error", "the build failed with our flags"),
    ] {
        let project = Project::new();
        let text = format!(
            "#include <stdio.h>\n#include <stdlib.h>\n__attribute__((constructor)) void f(void) {{ {sabotage}; }}"
        );
        project.write("sabotage.c", &text);
        let build = format!("{CLANG_BUILD} $({by_samples} && echo sabotage.c)");
        let run =
            project.optimize(&build, "app", &format!("{BRIEFLY} --accept --builds 5 -- ./app {CALLS}")).succeeds();
        run.says(&["dropped the candidate \"samples by lines\"", reason, "Wrote fast (instrumented counts)"]);
    }
}

#[test]
fn a_candidate_that_hangs_is_given_up() {
    if !have(&["clang-22"]) {
        return;
    }
    let project = Project::new();
    project.write("stall.c", "#include <unistd.h>\n__attribute__((constructor)) void f(void) { sleep(1000); }");
    let build = format!("{CLANG_BUILD} $({HAS_SAMPLES} && echo stall.c)");
    let run = project.optimize(&build, "app", &format!("{BRIEFLY} --builds 3 -- ./app {CALLS}"));
    run.fails_with(&["it had not ended after", "every candidate was dropped"]);
    project.must("! test -e fast");
}

#[test]
fn a_time_in_the_output_is_passed_over_and_a_steady_one_can_be_ignored() {
    if !have(&["clang-22"]) {
        return;
    }
    let project = Project::new();
    let with = |options: &str, printing: &str| {
        project.optimize(CLANG_BUILD, "app", &format!("{BRIEFLY} --accept --builds 3 {options} -- sh -c '{printing}'"))
    };
    let run = with("", &format!("echo sum $(./app {CALLS}) at $(date +%N)")).succeeds();
    assert!(!run.stderr.contains("only the builds' exit status"), "{}", run.stderr);
    let steady = format!("./app {CALLS}; {IS_PLAIN} && echo took 2 s || echo took 1 s");
    with("", &steady).fails_with(&["at line 2 of standard output it has \"took 1 s\"", "--ignore-lines"]);
    with("--ignore-lines ^took", &steady).succeeds();
    with("", &format!("./app {CALLS} >/dev/null")).succeeds().says(&["only the builds' exit status is compared"]);
}

#[test]
fn the_winner_must_pass_the_users_tests() {
    if !have(&["clang-22"]) {
        return;
    }
    let project = Project::new();
    let with_tests = |tests: &str| {
        project.optimize(
            CLANG_BUILD,
            "app",
            &format!("{BRIEFLY} --accept --builds 3 --check '{tests}' -- ./app {CALLS}"),
        )
    };
    with_tests("false").fails_with(&["the tests fail on the plain build"]);
    with_tests(CLANG_BUILD).fails_with(&["the tests built app anew"]);
    with_tests(IS_PLAIN).fails_with(&["it fails the tests, which the plain build passes"]);
    project.optimize(CLANG_BUILD, "app", "--resume --accept").fails_with(&["has left no best build"]);
    project.must("! test -e fast");
    with_tests("\"$PROFGEN_BINARY\" 1 idle").succeeds().says(&["It has passed your tests."]);
}

#[test]
fn after_a_verdict_against_it_the_best_build_can_be_timed_again_or_taken() {
    if !have(&["clang-22"]) {
        return;
    }
    let project = Project::new();
    let build = format!("echo >>builds.scratch; {CLANG_BUILD}");
    let with = |options: &str, waits_if: &str| {
        project.optimize(&build, "app", &format!("--record-for 0.01 {options} {}", waiting_if(waits_if)))
    };
    assert_eq!(
        with("--builds 3 --runs 4", &format!("! {IS_PLAIN}")).says(&["is not faster", "fast was not written"]).code,
        Some(2)
    );
    // Every other run waits, and the builds take turns in going first, so each is the slower one as often.
    let alternates = "{ rm flip.scratch 2>/dev/null || ! touch flip.scratch; }";
    assert_eq!(with("--resume --runs 2", alternates).says(&["could not tell whether"]).code, Some(2));
    project.must("! test -e fast && ! test -e app");

    with("--resume", IS_PLAIN).succeeds().says(&["fresh turns", "Wrote fast"]);
    project.must("mv fast timed");
    project.optimize(&build, "app", "--resume --accept").succeeds();
    project.must("cmp fast timed && cmp fast app && test -e fast.profgen/recipe.json");
    assert_eq!(project.must("wc -l <builds.scratch"), "3\n");
}

#[test]
fn a_dry_run_prints_the_plan_and_does_nothing() {
    let project = Project::new();
    let plan = |options: &str| {
        project.optimize("touch built", "app", &format!("--dry-run {options} -- ./app 1")).succeeds().text()
    };
    let by_default = plan("");
    for part in ["1. Build app: touch built", "at most 10 builds", "-fauto-profile=", "-fprofile-use=", "./app 1"] {
        assert!(by_default.contains(part), "{part} is not in {by_default}");
    }
    let smallest = plan("--builds 3 --candidates samples");
    assert_eq!(
        (smallest.matches("at most 3 builds").count(), smallest.contains("-fprofile-use")),
        (3, false),
        "{smallest}"
    );
    assert_eq!(project.must("ls"), "main.c\nwork.c\n");
}
