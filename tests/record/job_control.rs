//! Signals to the recorder and to its job.

use std::fs;
use std::io::read_to_string;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Stdio};

use crate::support::{PROFGEN, RECORD, Scratch, send, start, stderr, told, wait_until};

/// The recorder, at the head of a process group of its own, and the id of a program that runs until its input ends.
fn start_job(scratch: &Scratch) -> (Child, i32) {
    let mut command = scratch.recorder(&["./signals", "serve"]);
    let as_a_shell_would = || {
        // SAFETY: no handler is installed.
        [libc::SIGINT, libc::SIGTSTP].iter().for_each(|&signal| _ = unsafe { libc::signal(signal, libc::SIG_DFL) });
        Ok(())
    };
    // SAFETY: `signal` is async-signal-safe.
    let (recorder, line) = start(unsafe { command.pre_exec(as_a_shell_would) }.process_group(0).stderr(Stdio::null()));
    (recorder, told(&line, "pid") as i32)
}

fn is_suspended(pid: i32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") T ")
}

#[test]
fn an_interrupted_job_leaves_a_valid_file() {
    let scratch = Scratch::with(&["signals"]);
    let (mut recorder, _) = start_job(&scratch);
    let _input = recorder.stdin.take();
    send(libc::SIGINT, -(recorder.id() as i32));
    assert_eq!(recorder.wait().unwrap().signal(), Some(libc::SIGINT));
    assert!(!scratch.recording().samples.is_empty());
}

#[test]
fn a_program_that_handles_ctrl_c_takes_its_time() {
    let scratch = Scratch::with(&["signals", "wrapper"]);
    let mut command = scratch.command("./wrapper");
    let output = command.args(["ctrl-c", PROFGEN]).args(RECORD).args(["./signals", "slow-to-quit"]).output().unwrap();
    assert_eq!(output.status.code(), Some(5), "{}", stderr(&output));
    assert!(!scratch.recording().samples.is_empty());
}

#[test]
fn the_program_runs_on_without_the_recorder() {
    for signal in [libc::SIGINT, libc::SIGKILL] {
        let scratch = Scratch::with(&["signals"]);
        let (mut recorder, _) = start_job(&scratch);
        let input = recorder.stdin.take();
        send(signal, recorder.id() as i32);
        recorder.wait().unwrap();
        assert_eq!(scratch.path("perf.data").exists(), signal == libc::SIGINT);
        drop(input);
        assert_eq!(read_to_string(recorder.stdout.unwrap()).unwrap(), "done\n");
    }
}

#[test]
fn sigterm_reaches_the_program_and_leaves_a_valid_file() {
    let scratch = Scratch::with(&["signals"]);
    let (mut recorder, _) = start_job(&scratch);
    let _input = recorder.stdin.take();
    send(libc::SIGTERM, recorder.id() as i32);
    assert_eq!(recorder.wait().unwrap().signal(), Some(libc::SIGTERM));
    assert!(!scratch.recording().samples.is_empty());
}

#[test]
fn a_program_that_handles_sigterm_takes_its_time() {
    let scratch = Scratch::with(&["signals"]);
    let (mut recorder, _) = start(scratch.recorder(&["./signals", "slow-to-quit"]).stderr(Stdio::null()));
    send(libc::SIGTERM, recorder.id() as i32);
    assert_eq!(recorder.wait().unwrap().code(), Some(5));
    assert!(scratch.path("perf.data").exists());
}

#[test]
fn the_job_is_suspended_and_resumed_as_one() {
    let scratch = Scratch::with(&["signals"]);
    let (recorder, program) = start_job(&scratch);
    let leader = recorder.id() as i32;
    for _ in 0..5 {
        send(libc::SIGTSTP, -leader);
        wait_until("both are suspended", || is_suspended(leader) && is_suspended(program));
        send(libc::SIGCONT, -leader);
        wait_until("both run", || !is_suspended(leader) && !is_suspended(program));
    }
    assert!(recorder.wait_with_output().unwrap().status.success());
}

#[test]
fn a_program_stopped_alone_stays_stopped_until_continued() {
    let scratch = Scratch::with(&["signals"]);
    let (recorder, program) = start_job(&scratch);
    for _ in 0..20 {
        send(libc::SIGSTOP, program);
        wait_until("it is suspended", || is_suspended(program));
        std::thread::sleep(std::time::Duration::from_millis(10));
        wait_until("it is still suspended", || is_suspended(program));
        send(libc::SIGCONT, program);
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    assert!(recorder.wait_with_output().unwrap().status.success());
}
