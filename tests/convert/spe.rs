//! Arm's SPE: single branches become the ranges that ran, whatever form they come in, and reach every output.

use std::collections::BTreeMap;

use crate::support::{Scratch, have, project_path, recordings_of_others, skip};
use crate::{CLANG, TOOLS, assert_ratio};

const ARM_TOOLS: [&str; 2] = ["qemu-aarch64", "aarch64-linux-gnu-gcc"];

fn build(flags: &str) -> Option<Scratch> {
    if !have(&TOOLS) || !have(&ARM_TOOLS) {
        return None;
    }
    let scratch = Scratch::new();
    scratch.must(&format!("{CLANG} --target=aarch64-linux-gnu -static {flags} walk.c walk_more.c -o app"));
    Some(scratch)
}

/// The counts of the ranges that `--skip-symbolization` shows, by their text.
fn ranges(scratch: &Scratch, arguments: &str) -> BTreeMap<String, u64> {
    let text = scratch.converted(&format!("{arguments} --skip-symbolization --use-offset=0")).0;
    let rows = text.lines().filter(|line| !line.contains("->")).filter_map(|line| line.trim().split_once(':'));
    rows.map(|(range, count)| (range.to_owned(), count.parse().unwrap())).collect()
}

/// AutoFDO's tools make these ranges of a real machine's counts, if they have no disassembly. Here the code is all
/// `nop`, so only the sampled addresses are known to be branches.
#[test]
#[ignore = "needs the published counts, in the folder that PROFGEN_RECORDINGS names"]
fn published_counts_give_the_published_ranges() {
    let counts = std::fs::read_to_string(recordings_of_others().join("arm-spe/counts.txt")).unwrap();
    let scratch = Scratch::new();
    scratch.write(
        "nops.s",
        ".globl _start\n.type _start, %function\n_start: .fill 330000, 4, 0xd503201f\n.size _start, . - _start",
    );
    scratch.must(
        "clang-22 --target=aarch64-linux-gnu -g -nostdlib -static -fuse-ld=lld -Wl,--image-base=0,-Ttext=0x10000 nops.s -o app",
    );
    let sample = |line: &str| {
        let numbers: Vec<u64> = line.split(' ').skip(1).map(|number| number.parse().unwrap()).collect();
        let (source, target, flags) = match numbers[..] {
            [source, target, _] => (source, target, "P"),
            _ => (numbers[0], 0, "PN"),
        };
        format!("{}\n {source:x} {source:#x}/{target:#x}/{flags}/-/-/0/COND/-\n", numbers.last().unwrap())
    };
    scratch.write("spe.txt", counts.lines().map(sample).collect::<String>());
    let ranges = ranges(&scratch, "spe.txt --binary app");
    assert_eq!((ranges.len(), ranges.values().sum::<u64>()), (32, 1_263_256), "{ranges:?}");
    assert_eq!(ranges["45810-4582c"], 247_609);
}

#[test]
fn every_form_gives_the_same_profile() {
    let Some(scratch) = build("") else { return };
    for previous_targets in [0, 1] {
        for form in 1..=4 {
            scratch.trace(
                &format!("form{form}"),
                &format!("spe={form},pbt={previous_targets},period=31,pid=7"),
                "./app",
            );
        }
        scratch.must("profgen convert form3.data --format counters -o counters");
        for format in ["text", "gcc", "bolt"] {
            let convert = |input: &str| scratch.converted_bytes(&format!("{input} --binary app --format {format}"));
            let expected = convert("form1.data");
            assert!(expected.len() > 1000);
            for input in [
                "form2.data",
                "form3.data --threads 3",
                "- < <(cat form3.data)",
                "form4.data",
                "form4.perfscript",
                "counters",
            ] {
                assert!(convert(input) == expected, "{input} as {format}, with pbt={previous_targets}");
            }
        }
    }
}

/// With every branch sampled, the ranges must be those that ran. A branch stack of every 32 shows them too.
#[test]
fn lines_and_probes_get_the_counts_of_the_run() {
    for flags in ["", "-fno-debug-info-for-profiling -fpseudo-probe-for-profiling"] {
        let Some(scratch) = build(flags) else { return };
        scratch.trace("stacks", "period=61", "./app");
        scratch.profgen("convert stacks.data -o stacks.prof").succeeds();
        for previous_targets in [0, 1] {
            scratch.trace("spe", &format!("spe=1,pbt={previous_targets},period=1"), "./app");
            // The program calls `step` 64 times and `sum` once in each of 200 rounds.
            let profile = scratch.converted("spe.data");
            let samples_each = 1 + previous_targets;
            assert_eq!([profile.head("step"), profile.head("sum")], [12_800, 200].map(|calls| calls * samples_each));

            scratch.profgen("convert spe.data -o spe.prof").succeeds();
            let report = scratch.must("llvm-profdata-22 overlap --sample stacks.prof spe.prof");
            let similarity =
                report.lines().find_map(|line| line.trim().strip_prefix("Whole program profile similarity: "));
            assert!(similarity.unwrap().trim_end_matches('%').parse::<f64>().unwrap() > 96.0, "{flags}: {report}");
        }
    }
}

#[test]
fn a_branch_that_is_not_taken_counts_for_the_line_after_it() {
    let Some(scratch) = build("") else { return };
    let source = "volatile unsigned sum;\n__attribute__((noinline)) void leaf(unsigned i) {\n  sum++;\n  if (i % 4)\n    sum += i;\n}\n\
                  int main(void) { for (unsigned i = 0; i < 40000; i++) leaf(i); }";
    scratch.write("leaf.c", source);
    scratch.must(&format!("{CLANG} --target=aarch64-linux-gnu -static leaf.c -o app"));
    for previous_targets in [0, 1] {
        scratch.trace("spe", &format!("spe=2,pbt={previous_targets},period=23"), "./app");
        let profile = scratch.converted("spe.data");
        assert_ratio(profile.count("leaf", 3), profile.count("leaf", 1), 0.75, &profile);
        assert_ratio(profile.head("leaf"), profile.count("leaf", 1), 1.0, &profile);
    }
}

#[test]
fn bolt_and_propeller_take_it() {
    let Some(scratch) = build("-Wl,--emit-relocs -fbasic-block-address-map") else { return };
    if !have(&["perf2bolt-22"]) {
        return;
    }
    scratch.trace("spe", "spe=1,period=1", "./app");
    scratch.profgen("convert spe.data --format bolt -o app.preagg").succeeds();
    let fdata = scratch.must("/usr/lib/llvm-22/bin/perf2bolt --pa -p app.preagg app -o fdata >&2 && cat fdata");
    assert!(fdata.lines().any(|line| line.starts_with("1 main ") && line.ends_with(" 1 sum 0 0 200")), "{fdata}");

    scratch.profgen("convert spe.data --format propeller -o clusters --symbol-order order").succeeds();
    let clusters = scratch.read_text("clusters");
    assert!(clusters.contains("f step\n") && !clusters.contains("f unused\n"), "{clusters}");
}

#[test]
fn perf_reads_the_tracers_packets_as_we_do() {
    let Some(scratch) = build("") else { return };
    if !have(&["perf"]) {
        return;
    }
    scratch.trace("spe", "spe=2,period=97,pid=7", "./app");
    let text = scratch.read_text("spe.perfscript");
    let sources = text.lines().filter_map(|line| Some(line.strip_prefix(" 7 0x")?.split_once('/')?.0));
    let expected: String = sources.map(|source| format!("7 {source}\n")).collect();
    let shown = scratch.shell("perf script -i spe.data --itrace=i1i -F hw:tid,ip | awk '{ print $1, $2 }'");
    if shown.stderr.contains("not compiled") {
        return skip("this perf has no SPE decoder");
    }
    assert!(expected.len() > 10_000 && shown.text() == expected, "{}", shown.stderr);
    let not_taken = scratch.must("perf report -i spe.data -D | grep -c NOT-TAKEN");
    assert_eq!(not_taken.trim().parse(), Ok(text.matches("/PN/").count()));
    let samples = expected.lines().count();
    scratch.profgen("convert spe.data -o out").succeeds().says(&[&format!("{samples} samples read")]);
}

#[test]
fn the_bare_form_sends_spe_to_convert() {
    let scratch = with_arm_fixture();
    scratch.profgen("--binary walk.arm --perfdata spe.data -o out").fails_with(&[
        "spe.data",
        "SPE",
        "`profgen convert`",
    ]);
}

pub fn with_arm_fixture() -> Scratch {
    let scratch = Scratch::new();
    let fixture = project_path("tests/fixtures/walk.arm");
    let fixture = fixture.display();
    scratch.must(&format!(
        "cp '{fixture}' . && for file in spe.data spe.perfscript; do zcat '{fixture}'.$file.gz > $file; done"
    ));
    scratch
}

/// `walk.arm.v2.counters` was made from `walk.arm.spe.data.gz` by the first profgen that wrote version 2. It must never
/// be made again. The expected values are counted in the text of the same trace.
#[test]
fn a_counters_file_of_version_2_is_read() {
    let scratch = with_arm_fixture();
    let sample = project_path("tests/fixtures/walk.arm.v2.counters");
    assert_eq!(std::fs::read(&sample).unwrap()[..12], *b"\x89PGC\r\n\x1a\n\x02\0\0\0");
    let input = format!("'{}' --binary walk.arm", sample.display());

    let trace = scratch.read_text("spe.perfscript");
    let calls_of_stir = trace.matches("/0x550001134c/").count() as u64;
    assert!(calls_of_stir > 10);
    assert_eq!(scratch.converted(&input).head("stir"), calls_of_stir);
    let samples = trace.lines().filter(|line| line.contains("/P")).count();
    scratch.profgen(&format!("convert {input} -o out")).succeeds().says(&[&format!("{samples} samples read")]);
}
