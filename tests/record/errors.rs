//! What cannot be recorded is refused with a remedy, and leaves nothing behind.

use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::{PROFGEN, RECORD, Scratch, stderr};

fn assert_refused(scratch: &Scratch, command: &mut Command, expected: &str) {
    let output = command.output().unwrap();
    assert!(matches!(output.status.code(), Some(1 | 2)) && stderr(&output).contains(expected), "{output:?}");
    assert!(scratch.recordings().is_empty() && !scratch.path("ran").exists());
}

#[test]
fn bad_arguments_are_explained() {
    let scratch = Scratch::with(&[]);
    let cases: [(&[&str], &str); 12] = [
        (&["no-such-program"], "needs ./ before it"),
        (&["-p", "4000000000"], "no such process"),
        (&["-p", "0"], "no such process"),
        (&["-o", "missing/perf.data", "touch", "ran"], "cannot write \"missing/perf.data\""),
        (&["-o", ".", "touch", "ran"], "not a regular file"),
        (&["--overhead", "0", "touch", "ran"], "above 0 and at most 50"),
        (&["--overhead", "NaN", "touch", "ran"], "above 0 and at most 50"),
        (&["-p", "4000000000,4000000001"], "no such process"),
        (&["--max-size", "big", "touch", "ran"], "such as 500M"),
        (&["--max-size", "500", "touch", "ran"], "at least 65536 bytes"),
        (&["--call-graph", "lbr", "touch", "ran"], "fp, dwarf"),
        (&["--duration", "soon", "touch", "ran"], "a number of seconds"),
    ];
    for (arguments, expected) in cases {
        assert_refused(&scratch, scratch.command(PROFGEN).arg("record").args(arguments), expected);
    }
}

#[test]
fn forbidden_tracing_is_reported_before_the_program_starts() {
    let scratch = Scratch::with(&["wrapper"]);
    let mut command = scratch.command("./wrapper");
    assert_refused(&scratch, command.args(["no-ptrace", PROFGEN, "record", "touch", "ran"]), "--cap-add=SYS_PTRACE");
}

#[test]
fn a_failure_to_write_is_reported_once_the_program_has_finished() {
    let scratch = Scratch::with(&["wrapper", "calls"]);
    let mut command = scratch.command("./wrapper");
    command.args(["small-files", PROFGEN]).args(RECORD).args(["sh", "-c", "./calls && touch finished"]);
    assert_refused(&scratch, &mut command, "make room");
    assert!(scratch.path("finished").exists());
}

#[test]
fn a_lack_of_memory_or_threads_is_an_error_before_the_program_starts() {
    let scratch = Scratch::with(&[]);
    let mut command = scratch.command("bash");
    command.args(["-c", "ulimit -v 150000; exec \"$@\"", "bash", PROFGEN, "record", "touch", "ran"]);
    assert_refused(&scratch, &mut command, "ulimit -v");

    let mut command = scratch.unprivileged_recorder(&["touch", "ran"]);
    let allow_no_process = || {
        let limit = libc::rlimit { rlim_cur: 1, rlim_max: 1 };
        // SAFETY: the limit is only read.
        unsafe { libc::setrlimit(libc::RLIMIT_NPROC, &limit) };
        Ok(())
    };
    // SAFETY: `setrlimit` is async-signal-safe.
    assert_refused(&scratch, unsafe { command.pre_exec(allow_no_process) }, "ulimit -u");
}
