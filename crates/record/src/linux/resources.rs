//! Settings and limits of the recorder's own process.

use std::ffi::c_int;
use std::io;
use std::sync::LazyLock;

use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::{SysconfVar, sysconf};

/// Keeps huge pages out of this process. The allocator touches many and fills none, and clearing them would take a
/// third of a short recording's allowance.
///
/// Children inherit the setting, so the program must have been started already.
pub fn use_small_pages() {
    let _ = prctl::set_thp_disable(true);
}

/// Descendants whose parents end become children of our main thread, in place of `init`.
pub fn become_subreaper() {
    let _ = prctl::set_child_subreaper(true);
}

/// Raises our limit on open files as far as we may. Children inherit it, so the program must have been started already.
pub fn allow_many_open_files() {
    let _ = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most));
}

/// Has the calling thread run before all ordinary threads if we may, and otherwise as soon as we may.
pub fn hurry() {
    // The kernel's `sched_param` is only this number.
    let lowest_real_time: c_int = 1;
    // SAFETY: the one pointer is to a live value. glibc's and musl's wrappers differ, so this is the plain call.
    unsafe {
        if libc::syscall(libc::SYS_sched_setscheduler, 0, libc::SCHED_FIFO, &lowest_real_time) != 0 {
            libc::setpriority(libc::PRIO_PROCESS, libc::gettid() as libc::id_t, -20);
        }
    }
}

/// Finds out whether our address space may grow by `bytes`.
pub fn check_address_space(bytes: usize) -> io::Result<()> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing, and nothing uses it.
    unsafe {
        match libc::mmap(std::ptr::null_mut(), bytes, libc::PROT_NONE, flags, -1, 0) {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => super::checked(libc::munmap(start, bytes)),
        }
    }
}

/// The number of processors, those that are switched off included.
pub fn processor_count() -> u32 {
    static COUNT: LazyLock<u32> =
        LazyLock::new(|| sysconf(SysconfVar::_NPROCESSORS_CONF).ok().flatten().unwrap_or(1) as u32);
    *COUNT
}
