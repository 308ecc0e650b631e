//! Each call of a compiler gets the flags that suit it, however the compiler is started.

use crate::support::have;
use crate::{CLANG_BUILD, Project};

/// Runs one call under `rebuild`, and gives the steps that the compiler would take for it.
fn steps_of(project: &Project, call: &str) -> String {
    project.must(&format!("fast.profgen/rebuild sh -c '{call} -### 2>&1' || true"))
}

#[test]
fn a_call_is_told_apart_by_what_it_does() {
    if !have(&["clang-22"]) {
        return;
    }
    let project =
        Project::optimized(&format!("{CLANG_BUILD} && clang-22 -v && clang-22 -O2 -x c-header work.c -o work.pch"));
    project.write("arguments", "-c \"work.c\"");
    project.must("touch start.s conftest.c work.o");
    // The call, whether it gets the profile, and whether it links.
    for (call, has_profile, links) in [
        ("work.c", true, true),
        ("work.c -c", true, false),
        ("@arguments", true, false),
        ("-x c-header work.c -o work.pch", true, false),
        ("work.c -MD -MT -c", true, true),
        ("work.c -o -E", true, true),
        ("work.c -E", false, false),
        ("work.c -fsyntax-only", false, false),
        ("start.s -c", false, false),
        ("conftest.c -c", false, false),
    ] {
        let steps = steps_of(&project, &format!("clang-22 -O2 {call}"));
        assert_eq!(
            (steps.contains("-fprofile-sample-use"), steps.contains("crtn.o")),
            (has_profile, links),
            "{call}: {steps}"
        );
    }
}

#[test]
fn each_compiler_of_a_mixed_build_gets_its_own_profile() {
    if !have(&["clang-22", "gcc"]) {
        return;
    }
    let project = Project::new();
    project
        .write_with_samples("gcc -O2 -c work.c && clang-22 -O2 main.c work.o -o app", "app")
        .says(&["clang 22", " and GCC"]);
    project.assert_profile_was_used("app", "fast");
}

#[test]
fn a_gcc_that_has_been_moved_gets_the_flags() {
    if !have(&["gcc"]) {
        return;
    }
    let project = Project::new();
    project.must(
        "real=$(realpath \"$(command -v gcc)\"); mkdir -p moved/{bin,lib,libexec}; cp \"$real\" moved/bin/gcc; \
         for part in lib libexec; do ln -s \"${real%/bin/*}/$part/gcc\" moved/$part/gcc; done",
    );
    project.write_with_samples("moved/bin/gcc -O2 work.c main.c -o app", "app");
    project.assert_profile_was_used("app", "fast");
}

#[test]
fn a_flag_that_a_call_fails_with_is_left_out_of_that_call() {
    if !have(&["clang-22"]) {
        return;
    }
    let project = Project::new();
    project.write("picky", "#!/bin/sh\ncase \"$*\" in *--build-id*--build-id*) exit 1 ;; esac\nexec ld \"$@\"\n");
    project.must("chmod +x picky");
    project
        .write_with_samples(&format!("{CLANG_BUILD} --ld-path=./picky"), "app")
        .says(&["going on without -Wl,--build-id for main.c"]);
    project.assert_profile_was_used("app", "fast");
}

#[test]
fn a_cache_neither_hands_out_nor_keeps_a_wrong_object() {
    if !have(&["gcc", "ccache", "sccache"]) {
        return;
    }
    for cache in ["ccache", "sccache"] {
        let project = Project::new();
        // sccache's server listens on a port, so it gets a network of its own.
        project.write(
            "test",
            &format!(
                "set -e; ip link set lo up; trap 'sccache --stop-server >/dev/null 2>&1 || true' EXIT\n\
                 export CCACHE_DIR=\"$PWD/cache\" SCCACHE_DIR=\"$PWD/cache\" SCCACHE_CONF=none SCCACHE_IDLE_TIMEOUT=60\n\
                 build='{cache} gcc -O2 -c work.c -o work.o && gcc -O2 main.c work.o -o app'\n\
                 sh -c \"$build\"; cp work.o before.o\n\
                 profgen optimize --build \"$build\" --binary app -o fast {} --builds 3 --accept -- ./app {}\n\
                 sh -c \"$build\"; cmp work.o before.o\n",
                crate::BRIEFLY,
                crate::CALLS
            ),
        );
        project.must("unshare --map-root-user --net sh test");
        project.assert_profile_was_used("app", "fast");
    }
}

#[test]
fn a_build_that_clears_its_environment_can_get_the_flags_in_two_ways() {
    if !have(&["clang-22"]) {
        return;
    }
    let cleared = "env -i PATH=/usr/bin:/bin";
    for build in [
        format!("{cleared} \"$PROFGEN_DIR/run\" {CLANG_BUILD}"),
        format!("{cleared} {CLANG_BUILD} $PROFGEN_CLANG_FLAGS $PROFGEN_CLANG_LINK_FLAGS"),
    ] {
        let project = Project::optimized(&build);
        project.assert_profile_was_used("app", "fast");
        assert!(!project.has_section("fast", ".debug_line"));
        project.must(&format!("rm app; fast.profgen/rebuild sh -c '{build}'"));
        assert_eq!(project.code_of("app"), project.code_of("fast"));
        project
            .shell(&format!("fast.profgen/rebuild {cleared} {CLANG_BUILD}"))
            .fails_with(&["the flags reached no compiler"]);
    }
}
