//! The back end for x86-64.
//!
//! Moves, plain arithmetic and everything that touches the stack or steers execution are interpreted ([`execute`]).
//! Other computations are run by this processor on copies of their operands ([`native`]). The few instructions that
//! fit neither are in [`rare`].

mod blocks;
mod decode;
mod execute;
mod fetch;
mod flags;
mod location;
#[cfg(test)]
mod lock_step;
mod machine;
mod mnemonics;
mod native;
mod op;
mod rare;
mod registers;
mod system_calls;

use crate::ids::Address;
use crate::lookahead::{Allowance, Branch, End, Frame, FrameRecord, Memory, Prediction};
use blocks::Blocks;
use machine::Machine;
pub use mnemonics::instruction_name;
pub use registers::Registers;
pub use system_calls::{SIGNAL_STOPS_SHOW_CALLS, SYSTEM_CALL_INSTRUCTION, begin_call, own_call_kind, restart_call};

pub const BREAKPOINT_BYTES: Option<u64> = Some(8);

/// Registers as the System V ABI numbers them for DWARF.
pub mod dwarf {
    pub const FRAME_POINTER: usize = 6;
    pub const STACK_POINTER: usize = 7;
    pub const RETURN_ADDRESS: usize = 16;
    /// The return address is no register of its own, so its place holds a function's position.
    pub const POSITION: usize = RETURN_ADDRESS;
    pub const REGISTER_COUNT: usize = 17;
    pub const VENDOR: gimli::Vendor = gimli::Vendor::Default;
}

/// A function pushes its caller's frame pointer just after the call has pushed the return address.
pub fn frame_of(record: FrameRecord) -> Frame {
    Frame { callers_stack: record.end, return_address: record.return_address }
}

pub fn without_signature(pointer: Address) -> Address {
    pointer
}

/// After about this many instructions, the interpreter looks whether its allowance is spent.
const STRIDE: u32 = 512;

/// The interpreter, with what it keeps from burst to burst. One serves all processes.
#[derive(Default)]
pub struct Interpreter {
    blocks: Blocks,
}

impl Interpreter {
    /// Advances `registers` and `memory` as the thread is about to, and appends its taken branches to `branches`.
    pub fn look_ahead<'a>(
        &mut self,
        registers: &'a mut Registers,
        memory: Memory<'a>,
        branches: &mut Vec<Branch>,
        allowance: Allowance,
    ) -> Prediction {
        self.blocks.forget_checks();
        let mut machine = Machine::new(registers, memory, std::mem::take(branches));
        let end = loop {
            let left = allowance.left_after(machine.work(allowance));
            if let Err(end) = left.and_then(|left| self.run_stride(&mut machine, left)) {
                break end;
            }
            machine.registers.advance_time_stamp(STRIDE.into());
        };
        let work = machine.work(allowance);
        *branches = machine.branches;
        Prediction {
            end,
            work,
            #[cfg(test)]
            instructions: machine.completed,
        }
    }

    /// Runs whole blocks for a stride, but no more than `most` instructions.
    fn run_stride(&mut self, machine: &mut Machine, most: u32) -> Result<(), End> {
        let stride_end = machine.instructions + most.min(STRIDE);
        let limit = machine.instructions + most;
        while machine.instructions < stride_end {
            let block = self.blocks.at(machine.registers.rip, &mut machine.memory)?;
            let ops = &block.ops[..block.ops.len().min((limit - machine.instructions) as usize)];
            machine.instructions += ops.len() as u32;
            execute::run(machine, ops, block.routines)?;
        }
        Ok(())
    }
}
