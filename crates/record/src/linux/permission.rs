//! Finds out, before anything starts, whether tracing is allowed, and what would allow it.

use std::fs;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd;

use super::perf_event::{self, PerfEvent, RingBuffer};
use super::process;
use super::procfs::{self, Fields, State};
use super::ptrace::Tracee;
use crate::Error;
use crate::ids::{Pid, Task, Tid};

/// Tries everything that recording needs on a child made for the purpose.
pub fn check_tracing() -> Result<(), Error> {
    let forked = process::fork();
    let forked = forked.map_err(|error| Error::new(format!("cannot start a process: {error}; check `ulimit -u`")))?;
    // The sleep is bounded in case the parent is killed.
    let Some(pid) = forked else { process::run_as_child(|| std::thread::sleep(Duration::from_secs(10))) };
    let child = Task::main_thread(pid);
    let outcome = procfs::open_memory(child.tid).and_then(|_| Tracee::seize(child, false));
    let pid = unistd::Pid::from_raw(pid.0);
    let _ = kill(pid, Signal::SIGKILL);
    while matches!(waitpid(pid, None), Ok(WaitStatus::Stopped(..) | WaitStatus::PtraceEvent(..))) {}
    outcome
        .map(drop)
        .map_err(|error| Error::new(format!("tracing is forbidden here: {error}; {}", remedy(yama_scope()))))
}

/// Checks that a running process can be recorded, without disturbing it.
pub fn check_process(id: u32) -> Result<Pid, Error> {
    let refuse = |reason: String| Err(Error::new(format!("cannot record process {id}: {reason}")));
    let pid = Pid(i32::try_from(id).unwrap_or(0));
    let Some(status) = Fields::read(Task::main_thread(pid), "status") else {
        return refuse("there is no such process; `pgrep NAME` finds the id".into());
    };
    if let Some(process) = status.number("Tgid", 10).filter(|&process| process != u64::from(id)) {
        return refuse(format!("that is a thread; give the id of its process, {process}"));
    }
    if id == std::process::id() {
        return refuse("a process cannot trace itself; record it from another one".into());
    }
    let is_debugger = |&tracer: &u64| tracer != 0 && !procfs::is_recorder(Tid(tracer as i32));
    if let Some(tracer) = status.number("TracerPid", 10).filter(is_debugger) {
        return refuse(format!("process {tracer} already traces it; detach that debugger first"));
    }
    let runs_a_program =
        |task: &Task| procfs::stat(*task).is_some_and(|stat| stat.state != State::Dead && !stat.is_kernel_thread);
    // Opening a thread's memory needs the same rights as tracing it.
    match procfs::threads(pid).find(runs_a_program).map(|task| procfs::open_memory(task.tid)) {
        None => refuse("it has ended, or is part of the kernel".into()),
        Some(Err(error)) if yama_scope() == 1 => refuse(format!(
            "{error}; kernel.yama.ptrace_scope is 1, so start the program under the recorder, record as root, \
             or run `sudo sysctl kernel.yama.ptrace_scope=0`"
        )),
        Some(Err(error)) => refuse(format!("{error}; record as the user who owns it, or with CAP_SYS_PTRACE")),
        Some(Ok(_)) => Ok(pid),
    }
}

/// Finds out whether we may open perf events. If not, the error says what would allow it.
pub fn check_perf_events() -> Result<(), String> {
    let attribute = perf_event::user_mode_clock(Duration::from_secs(1));
    let opened = PerfEvent::open(&attribute, Tid::CALLER, None).and_then(|event| RingBuffer::of(&event, 1));
    opened.map(drop).map_err(|error| match kernel_setting("perf_event_paranoid") {
        Some(level) if level > 2 && error.raw_os_error() == Some(libc::EACCES) => format!(
            "kernel.perf_event_paranoid is {level}, so record as root or run `sudo sysctl kernel.perf_event_paranoid=2`"
        ),
        _ => format!(
            "perf_event_open gives \"{error}\", so give a container `--cap-add=PERFMON`, or allow that call in its \
             seccomp profile"
        ),
    })
}

fn yama_scope() -> i32 {
    kernel_setting("yama/ptrace_scope").unwrap_or(0)
}

fn kernel_setting(name: &str) -> Option<i32> {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}

fn remedy(yama_scope: i32) -> &'static str {
    match yama_scope {
        2 => "kernel.yama.ptrace_scope is 2, so record as root or run `sudo sysctl kernel.yama.ptrace_scope=1`",
        3 => "kernel.yama.ptrace_scope is 3, so set it to 1 in /etc/sysctl.d and reboot",
        _ => {
            "the recorder needs ptrace, so give a container `--cap-add=SYS_PTRACE`, \
             and do not run it under `strace -f` or an emulator"
        }
    }
}
