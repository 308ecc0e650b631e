//! The program behaves as it would alone. The C programs check that themselves, and fail if it does not.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::support::{PROFGEN, RECORD, Scratch, run, send, skip, start, succeed, told, wait_until};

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
        wait_until("the recorder has begun", || scratch.recordings().len() == attempt);
        std::thread::sleep(Duration::from_micros(10_000 + 370 * attempt as u64));
        recorder.kill().unwrap();
        assert_eq!(recorder.wait().unwrap().signal(), Some(libc::SIGKILL));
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
fn a_killed_recorder_does_not_leave_a_thread_that_blocks_signals_stopped() {
    let scratch = Scratch::with(&["signals"]);
    let (mut program, _) = start(scratch.command("./signals").arg("serve-blocking"));
    kill_recorders(&scratch, &program, 80);
    drop(program.stdin.take());
    wait_until("the program has ended", || program.try_wait().unwrap().is_some());
    assert!(program.wait().unwrap().success());
}

/// An emulated system runs one processor at a time, so its watcher sees few of the stops.
const WATCHED_STOPS: u64 = if cfg!(target_arch = "x86_64") { 2000 } else { 20 };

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
fn a_trap_that_waits_for_its_signal_to_be_unblocked_interrupts_no_call() {
    let scratch = Scratch::with(&["signals"]);
    let summary = run(&mut scratch.recorder(&["./signals", "blocking-briefly"])).stderr;
    assert!(summary.contains("; 0 interrupted a system call"), "{summary}");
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
fn a_signal_that_is_blocked_just_as_it_is_sent_is_taken_back() {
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
