//! Other tools read the recording, and find in it what the source of `calls.c` says.

use crate::support::{PROFGEN, Scratch, run, stderr, succeed, tool};

fn recorded(options: &[&str]) -> Scratch {
    let scratch = Scratch::with(&[]);
    scratch.build("calls", "calls", &["-no-pie", "-Wl,--build-id=0x0123456789abcdef0123456789abcdef01234567"]);
    scratch.record(&[options, &["./calls"]].concat());
    scratch
}

/// `count` gives the calls of the function with that name.
fn assert_three_to_one(count: impl Fn(&str) -> Option<f64>) {
    let ratio = count("often").unwrap() / count("seldom").unwrap();
    assert!((2.9..3.1).contains(&ratio), "{ratio}");
}

#[test]
fn perf_reads_samples_stacks_and_build_ids() {
    let Some(perf) = tool(&["perf"]) else { return };
    let scratch = recorded(&["-g"]);
    let run = |arguments: &str| succeed(scratch.command(perf).args(arguments.split(' ')));

    assert_eq!(run("script -G -F tid").lines().count(), scratch.recording().samples.len());
    assert!(run("script -F comm,ip,sym").contains(" outer\n"));
    assert!(run("buildid-list").contains("0123456789abcdef0123456789abcdef01234567"));
    let report = run("report -b --stdio -g none --no-children --sort symbol_from,symbol_to");
    assert_three_to_one(|function| {
        let line =
            report.lines().find(|line| line.contains("[.] middle") && line.find("middle") < line.find(function))?;
        line.split('%').next()?.trim().parse().ok()
    });
}

#[test]
fn perf_reads_compressed_and_piped_recordings() {
    let Some(perf) = tool(&["perf"]) else { return };
    let scratch = Scratch::with(&["calls"]);
    for options in ["-z -o out.data", "-o - > out.data", "-z -o - > out.data"] {
        let line = format!("\"$0\" record --overhead 50 {options} ./calls");
        let summary = run(scratch.command("sh").args(["-c", &line, PROFGEN])).stderr;
        let samples = succeed(scratch.command(perf).args(["script", "-f", "-i", "out.data", "-F", "ip,sym"]));
        assert!(summary.contains(&format!("recorded {} samples", samples.lines().count())), "{options}: {summary}");
        assert!(samples.contains(" middle\n"), "{options}");
    }
}

#[test]
fn llvm_profgen_finds_no_bad_range() {
    let (Some(_), Some(oracle)) = (tool(&["perf"]), tool(&["llvm-profgen-22"])) else { return };
    let scratch = recorded(&[]);
    let arguments = "--binary calls --perfdata perf.data --format text -o calls.prof";
    let output = scratch.command(oracle).args(arguments.split(' ')).output().unwrap();
    let warnings = stderr(&output);
    assert!(
        output.status.success() && !warnings.contains("boundary") && !warnings.contains("range start"),
        "{warnings}"
    );
    let profile = std::fs::read_to_string(scratch.path("calls.prof")).unwrap();
    // A function's line is NAME:TOTAL:ENTRIES.
    assert_three_to_one(|function| {
        profile.lines().find(|line| line.starts_with(function))?.rsplit(':').next()?.parse().ok()
    });
}

#[test]
fn perf2bolt_aggregates_the_branches() {
    let (Some(_), Some(perf2bolt)) = (tool(&["perf"]), tool(&["perf2bolt-22", "/usr/lib/llvm-22/bin/perf2bolt"]))
    else {
        return;
    };
    let scratch = recorded(&[]);
    succeed(scratch.command(perf2bolt).args(["-p", "perf.data", "-o", "calls.fdata", "calls"]));
    let profile = std::fs::read_to_string(scratch.path("calls.fdata")).unwrap();
    // A branch's line is 1 FROM OFFSET 1 TO OFFSET MISPREDICTIONS COUNT.
    assert_three_to_one(|function| {
        let is_call = |line: &&str| line.starts_with("1 middle ") && line.contains(&format!(" 1 {function} 0 "));
        profile.lines().find(is_call)?.rsplit(' ').next()?.parse().ok()
    });
}
