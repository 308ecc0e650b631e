//! The kinds of the system calls that every processor has.

use crate::linux::system_call::{CallKind, Size};

#[rustfmt::skip]
#[allow(non_upper_case_globals, reason = "the names are the C library's")]
pub fn shared_kind(number: i64) -> Option<CallKind> {
    use libc::*;
    Some(match number {
        SYS_epoll_pwait | SYS_epoll_pwait2 | SYS_rt_sigtimedwait | SYS_semop | SYS_semtimedop | SYS_io_getevents => {
            CallKind::FragileWait
        }

        SYS_futex | SYS_ppoll | SYS_pselect6 | SYS_nanosleep | SYS_clock_nanosleep | SYS_wait4 | SYS_waitid
        | SYS_restart_syscall => CallKind::RobustWait,

        SYS_read | SYS_pread64 => CallKind::Read(Size::Argument(2)),
        SYS_readv | SYS_preadv | SYS_preadv2 => CallKind::Read(Size::Vector),
        SYS_recvfrom => CallKind::Receive { size: Size::Argument(2), flags: 3 },
        SYS_recvmsg => CallKind::Receive { size: Size::Message, flags: 2 },
        SYS_write | SYS_pwrite64 | SYS_sendto => CallKind::Write(Size::Argument(2)),
        SYS_writev | SYS_pwritev | SYS_pwritev2 => CallKind::Write(Size::Vector),
        SYS_sendmsg => CallKind::Write(Size::Message),
        SYS_sendfile => CallKind::Write(Size::Argument(3)),
        SYS_getrandom => CallKind::Fill(Size::Argument(1)),
        SYS_accept | SYS_accept4 => CallKind::Accept,

        SYS_openat | SYS_close | SYS_fstat | SYS_newfstatat | SYS_statx | SYS_lseek | SYS_faccessat | SYS_faccessat2
        | SYS_readlinkat | SYS_getcwd | SYS_getdents64 | SYS_fcntl | SYS_dup | SYS_dup3 | SYS_pipe2 | SYS_eventfd2
        | SYS_fadvise64 | SYS_umask | SYS_fsync | SYS_fdatasync | SYS_ftruncate | SYS_unlinkat | SYS_renameat2
        | SYS_mkdirat
        | SYS_mmap | SYS_munmap | SYS_mprotect | SYS_mremap | SYS_madvise | SYS_brk
        | SYS_socket | SYS_socketpair | SYS_shutdown | SYS_setsockopt | SYS_getsockopt | SYS_getsockname
        | SYS_getpeername | SYS_epoll_ctl | SYS_timerfd_settime
        | SYS_getpid | SYS_getppid | SYS_gettid | SYS_getuid | SYS_geteuid | SYS_getgid | SYS_getegid | SYS_getpgid
        | SYS_getsid | SYS_getpriority | SYS_prlimit64 | SYS_uname | SYS_sysinfo
        | SYS_getcpu | SYS_sched_yield | SYS_sched_getaffinity | SYS_membarrier
        | SYS_getresuid | SYS_getresgid | SYS_sched_getparam | SYS_sched_getscheduler | SYS_fstatfs | SYS_mincore
        | SYS_rt_sigaction | SYS_rt_sigpending | SYS_sigaltstack | SYS_getitimer | SYS_setitimer
        | SYS_times | SYS_gettimeofday | SYS_clock_gettime | SYS_clock_getres | SYS_getrusage => CallKind::Plain,

        SYS_rt_sigprocmask => CallKind::SignalMask,
        _ => return None,
    })
}
