//! Binaries: layout, instructions, DWARF and pseudo probes.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let inputs = [
        "--up fixtures/expected/walk.dwarf.flat.counters --fill-zero-for-all-funcs",
        "--up fixtures/expected/walk.probe.hybrid.counters",
        "--show-disassembly-only --show-source-locations --show-pseudo-probe",
    ];
    // Our own rules read more of the binary: its stubs, its tables of patches and its folded functions.
    let own_rules = ["fixtures/walk.dwarf.v1.counters --ignore-build-id"];
    match bytes.len() % 4 {
        0 => profgen_fuzz::convert(bytes, "convert --binary", &own_rules),
        _ => profgen_fuzz::convert(bytes, "--binary", &inputs),
    }
});
