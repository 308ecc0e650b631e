//! Block address maps. The input takes the place of the map in a binary that `fuzz/run` has built and traced.
#![no_main]

use std::sync::LazyLock;

const MAP_TYPE: u32 = 0x6fff_4c0a;

static BINARY: LazyLock<Vec<u8>> =
    LazyLock::new(|| std::fs::read(format!("{}/walk.mapped", profgen_fuzz::BUILT)).unwrap());

libfuzzer_sys::fuzz_target!(|map: &[u8]| {
    // A section's header has its type at byte 4, and its place and size at 24. The table of them ends the file.
    let header = BINARY.windows(4).rposition(|word| word == MAP_TYPE.to_le_bytes()).unwrap() - 4;
    let mut binary = [&BINARY[..], map].concat();
    binary[header + 24..header + 40].copy_from_slice(&[BINARY.len(), map.len()].map(usize::to_le_bytes).concat());
    profgen_fuzz::convert(&binary, "convert built/walk.mapped.counters --binary", &["--format propeller"]);
});
