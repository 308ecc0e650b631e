//! A file that is written to during a conversion gives an error that names it.

use super::Fixture;

/// The binary is opened before the recording, so `change` runs when it is mapped and no sample has been read.
fn convert_during(fixture: &Fixture, change: &str, arguments: &str) -> super::support::Run {
    fixture.scratch.shell(&format!(
        "mkdir results && echo old > results/out && mkfifo pipe
         timeout 60 profgen {arguments} --perfscript pipe --format text -o results/out &
         timeout 60 bash -c 'exec > pipe; {change}; cat made.txt'
         wait $!"
    ))
}

#[test]
fn a_file_that_shrinks_or_is_overwritten_is_an_error() {
    for (change, arguments, file) in [
        (": > walk.dwarf", "--binary walk.dwarf", "walk.dwarf"),
        ("truncate -s 5000 walk.dwarf", "--binary walk.dwarf --skip-symbolization", "walk.dwarf"),
        (": > walk.dwarf; rm walk.dwarf", "--binary walk.dwarf", "walk.dwarf"),
        ("cp /bin/bash walk.dwarf", "--binary walk.dwarf", "walk.dwarf"),
        (": > walk.debug", "--binary stripped --debug-binary walk.debug", "walk.debug"),
    ] {
        let fixture = Fixture::new();
        convert_during(&fixture, change, arguments)
            .fails_with(&[&format!("error: {file}: the file shrank or changed while it was being read")]);
        assert_eq!(fixture.scratch.must("ls -A results; cat results/out"), "out\nold\n", "{change}");
    }
}

#[test]
fn a_binary_that_a_new_one_is_renamed_over_is_still_read() {
    let fixture = Fixture::new();
    convert_during(&fixture, "mv stripped walk.dwarf", "--binary walk.dwarf").succeeds();
    fixture.check_profile("results/out");
}
