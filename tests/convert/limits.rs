//! A small file cannot ask for much memory, whichever reader it is given to. The limits are those of the manual.

use std::io::Write;

use crate::support::{Scratch, have};

const MIB: usize = 1 << 20;

/// `start`, and then `piece` for 64 MiB. The frames are packed once each, and joined.
fn bomb(start: &[u8], piece: &[u8]) -> Vec<u8> {
    let pack = |bytes: &[u8]| zstd::encode_all(bytes, 1).unwrap();
    [pack(start), pack(&piece.repeat(MIB / piece.len())).repeat(64)].concat()
}

fn numbers(numbers: impl IntoIterator<Item = u64>) -> Vec<u8> {
    let mut bytes = Vec::new();
    numbers.into_iter().for_each(|number| profgen_common::bytes::push_uleb(&mut bytes, number));
    bytes
}

/// A counters file of version 1 as the manual describes it, with an empty account, one step, and these contexts.
fn counters(build: u16, paths_and_their_steps: &[u8]) -> Vec<u8> {
    let body = [&[2], &[0; 12][..], &[1, 40, 0, 20, 0, 7], paths_and_their_steps, &[0; 11]].concat();
    let header = [&[1, 2], &build.to_be_bytes()[..], b"\x04/app\0\0\0", &numbers([body.len() as u64])].concat();
    let contents = [header, zstd::encode_all(&body[..], 1).unwrap()].concat();
    let file = [&b"\x89PGC\r\n\x1a\n\x01\0\0\0"[..], &(contents.len() as u64).to_le_bytes(), &contents].concat();
    let mut checksum = flate2::Crc::new();
    checksum.update(&file);
    [file, checksum.sum().to_le_bytes().to_vec()].concat()
}

/// One chain of calls with a count at every depth, which has `depth * (depth + 1) / 2` callers in all.
fn chain(depth: u64) -> Vec<u8> {
    let paths = [depth, 0, 20].into_iter().chain((1..depth).flat_map(|_| [2, 0]));
    counters(1, &numbers(paths.chain([depth]).chain((0..depth).flat_map(|_| [2, 0, 2, 1]))))
}

#[test]
fn the_callers_of_all_contexts_of_a_file_are_limited() {
    let scratch = Scratch::new();
    let add_up = |file: Vec<u8>| {
        scratch.write("deep", file);
        scratch.profgen("convert deep --format counters --allow-empty -o sum")
    };
    // The deepest call stack that a recording can have.
    add_up(chain(8192)).succeeds();
    let sum = scratch.read("sum");
    add_up(chain(9000)).fails_with(&["deep: the counters at byte 0", "40504500 callers", "limit of 40000000"]);
    let second = format!("deep: the counters at byte {}", chain(8192).len());
    add_up(chain(8192).repeat(2)).fails_with(&[&second, "limit of 40000000"]);
    assert_eq!(scratch.read("sum"), sum);
}

#[test]
fn a_compressed_input_is_refused_where_it_passes_its_limit() {
    let scratch = Scratch::with_fixture("walk.dwarf");
    scratch.write("profile", "main:1:1\n 0: 1\n");
    let comment = [&[b'#'; 4095][..], b"\n"].concat();
    let binary_profile = scratch.profgen("merge profile --format binary -o -").succeeds().stdout;
    let name = [b'x'; 4000];
    let mapping = [b"PERF_RECORD_MMAP2 7/7: [0x1000(0x1000) @ 0 00:00 0 0]: r-xp /", &name[..], b"\n"].concat();
    // In a pipe's perf.data, this record of 4,024 bytes gives process 7 a name.
    let naming = [&[3, 0, 0, 0, 0, 0, 0xb8, 0x0f, 7, 0, 0, 0, 7, 0, 0, 0], &name[..], &[0; 8]].concat();
    for (contents, arguments) in [
        (bomb(b"", &mapping), "convert FILE --binary walk.dwarf -o out"),
        (bomb(b"PERFILE2\x10\0\0\0\0\0\0\0", &naming), "convert FILE --binary walk.dwarf -o out"),
        (bomb(br#"{"warnings":["#, br#""","#), "report profile --stats-json FILE"),
        (bomb(br#"{"profgen_outline":1,"functions":["#, br#""","#), "remap profile --from FILE --to walk.dwarf -o out"),
        (bomb(b"", &counters(1, &[0, 0])), "convert FILE --format counters -o out"),
        (bomb(&binary_profile, b"\0"), "merge FILE -o out"),
        (bomb(b"main:1:1\n", &comment), "merge FILE -o out"),
        (bomb(b"main:1:1\n", &comment), "merge - -o out <FILE"),
        (bomb(b"", &comment), "--unsymbolized-profile FILE --binary walk.dwarf -o out"),
        (bomb(b"", b"-q "), "convert @FILE"),
    ] {
        scratch.write("FILE", contents);
        let name = if arguments.contains('<') { "-: " } else { "FILE: " };
        scratch.profgen(arguments).fails_with(&[name, "past the limit of 33554432 bytes; unpack it first"]);
    }
    scratch.write("large", vec![b' '; 65 * MIB]);
    scratch.profgen("report profile --stats-json large").fails_with(&["large: ", "limit of 67108864 bytes"]);
}

#[test]
fn a_compressed_section_is_held_against_the_size_of_its_file() {
    let mut packer = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::best());
    packer.write_all(&vec![0; 33 * MIB]).unwrap();
    let zeros = packer.finish().unwrap();
    let scratch = Scratch::with_fixture("walk.dwarf");

    // This is an extbinary profile whose only section is a compressed list of symbols.
    let section = [numbers([33 * MIB as u64, zeros.len() as u64]), zeros.clone()].concat();
    let table = [1, 3, 1, 50, section.len() as u64].map(u64::to_le_bytes).concat();
    scratch.write("profile", [numbers([u64::from_be_bytes(*b"SPROF42\x04"), 103]), table, section].concat());
    scratch.profgen("report profile").fails_with(&["profile: ", "34603008 bytes, past the limit of 33554432"]);

    if have(&["objcopy"]) {
        scratch.write("section", [&b"ZLIB"[..], &(33 * MIB as u64).to_be_bytes(), &zeros].concat());
        scratch.must("objcopy -R .debug_str --add-section .zdebug_str=section walk.dwarf");
        let run = scratch.profgen("convert walk.dwarf.flat.data --binary walk.dwarf -o out");
        run.fails_with(&["walk.dwarf: section .debug_str", "past the limit of 33554432"]);
    }
}

#[test]
fn builds_of_one_name_are_numbered_without_gaps() {
    let scratch = Scratch::new();
    scratch.write("builds", (0..300).flat_map(|build| counters(build, &[0, 0])).collect::<Vec<_>>());
    scratch.profgen("convert builds --format counters --allow-empty --output-dir out").succeeds();
    assert_eq!(std::fs::read_dir(scratch.path("out")).unwrap().count(), 300);
    for (name, build) in [("app", "0000"), ("app.2", "0001"), ("app.300", "012b")] {
        assert_eq!(scratch.must(&format!("profgen identify out/{name}.counters")), format!("{build}  /app\n"));
    }
}
