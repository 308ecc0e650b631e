//! The kinds of the system calls that every processor has.

use crate::linux::system_call::{CallKind, Size, Timeout};

#[allow(non_upper_case_globals, reason = "the names are the C library's")]
pub fn shared_kind(number: i64) -> Option<CallKind> {
    use libc::*;
    Some(match number {
        SYS_epoll_pwait => CallKind::FragileWait(Timeout::Milliseconds(3)),
        SYS_epoll_pwait2 | SYS_semtimedop => CallKind::FragileWait(Timeout::Pointer(3)),
        SYS_rt_sigtimedwait => CallKind::FragileWait(Timeout::Pointer(2)),
        SYS_semop => CallKind::FragileWait(Timeout::Never),
        SYS_io_getevents | SYS_io_uring_enter => CallKind::FragileWait(Timeout::Unknown),

        SYS_read | SYS_pread64 => CallKind::Read(Size::Argument(2)),
        SYS_readv | SYS_preadv | SYS_preadv2 => CallKind::Read(Size::Vector),
        SYS_recvfrom => CallKind::Receive { size: Size::Argument(2), flags: 3 },
        SYS_recvmsg => CallKind::Receive { size: Size::Message, flags: 2 },
        SYS_write | SYS_pwrite64 | SYS_sendto => CallKind::Write(Size::Argument(2)),
        SYS_writev | SYS_pwritev | SYS_pwritev2 => CallKind::Write(Size::Vector),
        SYS_sendmsg => CallKind::Write(Size::Message),
        SYS_sendfile => CallKind::Write(Size::Argument(3)),
        SYS_recvmmsg | SYS_sendmmsg => CallKind::Messages,
        SYS_getrandom => CallKind::Fill(Size::Argument(1)),

        SYS_close => CallKind::Close,
        SYS_execve | SYS_execveat | SYS_exit | SYS_exit_group | SYS_ptrace => CallKind::Final,
        SYS_rt_sigreturn => CallKind::SignalReturn,
        _ => return None,
    })
}
