//! Signals to the recorder and to its job.

use std::io::{BufRead, BufReader, read_to_string};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Stdio};

use crate::support::{PROFGEN, RECORD, Scratch, send, start, state_of, stderr, told, tracing_process_of, wait_until};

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
    state_of(pid) == Some('T')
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
fn the_program_runs_on_after_the_recorder_is_killed_and_no_file_is_left() {
    let scratch = Scratch::with(&["signals"]);
    let (mut recorder, _) = start_job(&scratch);
    let input = recorder.stdin.take();
    recorder.kill().unwrap();
    recorder.wait().unwrap();
    wait_until("the unfinished file is removed", || scratch.recordings().is_empty());
    drop(input);
    assert_eq!(read_to_string(recorder.stdout.unwrap()).unwrap(), "done\n");
}

/// Real-time signals are queued, so a second copy of one would show.
#[test]
fn the_program_gets_each_signal_once_whether_it_is_sent_to_the_recorder_or_to_the_job() {
    let scratch = Scratch::with(&["signals"]);
    let (mut recorder, _) = start(scratch.recorder(&["./signals", "echo"]).process_group(0).stderr(Stdio::null()));
    let leader = recorder.id() as i32;
    let mut lines = BufReader::new(recorder.stdout.take().unwrap()).lines().map(Result::unwrap);
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGUSR1, libc::SIGWINCH, libc::SIGRTMIN(), libc::SIGTERM] {
        // In the other order, the recorder could get the second before it has read the first, and they would merge.
        for target in [leader, -leader] {
            send(signal, target);
            assert_eq!(lines.next(), Some(format!("got {signal}")));
        }
    }
    send(libc::SIGRTMAX(), leader);
    assert_eq!(Vec::from_iter(lines), ["done"]);
    assert!(recorder.wait().unwrap().success() && scratch.path("perf.data").exists());
}

#[test]
fn any_fatal_signal_ends_the_recording_of_a_running_process_in_good_order() {
    let scratch = Scratch::with(&["signals"]);
    let (program, _) = start(scratch.command("./signals").arg("serve"));
    let mut recorder = scratch.recorder(&["-p", &program.id().to_string()]).stderr(Stdio::null()).spawn().unwrap();
    tracing_process_of(&recorder);
    send(libc::SIGUSR1, recorder.id() as i32);
    assert!(recorder.wait().unwrap().success() && scratch.path("perf.data").exists());
    assert!(program.wait_with_output().unwrap().status.success());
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
    for target in [-leader, leader].repeat(3) {
        send(libc::SIGTSTP, target);
        wait_until("both are suspended", || is_suspended(leader) && is_suspended(program));
        send(libc::SIGCONT, target);
        // Until the recorder sleeps again, the next signal would suspend it by its default action.
        wait_until("both run", || state_of(leader) == Some('S') && !is_suspended(program));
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
