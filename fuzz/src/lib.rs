//! Each target gives its bytes to a whole run of the command, so that what a parser lets through is tested as well.

use std::ffi::OsString;
use std::io::Write;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures");
/// `fuzz/run` puts what it builds here.
pub const BUILT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/built");

/// Saves `bytes` in a file, and returns the words of `line` with its path for `INPUT`, and its folders in full.
pub fn arguments(bytes: &[u8], line: &str) -> Vec<OsString> {
    let input = std::env::temp_dir().join(format!("profgen-fuzz-{}", std::process::id()));
    // Truncating to zero would make some file systems flush.
    let mut file = std::fs::File::options().write(true).create(true).truncate(false).open(&input).unwrap();
    file.write_all(bytes).and_then(|()| file.set_len(bytes.len() as u64)).unwrap();
    let word = |word: &str| match word.split_once('/') {
        Some(("fixtures", rest)) => format!("{FIXTURES}/{rest}").into(),
        Some(("built", rest)) => format!("{BUILT}/{rest}").into(),
        _ => word.replace("INPUT", input.to_str().unwrap()).into(),
    };
    line.split(' ').map(word).collect()
}

/// Converts with one of `variants`, which the length of `bytes` picks.
pub fn convert(bytes: &[u8], input_option: &str, variants: &[&str]) {
    let variant = variants[bytes.len() % variants.len()];
    profgen::fuzzing::run(arguments(bytes, &format!("{input_option} INPUT {variant} --threads 1 -o /dev/null")));
}

/// Runs one of `lines`, which the length of `bytes` picks. Each starts with a subcommand.
pub fn subcommand(bytes: &[u8], lines: &[&str]) {
    profgen::fuzzing::run_subcommand(arguments(bytes, lines[bytes.len() % lines.len()]));
}

/// Both kinds of binary, and the main ways through the shaping.
pub const BINARIES: [&str; 4] = [
    "--binary fixtures/walk.dwarf",
    "--binary fixtures/walk.probe",
    "--binary fixtures/walk.dwarf --format text --gen-cs-nested-profile=0 --csspgo-preinliner=0",
    "--binary fixtures/walk.probe --format text --trim-cold-profile --show-detailed-warning",
];
