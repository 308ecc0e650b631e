//! No thread is held for long, whatever happens to the recorder.

use std::collections::BTreeSet;
use std::fs;
use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{PROFGEN, RECORD, Scratch, run, send, start, state_of, stderr, tracing_process_of, wait_until};

fn start_recording(scratch: &Scratch) -> (Child, Child) {
    let (program, _) = start(scratch.command("./signals").arg("serve"));
    let recorder = scratch.recorder(&["-p", &program.id().to_string()]).stderr(Stdio::piped()).spawn().unwrap();
    (program, recorder)
}

fn is_held(program: &Child) -> bool {
    state_of(program.id() as i32) == Some('t')
}

#[test]
fn a_tracing_process_that_is_suspended_in_a_burst_is_continued() {
    let scratch = Scratch::with(&["signals"]);
    let (program, recorder) = start_recording(&scratch);
    let tracing_process = tracing_process_of(&recorder);
    wait_until("it is suspended while it holds the program", || {
        send(libc::SIGCONT, tracing_process);
        std::thread::sleep(std::time::Duration::from_millis(3));
        send(libc::SIGSTOP, tracing_process);
        std::thread::sleep(std::time::Duration::from_millis(10));
        is_held(&program) && state_of(tracing_process) == Some('T')
    });
    wait_until("the program runs", || !is_held(&program));
    assert!(program.wait_with_output().unwrap().status.success());
    // It may have ended with the program by now.
    let _ = kill(Pid::from_raw(tracing_process), Signal::SIGCONT);
    assert!(recorder.wait_with_output().unwrap().status.success());
}

#[test]
fn a_tracer_that_is_stuck_for_good_is_killed() {
    let scratch = Scratch::with(&["signals", "wrapper"]);
    let (program, recorder) = start_recording(&scratch);
    let mut debugger = scratch.command("./wrapper");
    let printed = run(debugger.args(["hold-tracer", &program.id().to_string()]));
    if printed.stdout.starts_with("forbidden") {
        assert!(program.wait_with_output().unwrap().status.success());
        recorder.wait_with_output().unwrap();
        return crate::support::skip("only ancestors may trace here");
    }
    let output = recorder.wait_with_output().unwrap();
    assert!(output.status.code() == Some(1) && stderr(&output).contains("stands still"), "{output:?}");
    assert!(scratch.recordings().is_empty());
    wait_until("the program runs", || !matches!(state_of(program.id() as i32), Some('t' | 'T')));
    program.wait_with_output().unwrap();
}

#[test]
fn a_recorder_records_another_ones_program_but_not_its_tracing() {
    let scratch = Scratch::with(&["calls"]);
    let script = "echo $PPID >inner.id; exec ./calls";
    run(scratch.recorder(&[PROFGEN]).args(RECORD).args(["-o", "inner.data", "sh", "-c", script]));
    let tracing_process: u64 = fs::read_to_string(scratch.path("inner.id")).unwrap().trim().parse().unwrap();
    let samples = scratch.recording().samples;
    assert!(!samples.is_empty());
    // Two threads can be met before it has its name: the main one, and one that starts the command.
    // Each burst has another.
    let threads = BTreeSet::from_iter(samples.iter().filter(|it| it.pid == tracing_process).map(|it| it.tid));
    assert!(threads.len() <= 2, "{threads:?}");
}
