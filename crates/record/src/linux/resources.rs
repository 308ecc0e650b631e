//! Settings and limits of the recorder's own process.

use std::ffi::{c_int, c_ulong};
use std::io;
use std::sync::LazyLock;

/// Keeps huge pages out of this process. The allocator touches many and fills none, and clearing them would take a
/// third of a short recording's allowance.
///
/// Children inherit the setting, so the program must have been started already.
pub fn use_small_pages() {
    control(libc::PR_SET_THP_DISABLE, 1);
}

/// Descendants whose parents end become children of our main thread, in place of `init`.
pub fn become_subreaper() {
    control(libc::PR_SET_CHILD_SUBREAPER, 1);
}

/// Raises our limit on open files as far as we may. Children inherit it, so the program must have been started already.
pub fn allow_many_open_files() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both pointers are to a live value.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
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
    // SAFETY: the call takes no pointer.
    static COUNT: LazyLock<u32> = LazyLock::new(|| unsafe { libc::sysconf(libc::_SC_NPROCESSORS_CONF) as u32 });
    *COUNT
}

fn control(option: c_int, value: c_ulong) {
    let unused: c_ulong = 0;
    // SAFETY: none of this module's options takes an address.
    unsafe { libc::prctl(option, value, unused, unused, unused) };
}
