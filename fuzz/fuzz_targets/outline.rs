//! Outlines, as the old build and as the new one. They are read without gzip too, which lets the fuzzer change the JSON.
#![no_main]

const LINES: [&str; 3] = [
    "remap built/walk.prof --from INPUT --to fixtures/walk.dwarf.v1.outline.json.gz -o /dev/null",
    "remap built/walk.prof --from fixtures/walk.dwarf.v1.outline.json.gz --to INPUT -o /dev/null",
    "remap built/walk.prof --from INPUT --to INPUT -o /dev/null",
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| profgen_fuzz::subcommand(bytes, &LINES));
