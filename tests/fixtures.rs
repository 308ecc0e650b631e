//! Checked-in binaries and traces against what llvm-profgen-22 made of them. Needs no tools.

mod support;

use support::{Scratch, assert_same, project_path};

fn check_cases_of(binary: &str) {
    let scratch = Scratch::with_fixture(binary);
    let cases = std::fs::read_to_string(project_path("tests/fixtures/cases")).unwrap();
    let cases: Vec<Vec<_>> = cases.lines().map(|line| line.split_whitespace().collect()).collect();
    assert!(cases.iter().any(|case| case[1] == binary));
    for case in cases.iter().filter(|case| case[1] == binary) {
        let expected = scratch.read(&format!("expected/{}", case[0]));
        let kind = case[2];
        let options = case[3..].join(" ");
        for (input, suffix, threads) in
            [("perfscript", "perfscript", 1), ("perfscript", "perfscript", 7), ("perfdata", "data", 2)]
        {
            let run = scratch.profgen(&format!(
                "--binary {binary} --{input} {binary}.{kind}.{suffix} {options} --threads {threads} -o -"
            ));
            let run = run.succeeds();
            assert_same(&run.text(), &String::from_utf8_lossy(&expected), &run.command);
            assert_eq!(run.stdout, expected, "{}", run.command);
        }
    }
}

#[test]
fn c_with_lines() {
    check_cases_of("walk.dwarf");
}

#[test]
fn c_with_probes() {
    check_cases_of("walk.probe");
}

#[test]
fn cpp_from_gcc() {
    check_cases_of("shapes.gcc");
}

#[test]
fn rust() {
    check_cases_of("primes.rust");
}

#[test]
fn counters_read_back_give_the_profile_of_their_recording() {
    for (binary, kind) in [("walk.dwarf", "flat"), ("walk.probe", "hybrid")] {
        let scratch = Scratch::with_fixture(binary);
        let ours =
            scratch.our_text(&format!("--binary {binary} --unsymbolized-profile expected/{binary}.{kind}.counters"));
        assert_same(&ours, &scratch.read_text(&format!("expected/{binary}.{kind}.txt")), binary);
    }
}

#[test]
fn every_format_reads_back() {
    let scratch = Scratch::with_fixture("walk.dwarf");
    for format in ["txt", "binary", "extbinary"] {
        let ours =
            scratch.our_text(&format!("--binary walk.dwarf --llvm-sample-profile expected/walk.dwarf.flat.{format}"));
        assert_same(&ours, &scratch.read_text("expected/walk.dwarf.flat.txt"), format);
    }
}

#[test]
fn the_library_converts_too() {
    let scratch = Scratch::with_fixture("walk.dwarf");
    let conversion =
        profgen::Conversion::from_perf_data(scratch.path("walk.dwarf"), scratch.path("walk.dwarf.flat.data"));
    let converted = conversion.write_to(scratch.path("out")).unwrap();
    assert_eq!(scratch.read("out"), scratch.read("expected/walk.dwarf.flat.extbinary"));
    let samples = scratch.read_text("walk.dwarf.flat.perfscript").lines().filter(|line| line.contains("/0x")).count();
    assert_eq!(converted.samples_read, samples as u64);
}
