//! The counters file: it loses nothing, adds up in any order, knows its build, and stays readable.

use crate::support::{PROFILING_FLAGS, Scratch, have, project_path};
use crate::{CLANG, TOOLS};

/// Deals the samples of a trace's text out to the files `0`, `1` and `2`. Each gets all the mappings.
pub fn deal_out(scratch: &Scratch, trace: &str, rng: &mut fastrand::Rng) {
    let mut parts = [const { String::new() }; 3];
    let mut part = 0;
    for line in scratch.read_text(trace).split_inclusive('\n') {
        if line.contains("PERF_RECORD") {
            parts.iter_mut().for_each(|part| *part += line);
        } else {
            parts[part] += line;
            if line.contains("/P/") {
                part = rng.usize(..3);
            }
        }
    }
    parts.iter().enumerate().for_each(|(index, text)| scratch.write(&index.to_string(), text));
}

#[test]
fn any_way_through_counters_gives_the_bytes_of_the_direct_one() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (binary, kind) in
        [("walk.dwarf", "flat"), ("walk.dwarf", "hybrid"), ("walk.probe", "hybrid"), ("shapes.gcc", "hybrid")]
    {
        let scratch = Scratch::with_fixture(binary);
        let trace = format!("{binary}.{kind}.perfscript");
        deal_out(&scratch, &trace, &mut rng);
        scratch.must(&format!(
            "for part in 0 1 2; do profgen convert $part --binary {binary} --threads $((part + 1)) --format counters -o c$part; done
             profgen convert c2 c0 --format counters -o c20 && cat c1 c20 > joined"
        ));
        for format in
            ["text", "text --ignore-stack-samples", "text --skip-symbolization", "extbinary", "gcc", "bolt", "counters"]
        {
            let convert =
                |inputs: &str| scratch.converted_bytes(&format!("{inputs} --binary {binary} --format {format}"));
            let direct = convert(&trace);
            assert!(direct.len() > 300);
            for inputs in ["2 0 1", "c0 c1 c2", "1 c20", "joined"] {
                assert!(convert(inputs) == direct, "{trace} as {format} differs by way of {inputs}");
            }
        }
    }
}

#[test]
fn counters_carry_the_account() {
    let scratch = Scratch::with_fixture("walk.probe");
    let account = |input: &str| {
        scratch.profgen(&format!("convert {input} --binary walk.probe --stats-json stats -o out")).succeeds();
        scratch.read_text("stats")
    };
    scratch.must("profgen convert walk.probe.hybrid.data --binary walk.probe --format counters -o c");
    assert_eq!(account("c"), account("walk.probe.hybrid.data"));
}

/// `walk.dwarf.v1.counters` was made from `walk.dwarf.hybrid.data.gz` by the first profgen that wrote version 1. It
/// must never be made again. The expected values are counted in the text of the same trace.
#[test]
fn a_file_of_version_1_is_read() {
    let scratch = Scratch::with_fixture("walk.dwarf");
    let sample = project_path("tests/fixtures/walk.dwarf.v1.counters");
    assert_eq!(std::fs::read(&sample).unwrap()[..12], *b"\x89PGC\r\n\x1a\n\x01\0\0\0");
    let input = format!("'{}' --binary walk.dwarf", sample.display());

    let trace = scratch.read_text("walk.dwarf.hybrid.perfscript");
    let profile = scratch.converted(&format!("{input} --ignore-stack-samples"));
    let calls_of_stir =
        trace.split_whitespace().filter(|entry| entry.starts_with("0x4") && entry.contains("/0x4000002180/"));
    assert_eq!(profile.head("stir"), calls_of_stir.count() as u64);
    let samples = trace.lines().filter(|line| line.contains("/P/")).count();
    scratch.profgen(&format!("convert {input} -o out")).succeeds().says(&[&format!("{samples} samples read")]);
    assert!(
        scratch
            .converted(&format!("{input} --gen-cs-nested-profile=0 --csspgo-preinliner=0"))
            .0
            .contains("mix:0 @ stir]")
    );
}

#[test]
fn a_damaged_or_newer_file_is_refused_by_name() {
    let scratch = Scratch::with_fixture("walk.dwarf");
    let whole = scratch.converted_bytes("walk.dwarf.hybrid.data --binary walk.dwarf --format counters");
    let changed = |at: usize| [&whole[..at], &[whole[at] ^ 2], &whole[at + 1..]].concat();
    for (bytes, message) in [
        (changed(9), "is of version 514, and this profgen reads up to version 2"),
        (changed(30), "checksum"),
        (changed(whole.len() / 2), "checksum"),
        (changed(19), "ends too early"),
        (whole[..whole.len() - 1].to_vec(), "ends too early"),
        (whole[..6].to_vec(), "damaged"),
        ([&whole[..], b"\n"].concat(), "damaged"),
    ] {
        scratch.write("host/bad.counters", bytes);
        for input in ["host", "host/bad.counters"] {
            scratch
                .profgen(&format!("convert {input} --binary walk.dwarf -o out"))
                .fails_with(&["bad.counters: ", message]);
        }
    }
}

#[test]
fn many_files_add_up_alike_on_any_threads_and_the_first_damaged_one_is_named() {
    let scratch = Scratch::with_fixture("walk.dwarf");
    let one = scratch.converted_bytes("walk.dwarf.hybrid.data --binary walk.dwarf --format counters");
    (0..300).for_each(|number| scratch.write(&format!("hosts/{number:03}"), &one));
    let entries = scratch.converted("hosts/000 --binary walk.dwarf --ignore-stack-samples").head("mix");
    assert!(entries > 100);
    assert_eq!(scratch.converted("hosts --binary walk.dwarf --ignore-stack-samples").head("mix"), 300 * entries);
    let sum = |threads| scratch.converted_bytes(&format!("hosts --format counters --threads {threads}"));
    assert!(sum(1) == sum(5));

    (140..300).for_each(|number| scratch.write(&format!("hosts/{number:03}"), &one[..one.len() - 1]));
    scratch.profgen("convert hosts --format counters --threads 5 -o out").fails_with(&["hosts/140: "]);
}

/// Builds `walk.c` as `folder/app`, traces it, and makes `folder.counters`.
fn count_build(scratch: &Scratch, folder: &str, flags: &str) {
    scratch.must(&format!("mkdir {folder} && {CLANG} {PROFILING_FLAGS} {flags} walk.c walk_more.c -o {folder}/app"));
    scratch.trace(folder, "stacks=1,period=499", &format!("{folder}/app"));
    scratch.profgen(&format!("convert {folder}.data --format counters -o {folder}.counters")).succeeds();
}

#[test]
fn builds_are_sorted_out_and_never_added() {
    if !have(&TOOLS) {
        return;
    }
    for identity in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let scratch = Scratch::new();
        count_build(&scratch, "old", &format!("{identity} -O1"));
        count_build(&scratch, "new", identity);
        let all = "new.counters old.counters new.counters";
        let twice = scratch.converted_bytes("new.data new.data --binary new/app");

        let run = scratch.profgen(&format!("convert {all} --binary new/app -o -")).succeeds();
        assert!(run.says(&["old.counters: these counters are of", "in another file or build"]).stdout == twice);
        scratch
            .profgen("convert old.counters --binary new/app -o out")
            .fails_with(&["old.counters", "give that build"]);
        for format in ["text", "counters"] {
            scratch
                .profgen(&format!("convert {all} --format {format} -o out"))
                .fails_with(&["several builds", "--output-dir"]);
        }
        scratch.profgen(&format!("convert {all} --output-dir profiles")).succeeds();
        assert!(scratch.read("profiles/app.prof") == twice);

        scratch.must("cp new/app old/app");
        scratch.profgen("convert old.counters -o out").fails_with(&["it has been rebuilt"]);
        scratch.must("rm -r old new");
        scratch.profgen(&format!("convert {all} --format counters --output-dir sums")).succeeds();
        assert!(scratch.read("sums/app.2.counters") == scratch.read("old.counters"));
    }
}

#[test]
fn a_stripped_binary_is_enough_to_count_with() {
    if !have(&TOOLS) {
        return;
    }
    let scratch = Scratch::new();
    count_build(&scratch, "full", "");
    for strip in ["strip -g", "strip"] {
        scratch.must(&format!("mkdir -p host && {strip} full/app -o host/app"));
        scratch.profgen("convert full.data --binary host/app --format counters -o c").succeeds();
        assert_eq!(scratch.converted("c --binary full/app").0, scratch.converted("full.data").0, "{strip}");
    }
}

#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn counters_say_when_and_for_how_long_they_were_recorded() {
    if !have(&TOOLS) {
        return;
    }
    let scratch = Scratch::new();
    scratch.write("app.c", "volatile unsigned sum; int main(void) { for (;;) sum++; }");
    scratch.must(&format!("{CLANG} app.c -o app"));
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let before = now();
    scratch.must("for run in 1 2; do profgen record -o $run.data -- timeout 0.5 ./app; profgen convert $run.data --binary app --format counters -o $run; done");
    let after = now();
    scratch.profgen("convert 2 1 --format counters --stats-json stats -o sum").succeeds().says(&[", from 20"]);
    let statistics: serde_json::Value = serde_json::from_slice(&scratch.read("stats")).unwrap();
    let [first, last, duration] = ["first_sample", "last_sample", "duration"]
        .map(|field| statistics["outputs"][0]["counters"][field].as_f64().unwrap());
    assert!(before < first && 0.0 < duration && first + duration < last && last < after, "{statistics}");
}
