//! Decides whether a thread may be traced, and attaches to it.

use std::io::{self, ErrorKind};
use std::sync::LazyLock;
use std::time::Duration;

use super::leg::Legs;
use super::{Sampler, lock};
use crate::ids::Task;
use crate::linux::procfs::{self, Stat, State, Status};
use crate::stop::{self, Approach, Method, Traced};

/// A forked child that has run for less than this is most likely about to call `exec`.
const NEWBORN: Duration = Duration::from_millis(2);

static OWN_STATUS: LazyLock<Option<Status>> = LazyLock::new(|| procfs::status(Task::ours()));

/// Why a thread was not traced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Refusal {
    /// It has ended, or this is not the moment. That is no reason for a note.
    NotNow,
    /// It has another tracer, is not dumpable, or has more rights than we have.
    Forbidden,
    /// We have run out of descriptors, threads or memory.
    OutOfResources,
    Is32Bit,
    HasSanitizer,
    /// An interrupt can make the kernel call `restart_syscall`, which the process's own seccomp filter may punish.
    HasSeccompFilter,
}

pub fn attach(sampler: &Sampler, task: Task, misses: u32) -> Result<(Traced<'_>, Legs<'_>), Refusal> {
    let stat = procfs::stat(task).filter(|stat| stat.state != State::Dead).ok_or(Refusal::NotNow)?;
    let memory = procfs::open_memory(task.tid).map_err(|error| refusal_for(&error, task))?;
    if !stat.image.ok_or(Refusal::NotNow)?.is_64_bit() {
        return Err(Refusal::Is32Bit);
    }
    if may_be_about_to_gain_rights(task, &stat) {
        return Err(Refusal::NotNow);
    }

    let mut family = sampler.family();
    let generation = family.generation(task.pid);
    let known_blocked = family.thread(task).ok_or(Refusal::NotNow)?.blocked;
    let shared_space = family.process(task.pid).ok_or(Refusal::NotNow)?.space.clone();
    drop(family);

    let mut space = lock(&shared_space);
    space.update(task.tid, generation);
    if space.has_sanitizer(task.tid, &mut lock(&sampler.sanitizers)) {
        return Err(Refusal::HasSanitizer);
    }
    drop(space);

    let status = procfs::status(task).ok_or(Refusal::NotNow)?;
    if sampler.method == Method::Interrupt
        && OWN_STATUS.as_ref().is_some_and(|own| status.seccomp_filters > own.seccomp_filters)
    {
        return Err(Refusal::HasSeccompFilter);
    }
    let blocked = stop::survey_blocked_signals(task, &status, known_blocked);
    let thread = Traced::attach(Approach { task, method: sampler.method, status, blocked, misses }, &sampler.is_ending);
    Ok((thread.map_err(|error| refusal_for(&error, task))?, Legs::new(sampler, task, shared_space, memory)))
}

/// `exec` grants no set-user-ID rights while a thread is traced, unless its tracer could trace the new program too.
fn may_be_about_to_gain_rights(task: Task, stat: &Stat) -> bool {
    task.is_main_thread()
        && stat.forked_without_exec
        && !OWN_STATUS.as_ref().is_some_and(|own| own.may_trace_any_process)
        && procfs::processor_time(task).is_some_and(|time| time < NEWBORN)
}

fn refusal_for(error: &io::Error, task: Task) -> Refusal {
    match error.raw_os_error() {
        Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::EAGAIN) => Refusal::OutOfResources,
        _ if error.kind() != ErrorKind::PermissionDenied => Refusal::NotNow,
        // A thread that is ending refuses in the same way, and so does one whose last tracer of ours is.
        _ => match procfs::stat(task).zip(procfs::status(task)) {
            Some((stat, status)) if stat.state != State::Dead && !stat.is_ending && !is_traced_by_us(&status) => {
                Refusal::Forbidden
            }
            _ => Refusal::NotNow,
        },
    }
}

fn is_traced_by_us(status: &Status) -> bool {
    status.tracer.is_some_and(|tid| procfs::stat(Task { tid, ..Task::ours() }).is_some())
}
