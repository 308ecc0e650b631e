//! Recordings of Arm's SPE.
#![no_main]

const VARIANTS: [&str; 3] = [
    "--binary fixtures/walk.arm",
    "--binary fixtures/walk.arm --format bolt",
    "--binary fixtures/walk.arm --format counters",
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    profgen_fuzz::convert(bytes, "convert --ignore-build-id", &VARIANTS);
});
