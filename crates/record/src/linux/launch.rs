//! Starts the command to record, and learns of its end.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::thread;

use super::process;
use super::ptrace::wait_id;
use super::signals::Inherited;
use crate::Error;
use crate::ids::{Pid, Task};

pub struct Launched<T> {
    pub pid: Pid,
    pub prepared: T,
}

/// Starts a command. Its process waits before `exec` while `prepare` runs, so that nothing it does is missed.
pub fn launch<T: Send>(
    words: &[OsString],
    output: Stdio,
    inherited: Inherited,
    prepare: impl FnOnce(Pid) -> T + Send,
) -> Result<Launched<T>, Error> {
    let (program, arguments) = words.split_first().ok_or_else(|| Error::new("there is no command to record"))?;
    let (mut pid_reader, pid_writer) = io::pipe().map_err(Error::out_of_resources)?;
    let (mut go_reader, mut go_writer) = io::pipe().map_err(Error::out_of_resources)?;
    let go_writer_in_child = go_writer.as_raw_fd();
    let wait_for_go = move || {
        // SAFETY: this closes the child's copy, which it never uses, so that it is not left waiting if we are killed.
        unsafe { libc::close(go_writer_in_child) };
        (&pid_writer).write_all(&std::process::id().to_ne_bytes())?;
        go_reader.read_exact(&mut [0])?;
        inherited.restore_in_child();
        Ok(())
    };
    let mut command = Command::new(program);
    // SAFETY: the closure only makes system calls that are async-signal-safe.
    unsafe { command.args(arguments).stdout(output).pre_exec(wait_for_go) };

    // `spawn` returns only after the `exec`, so the preparation needs a thread of its own.
    let prepare_and_go = move || {
        let mut bytes = [0; 4];
        pid_reader.read_exact(&mut bytes)?;
        let pid = Pid(i32::from_ne_bytes(bytes));
        let prepared = prepare(pid);
        go_writer.write_all(&[0]).map(|()| Launched { pid, prepared })
    };
    thread::scope(|scope| {
        let preparing = thread::Builder::new().spawn_scoped(scope, prepare_and_go).map_err(Error::out_of_resources)?;
        let spawned = command.spawn();
        // If there is no child, this ends the other thread's wait for its id.
        drop(command);
        let launched = preparing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        spawned.and(launched).map_err(|error| cannot_run(program, &error))
    })
}

fn cannot_run(program: &OsString, error: &io::Error) -> Error {
    let is_searched = !program.as_encoded_bytes().contains(&b'/');
    let remedy = match error.kind() {
        ErrorKind::NotFound if is_searched => "it is not in PATH; a program in this directory needs ./ before it",
        ErrorKind::PermissionDenied => "check that it is an executable file",
        ErrorKind::WouldBlock | ErrorKind::OutOfMemory => "check `ulimit -u` and `ulimit -v`",
        _ => "check the path",
    };
    Error::new(format!("cannot run {program:?}: {error}; {remedy}"))
}

/// Collects the status of a child, if it has ended.
pub fn reap(child: Pid) -> Option<ExitStatus> {
    // A plain wait would also take the report of a stop from the thread of ours that traces the child.
    let report = wait_id(Task::main_thread(child).tid, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT).ok()??;
    (report.code != libc::CLD_TRAPPED).then(|| process::wait_for(child).ok())?
}
