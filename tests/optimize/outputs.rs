//! The output is finished as the user's own build finishes its program.

use crate::Project;
use crate::support::have;

const SECTIONS: [&str; 2] = [".symtab", ".debug_line"];

#[test]
fn the_output_is_as_stripped_as_the_plain_build() {
    if !have(&["clang-22", "gcc"]) {
        return;
    }
    for build in [
        "clang-22 -O2 work.c main.c -o app",
        "clang-22 -O2 -s work.c main.c -o app",
        "gcc -O2 -g -Wl,-O1,--strip-debug work.c main.c -o app",
        "gcc -O2 -g -Xlinker -s work.c main.c -o app",
        "gcc -O2 work.c main.c -o linked && strip linked -o app",
    ] {
        let project = Project::optimized(build);
        project.must(&format!("{build} && strip fast -o stripped"));
        let sections = |file| SECTIONS.map(|name| project.has_section(file, name));
        assert_eq!(sections("fast"), sections("app"), "{build}");
        let size = |file: &str| project.must(&format!("stat -c %s {file}")).trim().parse::<u64>().unwrap();
        assert!(size("fast") * 5 <= size("app") * 6, "{build}");
        assert_eq!(project.must("./stripped 9"), project.must("./app 9"));
        // What a recording of it will need is found by its build id.
        let kept = "fast.profgen/work/symbols/.build-id/$(readelf -n fast | sed -nE 's|.*Build ID: (..)|\\1/|p').debug";
        assert_eq!(sections(kept), [true, true], "{build}");
    }
}

#[test]
fn the_users_own_debug_information_stays_whole() {
    if !have(&["clang-22", "llvm-dwarfdump-22"]) {
        return;
    }
    let split = "objcopy --only-keep-debug app app.debug && strip app";
    let project = Project::optimized(&format!("clang-22 -O2 -g -gz work.c main.c -o app && {split}"));
    assert!(!project.has_section("fast", ".symtab"));
    assert!(project.must("llvm-dwarfdump-22 app.debug").contains("\"state\""), "the variables are gone");
    let id = |file: &str| project.must(&format!("readelf -n {file} 2>/dev/null | grep 'Build ID'"));
    assert_eq!(id("app.debug"), id("fast"));
}

#[test]
fn split_debug_information_is_read_from_the_build_that_was_recorded() {
    if !have(&["clang-22"]) {
        return;
    }
    let project = Project::optimized("clang-22 -O2 -g -gsplit-dwarf -c work.c main.c && clang-22 work.o main.o -o app");
    project.assert_profile_was_used("app", "fast");
    let log = project.must("cat fast.profgen/log");
    assert!(!log.contains("DWO debug information"), "{log}");
}

#[test]
fn git_takes_the_recipe_and_leaves_the_report_and_the_builds() {
    if !have(&["git", "gcc"]) {
        return;
    }
    let project = Project::optimized("gcc -O2 work.c main.c -o app");
    assert!(project.must("cat fast.profgen/report.html").contains("6364136223846793005"), "the report has source text");
    let added = project.must(
        "git init -q . && printf '*.afdo\\nbuild\\n' >.gitignore && git add -A && cd fast.profgen && git ls-files",
    );
    let files: Vec<_> = added.lines().filter(|file| !file.starts_with("tools/")).collect();
    assert_eq!(
        files,
        [".gitattributes", ".gitignore", "flags.txt", "gcc.afdo", "outline.json.gz", "rebuild", "recipe.json"]
    );
    assert!(added.contains("tools/build\n"));
}
