//! Inputs are known by their contents, and the binary is found.

use crate::support::{Scratch, have};
use crate::{CLANG, TOOLS};

const DATA: &str = "walk.dwarf.flat.data";
const TEXT: &str = "walk.dwarf.flat.perfscript";

#[test]
fn every_kind_of_input_gives_the_same_profile_whatever_its_name() {
    let scratch = Scratch::with_fixture("walk.dwarf");
    scratch.must(&format!("profgen convert {DATA} --binary walk.dwarf --format counters -o c.data"));
    scratch.must(&format!("cp {DATA} d.txt; gzip -c {TEXT} > t.counters; gzip -c c.data > packed; cp {TEXT} ./-t"));
    let expected = scratch.converted_bytes(&format!("{DATA} --binary walk.dwarf"));
    for input in ["c.data", "d.txt", "t.counters", "packed", "- < d.txt", "- < c.data", "- < t.counters", "-ps d.txt"] {
        assert_eq!(scratch.converted_bytes(&format!("--binary walk.dwarf {input}")), expected, "{input}");
    }
    assert_eq!(scratch.profgen("convert --binary walk.dwarf -o - -- -t").succeeds().stdout, expected);
}

#[test]
fn mixed_inputs_and_folders_add_up() {
    let scratch = Scratch::with_fixture("walk.dwarf");
    scratch.must(&format!("mkdir -p 'my runs/host' && cp {DATA} 'my runs' && cp {TEXT} 'my runs/host'"));
    scratch.must(&format!("profgen convert {DATA} --binary walk.dwarf --format counters -o 'my runs/host/c'"));
    scratch.must("cp walk.dwarf walk.c 'my runs' && echo x > 'my runs/.hidden' && mkfifo 'my runs/pipe'");

    let once = scratch.converted(&format!("{DATA} --binary walk.dwarf"));
    let run = scratch.profgen("convert 'my runs' --binary walk.dwarf --format text -o sum").succeeds();
    run.says(&["walk.c: passed over in its folder", "walk.dwarf: passed over in its folder, because it is a program"]);
    let sum = crate::TextProfile(scratch.read_text("sum"));
    assert!(once.head("mix") > 100);
    assert_eq!(sum.head("mix"), 3 * once.head("mix"));

    scratch.profgen("convert 'my runs' --binary walk.dwarf -o 'my runs/host/c'").fails_with(&["also an input"]);
    scratch.must("mkdir empty loop && ln -s . loop/self");
    scratch.profgen("convert empty -o out").fails_with(&["empty: the folder is empty"]);
    scratch.profgen("convert loop -o out").fails_with(&["loop of links"]);
}

#[test]
fn unsymbolized_text_gives_the_oracles_profile_and_mixes_with_nothing() {
    let scratch = Scratch::with_fixture("walk.dwarf");
    scratch.add_fixture("walk.probe");
    let text = "expected/walk.dwarf.flat.counters";
    let from_pipe = scratch.converted(&format!("- --binary walk.dwarf < {text}"));
    assert_eq!(from_pipe.0, scratch.read_text("expected/walk.dwarf.flat.txt"));
    assert!(scratch.converted("expected/walk.probe.hybrid.counters --binary walk.probe").0.contains("!CFGChecksum"));
    for inputs in [format!("{text} {DATA}"), format!("{DATA} {text}")] {
        scratch.profgen(&format!("convert {inputs} --binary walk.dwarf -o out")).fails_with(&["adds up only with"]);
    }
    scratch
        .profgen(&format!("convert {text} --binary walk.dwarf --format bolt -o out"))
        .fails_with(&["give recordings"]);
}

#[test]
fn mistakes_name_their_remedy() {
    let scratch = Scratch::with_fixture("walk.dwarf");
    scratch.must(&format!("profgen convert {DATA} --binary walk.dwarf --format counters -o c"));
    for (arguments, message) in [
        ("convert -o out", "no input"),
        ("convert c", "no output"),
        ("convert gone -o out", "gone"),
        ("convert walk.dwarf -o out", "it is a program: give it to --binary"),
        ("convert - - -o out", "only once"),
        ("convert c --binary walk.dwarf --binary walk.c -o out", "--output-dir"),
        ("convert c --binary walk.dwarf --pid 1 -o out", "when the counters are made"),
        ("convert c --binary walk.dwarf --symbol-order order -o out", "needs --format=propeller"),
        ("convert c --binary walk.dwarf --format propeller -o out", "-fbasic-block-address-map"),
        ("convert c --binary walk.dwarf --format bolt --skip-symbolization -o out", "drop one"),
        ("--binary walk.dwarf --perfdata c -o out", "is a counters file: give it to `profgen convert`"),
        ("--binary walk.dwarf --unsymbolized-profile c -o out", "is a counters file: give it to `profgen convert`"),
    ] {
        scratch.profgen(arguments).fails_with(&[message]);
        assert!(!scratch.path("out").exists(), "{arguments}");
    }
}

#[test]
fn the_help_shows_a_dozen_options_and_the_hidden_help_those_of_the_bare_form() {
    let scratch = Scratch::new();
    let options = |command| {
        scratch.must(command).lines().filter(|line| line.starts_with("  -")).map(str::to_owned).collect::<Vec<_>>()
    };
    assert_eq!(options("profgen convert --help").len(), 12);
    assert_eq!(options("profgen convert --help-hidden"), options("profgen --help-hidden"));
}

#[test]
fn one_output_is_for_the_program_though_its_library_does_the_work() {
    if !have(&TOOLS) {
        return;
    }
    let scratch = Scratch::new();
    scratch.write("lib.c", "volatile int sum; void work(void) { for (int i = 0; i < 300; i++) sum += i; }");
    scratch.write("app.c", "void work(void); int main(void) { for (int i = 0; i < 9000; i++) work(); }");
    scratch.must(&format!("{CLANG} -shared -fPIC lib.c -o libwork.so && {CLANG} app.c ./libwork.so -o app"));
    scratch.trace("app", "period=211", "./app");

    let expected = scratch.converted_bytes("app.data --binary app");
    scratch.profgen("convert app.data -o out").succeeds().says(&["to out, from /", "/app\n", "libwork.so"]);
    assert_eq!(scratch.read("out"), expected);

    scratch.profgen("convert app.data --format counters --output-dir all").succeeds();
    assert_eq!(scratch.converted_bytes("all"), expected);
    assert_eq!(
        scratch.converted_bytes("all/libwork.so.counters"),
        scratch.converted_bytes("app.data --binary libwork.so")
    );
    // Each branch is in the account of one file, so the summary of all files is that of the recording.
    let summary =
        |inputs| scratch.profgen(&format!("convert {inputs} --binary app --binary libwork.so --output-dir p")).stderr;
    let share_kept =
        |inputs| summary(inputs).lines().find(|line| line.contains("of the recorded work")).unwrap().to_owned();
    assert_eq!(share_kept("all"), share_kept("app.data"));

    scratch.must("strip -g app");
    scratch.profgen("convert app.data -o out").fails_with(&["no sampled program", "--binary"]);
    assert_eq!(scratch.read("out"), expected);
}
