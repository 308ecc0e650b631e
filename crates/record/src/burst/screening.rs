//! Decides whether a thread may be traced, and attaches to it.

use std::io::{self, ErrorKind};
use std::time::Duration;

use super::leg::Legs;
use super::{Sampler, lock};
use crate::ids::Task;
use crate::linux::procfs::{self, Stat, State};
use crate::stop::{self, Approach, Effects, Exposure, Method, Traced};

/// A forked child that has run for less than this is most likely about to call `exec`.
const NEWBORN: Duration = Duration::from_millis(2);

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
    /// It does the tracing for a recorder, and may be holding a thread.
    IsRecorder,
    /// One of its calls was spoilt, or a signal that the program ignores is likely to spoil one.
    TooDelicate,
}

pub fn attach(sampler: &Sampler, task: Task, misses: u32) -> Result<(Traced<'_>, Legs<'_>), Refusal> {
    let stat = procfs::stat(task).filter(|stat| stat.state != State::Dead).ok_or(Refusal::NotNow)?;
    if stat.is_recorders() {
        return Err(Refusal::IsRecorder);
    }
    let memory = procfs::open_memory(task.tid).map_err(|error| refusal_for(&error, task))?;
    if !stat.image.ok_or(Refusal::NotNow)?.is_64_bit() {
        return Err(Refusal::Is32Bit);
    }
    if may_be_about_to_gain_rights(task, &stat) {
        return Err(Refusal::NotNow);
    }

    let status = procfs::status(task).ok_or(Refusal::NotNow)?;
    if sampler.method == Method::Interrupt && status.has_own_seccomp_filter() {
        return Err(Refusal::HasSeccompFilter);
    }
    let exposure = Exposure::of(task, &status);

    let mut family = sampler.family();
    let generation = family.fresh_generation(task.pid);
    let was_disturbed = family.thread(task).ok_or(Refusal::NotNow)?.was_disturbed;
    let process = family.process(task.pid).ok_or(Refusal::NotNow)?;
    if was_disturbed || process.lessons.warn_against(exposure) {
        return Err(Refusal::TooDelicate);
    }
    let shared_space = process.space.clone();
    drop(family);

    let mut space = lock(&shared_space);
    space.update(task.tid, generation);
    if space.has_sanitizer(task.tid, &mut lock(&sampler.sanitizers)) {
        return Err(Refusal::HasSanitizer);
    }
    drop(space);

    if exposure != Exposure::Sheltered && stop::sleeps_in_long_transfer(task) {
        sampler.family().learn_from(task, &Effects { met_long_transfer: true, ..Effects::default() });
        return Err(Refusal::NotNow);
    }
    let thread =
        Traced::attach(Approach { task, method: sampler.method, status, exposure, misses }, &sampler.is_ending);
    Ok((thread.map_err(|error| refusal_for(&error, task))?, Legs::new(sampler, task, shared_space, memory)))
}

/// `exec` grants no set-user-ID rights while a thread is traced, unless its tracer could trace the new program too.
fn may_be_about_to_gain_rights(task: Task, stat: &Stat) -> bool {
    task.is_main_thread()
        && stat.forked_without_exec
        && !procfs::own_status().is_some_and(|own| own.may_trace_any_process)
        && procfs::usage(task).is_some_and(|usage| usage.processor_time < NEWBORN)
}

fn refusal_for(error: &io::Error, task: Task) -> Refusal {
    match error.raw_os_error() {
        Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::EAGAIN) => Refusal::OutOfResources,
        _ if error.kind() != ErrorKind::PermissionDenied => Refusal::NotNow,
        // A thread that is ending refuses in the same way, and so does one that a recorder is tracing.
        _ => match procfs::stat(task).zip(procfs::status(task)) {
            Some((stat, status))
                if stat.state != State::Dead && !stat.is_ending && !status.tracer.is_some_and(procfs::is_recorder) =>
            {
                Refusal::Forbidden
            }
            _ => Refusal::NotNow,
        },
    }
}
