//! Building from the kept folder, and the gate.

use crate::support::{have, project_path};
use crate::{CLANG_BUILD, Project, WORK_C};

fn with_lines_moved(source: &str) -> String {
    source.replace("sum = 0;\n", &format!("sum = 0;{}", "\n".repeat(9)))
}

#[test]
fn a_kept_profile_is_remapped_to_edited_source_and_stays_as_it_is_unless_asked() {
    if !have(&["clang-22", "gcc"]) {
        return;
    }
    for compiler in ["clang-22", "gcc"] {
        let project = Project::new();
        let build = format!("{compiler} -O2 work.c main.c -o app");
        project.optimize(&build, "app", "").fails_with(&["no profile is kept"]);
        project.write_with_samples(&build, "app");
        let files = project.users_files();
        project.must("rm -r fast.profgen/work fast");
        project.optimize(&build, "app", "").succeeds().says(&["100.0% of the profile fits\n"]);
        // The same recipe gives the same output, bit for bit.
        assert_eq!(project.users_files(), files);

        project.write("work.c", &with_lines_moved(WORK_C));
        let folder = || project.must("cd fast.profgen; cksum *.* rebuild tools/*");
        let before = folder();
        assert_eq!(project.shell("profgen check fast.profgen").says(&["--update"]).code, Some(2));
        project.optimize(&build, "app", "").succeeds().says(&["now that it is remapped"]);
        assert!(project.has_hot_function_first("fast"));
        assert_eq!(folder(), before);
        project.optimize(&build, "app", "--update").succeeds();
        assert!(project.must("profgen check fast.profgen").starts_with("100.00% of"));
    }
}

#[test]
fn a_profile_that_fits_badly_fails_every_way_of_building() {
    if !have(&["clang-22"]) {
        return;
    }
    let project = Project::optimized(CLANG_BUILD);
    project.must("sed -i 's/stir/whisk/g' work.c main.c");
    let files = project.users_files();
    project.optimize(CLANG_BUILD, "app", "").fails_with(&["the profile is stale", "--fail-below"]);
    let gate = project.shell("profgen check fast.profgen");
    assert!(gate.code == Some(2) && gate.text().contains("renamed"), "{gate:?}");
    assert_eq!(project.users_files(), files);
    let rebuild = format!("fast.profgen/rebuild {CLANG_BUILD}");
    assert_eq!(project.shell(&rebuild).says(&["of the profile fits, and not 90%"]).code, Some(2));

    project.must(&format!("PROFGEN_FAIL_BELOW=0 {rebuild}"));
    project.optimize(CLANG_BUILD, "app", "--fail-below 0").succeeds();
    project
        .shell(&format!("PATH=/usr/bin:/bin {rebuild}"))
        .succeeds()
        .says(&["not checked, since profgen is not on the path"]);

    project.optimize(CLANG_BUILD, "app", "--update").succeeds().says(&["now that it is remapped"]);
    project.must(&rebuild);
    project.must("echo 'long idle(long v) { return v; } long stir(long r) { return -r; }' >work.c && sed -i s/whisk/stir/ main.c");
    project.optimize(CLANG_BUILD, "app", "--update").fails_with(&["the profile is stale: only"]);
}

#[test]
fn rebuild_refuses_objects_of_an_ordinary_build() {
    if !have(&["make", "gcc", "clang-22"]) {
        return;
    }
    let project = Project::new();
    project.write("Makefile", "CFLAGS = -O2\napp: work.o main.o\n\t$(CC) $^ -o $@\n");
    project.write_with_samples("make -B", "app");
    project.shell("fast.profgen/rebuild make").succeeds().says(&["optimized already"]);
    project.must("touch main.c; fast.profgen/rebuild make && cmp app fast");
    project.shell("make -B; fast.profgen/rebuild make").fails_with(&["the flags reached no compiler"]);
    project
        .shell("sleep 0.1; touch main.c; fast.profgen/rebuild make")
        .fails_with(&["work.o is from an earlier build"]);
    project.shell("fast.profgen/rebuild make -B CC=clang-22").fails_with(&["the flags reached no compiler"]);
    project.must("fast.profgen/rebuild make -B && cmp app fast");
    project.shell("rm fast.profgen/gcc.afdo; fast.profgen/rebuild make -B").fails_with(&["gcc.afdo is missing"]);
}

/// Each sample has a program's source, and the folder that was kept for `CLANG_BUILD` of it.
fn stored(sample: &str) -> Project {
    let project = Project::new();
    project.must(&format!("cp -r '{}'/. .", project_path("tests/fixtures").join(sample).display()));
    project
}

/// The sample's hot function is static, and is called `churn`.
fn is_hot_first(project: &Project, file: &str) -> bool {
    project.must(&format!("nm -n {file} | grep -m1 -E 'churn|idle'")).contains("churn")
}

#[test]
fn a_folder_from_before_there_were_recipes_still_works() {
    if !have(&["clang-22", "llvm-bolt-22"]) {
        return;
    }
    let project = stored("kept.v0");
    let folder =
        || project.must("cd fast.profgen; find . -name work -prune -o -type f ! -name log -print | sort | xargs cksum");
    let before = folder();
    project.must(&format!("fast.profgen/rebuild {CLANG_BUILD}"));
    assert!(project.has_section("app", ".note.bolt_info"));
    project.optimize(CLANG_BUILD, "app", "").succeeds().says(&["100.0% of the profile fits", "--layout bolt"]);
    assert!(is_hot_first(&project, "fast") && !project.has_section("fast", ".note.bolt_info"));
    assert_eq!(folder(), before);

    project.optimize(CLANG_BUILD, "app", "--layout bolt --update").succeeds();
    project.must(&format!("test ! -e fast.profgen/tools/gcc && rm app && fast.profgen/rebuild {CLANG_BUILD}"));
    assert!(project.has_section("app", ".note.bolt_info"));
    assert_eq!(project.code_of("app"), project.code_of("fast"));
}

#[test]
fn a_recipe_of_version_1_still_works_and_a_damaged_one_is_named() {
    if !have(&["clang-22"]) {
        return;
    }
    let project = stored("kept.v1");
    assert!(
        project
            .optimize(CLANG_BUILD, "app", "--dry-run")
            .succeeds()
            .text()
            .contains("-fprofile-sample-use=fast.profgen/llvm.prof")
    );
    project.optimize(CLANG_BUILD, "app", "").succeeds().says(&["100.0% of the profile fits"]);
    assert!(is_hot_first(&project, "fast"));
    for (edit, message) in [
        ("sed -i 's/\"profgen_recipe\": 1/\"profgen_recipe\": 2/'", "is of version 2; use a newer profgen"),
        ("truncate -s 100", "the recipe is damaged"),
        ("truncate -s 2M", "longer than the limit of 1048576 bytes"),
    ] {
        project.must(&format!("{edit} fast.profgen/recipe.json"));
        project.optimize(CLANG_BUILD, "app", "").fails_with(&["recipe.json", message]);
    }
}
