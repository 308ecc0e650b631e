//! Binaries in perf's caches, and compressed ones.

use super::support::{ORACLE_TOOLS, PROFILING_FLAGS, Scratch, assert_same, have};
use super::{Fixture, section};

const COMPRESSORS: [(&str, &str); 3] = [("zstd", "zst"), ("xz --check=crc32", "xz"), ("gzip", "gz")];

#[test]
fn perf_fills_the_cache_and_we_find_it() {
    if !have(&["perf"]) {
        return;
    }
    for (cache, variables) in [("home/.debug", ""), ("chosen", "PERF_BUILDID_DIR=chosen")] {
        let fixture = Fixture::new();
        fixture.convert_stripped(variables).fails_with(&["stripped"]);
        fixture
            .scratch
            .must(&format!("mkdir -p {cache} && perf --buildid-dir $PWD/{cache} buildid-cache --add walk.dwarf"));
        fixture.finds_binary(variables);
        fixture.finds_debug_file(variables);
    }
}

#[test]
fn the_cache_can_have_a_stripped_binary_beside_its_debug_file() {
    let fixture = Fixture::new();
    let entry = format!("cache/.build-id/{}/{}", &fixture.id[..2], &fixture.id[2..]);
    fixture.scratch.must(&format!("mkdir -p {entry} && cp stripped {entry}/elf && cp walk.debug {entry}/debug"));
    fixture.finds_binary("PERF_BUILDID_DIR=cache");

    fixture.scratch.add_fixture("walk.probe");
    fixture.scratch.must(&format!("cp walk.probe {entry}/elf && cp walk.probe {entry}/debug"));
    fixture.convert_stripped("PERF_BUILDID_DIR=cache").fails_with(&["stripped"]);
    fixture.convert("PERF_BUILDID_DIR=cache", "--output-dir out");
    assert!(!fixture.scratch.path("out/walk.dwarf.prof").exists());
}

#[test]
fn a_short_build_id_is_found_though_the_recording_pads_it() {
    let fixture = Fixture::new();
    // The second word of a note is the length of its contents.
    let mut binary = fixture.scratch.read("walk.dwarf");
    let note = section(&binary, ".note.gnu.build-id");
    binary[note.start + 4] = 8;
    let id = &fixture.id[..16];
    fixture.scratch.write(&format!("home/.debug/.build-id/{}/{}", &id[..2], &id[2..]), binary);
    fixture.record_with_id(&format!("{id:0<40}"));
    fixture.finds_binary("");
}

#[test]
fn a_compressed_module_is_read() {
    if !have(&ORACLE_TOOLS) || !have(&["zstd", "xz"]) {
        return;
    }
    // The clean equivalent is the same object, linked as a program with its sections in the loader's order.
    let scratch = Scratch::new();
    scratch.write("info.c", "__attribute__((section(\".modinfo\"))) const char info[] = \"name=walk\";");
    scratch.must(&format!(
        "clang-22 -O2 {PROFILING_FLAGS} -c walk.c walk_more.c info.c && ld -r walk.o walk_more.o info.o -o module && \
         objcopy --rename-section .text=.mod_a --rename-section .text.unlikely.=.mod_b module linked.o && \
         clang-22 -no-pie linked.o -o app"
    ));
    scratch.trace("app", "period=199", "./app");
    let expected = scratch.oracle_text("--binary app --perfscript app.perfscript");
    let start = scratch.must("objdump -h app | awk '$2 == \".mod_a\" { print $4 }'");
    scratch.must(&format!(
        "(echo \"PERF_RECORD_MMAP -1/0: [0x{}(0x2000) @ 0]: x $PWD/walk.ko\"; grep -v PERF_RECORD app.perfscript) > made.txt",
        start.trim()
    ));
    for (compressor, suffix) in COMPRESSORS {
        scratch.must(&format!("rm -rf walk.ko.* found; {compressor} < module > walk.ko.{suffix}"));
        assert_same(&scratch.our_text(&format!("--binary walk.ko.{suffix} --perfscript made.txt")), &expected, suffix);
        scratch.must("profgen --perfscript made.txt --format text --output-dir found");
        assert_same(&scratch.read_text("found/walk.ko.prof"), &expected, suffix);
    }
}

#[test]
fn a_bad_compressed_file_is_an_error() {
    if !have(&["zstd", "xz"]) {
        return;
    }
    let fixture = Fixture::new();
    for (compressor, _) in COMPRESSORS {
        fixture
            .scratch
            .must(&format!("{compressor} < walk.dwarf > cut && truncate -s -100 cut && {compressor} < walk.c > text"));
        fixture.convert("", "--binary cut -o out").fails_with(&["cut: the compressed file is cut short or damaged"]);
        fixture.convert("", "--binary text -o out").fails_with(&["text: The file was not recognized"]);
    }
    fixture.scratch.must("(cat walk.dwarf; head -c 300M /dev/zero) | zstd -1 > bomb");
    fixture.convert("", "--binary bomb -o out").fails_with(&["bomb: it expands past the limit"]);
}
