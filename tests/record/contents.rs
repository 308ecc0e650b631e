//! What a recording holds.

use std::fs;
use std::process::Child;

use crate::support::{Scratch, run, start, stderr, succeed, told};

#[test]
fn branches_come_in_the_proportions_of_the_source() {
    let scratch = Scratch::with(&[]);
    scratch.build("calls", "calls", &["-Wl,--build-id=0x0123456789abcdef"]);
    let output = scratch.recorder(&["./calls"]).output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    let recording = scratch.recording();

    let ratio = recording.calls_of(told(&stdout, "often")) / recording.calls_of(told(&stdout, "seldom"));
    assert!((2.97..3.03).contains(&ratio), "{ratio}");
    assert_eq!(recording.build_ids["calls"], [0x01, 0x23, 0x45, 0x67, 0x89, 0xab, 0xcd, 0xef]);
    assert!(stderr(&output).contains(&format!("recorded {} samples", recording.samples.len())));
    assert_eq!(scratch.recordings(), [scratch.path("perf.data")]);
}

#[test]
fn stacks_are_whole_even_at_the_first_instruction_of_a_function() {
    assert_stacks_are_whole(&[], &["-g", "./calls"]);
}

#[test]
fn stacks_are_unwound_without_frame_pointers() {
    assert_stacks_are_whole(&["-O1", "-fomit-frame-pointer"], &["--call-graph", "dwarf", "./calls"]);
}

fn assert_stacks_are_whole(build_options: &[&str], arguments: &[&str]) {
    let scratch = Scratch::with(&[]);
    // Where the processor signs return addresses, the stack then holds them with their signatures.
    let signing: &[&str] = if cfg!(target_arch = "aarch64") { &["-mbranch-protection=standard"] } else { &[] };
    scratch.build("calls", "calls", &[build_options, signing].concat());
    let stdout = scratch.record(arguments);
    let [often, into_outer, into_main] = ["often", "into_outer", "into_main"].map(|name| told(&stdout, name));
    let mut samples = scratch.recording().samples;
    samples.retain(|sample| sample.stack[0] == often);
    assert!(!samples.is_empty());
    for sample in samples {
        let after_the_call = sample.branches[0].from + if cfg!(target_arch = "x86_64") { 5 } else { 4 };
        assert_eq!(sample.stack[1..4], [after_the_call, into_outer, into_main]);
    }
}

#[test]
fn descendants_are_sampled_and_their_statuses_reach_their_parent() {
    let scratch = Scratch::with(&["family"]);
    let stdout = scratch.record(&["./family", "fork"]);
    let recording = scratch.recording();
    for pid in ["child", "grandchild"].map(|name| told(&stdout, name)) {
        assert!(recording.has_samples_of(pid) && recording.started.contains(&pid) && recording.ended.contains(&pid));
    }
}

#[test]
fn short_lived_processes_deep_in_the_tree_are_sampled() {
    let scratch = Scratch::with(&["family"]);
    scratch.record(&["sh", "-c", "for i in $(seq 100); do sh -c '(./family brief; true); true'; done"]);
    assert_eq!(scratch.recording().sampled_in_turn(&["family"]), ["family"]);
}

#[test]
fn threads_are_sampled_while_a_thousand_others_come_and_go() {
    let scratch = Scratch::with(&["family"]);
    let stdout = scratch.record(&["./family", "threads"]);
    let recording = scratch.recording();
    assert!(recording.has_samples_of(told(&stdout, "first")) && recording.has_samples_of(told(&stdout, "second")));
}

#[test]
fn a_process_is_followed_after_its_main_thread_ends() {
    let scratch = Scratch::with(&["family"]);
    let stdout = scratch.record(&["./family", "main-ends-first"]);
    assert!(scratch.recording().has_samples_of(told(&stdout, "survivor")));
}

#[test]
fn exec_replaces_code_at_the_same_addresses() {
    let scratch = Scratch::with(&[]);
    ["family", "calls"].iter().for_each(|name| scratch.build(name, name, &["-no-pie"]));
    scratch.record(&["./family", "exec", "./calls"]);
    let recording = scratch.recording();
    assert_eq!(recording.sampled_in_turn(&["family", "calls"]), ["family", "calls"]);
    assert_eq!(recording.programs.last().unwrap(), "calls");
}

#[test]
fn exec_from_a_second_thread_loses_neither_the_process_nor_its_status() {
    let scratch = Scratch::with(&["family"]);
    let output = scratch.recorder(&["./family", "exec-in-threads", "200"]).output().unwrap();
    assert_eq!(output.status.code(), Some(7), "{}", stderr(&output));
    assert_eq!(scratch.recording().sampled_in_turn(&["family"]), ["family"]);
}

#[test]
fn libraries_that_take_turns_at_one_address_are_told_apart() {
    let scratch = Scratch::with(&["family"]);
    scratch.build("plugin", "one.so", &["-shared", "-fPIC", "-DSTEP=1"]);
    scratch.build("plugin", "two.so", &["-shared", "-fPIC", "-DSTEP=i*i"]);
    scratch.record(&["./family", "dlopen", "./one.so", "./two.so", "./one.so"]);
    assert_eq!(scratch.recording().sampled_in_turn(&["one.so", "two.so"]), ["one.so", "two.so", "one.so"]);
}

#[test]
fn a_running_process_is_recorded_and_runs_on() {
    let scratch = Scratch::with(&["signals"]);
    let (mut service, _) = start(scratch.command("./signals").arg("serve"));
    scratch.record(&["-p", &service.id().to_string(), "--duration", "1"]);
    assert!(scratch.recording().has_samples_of(service.id().into()));
    assert!(service.try_wait().unwrap().is_none());
    assert_eq!(service.wait_with_output().unwrap().stdout, b"done\n");
}

#[test]
fn several_running_processes_are_recorded_together() {
    let scratch = Scratch::with(&["signals"]);
    let services = [(); 2].map(|()| start(scratch.command("./signals").arg("serve")).0);
    scratch.record(&["-p", &format!("{},{}", services[0].id(), services[1].id()), "--duration", "1"]);
    let recording = scratch.recording();
    for service in services {
        assert!(recording.has_samples_of(service.id().into()));
        assert_eq!(service.wait_with_output().unwrap().stdout, b"done\n");
    }
}

#[test]
fn a_daemon_is_recorded_after_its_parent_has_ended() {
    let scratch = Scratch::with(&["family", "wrapper"]);
    let waiting = ["./family", "daemon"];
    let leaving = ["--duration", "60", "./family", "leave-daemon"];
    for arguments in [&waiting[..], &leaving] {
        for mut recorder in [scratch.recorder(arguments), scratch.recorder_without_perf(arguments)] {
            let daemon = told(&succeed(&mut recorder), "daemon");
            assert!(scratch.recording().has_samples_of(daemon), "{recorder:?}");
        }
    }
}

#[test]
fn a_daemon_that_outlives_the_recording_is_named() {
    let scratch = Scratch::with(&["family"]);
    let printed = run(&mut scratch.recorder(&["./family", "leave-daemon"]));
    let note = format!("left processes running, such as {}", told(&printed.stdout, "daemon"));
    assert!(printed.stderr.contains(&note), "{}", printed.stderr);
}

#[test]
fn a_library_is_announced_where_generated_code_was() {
    let scratch = Scratch::with(&["code", "wrapper"]);
    scratch.build("plugin", "one.so", &["-shared", "-fPIC", "-DSTEP=1"]);
    let arguments = ["./code", "generated", "./one.so"];
    for mut recorder in [scratch.recorder(&arguments), scratch.recorder_without_perf(&arguments)] {
        succeed(&mut recorder);
        assert_eq!(scratch.recording().sampled_in_turn(&["anon", "one.so"]), ["anon", "one.so"]);
    }
}

fn record_and_end(scratch: &Scratch, service: Child) {
    scratch.record(&["-p", &service.id().to_string(), "--duration", "0.5"]);
    assert!(service.wait_with_output().unwrap().status.success());
}

#[test]
fn code_that_was_moved_to_anonymous_memory_keeps_its_file() {
    let scratch = Scratch::with(&[]);
    // In the second layout, the ELF header moves along with the code.
    for layout in ["-Wl,-z,separate-code", "-Wl,-z,noseparate-code"] {
        scratch.build("code", "code", &[layout, "-Wl,--build-id=0x0102"]);
        record_and_end(&scratch, start(scratch.command("./code").arg("moved")).0);
        assert_eq!(scratch.recording().mapped_build_ids["code"], [1, 2]);
        let profile = scratch.convert("code");
        assert!(profile.lines().any(|line| line.starts_with("spin:")), "{profile}");
    }
}

#[test]
fn the_build_id_is_that_of_the_running_file_after_a_deploy() {
    let scratch = Scratch::with(&[]);
    scratch.build("code", "app", &["-Wl,--build-id=0x0102"]);
    scratch.build("code", "next", &["-Wl,--build-id=0x0304"]);
    let (service, _) = start(scratch.command("./app").arg("unchanged"));
    fs::rename(scratch.path("next"), scratch.path("app")).unwrap();
    record_and_end(&scratch, service);
    let recording = scratch.recording();
    assert_eq!(recording.mapped_build_ids["app"], [1, 2]);
    assert_eq!(recording.build_ids["app"], [1, 2]);
}
