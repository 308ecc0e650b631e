//! Each thing that can go wrong gives its message, and leaves the old output whole.

use crate::support::{Run, have};
use crate::{BRIEFLY, CALLS, Project};

const BUILD: &str = "cc -O2 work.c main.c -o app";

#[track_caller]
fn attempt(build: &str, rest: &str) -> Run {
    let project = Project::new();
    project.write("fast", "the old output");
    let run = project.optimize(build, "app", &format!("--builds 3 {BRIEFLY} {rest}"));
    assert_eq!(project.must("cat fast"), "the old output", "{}", run.stderr);
    run
}

#[track_caller]
fn with_build(build: &str) -> Run {
    attempt(build, &format!("-- ./app {CALLS}"))
}

#[track_caller]
fn with_workload(workload: &str) -> Run {
    attempt(BUILD, &format!("-- {workload}"))
}

#[test]
fn a_failed_build_is_shown_with_its_last_lines() {
    with_build("rm fast; cc missing.c").fails_with(&[
        "the build failed, with no flags added",
        "fast.profgen/log",
        "missing.c",
    ]);
}

#[test]
fn a_build_must_make_the_binary() {
    with_build("true").fails_with(&["there is no file app", "--binary"]);
    with_build("echo exit >app").fails_with(&["app is no compiled program", "--binary"]);
}

#[test]
fn a_build_must_rerun() {
    with_build(&format!("[ -e app ] || {BUILD}")).fails_with(&["the build did not rerun", "make -B"]);
}

#[test]
fn a_build_must_end() {
    attempt("sleep 1000", "--timeout 0.2 -- ./app").fails_with(&["it had not ended after", "--timeout"]);
}

#[test]
fn a_build_that_only_links_again_does_not_get_the_flags() {
    with_build("[ -e work.o ] || cc -O2 -c work.c main.c; cc work.o main.o -o app")
        .fails_with(&["the flags did not arrive"]);
}

#[test]
fn a_build_that_drops_its_environment_does_not_get_the_flags() {
    with_build(&format!("env -i PATH=\"$PATH\" {BUILD}")).fails_with(&["the flags did not arrive", "$PROFGEN_DIR/run"]);
}

#[test]
fn a_build_that_removes_the_folder_is_named() {
    with_build(&format!("rm -r fast.profgen; {BUILD}")).fails_with(&["the build removed", "--keep-in"]);
}

#[test]
fn a_compiler_that_ignores_the_profile_is_noticed() {
    if have(&["clang-22"]) {
        with_build("clang-22 -O0 work.c main.c -o app").fails_with(&["the compiler ignored the profile", "-O2"]);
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
fn files_of_the_user_are_not_replaced() {
    let project = Project::new();
    project.optimize(BUILD, "fast", "-- ./fast 1").fails_with(&["-o must be another file than --binary"]);
    project.optimize(BUILD, "app", "--recording fast").fails_with(&["also an input of this run"]);
    project.optimize(BUILD, "app", "--keep-in . -- ./app 1").fails_with(&["the folder holds other files"]);
    assert_eq!(project.must("ls"), "main.c\nwork.c\n");
}
