//! Each thing that can go wrong gives its message, and leaves the old output whole.

use crate::support::{Run, have};
use crate::{BRIEFLY, CALLS, Project, waiting_workload};

const BUILD: &str = "cc -O2 work.c main.c -o app";
/// This is true in a build that has a profile.
const HAS_PROFILE: &str = "[ -e fast.profgen/gcc.afdo ] || [ -e fast.profgen/llvm.prof ]";

#[track_caller]
fn attempt(build: &str, rest: &str) -> Run {
    let project = Project::new();
    project.write("fast", "the old output");
    let run = project.optimize(build, "app", &format!("--layout none {rest}"));
    assert_eq!(project.must("cat fast"), "the old output", "{}", run.stderr);
    run
}

#[track_caller]
fn with_build(build: &str) -> Run {
    attempt(build, &format!("{BRIEFLY} -- ./app {CALLS}"))
}

#[track_caller]
fn with_workload(workload: &str) -> Run {
    attempt(BUILD, &format!("{BRIEFLY} -- {workload}"))
}

#[test]
fn a_failed_build_is_shown_with_its_last_lines() {
    with_build("cc missing.c").fails_with(&["the build failed, with no flags added", "fast.profgen/log", "missing.c"]);
}

#[test]
fn a_build_must_make_the_binary() {
    with_build("true").fails_with(&["there is no file app", "--binary"]);
}

#[test]
fn a_build_must_rerun() {
    with_build(&format!("[ -e app ] || {BUILD}")).fails_with(&["the build did not rerun", "make -B"]);
}

#[test]
fn a_build_that_only_links_again_does_not_get_the_flags() {
    with_build("[ -e work.o ] || cc -O2 -c work.c main.c; cc work.o main.o -o app")
        .fails_with(&["the flags did not arrive"]);
}

#[test]
fn a_build_that_drops_its_environment_does_not_get_the_flags() {
    with_build(&format!("env -i PATH=\"$PATH\" {BUILD}")).fails_with(&["the flags did not arrive", "env -i"]);
}

#[test]
fn a_build_that_runs_strip_is_named() {
    with_build(&format!("{BUILD} && strip app")).fails_with(&["has no symbols", "strip the output instead"]);
}

#[test]
fn a_build_that_removes_the_folder_is_named() {
    with_build(&format!("rm -r fast.profgen; {BUILD}")).fails_with(&["the build removed", "--keep-in"]);
}

#[test]
fn a_compiler_that_ignores_the_profile_is_noticed() {
    if !have(&["clang-22", "gcc"]) {
        return;
    }
    for compiler in ["clang-22 -O0", "gcc -O2 -fno-auto-profile"] {
        with_build(&format!("{compiler} work.c main.c -o app"))
            .fails_with(&["the compiler ignored the profile", "-O2"]);
    }
}

#[test]
fn a_failed_workload_is_shown() {
    with_workload("sh -c 'echo no such input >&2; exit 3'").fails_with(&[
        "the workload failed on the plain build",
        "3",
        "no such input",
    ]);
    with_workload("./missing").fails_with(&["./missing could not be started"]);
}

#[test]
fn a_workload_must_run_the_binary() {
    with_workload("true").fails_with(&["the workload never ran app"]);
}

#[test]
fn a_workload_must_keep_the_program_busy() {
    with_workload("./app 0").fails_with(&["the workload is too short"]);
}

#[test]
fn an_optimized_program_that_fails_the_workload_is_refused() {
    with_build(&format!("{BUILD}; if {HAS_PROFILE}; then {BUILD} \"-Dprintf(...)=abort()\" -D_STDIO_H; fi"))
        .fails_with(&["the optimized build fails the workload, which the plain build passes"]);
}

#[test]
fn a_program_that_is_not_faster_is_not_written() {
    let run = attempt(BUILD, &format!("--record-for 0.01 --runs 2 {}", waiting_workload(false)));
    assert_eq!(run.says(&["not faster", "fast was not written"]).code, Some(2));
}

#[test]
fn a_run_that_is_killed_leaves_the_old_output() {
    // The parent of the workload is profgen.
    let run = with_workload(&format!("sh -c './app {CALLS}; if {HAS_PROFILE}; then kill -9 $PPID; fi'"));
    assert!(matches!(run.says(&["Building with the profile"]).code, None | Some(137)));
}

#[test]
fn files_of_the_user_are_not_replaced() {
    let project = Project::new();
    project.optimize(BUILD, "fast", "-- ./fast 1").fails_with(&["-o must be another file than --binary"]);
    project.optimize(BUILD, "app", "--keep-in . -- ./app 1").fails_with(&["the folder holds other files"]);
    assert_eq!(project.must("ls"), "main.c\nwork.c\n");
}
