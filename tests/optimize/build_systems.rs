//! The loop with each build system and compiler.

use crate::support::have;
use crate::{BRIEFLY, CLANG_BUILD, Project};

const COMPILERS: [&str; 2] = ["clang-22", "gcc"];

pub const CMAKE_LISTS: &str = "cmake_minimum_required(VERSION 3.13)\nproject(app C)\nadd_library(work SHARED work.c)\n\
    set_target_properties(work PROPERTIES VERSION 1.2 SOVERSION 1)\nadd_executable(app main.c)\n\
    target_link_libraries(app work)\nset_target_properties(app PROPERTIES INSTALL_RPATH $ORIGIN/../lib)\n\
    install(TARGETS app work)\n";

#[test]
fn a_makefile_that_ignores_cflags_gets_the_flags() {
    if !have(&["make", "clang-22", "gcc"]) {
        return;
    }
    for compiler in COMPILERS {
        let project = Project::new();
        let makefile = format!(
            "app: work.o main.o\n\t{compiler} -Werror $^ -o $@\n%.o: %.c\n\t{compiler} -O2 -g0 -Werror -c $<\n"
        );
        project.write("Makefile", &makefile);
        project.write_with_samples("make -B", "app").says(&[if compiler == "gcc" {
            "app, by GCC"
        } else {
            "app, by clang 22"
        }]);
        project.assert_profile_was_used("app", "fast");
        assert_eq!(project.must("cat Makefile"), makefile);
        // The objects are the winner's, and as old as they were, so make finds nothing to do.
        project.must("make -q");
    }
}

#[test]
fn cmake_builds_a_program_and_its_library_and_installs_both_optimized() {
    if !have(&["cmake", "make", "gcc"]) {
        return;
    }
    let project = Project::new();
    project.write("CMakeLists.txt", CMAKE_LISTS);
    project.must("cmake -B out -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_COMPILER=gcc");
    project.write_with_samples("cmake --build out --clean-first", "out/app").says(&["out/app, out/libwork.so.1.2, by"]);
    project.must("cmake --install out --prefix installed");
    project.assert_profile_was_used("libwork.so.1.2", "installed/lib/libwork.so.1");
    assert_eq!(project.must("installed/bin/app 9"), project.must("./fast 9"));
}

#[test]
fn meson_gets_the_flags() {
    if !have(&["meson", "ninja", "clang-22"]) {
        return;
    }
    let project = Project::new();
    project.write("meson.build", "project('app', 'c')\nexecutable('app', 'work.c', 'main.c')\n");
    project.must("CC=clang-22 meson setup out --buildtype release");
    project.write_with_samples("ninja -C out clean && ninja -C out", "out/app");
    project.assert_profile_was_used("app", "fast");
}

#[test]
fn libtools_wrapper_stands_for_the_program() {
    if !have(&["libtool", "make", "gcc"]) {
        return;
    }
    let project = Project::new();
    project.write(
        "Makefile",
        "LT = libtool --quiet --tag=CC\napp: main.c libwork.la\n\t$(LT) --mode=link gcc -O2 $^ -o $@\n\
         libwork.la: work.c\n\t$(LT) --mode=compile gcc -O2 -c $<\n\t$(LT) --mode=link gcc work.lo -rpath /nowhere -o $@\n",
    );
    project.write_with_samples("make -B", "app").says(&[".libs/app, .libs/libwork.so.0.0.0, by GCC"]);
    assert_eq!(project.must("LD_LIBRARY_PATH=.libs ./fast 9"), project.must("./app 9"));
    project.assert_profile_was_used("libwork.so.0.0.0", ".libs/libwork.so");
}

#[test]
fn link_time_optimization_gets_the_profile() {
    if !have(&["clang-22", "ld.lld-22", "gcc"]) {
        return;
    }
    // The loop itself fails if the code is the same with the profile as without.
    for (compiler, profile) in [("clang-22 -fuse-ld=lld -flto=thin", "llvm.prof"), ("gcc -flto", "gcc.afdo")] {
        let project = Project::optimized(&format!("{compiler} -O2 work.c main.c -o app"));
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
        Project::optimized(&format!("{compiler} -O2 -Werror work.c main.c -o app"))
            .assert_profile_was_used("app", "fast");
    }
}

#[test]
fn gfortran_gets_the_flags() {
    if !have(&["gfortran"]) {
        return;
    }
    let project = Project::new();
    project.write(
        "steps.f90",
        "program steps\n  integer(8) :: i, v, n = 0\n  do i = 1, 100000\n    v = i\n    do while (v > 1)\n      n = n + 1\n\
         if (mod(v, 2_8) == 0) then\n v = v / 2\n else\n v = 3 * v + 1\n end if\n    end do\n  end do\n  print *, n\nend\n",
    );
    project.write_with_samples("gfortran -O2 steps.f90 -o app", "app");
    assert!(project.must("profgen merge --format text -o - fast.profgen/gcc.afdo").contains("steps:"));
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
    let command = format!("--build '{CLANG_BUILD}' --binary app -o fast {BRIEFLY} --builds 3 --accept -- ./app 20000");
    project
        .shell(&format!("chmod +x bin/perf; PATH=$PWD/bin:$PATH profgen optimize {command}"))
        .succeeds()
        .says(&["with branch hardware"]);
    project.assert_profile_was_used("app", "fast");
}
