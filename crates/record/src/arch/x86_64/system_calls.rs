//! How system calls are made on x86-64, and their numbers.

use std::io;
use std::mem::offset_of;

use libc::user_regs_struct;

use super::registers::{GeneralRegisters, Registers, Slot};
use crate::ids::Address;
use crate::linux::ptrace::Tracee;
use crate::linux::system_call::{CallKind, ERESTARTNOHAND, FinishedCall, SystemCall, Timeout};

pub const SIGNAL_STOPS_SHOW_CALLS: bool = true;
pub const SYSTEM_CALL_INSTRUCTION: &[u8] = &[0x0f, 0x05];

const SYS_IO_PGETEVENTS: i64 = 333;

impl Registers {
    /// The call that the thread is about to make, if its next instruction is `syscall`.
    pub fn next_call(&self) -> SystemCall {
        let arguments = [Slot::RDI, Slot::RSI, Slot::RDX, Slot::R10].map(|slot| self.get(slot));
        SystemCall { number: self.get(Slot::RAX) as i64, arguments }
    }

    /// Where the thread goes on after [`Self::next_call`].
    pub fn after_next_call(&self) -> Address {
        self.rip.plus(SYSTEM_CALL_INSTRUCTION.len() as u64)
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
    registers.set(offset_of!(user_regs_struct, rax), -ERESTARTNOHAND as u64);
    registers.write(tracee)
}

/// Has a stopped thread make `call` next, with the instruction at `address`.
pub fn begin_call(tracee: &Tracee, address: Address, call: &SystemCall) -> io::Result<()> {
    let mut registers = GeneralRegisters::read(tracee)?;
    let [first, second, third, fourth] = call.arguments;
    registers.set(offset_of!(user_regs_struct, rip), address.0);
    registers.set(offset_of!(user_regs_struct, rax), call.number as u64);
    registers.set(offset_of!(user_regs_struct, rdi), first);
    registers.set(offset_of!(user_regs_struct, rsi), second);
    registers.set(offset_of!(user_regs_struct, rdx), third);
    registers.set(offset_of!(user_regs_struct, r10), fourth);
    registers.write(tracee)
}

/// The kinds of the calls that newer processors lack, or number otherwise.
pub fn own_call_kind(number: i64) -> CallKind {
    match number {
        libc::SYS_epoll_wait => CallKind::FragileWait(Timeout::Milliseconds(3)),
        SYS_IO_PGETEVENTS => CallKind::FragileWait(Timeout::Unknown),
        _ => CallKind::Plain,
    }
}
