//! Which binary a recording is of, and where its debug information is.

use super::recording::{Layout, Recording};
use super::support::{ORACLE_TOOLS, PROFILING_FLAGS, Scratch, assert_same, have};
use super::trace::Mapping;
use super::{Case, statistics};

/// A GNU note of type 3, as the ELF file has it.
fn build_id(scratch: &Scratch, binary: &str) -> Vec<u8> {
    let file = scratch.read(binary);
    let at = file.windows(8).position(|bytes| bytes == b"\x03\0\0\0GNU\0").unwrap();
    file[at + 8..][..usize::from(file[at - 4])].to_vec()
}

fn digits(id: &[u8]) -> String {
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn a_renamed_binary_is_found_by_its_build_id() {
    // lld's id is shorter than perf's field.
    for case in [Case::flat(), Case::new("shapes.gcc", "flat")] {
        let id = build_id(&case.scratch, case.binary);
        let renamed = case.code.named("/opt/service");
        case.check_both(&case.recording(&Mapping { build_id: id.clone(), ..renamed.clone() }), "");
        let listed = Recording { build_ids: vec![(renamed.path.clone(), id)], ..case.recording(&renamed) };
        case.check_data(&listed, Layout { pipe: true, ..Layout::default() }, "");
        case.check_data(&listed, Layout::default(), "");
        case.scratch
            .profgen(&format!("--binary {} --perfdata <(cat made.data) -o out", case.binary))
            .fails_with(&["/opt/service", "as a file"]);
    }
}

#[test]
fn a_link_finds_its_target() {
    let case = Case::flat();
    case.scratch.must("ln -s walk.dwarf current");
    assert_same(
        &case.scratch.our_text("--binary current --perfdata walk.dwarf.flat.data"),
        &case.expected,
        "a link to the binary",
    );
    case.check_both(&case.recording(&case.code.named(case.scratch.path("current").to_str().unwrap())), "");
}

#[test]
fn another_build_is_refused_unless_allowed() {
    let case = Case::flat();
    let recording =
        Recording { build_ids: vec![(case.code.path.clone(), vec![0xab; 20])], ..case.recording(&case.code) };
    case.check_data(&recording, Layout::default(), "--ignore-build-id");
    for input in ["made.data", "<(cat made.data)"] {
        let run = case.scratch.profgen(&format!("--binary walk.dwarf --perfdata {input} -o out"));
        run.fails_with(&[&"ab".repeat(20), &digits(&build_id(&case.scratch, "walk.dwarf")), "--ignore-build-id"]);
    }
}

#[test]
fn the_better_of_two_namesakes_wins() {
    let case = Case::flat();
    let by_id = Mapping { build_id: build_id(&case.scratch, "walk.dwarf"), ..case.code.clone() };
    let by_path = case.code.named(case.scratch.path("walk.dwarf").to_str().unwrap());
    for (ours, other) in
        [(by_id, Mapping { build_id: vec![1; 20], ..case.code.clone() }), (by_path, case.code.named("/old/walk.dwarf"))]
    {
        let mut recording = case.recording(&ours);
        recording.map(8, &other);
        recording.samples(8, &case.samples[500..510], 0);
        case.check_both(&recording, "");
        assert_eq!(
            statistics(&case.scratch, "--binary walk.dwarf --perfdata made.data")["samples"]["unused"]["other_build"],
            10
        );
    }
}

#[test]
fn with_no_match_the_objects_are_listed() {
    let case = Case::flat();
    case.scratch.write("made.data", case.recording(&case.code.named("/opt/service")).perf_data(Layout::default()));
    let run = case.scratch.profgen("--binary walk.dwarf --perfdata made.data -o out").fails_with(&[
        "no mapping",
        "%  /opt/service\n",
        "libc.so.6",
    ]);
    assert!(run.stderr.find("%  /opt/service") < run.stderr.rfind("libc.so.6"));
}

#[test]
fn a_stripped_binary_with_its_debug_file() {
    for case in [Case::flat(), Case::new("walk.probe", "hybrid")] {
        let binary = case.binary;
        let id = digits(&build_id(&case.scratch, case.binary));
        let input = format!("--perfdata {binary}.{}.data", if binary == "walk.probe" { "hybrid" } else { "flat" });
        case.scratch.must(&format!(
            "objcopy --only-keep-debug --keep-section='.pseudo_probe*' {binary} app.debug && strip --strip-all {binary}"
        ));
        case.scratch.profgen(&format!("--binary {binary} {input} -o out")).fails_with(&["stripped", "--debug-binary"]);
        case.check(&format!("{input} --debug-binary app.debug"));

        case.scratch.write(&format!("store/.build-id/{}/{}.debug", &id[..2], &id[2..]), case.scratch.read("app.debug"));
        case.check(&format!("{input} --debug-file-directory store"));
        case.scratch
            .must(&format!("objcopy --add-gnu-debuglink=app.debug {binary} && mkdir .debug && mv app.debug .debug"));
        case.check(&input);
    }
}

#[test]
fn a_debug_file_of_another_build_is_refused() {
    let case = Case::flat();
    case.scratch.write("other", Scratch::with_fixture("walk.probe").read("walk.probe"));
    case.scratch
        .profgen("--binary walk.dwarf --debug-binary other --perfdata walk.dwarf.flat.data -o out")
        .fails_with(&["other: its build id"]);
}

#[test]
fn debug_information_that_dwz_shared_out() {
    if !have(&ORACLE_TOOLS) || !have(&["dwz", "g++"]) {
        return;
    }
    let scratch = Scratch::new();
    scratch.must(&format!("g++ -std=c++20 -O2 {PROFILING_FLAGS} shapes.cpp -o app && cp app sibling"));
    scratch.trace("app", "period=199", "./app");
    let expected = scratch.oracle_text("--binary app --perfscript app.perfscript");
    scratch.must("dwz -m common.debug -M common.debug app sibling");
    assert_same(&scratch.our_text("--binary app --perfdata app.data"), &expected, "dwz");
    scratch
        .shell("rm common.debug; profgen --binary app --perfdata app.data -o out")
        .fails_with(&["common.debug", "not found"]);
}

#[test]
fn every_object_in_one_pass() {
    if !have(&ORACLE_TOOLS) {
        return;
    }
    let scratch = Scratch::new();
    scratch.must(&format!(
        "clang-22 -O2 {PROFILING_FLAGS} -shared -fPIC -Wl,--build-id=0x{} walk_more.c -o libmore.so",
        "5a".repeat(32)
    ));
    scratch.must(&format!("clang-22 -O2 {PROFILING_FLAGS} walk.c -L. -lmore -Wl,-rpath,\"$PWD\" -o app"));
    for stacks in [0, 1] {
        scratch.trace("app", &format!("period=199,stacks={stacks}"), "./app");
        scratch.profgen("--perfdata app.data --format text --output-dir found").succeeds();
        scratch
            .profgen("--perfscript app.perfscript --format text --binary app --binary libmore.so --output-dir given")
            .succeeds();
        for binary in ["app", "libmore.so"] {
            let expected = scratch.oracle_text(&format!("--binary {binary} --perfscript app.perfscript"));
            ["found", "given"].iter().for_each(|folder| {
                assert_same(&scratch.read_text(&format!("{folder}/{binary}.prof")), &expected, binary)
            });
        }
    }
    // perf keeps the first 20 bytes of a longer id.
    scratch.must(&format!(
        "sed -E 's|00:00 [0-9]+ 0(]: r-xp ).*libmore.so|<{}>\\1/lib/renamed.so|' app.perfscript > renamed.txt",
        "5a".repeat(20)
    ));
    assert_same(
        &scratch.our_text("--binary libmore.so --perfscript renamed.txt"),
        &scratch.read_text("given/libmore.so.prof"),
        "long id",
    );
}
