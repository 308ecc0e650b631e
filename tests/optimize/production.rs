//! From production back to the next release.

use crate::build_systems::CMAKE_LISTS;
use crate::support::{Run, have};
use crate::{CALLS, CLANG_BUILD, Project};

const RECORD: &str = "profgen record --overhead 50";

/// The share that a run says to fit, after any remapping.
#[track_caller]
pub fn share_that_fits(run: &Run) -> f64 {
    let line = run.stderr.lines().find(|line| line.contains("of the profile fits")).expect("the fit is not told");
    line.split(' ').filter_map(|word| word.strip_suffix('%')).next_back().unwrap().parse().unwrap()
}

/// Commits `from` and clones it as `to`. Both are beside the project, or are the project.
pub fn clone(project: &Project, from: &str, to: &str) {
    project.must(&format!(
        "cd '../{from}' && git init -q . && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm next && \
         git clone -q . '../{to}'"
    ));
}

#[test]
fn the_loop_goes_round_twice_for_a_cmake_project_with_a_library() {
    if !have(&["cmake", "make", "clang-22", "git"]) {
        return;
    }
    let project = Project::new();
    project.write("CMakeLists.txt", CMAKE_LISTS);
    project.write(".gitignore", "/out\n/fast\n");
    let configure = "cmake -B out -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_COMPILER=clang-22 >/dev/null";
    let build = "cmake --build out --clean-first";
    project.must(configure);
    project.write_best(build, "out/app", "--builds 3 --symbols ../symbols");
    let mut release = crate::FOLDER;
    // The first time from counters, and the second from finished profiles, as the fleet job makes them.
    for (next, input) in [("second", "--recording ../counters"), ("third clone", "--sample-profile ../profiles/*")] {
        project.must(&format!(
            "cd '../{release}' && cmake --install out --strip --prefix ../host && cd .. && rm -rf counters profiles && \
             {RECORD} -o host.data -- host/bin/app {CALLS} && profgen convert host.data --format counters --output-dir counters && \
             rm -r host && profgen convert counters --debug-file-directory symbols --output-dir profiles"
        ));
        clone(&project, release, next);
        let run = project.shell(&format!(
            "cd '../{next}' && sed -i 's/^  while (rounds--) {{$/\\n\\n\\n\\n\\n\\n\\n\\n&/' work.c && {configure} && \
             profgen optimize --build '{build}' --binary out/app -o fast --symbols ../symbols {input}"
        ));
        let run = run.succeeds().says(&["now that it is remapped"]);
        assert!(share_that_fits(&run) >= 90.0, "{}", run.stderr);
        assert!(project.has_hot_function_first(&format!("'../{next}/out/libwork.so'")));
        release = next;
    }
}

#[test]
fn a_recorded_build_at_the_binarys_path_is_kept_for_the_next_time() {
    if !have(&["clang-22"]) {
        return;
    }
    for id in ["--build-id", "--build-id=none"] {
        let project = Project::new();
        project
            .must(&format!("{CLANG_BUILD} -g -Wl,{id} && cp app recorded && {RECORD} -o perf.data -- ./app {CALLS}"));
        for _ in 0..2 {
            let run = project
                .optimize(CLANG_BUILD, "app", "--recording perf.data")
                .succeeds()
                .says(&["neither run nor timed"]);
            assert!(share_that_fits(&run) > 99.0 && project.has_hot_function_first("fast"), "{}", run.stderr);
        }
        project.must("cmp recorded $(find fast.profgen/work/symbols -type f -size $(stat -c %s recorded)c)");
    }
}

#[test]
fn a_stripped_deployment_takes_its_debug_file_and_may_have_another_name() {
    if !have(&["clang-22"]) {
        return;
    }
    let project = Project::new();
    project.must(&format!(
        "{CLANG_BUILD} -g -Wl,--build-id && objcopy --only-keep-debug app ../app.debug && strip app -o ../server && rm app && \
         {RECORD} -o perf.data -- ../server {CALLS}"
    ));
    project
        .optimize(CLANG_BUILD, "app", "--recording perf.data")
        .fails_with(&["server was not found with its debug information", "--recorded-build"]);
    project.optimize(CLANG_BUILD, "app", "--recording perf.data --recorded-build ../app.debug").succeeds();
    assert!(project.has_hot_function_first("fast"));
}

#[test]
fn an_old_gcc_gets_no_untimed_samples_unless_the_user_insists() {
    if !have(&["gcc-12"]) {
        return;
    }
    let project = Project::new();
    let build = "gcc-12 -O2 -g work.c main.c -o app";
    project.must(&format!("{build} && {RECORD} -o perf.data -- ./app {CALLS}"));
    project.optimize(build, "app", "--recording perf.data").fails_with(&["GCC before 16", "--accept"]);
    project.must("! test -e fast");
    project.optimize(build, "app", "--recording perf.data --accept").succeeds();
    assert!(project.has_hot_function_first("fast"));
}
