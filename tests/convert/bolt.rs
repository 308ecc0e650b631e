//! BOLT makes the same of our file as of the recording itself.

use crate::support::{Scratch, have};
use crate::{CLANG, TOOLS};

const BOLT_TOOLS: [&str; 3] = ["llvm-bolt-22", "perf2bolt-22", "perf"];
const OPTIMIZE: &str = "-reorder-blocks=ext-tsp -reorder-functions=cdsort -split-functions";

fn build(flags: &str) -> Option<Scratch> {
    if !have(&TOOLS) || !have(&BOLT_TOOLS) {
        return None;
    }
    let scratch = Scratch::new();
    scratch.must(&format!("{CLANG} {flags} -Wl,--emit-relocs walk.c walk_more.c -o app"));
    Some(scratch)
}

/// The sorted lines of the `.fdata` that perf2bolt makes.
fn fdata(scratch: &Scratch, arguments: &str) -> String {
    scratch.must(&format!("/usr/lib/llvm-22/bin/perf2bolt {arguments} -o fdata >&2 && sort fdata"))
}

#[test]
fn perf2bolt_makes_the_same_fdata_with_damaged_samples_and_stubs() {
    for flags in ["", "-no-pie -g0", "-mretpoline"] {
        let Some(scratch) = build(flags) else { return };
        scratch.trace("app", "period=211,damage=10,stacks=1", "./app");
        scratch.profgen("convert app.data --format bolt -o app.preagg").succeeds();
        let expected = fdata(&scratch, "-p app.data app");
        assert!(expected.contains("@PLT") && expected.contains("[unknown]"), "{expected}");
        assert_eq!(fdata(&scratch, "--pa -p app.preagg app"), expected, "{flags}");
    }
}

#[test]
fn mispredictions_reach_bolt_through_counters() {
    let Some(scratch) = build("") else { return };
    scratch.trace("app", "period=211", "./app");
    // An entry is two addresses and its flags, of which 2 is "predicted" and 1 "mispredicted". Every third is changed.
    let mut words: Vec<[u8; 8]> = scratch.read("app.data").as_chunks().0.to_vec();
    let is_flags = |index: &usize| {
        words[*index] == 2u64.to_le_bytes() && words[index - 1][4] == 0x40 && words[index - 2][4] == 0x40
    };
    let changed: Vec<_> = (2..words.len()).filter(is_flags).step_by(3).collect();
    changed.into_iter().for_each(|index| words[index] = 1u64.to_le_bytes());
    scratch.write("app.data", words.concat());
    scratch.must("perf script -i app.data --show-mmap-events -F ip,brstack > text");

    let expected = fdata(&scratch, "-p app.data app");
    assert!(expected.lines().any(|line| line.split(' ').nth(6) != Some("0")), "{expected}");
    for input in ["app.data", "text"] {
        scratch.must(&format!(
            "profgen convert {input} --format counters -o - | profgen convert - --format bolt -o app.preagg"
        ));
        assert_eq!(fdata(&scratch, "--pa -p app.preagg app"), expected, "{input}");
    }
}

#[test]
fn a_binary_that_bolt_has_rewritten_gives_a_profile_of_the_original() {
    let Some(scratch) = build("") else { return };
    scratch.trace("app", "period=211", "./app");
    scratch.must(&format!("profgen convert app.data --format bolt -o first && llvm-bolt-22 app -o bolted --pa -p first {OPTIMIZE} --enable-bat"));
    scratch.trace("bolted", "period=211", "./bolted");
    scratch.profgen("convert bolted.data --format bolt -o second").succeeds();

    let calls_of_stir = |fdata: String| -> f64 {
        let calls = fdata
            .lines()
            .map(|line| Vec::from_iter(line.split(' ')))
            .filter(|fields| fields.len() == 8 && fields[4].starts_with("stir") && fields[5] == "0");
        calls.map(|fields| fields[7].parse::<f64>().unwrap()).sum()
    };
    let original = calls_of_stir(fdata(&scratch, "--pa -p first app"));
    let translated = calls_of_stir(fdata(&scratch, "--pa -p second bolted"));
    assert!(original > 100.0 && (translated / original - 1.0).abs() < 0.2, "{translated} calls, not {original}");
    assert_eq!(
        scratch.must(&format!("llvm-bolt-22 app -o again -data fdata {OPTIMIZE} >&2 && ./again")),
        scratch.must("./app")
    );
}

#[test]
fn timer_samples_and_the_older_records_are_read() {
    let Some(scratch) = build("-no-pie") else { return };
    let stir = scratch.must("nm app | sed -n 's/ t stir$//p'");
    scratch.write("timer", format!(" {stir}").repeat(7));
    scratch.profgen("convert timer --binary app --format bolt -o app.preagg").succeeds().says(&["`-ba`"]);
    assert_eq!(fdata(&scratch, "-ba --pa -p app.preagg app"), "1 stir/1 0 7\nno_lbr\n");

    scratch.trace("app", "period=211", "./app");
    scratch.profgen("convert app.data --format bolt --bolt-version 19 -o app.preagg").succeeds();
    assert!(scratch.read_text("app.preagg").lines().all(|line| line.starts_with(['B', 'F', 'f'])));
    let whole = fdata(&scratch, "-p app.data app");
    let older = fdata(&scratch, "--pa -p app.preagg app");
    let same = whole.lines().filter(|line| older.lines().any(|other| other == *line)).count();
    assert!(same * 10 >= whole.lines().count() * 9, "{older}\nis far from\n{whole}");
}

#[test]
fn another_build_without_a_build_id_is_noticed_in_every_format() {
    let Some(scratch) = build("-Wl,--build-id=none") else { return };
    scratch.trace("app", "period=211", "./app");
    scratch.must(&format!(
        "mkdir other && {CLANG} -O0 -Wl,--build-id=none -fbasic-block-address-map walk.c walk_more.c -o other/app"
    ));
    for format in ["text", "gcc", "bolt", "counters"] {
        let said =
            |binary| scratch.profgen(&format!("convert app.data --binary {binary} --format {format} -o out")).stderr;
        assert!(said("other/app").contains("not the recorded build"), "{format}: {}", said("other/app"));
        assert!(!said("app").contains("not the recorded build"), "{format}: {}", said("app"));
    }
    let propeller = scratch.profgen("convert app.data --binary other/app --format propeller -o out");
    propeller.says(&["not the recorded build"]);
}
