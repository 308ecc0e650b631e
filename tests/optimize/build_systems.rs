//! The loop with each build system, compiler and layout, and what it leaves behind.

use crate::support::have;
use crate::{BRIEFLY, CALLS, Project, reaches_a_verdict, waiting_workload};

const COMPILERS: [&str; 2] = ["clang-22", "gcc"];
const CLANG_BUILD: &str = "clang-22 -O2 work.c main.c -o app";

#[test]
fn a_makefile_that_ignores_cflags_and_strips_gets_the_flags() {
    if !have(&["make", "clang-22", "gcc", "llvm-bolt-22"]) {
        return;
    }
    for compiler in COMPILERS {
        let project = Project::new();
        let makefile = format!(
            "app: work.o main.o\n\t{compiler} -Wl,-O1,-s $^ -o $@\n%.o: %.c\n\t{compiler} -O2 -g0 -Werror -c $<\n"
        );
        project.write("Makefile", &makefile);
        let by = if compiler == "gcc" { "app, by GCC" } else { "app, by clang 22" };
        // The optimized build keeps its symbols only for BOLT.
        project.run_loop("make -B", "app", "bolt").says(&[by]);
        project.assert_profile_was_used("app");
        assert_eq!(project.must("cat Makefile"), makefile);
    }
}

#[test]
fn cmake_builds_a_program_and_its_library_and_both_are_optimized() {
    if !have(&["cmake", "make", "clang-22", "gcc"]) {
        return;
    }
    for compiler in COMPILERS {
        let project = Project::new();
        project.write(
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.13)\nproject(app C)\nadd_library(work SHARED work.c)\n\
             add_executable(app main.c)\ntarget_link_libraries(app work)\n",
        );
        project.must(&format!("cmake -B out -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_COMPILER={compiler}"));
        project.run_loop("cmake --build out --clean-first", "out/app", "none").says(&["out/app, out/libwork.so, by"]);
        project.assert_profile_was_used("libwork.so");
    }
}

#[test]
fn meson_gets_the_flags() {
    if !have(&["meson", "ninja", "clang-22", "gcc"]) {
        return;
    }
    for compiler in COMPILERS {
        let project = Project::new();
        project.write("meson.build", "project('app', 'c')\nexecutable('app', 'work.c', 'main.c')\n");
        project.must(&format!("CC={compiler} meson setup out --buildtype release"));
        project.run_loop("ninja -C out clean && ninja -C out", "out/app", "none");
        project.assert_profile_was_used("app");
    }
}

#[test]
fn link_time_optimization_gets_the_profile() {
    if !have(&["clang-22", "ld.lld-22", "gcc"]) {
        return;
    }
    // The loop itself fails if the code is the same with the profile as without.
    for (compiler, profile) in [
        ("clang-22 -fuse-ld=lld -flto=thin", "llvm.prof"),
        ("clang-22 -fuse-ld=lld -flto", "llvm.prof"),
        ("gcc -flto", "gcc.afdo"),
    ] {
        let project = Project::new();
        project.run_loop(&format!("{compiler} -O2 work.c main.c -o app"), "app", "none");
        let report = project.must(&format!("profgen merge --format text -o - fast.profgen/{profile}"));
        assert!(report.contains("stir:"), "{compiler}: {report}");
    }
}

#[test]
fn older_clangs_take_the_flags() {
    if !have(&["clang-14", "clang-19"]) {
        return;
    }
    for compiler in ["clang-14", "clang-19"] {
        let project = Project::new();
        project.run_loop(&format!("{compiler} -O2 -Werror work.c main.c -o app"), "app", "none");
        project.assert_profile_was_used("app");
    }
}

#[test]
fn the_kept_folder_builds_the_output_again_wherever_it_is_moved() {
    if !have(&["clang-22", "llvm-bolt-22", "llvm-objcopy-22"]) {
        return;
    }
    let project = Project::new();
    project
        .optimize(CLANG_BUILD, "app", &format!("--record-for 0.01 --runs 5 {}", waiting_workload(true)))
        .succeeds()
        .says(&["Laying it out with BOLT", "Wrote fast"]);
    assert_eq!(project.must("./fast 1000"), project.must("fast.profgen/work/plain/app 1000"));
    assert!(project.must("readelf -SW fast.profgen/work/laid-out/app").contains(".note.bolt_info"));
    assert!(project.must("cat fast.profgen/flags.txt").contains("-fprofile-sample-use="));
    assert!(project.must("cat fast.profgen/report.html").contains("stir"));

    project
        .must(&format!("rm -r app fast.profgen/work; mv fast.profgen 'kept here'; 'kept here/rebuild' {CLANG_BUILD}"));
    let code = |file| project.shell(&format!("llvm-objcopy-22 -O binary -j .text {file} -")).succeeds().stdout;
    assert!(!code("app").is_empty() && code("app") == code("fast"));
}

#[test]
fn bolt_lays_out_what_gcc_built() {
    if !have(&["gcc", "llvm-bolt-22"]) {
        return;
    }
    let project = Project::new();
    project.run_loop("gcc -O2 work.c main.c -o app", "app", "bolt");
    assert!(project.must("readelf -SW fast.profgen/work/laid-out/app").contains(".note.bolt_info"));
}

#[test]
fn propeller_lays_out_with_and_without_link_time_optimization() {
    if !have(&["clang-22", "ld.lld-22"]) {
        return;
    }
    for flag in ["", "-flto=thin -fuse-ld=lld"] {
        let project = Project::new();
        project.run_loop(&format!("{CLANG_BUILD} {flag}"), "app", "propeller");
        // Only a cluster file splits the blocks that never ran, here the call of `idle`, from `main`.
        assert!(project.must("nm fast.profgen/work/laid-out/app").contains("main.cold"), "{flag}");
    }
}

#[test]
fn recordings_from_production_stand_in_for_a_workload() {
    if !have(&["clang-22"]) {
        return;
    }
    let project = Project::new();
    project.must(&format!("{CLANG_BUILD} -g && profgen record --overhead 50 -o perf.data -- ./app {CALLS}"));
    project.must("profgen convert perf.data --format counters -o app.counters && cp app deployed");
    for input in ["perf.data", "app.counters"] {
        project.must("cp deployed app; rm -f fast");
        project
            .optimize(CLANG_BUILD, "app", &format!("--recording {input}"))
            .succeeds()
            .says(&["neither run nor timed"]);
        assert!(project.has_hot_function_first("fast"));
    }
}

#[test]
fn branch_hardware_is_used_where_perf_can_reach_it() {
    if !have(&["clang-22", "qemu-x86_64", "gcc"]) {
        return;
    }
    let project = Project::new();
    // This stands in for perf on a machine with the hardware.
    project.write(
        "bin/perf",
        "#!/bin/sh\nwhile [ \"$1\" != -o ]; do shift; done\n[ \"$2\" = - ] && exit\n\
         output=$2; shift 3; lbrsim out=simulated,period=101 \"$@\" && mv simulated \"$output\"\n",
    );
    let command = format!("--build '{CLANG_BUILD}' --binary app -o fast {BRIEFLY} --layout none -- ./app 20000");
    reaches_a_verdict(project.shell(&format!("chmod +x bin/perf; PATH=$PWD/bin:$PATH profgen optimize {command}")))
        .says(&["with branch hardware"]);
    project.assert_profile_was_used("app");
}

#[test]
fn a_dry_run_prints_the_plan_and_does_nothing() {
    let project = Project::new();
    let plan = project.optimize("touch built", "app", "--dry-run -- ./app 1").succeeds().text();
    for part in ["1. Build app: touch built", "-fdebug-info-for-profiling", "-fauto-profile=", "./app 1"] {
        assert!(plan.contains(part), "{part} is not in {plan}");
    }
    assert_eq!(project.must("ls"), "main.c\nwork.c\n");
}

#[test]
fn a_kept_profile_is_checked_and_remapped_to_edited_source() {
    if !have(&["clang-22", "gcc"]) {
        return;
    }
    for compiler in COMPILERS {
        let project = Project::new();
        let build = format!("{compiler} -O2 work.c main.c -o app");
        project.optimize(&build, "app", "").fails_with(&["no profile is kept"]);
        project.run_loop(&build, "app", "none");
        project.must("rm -r fast.profgen/work");
        assert!(!project.optimize(&build, "app", "").succeeds().stderr.contains("remapped"));
        project.write("work.c", &crate::WORK_C.replace("sum = 0;\n", &format!("sum = 0;{}", "\n".repeat(9))));
        project.optimize(&build, "app", "").succeeds().says(&["now that it is remapped"]);
        assert!(project.has_hot_function_first("fast"));
        project.optimize(&build, "app", "").succeeds().says(&["100.0% of it fits\n"]);
    }
}
