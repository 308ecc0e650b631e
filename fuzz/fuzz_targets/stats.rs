//! The file of `--stats-json`, in each kind of report.
#![no_main]

const LINES: [&str; 3] = [
    "report built/walk.prof --stats-json INPUT",
    "report built/walk.prof --stats-json INPUT --json",
    "report built/walk.prof --stats-json INPUT --html /dev/null",
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| profgen_fuzz::subcommand(bytes, &LINES));
