//! Recording where perf events are forbidden, as in a container with Docker's default seccomp profile.

use crate::support::{PROFGEN, Scratch, run, stderr, told};

#[test]
fn nothing_is_recorded_unless_the_user_accepts_interrupts() {
    let scratch = Scratch::with(&["wrapper"]);
    for words in ["record touch ran", "collect --name app --output-dir ran"] {
        let output = scratch.command("./wrapper").args(["no-perf", PROFGEN]).args(words.split(' ')).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        for part in ["perf events are forbidden", "--cap-add=PERFMON", "--allow-interrupts"] {
            assert!(stderr(&output).contains(part), "{}", stderr(&output));
        }
        assert!(!scratch.path("ran").exists() && scratch.recordings().is_empty());
    }
}

#[test]
fn a_program_is_recorded_by_interrupts() {
    let scratch = Scratch::with(&["wrapper", "calls"]);
    let printed = run(&mut scratch.recorder_without_perf(&["./calls"]));
    let recording = scratch.recording();
    let ratio =
        recording.calls_of(told(&printed.stdout, "often")) / recording.calls_of(told(&printed.stdout, "seldom"));
    assert!((2.97..3.03).contains(&ratio), "{ratio}");
}

#[test]
fn a_thread_is_disturbed_at_most_once_and_the_summary_says_so() {
    let scratch = Scratch::with(&["wrapper", "transfers"]);
    let printed = run(&mut scratch.recorder_without_perf(&["./transfers", "careful"]));
    let short_counts = told(&printed.stdout, "short_counts");
    assert!(short_counts <= 1, "{short_counts}");
    assert_eq!(printed.stderr.contains("got EINTR or a short count"), short_counts == 1, "{}", printed.stderr);
}

#[test]
fn a_process_with_its_own_seccomp_filter_is_left_alone() {
    let scratch = Scratch::with(&["wrapper", "delicate"]);
    let printed = run(&mut scratch.recorder_without_perf(&["./delicate", "seccomp"]));
    assert_eq!(printed.stdout, "done\n");
    assert!(printed.stderr.contains("seccomp filter of their own"), "{}", printed.stderr);
}

#[test]
fn signals_still_arrive_once_and_interrupt() {
    let scratch = Scratch::with(&["wrapper", "signals"]);
    for scenario in ["queued", "interrupting", "blocking"] {
        assert_eq!(run(&mut scratch.recorder_without_perf(&["./signals", scenario])).stdout, "done\n");
    }
}

/// This also shows that the program's watch on its stops can find one in a call.
#[test]
#[cfg(target_arch = "x86_64")]
fn interrupts_do_fall_inside_system_calls() {
    let scratch = Scratch::with(&["wrapper", "in_calls"]);
    let printed = run(&mut scratch.recorder_without_perf(&["./in_calls", "20", "careful"]));
    assert!(told(&printed.stdout, "stops_in_calls") > 0, "{}", printed.stderr);
}
