//! `profgen check` and `profgen remap`.
//!
//! An edit that leaves the code as it was leaves its addresses too. So the right profile of the edited build is what the
//! converter makes of the old build's recording, and a remapped profile must be just that.

use crate::json_of;
use crate::support::{Scratch, assert_same, have, project_path};

const TOOLS: [&str; 3] = ["clang-22", "gcc", "qemu-x86_64"];

const PROGRAM: &str = "\
#include <cstdio>
static unsigned long state = 1;
static unsigned long next() {
  state = state * 6364136223846793005 + 1;
  return state >> 33;
}
__attribute__((noinline)) static long pick(int below) {
  //A
  long value = next() % below;
  if (value % 3 == 0)
    value += next() % 7;
  //B
  while (value > 10)
    value /= 3;
  return value;
}
int main() {
  long sum = 0;
  //C
  for (int round = 0; round < 20000; round++) {
    sum += pick(round + 1);
    //D
    if (sum % 5 == 0)
      sum ^= next();
  }
  std::printf(\"%ld\\n\", sum);
}
";

const CLANG: &str = "clang-22 -O2 -g -fdebug-info-for-profiling -funique-internal-linkage-names";

fn with_inserted_lines() -> String {
    [("//A", 2), ("//B", 3), ("//C", 1), ("//D", 30)]
        .into_iter()
        .fold(PROGRAM.to_owned(), |source, (mark, lines)| source.replace(mark, &"\n".repeat(lines)))
}

/// Builds `old/app` and `new/app`, and makes `old.prof` and `new.prof` from one recording.
fn two_builds(compiler: &str, sources: [(&str, &str); 2], options: &str) -> Scratch {
    let scratch = Scratch::new();
    for (build, (file, source)) in ["old", "new"].into_iter().zip(sources) {
        scratch.write(&format!("{build}/{file}"), source);
        scratch.must(&format!("cd {build} && {compiler} {file} -o app"));
    }
    scratch.must("lbrsim out=perf.data,period=53 old/app");
    for build in ["old", "new"] {
        let binary = format!("--binary {build}/app --ignore-build-id --recorded-as \"$PWD/old/app\"");
        scratch.must(&format!("profgen convert perf.data {binary} {options} -o {build}.prof"));
    }
    scratch
}

fn causes(scratch: &Scratch, arguments: &str) -> Vec<String> {
    let check = json_of(scratch, &format!("check {arguments} --fail-below 0"));
    let misfits = check["misfits"].as_array().unwrap().iter();
    let mut causes: Vec<_> = misfits.map(|misfit| misfit["cause"].as_str().unwrap().to_owned()).collect();
    causes.sort();
    causes.dedup();
    causes
}

#[track_caller]
fn assert_stale_and_remapped(scratch: &Scratch, cause: &str) {
    assert_eq!(json_of(scratch, "check old.prof --binary old/app")["fits"], 100.0);
    assert_eq!(scratch.profgen("check old.prof --binary new/app").says(&["profgen remap"]).code, Some(2));
    assert_eq!(causes(scratch, "old.prof --binary new/app"), [cause]);
    scratch
        .profgen("remap old.prof --from old/app --to new/app -o remapped")
        .succeeds()
        .says(&["100.00% of the samples"]);
    let text = |profile: &str| scratch.must(&format!("profgen merge {profile} --format text -o - | sort"));
    assert_same(&text("remapped"), &text("new.prof"), cause);
    assert_eq!(scratch.read("remapped")[..8], scratch.read("old.prof")[..8], "the format has changed");
    assert_eq!(json_of(scratch, "check remapped --binary new/app")["fits"], 100.0);
}

#[test]
fn a_profile_fits_the_build_that_it_was_made_from() {
    for binary in ["walk.dwarf", "walk.probe", "shapes.gcc", "primes.rust"] {
        let scratch = Scratch::with_fixture(binary);
        for kind in ["flat", "hybrid"] {
            assert_eq!(causes(&scratch, &format!("expected/{binary}.{kind}.txt --binary {binary}")), [""; 0]);
        }
    }
    let scratch = Scratch::with_fixture("walk.dwarf");
    scratch
        .profgen("check expected/walk.probe.flat.txt --binary walk.dwarf")
        .says(&["walk.dwarf: has no pseudo probes"]);
}

#[test]
fn counts_follow_lines_that_are_inserted_or_deleted() {
    if !have(&TOOLS) {
        return;
    }
    let edited = with_inserted_lines();
    for (compiler, options) in [(CLANG, ""), (CLANG, "--use-md5"), ("gcc -O2 -g", "--format gcc")] {
        for [old, new] in [[PROGRAM, &edited], [&edited, PROGRAM]] {
            let scratch = two_builds(compiler, [("app.cpp", old), ("app.cpp", new)], options);
            assert_stale_and_remapped(&scratch, "lines_moved");
        }
    }
}

#[test]
fn functions_follow_a_new_unique_suffix_or_signature() {
    if !have(&TOOLS) {
        return;
    }
    let scratch = two_builds(CLANG, [("app.cpp", PROGRAM), ("./app.cpp", PROGRAM)], "");
    assert_stale_and_remapped(&scratch, "renamed");
    let [old, new] = ["char", "bool"].map(|kind| {
        PROGRAM.replace("int below)", &format!("int below, {kind} = 0)")).replace("static long pick", "long pick")
    });
    assert_stale_and_remapped(&two_builds(CLANG, [("app.cpp", &old), ("app.cpp", &new)], ""), "renamed");
}

#[test]
fn rust_functions_follow_a_new_hash_and_instances_are_told_apart() {
    if !have(&["qemu-x86_64", "gcc"]) {
        return;
    }
    let source = "#[inline(never)]\nfn sum<const STEP: usize>(end: usize) -> usize {\n\
                  (0..end).step_by(STEP).map(std::hint::black_box).sum()\n}\n\
                  fn main() {\nprintln!(\"{}\", sum::<3>(900_000) + sum::<7>(500_000));\n}\n";
    let scratch = two_builds("rustc -O -Cdebuginfo=1 -Cmetadata=${PWD##*/}", [("app.rs", source); 2], "");
    assert_eq!(causes(&scratch, "old.prof --binary new/app"), ["renamed"]);
    scratch.must("profgen remap old.prof --from old/app --to new/app -o remapped");
    // The two builds may order their functions differently, so the new one is recorded anew.
    scratch.must("lbrsim out=new.data,period=53 new/app && profgen convert new.data --binary new/app -o new.prof");
    assert!(json_of(&scratch, "diff remapped new.prof")["similarity"].as_f64().unwrap() > 98.0);
}

#[test]
fn a_function_with_two_candidates_is_dropped_and_counted() {
    if !have(&["clang-22"]) {
        return;
    }
    let scratch = Scratch::new();
    scratch.write("old.cpp", "int f(int x) { return x; }\nint main() {}\n");
    scratch.write("new/old.cpp", "int f(long x) { return x; }\nint f(char x) { return x; }\nint main() {}\n");
    scratch.write("p", "_Z1fi:30:0\n 0: 30\nmain:70:0\n 0: 70\n");
    scratch.must("clang-22 -g old.cpp -o old && clang-22 -g new/old.cpp -o new/app");
    let run =
        scratch.profgen("remap p --from old --to new/app -o -").succeeds().says(&["70.00% of the", "dropped: 30 in"]);
    assert_eq!(run.text(), "main:70:0\n 0: 70\n");
    scratch.profgen("remap p --from new/app --to old -o -").fails_with(&["new/app: only 70.00% of the profile fits"]);
    scratch.profgen("remap p --from old --to new/app -o old").fails_with(&["old"]);
}

#[test]
fn a_build_that_is_optimized_with_the_profile_fits_it() {
    if !have(&TOOLS) {
        return;
    }
    let scratch = two_builds(CLANG, [("app.cpp", PROGRAM); 2], "");
    scratch.must(&format!("cd new && {CLANG} -O3 -fprofile-sample-use=../old.prof app.cpp -o app"));
    scratch.profgen("check old.prof --binary new/app --fail-below 99").succeeds();
}

#[test]
fn remapping_to_the_same_build_changes_nothing() {
    for binary in ["walk.dwarf", "walk.probe", "shapes.gcc", "primes.rust"] {
        let scratch = Scratch::with_fixture(binary);
        for kind in ["flat", "hybrid"] {
            let profile = format!("expected/{binary}.{kind}.txt");
            let remapped = scratch.must(&format!("profgen remap {profile} --from {binary} --to {binary} -o -"));
            assert_same(&remapped, &scratch.read_text(&profile), &profile);
        }
    }
}

#[test]
fn a_changed_probe_checksum_is_a_changed_control_flow() {
    if !have(&TOOLS) {
        return;
    }
    let edited = PROGRAM.replace("//B", "if (below < 0) std::puts(\"\");");
    let probes = "clang-22 -O2 -g -fpseudo-probe-for-profiling";
    let scratch = two_builds(probes, [("app.cpp", PROGRAM); 2], "");
    scratch.write("new/app.cpp", edited);
    scratch.must(&format!("cd new && {probes} app.cpp -o app"));
    assert_eq!(causes(&scratch, "old.prof --binary new/app"), ["control_flow_changed"]);
    scratch.profgen("check old.prof --binary new/app").says(&["Record the new build"]);
}

/// The sample file must never be made again.
#[test]
fn an_outline_of_version_1_stands_in_for_its_binary() {
    let scratch = Scratch::with_fixture("walk.dwarf");
    std::fs::copy(project_path("tests/fixtures/walk.dwarf.v1.outline.json.gz"), scratch.path("outline")).unwrap();
    let remap =
        |from: &str| scratch.profgen(&format!("remap expected/walk.dwarf.flat.txt --from {from} --to walk.dwarf -o -"));
    assert_eq!(remap("outline").succeeds().text(), scratch.read_text("expected/walk.dwarf.flat.txt"));
    scratch.write("moved", "main:0:0\n 40: 9 qsort:9\n");
    assert_eq!(causes(&scratch, "moved --binary outline"), ["lines_moved"]);
    scratch.must("zcat <outline | sed 's/_outline\":1/_outline\":3/' >newer; zcat <outline | cut -c-300 >cut");
    remap("newer").fails_with(&["newer: the outline is of version 3"]);
    remap("cut").fails_with(&["cut: the outline is damaged"]);
}

/// The sample file must never be made again.
#[test]
fn outlines_of_both_versions_carry_a_profile_over_inserted_lines() {
    if !have(&["clang-22"]) {
        return;
    }
    let scratch = Scratch::with_fixture("walk.dwarf");
    // This is the profile of `digits`, whose first line has a remark inserted above it, and whose body is indented.
    scratch.write("p", "digits:0:0\n 2: 70\n 3: 5\n");
    scratch.must("sed -i '/int count = 1;/,/return count/s/^/    /; /int count = 1;/i // A remark.' walk_more.c");
    scratch.must("clang-22 -O2 -g -fdebug-info-for-profiling walk.c walk_more.c -o new");
    for version in [1, 2] {
        let outline = project_path(&format!("tests/fixtures/walk.dwarf.v{version}.outline.json.gz"));
        let remapped = scratch.must(&format!("profgen remap p --from {} --to new -o -", outline.display()));
        assert_eq!(remapped, "digits:0:0\n 3: 70\n 4: 5\n", "version {version}");
    }
}

#[test]
fn a_new_lambda_does_not_inherit_the_counts_of_the_one_whose_number_it_takes() {
    if !have(&TOOLS) {
        return;
    }
    let source = "#include <cstdio>\n#include <functional>\n\
        __attribute__((noinline)) long total(int end, std::function<long(long)> of) {\n\
        long sum = 0;\nwhile (end--) sum += of(end);\nreturn sum;\n}\n\
        int main() {\n//NEW\nreturn total(90000, [](long value) {\nif (value % 5 == 0)\nreturn value / 7;\n\
        while (value > 99)\nvalue /= 3;\nreturn value;\n}) == 1;\n}\n";
    let edited = source.replace("//NEW", "total(1, [](long value) -> long { return std::puts(\"\"); });");
    let scratch = two_builds(&CLANG.replace("clang", "clang++"), [("app.cpp", source); 2], "");
    scratch.write("new/app.cpp", edited);
    scratch.must(&format!("cd new && {} app.cpp -o app", CLANG.replace("clang", "clang++")));
    assert!(causes(&scratch, "old.prof --binary new/app").contains(&"renamed".to_owned()));
    scratch.must("profgen remap old.prof --from old/app --to new/app -o remapped");
    scratch.must("lbrsim out=new.data,period=53 new/app && profgen convert new.data --binary new/app -o new.prof");
    assert!(json_of(&scratch, "diff remapped new.prof")["similarity"].as_f64().unwrap() > 98.0);
}

#[test]
fn libraries_are_followed_and_one_that_is_not_given_keeps_its_counts() {
    if !have(&["clang-22"]) {
        return;
    }
    let scratch = Scratch::new();
    let library = "int step(int x) {\n//A\nreturn x * 3;\n}\n";
    for (build, source) in [("old", library.to_owned()), ("new", library.replace("//A", "\n\n"))] {
        scratch.write(&format!("{build}/step.c"), source);
        scratch.write(&format!("{build}/main.c"), "int step(int);\nint main(int n) { return step(n); }\n");
        scratch.must(&format!(
            "cd {build} && mkdir parts && clang-22 -g -shared -fPIC step.c -o parts/libstep.so && \
             clang-22 -g -w main.c -Lparts -lstep -Wl,-rpath,'$ORIGIN/parts' -o app"
        ));
    }
    let profile = "step:90:0\n 2: 90\nmain:10:0\n 0: 10\n";
    scratch.write("p", profile);
    assert_eq!(json_of(&scratch, "check p --binary old/app")["fits"], 100.0);
    let remap = |builds: &str| scratch.profgen(&format!("remap p {builds} -o -")).succeeds();
    let moved = profile.replace(" 2: 90", " 4: 90");
    assert_eq!(remap("--from old/app --to new/app").text(), moved);
    scratch.must("mv new/parts/libstep.so away.so");
    assert_eq!(remap("--from old/app --to new/app --to away.so").text(), moved);
    assert_eq!(remap("--from old/app --to new/app").says(&["90.00% stay as they are"]).text(), profile);
    assert_eq!(remap("--from new/app --to new/app").says(&["90.00% stay as they are"]).text(), profile);
}

#[test]
fn a_kept_folder_stands_for_its_profile_and_its_outline() {
    let scratch = Scratch::with_fixture("walk.dwarf");
    let outline = project_path("tests/fixtures/walk.dwarf.v2.outline.json.gz");
    scratch.must(&format!(
        "mkdir kept && cp {} kept/outline.json.gz && touch kept/recipe.json && cp expected/walk.dwarf.flat.txt kept/llvm.prof",
        outline.display()
    ));
    for old in ["kept", "kept/llvm.prof --from kept"] {
        assert_eq!(
            scratch.must(&format!("profgen remap {old} --to walk.dwarf -o -")),
            scratch.read_text("kept/llvm.prof")
        );
    }
    scratch.profgen("remap kept/llvm.prof --to walk.dwarf -o -").fails_with(&["takes --from"]);
    scratch.profgen("remap expected --to walk.dwarf -o -").fails_with(&["expected: it is no folder that"]);
}
