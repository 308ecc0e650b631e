//! The back end for AArch64.
//!
//! Its instructions are words with fields in fixed places, so each is decoded as it is met, and nothing is kept. The
//! files follow the groups of the architecture manual's index by encoding, which `machine` chooses among. Vector and
//! floating-point computations are run by this processor on copies of the registers (`native`).

mod atomics;
mod control;
mod flags;
mod immediate;
mod integer;
mod loads;
#[cfg(test)]
mod lock_step;
mod machine;
mod native;
mod processor;
mod registers;
mod structures;
mod sve;
mod system;
mod system_calls;
mod unmodelled;
mod word;

use crate::ids::Address;
use crate::lookahead::{Allowance, Branch, Frame, FrameRecord, Memory, Prediction};
use machine::Machine;
use native::Routines;
pub use processor::without_signature;
pub use registers::Registers;
use registers::Scalable;
pub use system_calls::{SIGNAL_STOPS_SHOW_CALLS, SYSTEM_CALL_INSTRUCTION, begin_call, own_call_kind, restart_call};
pub use unmodelled::instruction_name;

/// Linux steps over a perf event's breakpoint by itself, and that would get in the way of tracing.
pub const BREAKPOINT_BYTES: Option<u64> = None;

/// Registers as Arm's ABI numbers them for DWARF.
pub mod dwarf {
    pub const FRAME_POINTER: usize = 29;
    pub const RETURN_ADDRESS: usize = 30;
    pub const STACK_POINTER: usize = 31;
    pub const POSITION: usize = 32;
    pub const REGISTER_COUNT: usize = 33;
    pub const VENDOR: gimli::Vendor = gimli::Vendor::AArch64;
}

/// A record can lie anywhere in its function's frame, so the caller's own record is the nearest known bound.
pub fn frame_of(record: FrameRecord) -> Frame {
    Frame {
        callers_stack: record.callers_record.max(record.end),
        return_address: without_signature(record.return_address),
    }
}

const INSTRUCTION_BYTES: u64 = 4;
/// After this many instructions, the interpreter looks whether its allowance is spent.
const STRIDE: u32 = 512;

/// The interpreter, with what it keeps from burst to burst. One serves all processes.
#[derive(Default)]
pub struct Interpreter {
    routines: Routines,
}

impl Interpreter {
    /// Advances `registers` and `memory` as the thread is about to, and appends its taken branches to `branches`.
    pub fn look_ahead<'a>(
        &'a mut self,
        registers: &'a mut Registers,
        memory: Memory<'a>,
        branches: &'a mut Vec<Branch>,
        allowance: Allowance,
    ) -> Prediction {
        let routines = &mut self.routines;
        let mut machine = Machine {
            registers,
            memory,
            branches,
            routines,
            instructions: 0,
            exclusive: None,
            scalable: Scalable::default(),
        };
        let work = |machine: &Machine| machine.instructions + machine.memory.pages_copied() * allowance.work_per_page;
        let end = loop {
            let stride = allowance.left_after(work(&machine)).and_then(|left| machine.run(left.min(STRIDE)));
            if let Err(end) = stride {
                break end;
            }
            machine.registers.advance_timer();
        };
        Prediction {
            end,
            work: work(&machine),
            #[cfg(test)]
            instructions: machine.instructions,
        }
    }
}

/// The position after the instruction at `address`.
fn after(address: Address) -> Address {
    address.plus(INSTRUCTION_BYTES)
}
