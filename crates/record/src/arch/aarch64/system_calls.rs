//! How system calls are made on AArch64.
//!
//! Before a thread stops for a signal, the kernel forgets that it was in a call. If the call is to be made again, the
//! thread is already put back before its `svc`. So only the code around the program counter shows where it comes from.

use std::io;

use super::registers::{GeneralRegisters, Registers};
use super::word::Word;
use super::{INSTRUCTION_BYTES, after, dwarf};
use crate::ids::Address;
use crate::linux::procfs::{self, Status};
use crate::linux::ptrace::Tracee;
use crate::linux::system_call::{CallKind, ERESTARTNOHAND, FinishedCall, SystemCall, Timeout};
use crate::lookahead::{MemoryFile, Source, Width};

/// A thread that a timer has caught just after a call looks like one that was woken in it.
pub const SIGNAL_STOPS_SHOW_CALLS: bool = false;
/// This is `svc #0`.
pub const SYSTEM_CALL_INSTRUCTION: &[u8] = &0xd400_0001_u32.to_le_bytes();

const NT_ARM_SYSTEM_CALL: libc::c_int = 0x404;
const CALL_NUMBER: usize = 8;
/// While a thread stands at the edge of a call, this register says at which.
const EDGE_MARKER: usize = 7;

pub fn is_system_call(word: Word) -> bool {
    word.0 & 0xffe0_001f == 0xd400_0001
}

impl Registers {
    /// The call that the thread is about to make, if its next instruction is `svc`.
    pub fn next_call(&self) -> SystemCall {
        let number = Width::Dword.sign_extend(self.general[CALL_NUMBER]) as i64;
        SystemCall { number, arguments: std::array::from_fn(|index| self.general[index]) }
    }

    /// Where the thread goes on after [`Self::next_call`].
    pub fn after_next_call(&self) -> Address {
        after(self.pc)
    }

    /// Completes registers that were read at the exit of a call, and gives its result.
    pub fn leave_call(&mut self, before: &Self) -> i64 {
        self.general[EDGE_MARKER] = before.general[EDGE_MARKER];
        self.general[0] as i64
    }

    /// The call that a thread which has stopped for a signal or an interrupt seems to be on its way out of.
    pub fn finished_call(&self, tracee: &Tracee) -> Option<FinishedCall> {
        let mut memory = MemoryFile(procfs::open_memory(tracee.task().tid).ok()?);
        let mut has_call_at = |address| {
            let mut bytes = [0; 4];
            memory.read(address, &mut bytes) && is_system_call(Word(u32::from_le_bytes(bytes)))
        };
        let mut call = self.next_call();
        if has_call_at(self.pc) {
            return Some(FinishedCall { call, result: -ERESTARTNOHAND });
        }
        if !has_call_at(self.pc.minus(INSTRUCTION_BYTES)) || self.may_be_back_from_handler(&mut memory) {
            return None;
        }
        call.arguments[0] = first_argument(tracee, call.number)?;
        Some(FinishedCall { call, result: self.general[0] as i64 })
    }

    /// A return from a signal handler brings back the registers of a call that is long over. The kernel had left a frame
    /// record for that handler, just below the stack pointer.
    fn may_be_back_from_handler(&self, memory: &mut dyn Source) -> bool {
        let record = Address(self.stack_pointer().0 & !15).minus(16);
        let registers = [dwarf::FRAME_POINTER, dwarf::RETURN_ADDRESS].map(|index| Some(self.general[index]));
        [record, record.plus(8)].map(|address| memory.read_word(address)) == registers
    }
}

/// The result has taken the place of the first argument. The kernel keeps a copy, which `/proc` shows as long as the
/// thread has the number of a call.
fn first_argument(tracee: &Tracee, number: i64) -> Option<u64> {
    let set_number = |number: i32| tracee.write_registers(NT_ARM_SYSTEM_CALL, &mut number.to_le_bytes()).ok();
    set_number(number as i32)?;
    let argument = procfs::sleep(tracee.task()).map(|sleep| sleep.call.arguments[0]);
    set_number(-1)?;
    argument
}

/// Puts a thread back before its interrupted call. That is too late for the kernel to let a signal handler end the call,
/// so it is refused if one is about to run.
pub fn restart_call(tracee: &Tracee, call: &SystemCall) -> io::Result<()> {
    let is_handler_due = |status: Status| status.pending().0 & !status.blocked.0 & status.caught.0 != 0;
    if procfs::status(tracee.task()).is_none_or(is_handler_due) {
        return Err(io::ErrorKind::Interrupted.into());
    }
    let mut registers = GeneralRegisters([0; _]);
    registers.fill(tracee)?;
    registers.0[0] = call.arguments[0];
    registers.0[GeneralRegisters::PC] -= INSTRUCTION_BYTES;
    registers.write(tracee)
}

/// Has a stopped thread make `call` next, with the instruction at `address`.
pub fn begin_call(tracee: &Tracee, address: Address, call: &SystemCall) -> io::Result<()> {
    let mut registers = GeneralRegisters([0; _]);
    registers.fill(tracee)?;
    registers.0[..call.arguments.len()].copy_from_slice(&call.arguments);
    registers.0[CALL_NUMBER] = call.number as u64;
    registers.0[GeneralRegisters::PC] = address.0;
    registers.write(tracee)
}

/// AArch64 has only the calls that all newer processors have.
pub fn own_call_kind(number: i64) -> CallKind {
    const SYS_IO_PGETEVENTS: i64 = 292;
    if number == SYS_IO_PGETEVENTS { CallKind::FragileWait(Timeout::Unknown) } else { CallKind::Plain }
}
