//! The program behaves as it would alone. The C programs check that themselves, and fail if it does not.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::support::{
    NOBODY, PROFGEN, RECORD, Scratch, is_root, run, send, skip, start, state_of, succeed, told, tracing_process_of,
    wait_until,
};

fn check(program: &str, arguments: &[&str]) {
    let scratch = Scratch::with(&[program]);
    assert_eq!(scratch.record(&[&[&format!("./{program}")[..]], arguments].concat()), "done\n");
    assert!(!scratch.recording().samples.is_empty());
}

#[test]
fn waits_are_not_interrupted() {
    check("waits", &[]);
}

#[test]
fn large_transfers_are_not_cut_short() {
    check("transfers", &[]);
}

#[test]
fn queued_signals_arrive_once_and_in_order() {
    check("signals", &["queued"]);
}

#[test]
fn real_signals_still_interrupt() {
    check("signals", &["interrupting"]);
}

#[test]
fn a_crash_ends_the_recorder_likewise_and_leaves_a_recording() {
    let scratch = Scratch::with(&["signals"]);
    let output = scratch.recorder(&["./signals", "crash"]).output().unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGSEGV));
    assert!(!scratch.recording().samples.is_empty());
}

#[test]
fn the_exit_code_is_kept_also_when_the_recording_ends_first() {
    let scratch = Scratch::with(&[]);
    let script = "until [ -e perf.data ]; do sleep 0.02; done; exit 42";
    assert_eq!(scratch.recorder(&["--duration", "0.1", "sh", "-c", script]).output().unwrap().status.code(), Some(42));
}

#[test]
fn signal_settings_and_descriptors_are_inherited_unchanged() {
    let scratch = Scratch::with(&["wrapper"]);
    for command in [&["grep", "^Sig[BI]", "/proc/self/status"][..], &["ls", "/proc/self/fd"]] {
        let alone = succeed(scratch.command("./wrapper").arg("odd-signals").args(command));
        let recorded = succeed(scratch.command("./wrapper").args(["odd-signals", PROFGEN]).args(RECORD).args(command));
        assert_eq!(recorded, alone);
    }
}

/// Kills a recorder of `program` again and again, at about the time of its first bursts.
fn kill_recorders(scratch: &Scratch, program: &Child, times: usize) {
    for attempt in 1..=times {
        let mut recorder = scratch.recorder(&["-p", &program.id().to_string()]).stderr(Stdio::null()).spawn().unwrap();
        let tracing_process = tracing_process_of(&recorder);
        std::thread::sleep(Duration::from_micros(10_000 + 370 * attempt as u64));
        recorder.kill().unwrap();
        assert_eq!(recorder.wait().unwrap().signal(), Some(libc::SIGKILL));
        wait_until("its tracing process has ended", || matches!(state_of(tracing_process), None | Some('Z')));
    }
}

#[test]
fn the_program_outlives_recorders_killed_in_the_middle_of_its_transfers() {
    let scratch = Scratch::with(&["transfers"]);
    let (program, _) = start(scratch.command("./transfers").arg("until-told"));
    kill_recorders(&scratch, &program, 40);
    send(libc::SIGUSR1, program.id() as i32);
    let output = program.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn a_killed_recorder_neither_stops_the_program_nor_fails_a_wait_of_another_thread() {
    let scratch = Scratch::with(&["signals"]);
    let (mut program, _) = start(scratch.command("./signals").arg("serve-blocking"));
    kill_recorders(&scratch, &program, 40);
    drop(program.stdin.take());
    wait_until("the program has ended", || program.try_wait().unwrap().is_some());
    assert!(program.wait().unwrap().success());
}

/// An emulated system runs one processor at a time, so its watcher sees few of the stops.
const WATCHED_STOPS: u64 = if cfg!(target_arch = "x86_64") { 500 } else { 20 };

fn assert_no_stop_is_in_a_call(recorder: &mut Command) {
    let printed = run(recorder.args(["./in_calls", &WATCHED_STOPS.to_string()]));
    assert_eq!(told(&printed.stdout, "stops"), WATCHED_STOPS, "{}", printed.stderr);
    // On AArch64 the kernel's account says nothing, and only the program's checks of its calls' results count.
    if cfg!(target_arch = "x86_64") {
        assert_eq!(told(&printed.stdout, "stops_in_calls"), 0, "{}", printed.stderr);
    }
    assert!(printed.stderr.contains("; 0 interrupted a system call"), "{}", printed.stderr);
}

#[test]
fn no_stop_falls_inside_a_system_call() {
    let scratch = Scratch::with(&["in_calls"]);
    assert_no_stop_is_in_a_call(&mut scratch.recorder(&[]));
}

#[test]
fn no_stop_of_an_ordinary_users_program_falls_inside_a_system_call() {
    let scratch = Scratch::with(&["in_calls"]);
    assert_no_stop_is_in_a_call(&mut scratch.unprivileged_recorder(&[]));
}

#[test]
fn cancellation_runs_destructors() {
    check("delicate", &["cancel"]);
}

#[test]
fn nothing_is_written_to_the_stack_or_the_vdso() {
    check("delicate", &["memory"]);
}

#[test]
fn a_seccomp_filter_sees_no_restarted_call() {
    check("delicate", &["seccomp"]);
}

#[test]
fn waiting_receives_and_sendfile_are_whole() {
    check("delicate", &["whole-transfers"]);
}

#[test]
fn a_sockets_pending_error_is_kept() {
    check("delicate", &["socket-errors"]);
}

#[test]
fn a_sockets_timeout_is_not_begun_again() {
    let scratch = Scratch::with(&["delicate"]);
    let summary = run(&mut scratch.recorder(&["./delicate", "timeouts"])).stderr;
    assert!(summary.contains("; 0 interrupted a system call") && !summary.contains("woke"), "{summary}");
}

#[test]
fn pages_that_the_program_supplies_itself_are_left_alone() {
    let scratch = Scratch::with(&["delicate"]);
    let printed = run(&mut scratch.recorder(&["./delicate", "pager"]));
    if printed.stdout.starts_with("forbidden") {
        return skip("userfaultfd is forbidden");
    }
    assert_eq!(printed.stdout, "done\n");
    assert!(printed.stderr.contains("userfaultfd"), "{}", printed.stderr);
    assert!(!scratch.recording().samples.is_empty());
}

#[test]
fn a_program_that_traces_itself_for_leaks_is_left_alone() {
    let scratch = Scratch::with(&[]);
    for options in [&["-fsanitize=leak"][..], &["-fsanitize=address", "-static-libasan"]] {
        scratch.build("leaks", "leaks", options);
        let printed = run(&mut scratch.recorder(&["./leaks"]));
        assert_eq!(printed.stdout, "done\n");
        assert!(printed.stderr.contains("LeakSanitizer were left alone"), "{}", printed.stderr);
    }
}

#[test]
fn a_thread_that_blocks_all_signals_is_sampled_and_sees_none() {
    check("signals", &["blocking"]);
}

#[test]
fn a_thread_that_blocks_signals_at_the_last_moment_finds_none_of_ours() {
    check("signals", &["blocking-late"]);
}

#[test]
fn a_program_that_uses_our_signals_gets_exactly_its_own() {
    check("signals", &["same-signals"]);
}

#[test]
fn ignored_signals_do_not_interrupt_a_wait() {
    check("signals", &["ignored"]);
}

#[test]
fn a_wait_that_an_ignored_signal_does_wake_is_made_again() {
    let scratch = Scratch::with(&["signals"]);
    let printed = run(&mut scratch.recorder(&["./signals", "ignored-often"]));
    assert_eq!(printed.stdout, "done\n");
    assert!(printed.stderr.contains("woke a traced thread") && !printed.stderr.contains("EINTR"), "{}", printed.stderr);
}

#[test]
fn ignored_signals_for_a_thread_that_is_held_seldom_fail_a_wait_of_another() {
    check("signals", &["ignored-beside-waiter"]);
}

#[test]
fn a_set_user_id_program_gets_its_rights_from_a_thread_that_is_traced() {
    if !is_root() {
        return skip("only root can make a program that changes the user");
    }
    let scratch = Scratch::with(&["rights"]);
    succeed(scratch.command("install").args(["-m", "4755", "rights", "privileged"]));
    let mut recorder = scratch.unprivileged_recorder(&["./rights", "./privileged"]);
    let mut alone = scratch.command("./privileged");
    if !alone.arg("check").uid(NOBODY).status().unwrap().success() {
        return skip("set-user-ID programs get no rights here");
    }
    assert_eq!(succeed(&mut recorder), "done\n");
}
