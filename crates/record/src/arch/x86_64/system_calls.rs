//! How system calls are made on x86-64, and their numbers.

use std::io;

use super::registers::{GeneralRegisters, Registers, Slot};
use crate::ids::Address;
use crate::linux::ptrace::Tracee;
use crate::linux::system_call::{CallKind, ERESTARTNOHAND, FinishedCall, SystemCall};

pub const SIGNAL_STOPS_SHOW_CALLS: bool = true;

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

    /// The result of the call at whose exit the registers were read.
    pub fn leave_call(&mut self, _before: &Self) -> i64 {
        self.get(Slot::RAX) as i64
    }

    /// The call that the thread is on its way out of, unless it was stopped in user mode.
    pub fn finished_call(&self, _: &Tracee) -> Option<FinishedCall> {
        // `syscall` leaves its return address in rcx. If rip differs, the kernel has already set up a restart or a
        // signal handler, and rax is no result.
        let number = self.call_number.filter(|_| self.rip.0 == self.get(Slot::RCX))?;
        Some(FinishedCall { call: SystemCall { number, ..self.next_call() }, result: self.get(Slot::RAX) as i64 })
    }
}

/// Has the kernel make a thread's interrupted call again, unless a signal handler runs first.
pub fn restart_call(tracee: &Tracee, _: &SystemCall) -> io::Result<()> {
    let mut registers = GeneralRegisters::read(tracee)?;
    registers.set_result(-ERESTARTNOHAND);
    registers.write(tracee)
}

/// The kinds of the calls that newer processors lack, or number otherwise.
#[rustfmt::skip]
#[allow(non_upper_case_globals, reason = "the names are the C library's")]
pub fn own_call_kind(number: i64) -> CallKind {
    use libc::*;
    match number {
        SYS_epoll_wait | SYS_IO_PGETEVENTS => CallKind::FragileWait,
        SYS_poll | SYS_select | SYS_pause => CallKind::RobustWait,
        SYS_open | SYS_stat | SYS_lstat | SYS_access | SYS_readlink | SYS_dup2 | SYS_pipe | SYS_unlink | SYS_rename
        | SYS_mkdir | SYS_getpgrp | SYS_getrlimit | SYS_alarm | SYS_time => CallKind::Plain,
        _ => CallKind::Other,
    }
}
