//! No output replaces an input, and a run that fails leaves all its old outputs whole.

use crate::support::Scratch;

const CONVERT: &str = "--binary walk.dwarf --perfdata walk.dwarf.flat.data";

/// The names and checksums of all files.
fn contents(scratch: &Scratch) -> String {
    scratch.must("find . -type f | sort | xargs cksum")
}

#[test]
fn an_output_that_is_an_input_is_refused_under_any_name() {
    let scratch = Scratch::with_fixture("walk.dwarf");
    scratch.must(&format!("profgen {CONVERT} -o app.prof --stats-json stats.json"));
    scratch.must(&format!("profgen {CONVERT} --skip-symbolization -o app.counters"));
    scratch.must("ln -s walk.dwarf.flat.data symbolic; ln walk.dwarf.flat.data hard; ln -s . here");
    scratch.must("mkdir profiles; ln -s ../walk.dwarf.flat.data profiles/walk.dwarf.prof; cp /bin/true program");
    scratch.write("options", CONVERT);
    let before = contents(&scratch);

    let runs = [
        format!("{CONVERT} -o walk.dwarf.flat.data"),
        format!("{CONVERT} -o walk.dwarf"),
        format!("{CONVERT} -o symbolic"),
        format!("{CONVERT} -o hard"),
        format!("{CONVERT} -o here/walk.dwarf.flat.data"),
        format!("{CONVERT} -o new.prof --stats-json walk.dwarf.flat.data"),
        format!("{CONVERT} --output-dir profiles"),
        "--binary walk.dwarf --perfdata - -o walk.dwarf.flat.data <walk.dwarf.flat.data".into(),
        "--binary walk.dwarf --unsymbolized-profile app.counters -o app.counters".into(),
        "--binary walk.dwarf --llvm-sample-profile app.prof -o app.prof".into(),
        "@options -o options".into(),
        "report app.prof --html app.prof".into(),
        "report app.prof --stats-json stats.json --html stats.json".into(),
        "report app.prof --binary walk.dwarf --html walk.dwarf".into(),
        "record -o program -- ./program".into(),
    ];
    for arguments in runs {
        scratch.profgen(&arguments).fails_with(&["also an input of this run", "name another file"]);
        assert_eq!(contents(&scratch), before, "{arguments}");
    }
    // A run can find a program by itself, so none is replaced.
    scratch.profgen(&format!("{CONVERT} -o program")).fails_with(&["a program or a debug file"]);
    assert_eq!(contents(&scratch), before);
}

#[test]
fn a_failed_run_replaces_none_of_its_outputs() {
    let scratch = Scratch::with_fixture("walk.dwarf");
    scratch.write("old.prof", "the old profile");
    scratch.write("old.json", "the old statistics");
    scratch.write("garbage.data", "not a recording");
    let before = contents(&scratch);

    let runs = [
        (format!("{CONVERT} -o old.prof --stats-json absent/new.json"), "absent/new.json"),
        (format!("{CONVERT} -o absent/new.prof --stats-json old.json"), "absent/new.prof"),
        (format!("{CONVERT} -o old.prof --stats-json /dev/full"), "/dev/full"),
        (format!("{CONVERT} -o old.prof --stats-json ./old.prof"), "the same file"),
        (format!("{CONVERT} --perfdata garbage.data -o old.prof --stats-json old.json"), "garbage.data"),
    ];
    for (arguments, cause) in runs {
        let run = scratch.profgen(&arguments).fails_with(&[cause]);
        assert!(!run.stderr.contains("is in the profile"), "{}", run.stderr);
        assert_eq!(contents(&scratch), before, "{arguments}");
    }
}
