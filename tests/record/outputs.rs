//! Where a recording goes, and the limits that end it.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Stdio;

use crate::support::{Scratch, run, start, stderr, succeed, wait_until};

/// Checks that the converter finds the three calls of `often` for each of `seldom`, as in `calls.c`.
fn assert_converts(scratch: &Scratch) {
    let profile = scratch.convert("calls");
    // A function's line is NAME:TOTAL:ENTRIES.
    let entries = |name| -> f64 {
        let line = profile.lines().find(|line| line.starts_with(name)).unwrap_or_else(|| panic!("{profile}"));
        line.rsplit(':').next().unwrap().parse().unwrap()
    };
    assert!((2.9..3.1).contains(&(entries("often") / entries("seldom"))), "{profile}");
}

fn size(scratch: &Scratch) -> u64 {
    fs::metadata(scratch.path("perf.data")).unwrap().len()
}

#[test]
fn a_compressed_recording_is_small_and_converts() {
    let scratch = Scratch::with(&["calls"]);
    let summary = run(&mut scratch.recorder(&["-z", "./calls"])).stderr;
    let branches: u64 = summary.split("branches: ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    // A branch takes 24 bytes when it is not compressed.
    assert!(size(&scratch) < branches * 24 / 10, "{summary}");
    assert_converts(&scratch);
}

#[test]
fn standard_output_holds_the_recording_alone() {
    let scratch = Scratch::with(&["calls"]);
    for options in [&["-o", "-", "./calls"][..], &["-z", "-o", "-", "./calls"]] {
        let output = scratch.recorder(options).output().unwrap();
        assert!(output.status.success() && stderr(&output).contains("into_main "), "{}", stderr(&output));
        assert!(!scratch.path("-").exists());
        fs::write(scratch.path("perf.data"), output.stdout).unwrap();
        assert_converts(&scratch);
    }
}

#[test]
fn a_reader_that_goes_away_ends_the_recording_and_not_the_program() {
    let scratch = Scratch::with(&["calls"]);
    let mut command = scratch.recorder(&["-o", "-", "sh", "-c", "touch began; ./calls && touch finished"]);
    let mut recorder = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the program has begun", || scratch.path("began").exists());
    drop(recorder.stdout.take());
    let output = recorder.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(stderr(&output).contains("cannot write to standard output"), "{}", stderr(&output));
    assert!(scratch.path("finished").exists());
}

#[test]
fn the_size_limit_is_kept_and_nearly_reached() {
    let scratch = Scratch::with(&["signals"]);
    let (service, _) = start(scratch.command("./signals").arg("serve"));
    for compression in [&[][..], &["-z"]] {
        let summary =
            run(scratch.recorder(&["--max-size", "64K", "-p", &service.id().to_string()]).args(compression)).stderr;
        assert!(summary.contains("ended at its size limit"), "{summary}");
        assert!((60 << 10..=64 << 10).contains(&size(&scratch)), "{}", size(&scratch));
        assert!(scratch.convert("signals").contains("spin:"));
    }
    assert!(service.wait_with_output().unwrap().status.success());
}

#[test]
fn a_steady_program_is_recorded_until_it_is_stable() {
    let scratch = Scratch::with(&["signals"]);
    let (service, _) = start(scratch.command("./signals").arg("serve"));
    let summary = run(&mut scratch.recorder(&["--until-stable", "-z", "-p", &service.id().to_string()])).stderr;
    let stability: f64 = summary.split("stability: ").nth(1).unwrap().split('%').next().unwrap().parse().unwrap();
    assert!(stability >= 97.0, "{summary}");
    assert!(service.wait_with_output().unwrap().status.success());
}

#[test]
fn a_recording_that_ends_too_soon_is_not_called_stable() {
    let scratch = Scratch::with(&["family"]);
    let summary = run(&mut scratch.recorder(&["--until-stable", "./family", "brief"])).stderr;
    assert!(summary.contains("before its stability could be measured") && !summary.contains("stability:"), "{summary}");
}

#[test]
fn a_link_is_kept_and_its_target_is_replaced() {
    let scratch = Scratch::with(&["calls"]);
    fs::create_dir(scratch.path("disk")).unwrap();
    symlink("disk/target.data", scratch.path("perf.data")).unwrap();
    succeed(&mut scratch.recorder(&["./calls"]));
    assert!(scratch.path("perf.data").is_symlink() && scratch.path("disk/target.data").is_file());
    assert_converts(&scratch);
}
