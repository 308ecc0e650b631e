//! How system calls are made on x86-64, and their numbers.

use std::io;

use super::registers::{GeneralRegisters, Registers, Slot};
use crate::ids::Address;
use crate::linux::ptrace::Tracee;
use crate::linux::system_call::{CallKind, ERESTARTNOHAND, FinishedCall, Size, SystemCall};

const SYSCALL_INSTRUCTION_BYTES: u64 = 2;
const SYS_IO_PGETEVENTS: i64 = 333;

impl Registers {
    /// The call that the thread is about to make, if its next instruction is `syscall`.
    pub fn next_call(&self) -> SystemCall {
        let arguments = [Slot::RDI, Slot::RSI, Slot::RDX, Slot::R10].map(|slot| self.get(slot));
        SystemCall { number: self.get(Slot::RAX) as i64, arguments }
    }

    /// Where the thread goes on after [`Self::next_call`].
    pub fn after_next_call(&self) -> Address {
        self.rip.plus(SYSCALL_INSTRUCTION_BYTES)
    }

    /// The call that the thread is on its way out of, unless it was stopped in user mode.
    pub fn finished_call(&self) -> Option<FinishedCall> {
        // `syscall` leaves its return address in rcx. If rip differs, the kernel has already set up a restart or a
        // signal handler, and rax is no result.
        let number = self.call_number.filter(|_| self.rip.0 == self.get(Slot::RCX))?;
        Some(FinishedCall { call: SystemCall { number, ..self.next_call() }, result: self.get(Slot::RAX) as i64 })
    }
}

/// Has the kernel make a thread's interrupted call again, unless a signal handler runs first.
pub fn restart_call(tracee: &Tracee) -> io::Result<()> {
    let mut registers = GeneralRegisters::read(tracee)?;
    registers.set_result(-ERESTARTNOHAND);
    registers.write(tracee)
}

#[rustfmt::skip]
#[allow(non_upper_case_globals, reason = "the names are the C library's")]
pub fn call_kind(number: i64) -> CallKind {
    use libc::*;
    match number {
        SYS_epoll_wait | SYS_epoll_pwait | SYS_epoll_pwait2 | SYS_rt_sigtimedwait | SYS_semop | SYS_semtimedop
        | SYS_io_getevents | SYS_IO_PGETEVENTS => CallKind::FragileWait,

        SYS_futex | SYS_poll | SYS_ppoll | SYS_select | SYS_pselect6 | SYS_nanosleep | SYS_clock_nanosleep
        | SYS_wait4 | SYS_waitid | SYS_pause | SYS_restart_syscall => CallKind::RobustWait,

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

        SYS_open | SYS_openat | SYS_close | SYS_stat | SYS_fstat | SYS_lstat | SYS_newfstatat | SYS_statx | SYS_lseek
        | SYS_access | SYS_faccessat | SYS_faccessat2 | SYS_readlink | SYS_readlinkat | SYS_getcwd | SYS_getdents64
        | SYS_fcntl | SYS_dup | SYS_dup2 | SYS_dup3 | SYS_pipe | SYS_pipe2 | SYS_eventfd2 | SYS_fadvise64 | SYS_umask
        | SYS_fsync | SYS_fdatasync | SYS_ftruncate | SYS_unlink | SYS_unlinkat | SYS_rename | SYS_mkdir
        | SYS_mmap | SYS_munmap | SYS_mprotect | SYS_mremap | SYS_madvise | SYS_brk
        | SYS_socket | SYS_socketpair | SYS_shutdown | SYS_setsockopt | SYS_getsockopt | SYS_getsockname
        | SYS_getpeername | SYS_epoll_ctl | SYS_timerfd_settime
        | SYS_getpid | SYS_getppid | SYS_gettid | SYS_getuid | SYS_geteuid | SYS_getgid | SYS_getegid | SYS_getpgrp
        | SYS_getpgid | SYS_getsid | SYS_getpriority | SYS_getrlimit | SYS_prlimit64 | SYS_uname | SYS_sysinfo
        | SYS_getcpu | SYS_sched_yield | SYS_sched_getaffinity | SYS_membarrier
        | SYS_getresuid | SYS_getresgid | SYS_sched_getparam | SYS_sched_getscheduler | SYS_fstatfs | SYS_mincore
        | SYS_rt_sigaction | SYS_rt_sigpending | SYS_sigaltstack | SYS_alarm | SYS_getitimer | SYS_setitimer
        | SYS_time | SYS_times | SYS_gettimeofday | SYS_clock_gettime | SYS_clock_getres | SYS_getrusage => {
            CallKind::Plain
        }

        SYS_rt_sigprocmask => CallKind::SignalMask,
        _ => CallKind::Other,
    }
}
