//! Settings and limits of the recorder's own process.

use std::ffi::{c_int, c_ulong};
use std::io;

/// Keeps huge pages out of the recorder until it is dropped. The allocator touches many and fills none, and clearing
/// them would take a third of a short recording's allowance.
///
/// Children inherit the setting, so the program must have been started already.
pub struct SmallPages {
    huge_pages_were_off: bool,
}

impl SmallPages {
    pub fn only() -> Self {
        let huge_pages_were_off = control(libc::PR_GET_THP_DISABLE, 0) != 0;
        if !huge_pages_were_off {
            control(libc::PR_SET_THP_DISABLE, 1);
        }
        Self { huge_pages_were_off }
    }
}

impl Drop for SmallPages {
    fn drop(&mut self) {
        if !self.huge_pages_were_off {
            control(libc::PR_SET_THP_DISABLE, 0);
        }
    }
}

/// Until it is dropped, descendants whose parents end become children of our main thread, in place of `init`.
pub struct Subreaper(());

impl Subreaper {
    /// Returns `None` unless the main thread calls it: otherwise that thread may have children of its own, which
    /// could not be told from the orphans.
    pub fn start() -> Option<Self> {
        // SAFETY: the calls take no pointer.
        let is_main_thread = unsafe { libc::gettid() == libc::getpid() };
        (is_main_thread && control(libc::PR_SET_CHILD_SUBREAPER, 1) == 0).then(|| Self(()))
    }
}

impl Drop for Subreaper {
    fn drop(&mut self) {
        control(libc::PR_SET_CHILD_SUBREAPER, 0);
    }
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

/// Gives the calling thread the highest priority of ordinary threads, if we may.
pub fn hurry() {
    // SAFETY: the calls take no pointer.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, libc::gettid() as libc::id_t, -20) };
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
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_CONF) as u32 }
}

fn control(option: c_int, value: c_ulong) -> c_int {
    let unused: c_ulong = 0;
    // SAFETY: none of this module's options takes an address.
    unsafe { libc::prctl(option, value, unused, unused, unused) }
}
