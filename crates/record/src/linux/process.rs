//! Making a process of our own, and setting it apart.

use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitStatus;

use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::unistd;

use super::{checked, procfs};
use crate::ids::Pid;

/// Copies this process. Returns the child's id in the parent, and `None` in the child, which must go on to
/// [`run_as_child`].
pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: the child has only this thread. It allocates, which allocators support after a fork, and it takes no
    // other lock that a thread of the parent can have held.
    let id = unsafe { libc::fork() };
    checked(id).map(|()| (id != 0).then_some(Pid(id)))
}

/// Ends a forked process after `work`, without the destructors and exit handlers that belong to its parent.
pub fn run_as_child(work: impl FnOnce()) -> ! {
    let has_panicked = catch_unwind(AssertUnwindSafe(work)).is_err();
    // SAFETY: the call takes no pointer.
    unsafe { libc::_exit(has_panicked.into()) }
}

/// Waits for a child to end.
pub fn wait_for(child: Pid) -> io::Result<ExitStatus> {
    let mut status = 0;
    // SAFETY: `status` is writable.
    checked(unsafe { libc::waitpid(child.0, &mut status, 0) }).map(|()| ExitStatus::from_raw(status))
}

/// Gives this process a name, which also takes the place of its command line. New threads inherit it.
pub fn rename(name: &str) -> io::Result<()> {
    fs::write("/proc/self/comm", name)?;
    let arguments = procfs::own_arguments().ok_or(io::ErrorKind::NotFound)?;
    let mut line = name.as_bytes().to_vec();
    let length = (arguments.end.0 - arguments.start.0) as usize;
    line.truncate(length.saturating_sub(1));
    line.resize(length, 0);
    OpenOptions::new().write(true).open("/proc/self/mem")?.write_all_at(&line, arguments.start.0)
}

/// Leaves the parent's process group and terminal, so that signals for those do not reach us.
pub fn leave_session() {
    let _ = unistd::setsid();
}

pub fn is_in_our_group(process: Pid) -> bool {
    unistd::getpgid(Some(unistd::Pid::from_raw(process.0))) == Ok(unistd::getpgrp())
}

/// Has the kernel continue this process, should it be suspended when its parent ends.
pub fn wake_when_orphaned() {
    let _ = prctl::set_pdeathsig(Signal::SIGCONT);
}
