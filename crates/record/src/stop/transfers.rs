//! Recognizes the transfers that a signal cuts short, such as a large blocking write to a pipe.

use std::fs;
use std::os::unix::ffi::OsStrExt;

use crate::arch::call_kind;
use crate::ids::{Address, Task};
use crate::linux::procfs::{self, Fields};
use crate::linux::system_call::{CallKind, Size, SystemCall};
use crate::lookahead::{MemoryFile, Source};

/// The kernel looks for signals only between the pages of a transfer, or when it has to wait for room.
const WHOLE_BYTES: u64 = 4096;

/// Whether a thread sleeps in a transfer that a signal would cut short.
pub fn sleeps_in_long_transfer(task: Task) -> bool {
    procfs::sleep(task).is_some_and(|sleep| size_of_begun(task, &sleep.call).is_some())
}

/// [`interruptible_size`] for a call that the thread has begun. The kernel has read what the arguments point to, so
/// that is safe to read.
pub fn size_of_begun(task: Task, call: &SystemCall) -> Option<u64> {
    if matches!(call_kind(call.number), CallKind::Plain | CallKind::FragileWait(_)) {
        return None;
    }
    interruptible_size(task, call, &mut MemoryFile(procfs::open_memory(task.tid).ok()?))
}

/// The bytes or messages that a call is for, if it would transfer them all but for a signal.
pub fn interruptible_size(task: Task, call: &SystemCall, memory: &mut dyn Source) -> Option<u64> {
    let descriptor = Descriptor { task, number: call.arguments[0] as i32 };
    let mut large = |size| bytes_of(size, call, memory).filter(|&bytes| bytes > WHOLE_BYTES);
    match call_kind(call.number) {
        CallKind::Fill(size) => large(size),
        CallKind::Read(size) => {
            large(size).filter(|_| descriptor.leads_to(&["/dev/zero", "/dev/random", "/dev/urandom"]))
        }
        CallKind::Write(size) => large(size).filter(|_| descriptor.is_blocking_stream()),
        CallKind::Receive { size, flags } if call.arguments[flags] & libc::MSG_WAITALL as u64 != 0 => {
            bytes_of(size, call, memory).filter(|_| descriptor.is_blocking_stream())
        }
        CallKind::Messages if call.arguments[3] & (libc::MSG_DONTWAIT | libc::MSG_WAITFORONE) as u64 == 0 => {
            Some(call.arguments[2]).filter(|&messages| messages > 1 && descriptor.is_blocking_stream())
        }
        _ => None,
    }
}

fn bytes_of(size: Size, call: &SystemCall, memory: &mut dyn Source) -> Option<u64> {
    const IOVEC_BYTES: u64 = size_of::<libc::iovec>() as u64;
    let second_argument = Address(call.arguments[1]);
    let (array, count) = match size {
        Size::Argument(index) => return Some(call.arguments[index]),
        Size::Vector => (second_argument, call.arguments[2]),
        Size::Message => {
            let array = memory.read_word(second_argument.plus(std::mem::offset_of!(libc::msghdr, msg_iov) as u64))?;
            let count =
                memory.read_word(second_argument.plus(std::mem::offset_of!(libc::msghdr, msg_iovlen) as u64))?;
            (Address(array), count)
        }
    };
    let mut bytes = 0_u64;
    for index in 0..count.min(libc::UIO_MAXIOV as u64) {
        let length = array.plus(index * IOVEC_BYTES + std::mem::offset_of!(libc::iovec, iov_len) as u64);
        bytes = bytes.saturating_add(memory.read_word(length)?);
    }
    Some(bytes)
}

struct Descriptor {
    task: Task,
    number: i32,
}

impl Descriptor {
    /// This reads only the link. Asking the file itself could wait for a file system that the stopped thread serves.
    fn leads_to(&self, prefixes: &[&str]) -> bool {
        let Ok(target) = fs::read_link(format!("/proc/{}/fd/{}", self.task.tid.0, self.number)) else { return false };
        prefixes.iter().any(|prefix| target.as_os_str().as_bytes().starts_with(prefix.as_bytes()))
    }

    /// Whether it is a pipe, a socket or a terminal, in blocking mode.
    fn is_blocking_stream(&self) -> bool {
        let flags = || Fields::read(self.task, &format!("fdinfo/{}", self.number))?.number("flags", 8);
        self.leads_to(&["pipe:", "socket:", "/dev/pts/", "/dev/tty"])
            && flags().is_some_and(|flags| flags & libc::O_NONBLOCK as u64 == 0)
    }
}
