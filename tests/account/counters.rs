//! Unsymbolized profiles as inputs.

use super::support::{Scratch, have};
use super::{COMPILE, Converted, TOOLS, build};

#[test]
fn their_losses_are_those_of_the_recording() {
    if !have(&TOOLS) {
        return;
    }
    let scratch = build("-g", "");
    for stacks in [0, 1] {
        scratch.trace("app", &format!("stacks={stacks},period=211"), "./app");
        scratch.must("profgen --binary app --perfdata app.data --skip-symbolization -o counters");
        let converted = Converted::with(&scratch, "--binary app -up counters").has("no_debug_info", 75.0);
        assert!(!converted.run.stderr.contains("do not fit"), "{}", converted.run.stderr);
    }
}

#[test]
fn one_file_of_another_build_among_many_is_named() {
    if !have(&TOOLS) {
        return;
    }
    let scratch = build("-g", "-g");
    scratch.must(&format!("{COMPILE} -O0 -g main.c part.c -o other"));
    for name in ["app", "other"] {
        scratch.trace(name, "period=211,damage=2", &format!("./{name}"));
        scratch
            .must(&format!("profgen --binary {name} --perfdata {name}.data --skip-symbolization -o {name}.counters"));
    }
    let inputs = "-up app.counters ".repeat(30) + "-up other.counters";
    for options in ["", "--skip-symbolization"] {
        let run = scratch.profgen(&format!("--binary app {inputs} {options} -o out")).succeeds();
        let warnings: Vec<_> = run.stderr.lines().filter(|line| line.contains("do not fit")).collect();
        assert!(matches!(warnings[..], [only] if only.contains("other.counters")), "{}", run.stderr);
    }
}

#[test]
fn flat_counters_are_not_lost_among_contexts() {
    let scratch = Scratch::with_fixture("walk.dwarf");
    scratch.must("cp expected/walk.dwarf.{flat,hybrid}.counters . && cat walk.dwarf.{flat,hybrid}.counters > both");
    for inputs in ["-up walk.dwarf.hybrid.counters -up walk.dwarf.flat.counters", "-up both"] {
        scratch.profgen(&format!("--binary walk.dwarf {inputs} -o out")).fails_with(&["--ignore-stack-samples"]);
    }
}

#[test]
fn sums_stop_at_the_largest_count() {
    let scratch = Scratch::with_fixture("walk.dwarf");
    // Both ranges are in `mix`, and they overlap.
    scratch.write("huge", format!("1\n115e-116a:{}\n0\n", u64::MAX));
    scratch.write("same", "1\n115e-116a:5\n0\n");
    scratch.write("within", "1\n116a-116a:5\n0\n");
    for other in ["same", "within"] {
        let profile = scratch.our_text(&format!("--binary walk.dwarf -up huge -up {other}"));
        assert!(profile.starts_with(&format!("mix:{}:0\n", u64::MAX)), "{profile}");
        assert!(profile.contains(&format!(" 0.1: {}\n", u64::MAX)), "{profile}");
    }
    let counters = scratch.our_text("--binary walk.dwarf -up huge -up same --skip-symbolization");
    assert_eq!(counters, scratch.read_text("huge"));

    // A recording's samples can have weights.
    let script = scratch.read_text("walk.dwarf.flat.perfscript");
    let weighted = script.lines().map(|line| {
        if line.starts_with("PERF") { format!("{line}\n") } else { format!("{}\n{line}\n", u64::MAX / 2 + 1) }
    });
    scratch.write("heavy.txt", weighted.collect::<String>());
    let counters = scratch.our_text("--binary walk.dwarf --perfscript heavy.txt --skip-symbolization");
    assert!(counters.contains(&format!("\n115e-116a:{}\n", u64::MAX)), "{counters}");
}

#[test]
fn timer_samples_can_be_counted_without_debug_information() {
    let scratch = Scratch::with_fixture("walk.dwarf");
    scratch.must("sed 's| 0x[0-9a-f]*/.*||' walk.dwarf.flat.perfscript > timer.txt");
    scratch.must("mkdir host && strip --strip-debug walk.dwarf -o host/walk.dwarf");
    scratch.must("profgen --binary host/walk.dwarf --perfscript timer.txt --skip-symbolization -o counters");
    let through_counters = scratch.profgen("--binary walk.dwarf -up counters --format text -o -").succeeds();
    assert_eq!(through_counters.text(), scratch.our_text("--binary walk.dwarf --perfscript timer.txt"));
    assert!(!through_counters.stderr.contains("do not fit"), "{}", through_counters.stderr);
}
